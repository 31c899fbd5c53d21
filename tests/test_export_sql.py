import contextlib
import os
import sqlite3

import duckdb
import numpy as np
import pandas as pd
import psycopg
import pytest

from nidt import MLP, Bounds, FlipGap, Monotone, NIDTRegressor, TreeClassifier, TreeRegressor

ODD = 'kg "x"; --\n*/ 体重 $1 %s?'
LEVELS = ["O'Brien", "a\\", "x\n-- y", "北京", "Émile", "score_0", "nan"]
TABLE = 'my "rows"'


def rows(n, seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "age": np.where(rng.random(n) < 0.1, np.nan, rng.integers(18, 80, n)),
            ODD: rng.normal(size=n),
            "stamp": 1e12 + rng.random(n),
            "a": rng.integers(-2, 3, n).astype(float),
            "b": np.where(rng.random(n) < 0.1, np.nan, rng.integers(-2, 3, n)),
            "town": rng.choice(np.array([*LEVELS, None], object), n),
            "sex": rng.choice(["f", "m"], n).astype(object),
            "grade": rng.choice(["1", "2.5", "07"], n).astype(object),
            "smoker": pd.array(rng.random(n) < 0.4, "boolean"),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 9**8, n), "s"),
        }
    )


X = rows(400, 0)
SIGNAL = (
    np.where(X[ODD] > 0.1, 3, -3 * X[ODD])
    + X.age.fillna(90) / 20
    + 3 * (X.stamp - 1e12)
    + 3 * X.town.isin(LEVELS[::2])
    + 2 * (X.sex == "m")
    + 2 * (X.grade == "2.5")
    + 2 * X.smoker.astype(float)
    + 4 * (X.day > "2020-09-01")
).to_numpy(float)
THIRDS = np.array(["it's", 'b"\n', "c"])[np.digitize(SIGNAL, np.quantile(SIGNAL, [0.33, 0.66]))]
HIGH = np.median(SIGNAL) < SIGNAL
FLIPS = [FlipGap(["sex", "smoker"], at_most=0.5), FlipGap("age", at_most=0.3, bins=[30, 50])]
BOUNDS = [
    Bounds(when="sex == 'm' and a / b > 1", lower=14, if_missing="skip"),
    Bounds(when=f"`{ODD}` > 0.3 or day >= '2021-01-01' or not smoker", upper=15, if_missing="apply"),
    Bounds(when='town in ["O\'Brien", "北京"] and b > 0', lower=13, if_missing="skip"),
    Bounds(when="grade == '2.5' and a > 0", lower=12),
]
CASES = {
    "plain": (TreeRegressor, SIGNAL, {"max_leaves": 8}),
    "one leaf": (TreeRegressor, SIGNAL, {"max_leaves": 1, "max_terms": 0}),
    "log": (TreeRegressor, SIGNAL, {"loss": "poisson", "constraints": [Monotone("age")]}),
    "sqrt": (TreeRegressor, SIGNAL, {"target_transform": "sqrt"}),
    "bounds": (TreeRegressor, SIGNAL, {"constraints": BOUNDS}),
    "flips and bounds": (TreeRegressor, SIGNAL, {"constraints": FLIPS + BOUNDS}),
    "binary": (TreeClassifier, HIGH, {"constraints": [FlipGap("town", at_most=0.05), Bounds(upper=0.9)]}),
    "multiclass": (
        TreeClassifier,
        THIRDS,
        {"constraints": [FlipGap("sex", at_most=0.05), FlipGap(["grade", "smoker"], at_most=0.1)]},
    ),
    "shares": (TreeClassifier, THIRDS, {"leaf_model": "constant", "max_leaves": 12}),
}


@pytest.fixture(scope="module", params=CASES)
def fitted(request):
    kind, y, settings = CASES[request.param]
    return kind(**{"max_leaves": 3, "max_terms": None, "random_state": 0} | settings).fit(X, y)


class Database:
    def __init__(self, dialect, connection):
        self.dialect, self.connection = dialect, connection

    def load(self, frame):
        types = {"f": "DOUBLE PRECISION", "b": "BOOLEAN", "M": "TIMESTAMP", "O": "TEXT", "i": "INTEGER"}
        frame = frame.assign(id=range(len(frame)))
        columns = ", ".join(f"{quoted(name)} {types[frame[name].dtype.kind]}" for name in frame)
        self.connection.execute(f"DROP TABLE IF EXISTS {quoted(TABLE)}")
        self.connection.execute(f"CREATE TEMP TABLE {quoted(TABLE)} ({columns})")
        marks = ", ".join(["%s" if self.dialect == "postgres" else "?"] * frame.shape[1])
        kept = frame.notna().to_numpy() | (frame.columns == ODD)  # whose gaps go in as NaN, not NULL
        cells = [self.plain(cell) for cell in np.where(kept, frame.astype(object), None).ravel()]
        values = ", ".join([f"({marks})"] * len(frame))
        self.connection.execute(f"INSERT INTO {quoted(TABLE)} VALUES {values}", cells)

    def plain(self, cell):
        if isinstance(cell, pd.Timestamp):
            return str(cell) if self.dialect == "sqlite" else cell.to_pydatetime()
        return cell

    def predict(self, model, frame):
        self.load(frame)
        cursor = self.connection.execute(model.to_sql(TABLE, self.dialect, keep=["id"]) + "ORDER BY id")
        return pd.DataFrame(cursor.fetchall(), columns=[column[0] for column in cursor.description])


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


@pytest.fixture(scope="module", params=["duckdb", "sqlite", "postgres"])
def database(request):
    if request.param == "duckdb":
        connection = duckdb.connect(config={"threads": 1})
    elif request.param == "sqlite":
        connection = sqlite3.connect(":memory:")
    elif address := os.environ.get("NIDT_TEST_POSTGRES"):
        connection = psycopg.connect(address, autocommit=True, options="-c search_path=pg_temp -c jit=off")
    else:
        pytest.skip("NIDT_TEST_POSTGRES does not name a server")
    with contextlib.closing(connection):
        yield Database(request.param, connection)


def awkward_rows(model):
    """Gaps, unseen and respelt levels, extremes, and rows on and beside every threshold."""
    frame, rng = rows(120, 1), np.random.default_rng(2)
    for name, odd in {
        "age": [30, 50, 1e9, -np.inf],
        ODD: [np.nan, 0.3, np.inf, -1e300],
        "town": ["new", " o'brien\t", "", "SCORE_0"],
        "sex": [None, "x", "M "],
        "grade": ["1.0", "2.50", "7", "true", "3", None],
        "smoker": [None],
        "day": [pd.NaT, pd.Timestamp("2021-01-01"), pd.Timestamp("1900-01-01")],
    }.items():
        for i, row in enumerate(rng.choice(len(frame), 24, replace=False)):
            frame.loc[row, name] = odd[i % len(odd)]
    tree, frames = model.tree, [frame]
    for node in np.flatnonzero(~tree.is_leaf):
        column, threshold = model.schema.columns[tree.column[node]], tree.threshold[node]
        if column.kind == "number":
            near = [np.nextafter(threshold, -np.inf), threshold, np.nextafter(threshold, np.inf)]
            frames.append(frame[:18].assign(**{column.name: near * 6}))
    return pd.concat(frames, ignore_index=True)


def refused(model, frame):
    values, undecided = model.encode(frame, guarded=False), np.zeros(len(frame), bool)
    for row in range(len(frame)):
        try:
            model.guard.require_decided(values[row : row + 1], [row])
        except ValueError:
            undecided[row] = True
    return undecided


def assert_matches(database, estimator, frame):
    result, undecided = database.predict(estimator, frame), refused(estimator.model_, frame)
    assert result.prediction.isna().tolist() == undecided.tolist()
    result, frame = result[~undecided], frame[~undecided]
    if hasattr(estimator, "classes_"):
        names = [f"probability_{label}" for label in estimator.classes_]
        np.testing.assert_allclose(result[names], estimator.predict_proba(frame), rtol=0, atol=1e-9)
        assert result.prediction.tolist() == estimator.predict(frame).tolist()
    else:
        expected = estimator.predict_formula(frame)
        np.testing.assert_allclose(result.prediction, expected, rtol=0, atol=1e-9 * SIGNAL.std())


def test_the_query_matches_python(database, fitted):
    assert_matches(database, fitted, awkward_rows(fitted.model_))


@pytest.mark.parametrize(
    "when",
    ["a / b > 1", "a / -b > 1", "a ** b >= 1", "a ** (b / 2) < 1", "abs(a) / b == 1 / a", "a * b != 0"],
)
def test_arithmetic_follows_floats_and_an_undecided_row_is_null(database, when):
    limit = Bounds(when=when, lower=100)
    model = TreeRegressor(max_leaves=1, constraints=[limit]).fit(X[["a", "b"]].abs().fillna(0) + 1, SIGNAL)
    points = [-np.inf, -3, -1, 0, 0.5, 1, 2, np.inf, np.nan]
    frame = pd.DataFrame([(a, b) for a in points for b in points], columns=["a", "b"])
    assert 0 < refused(model.model_, frame).sum() < len(frame)
    assert_matches(database, model, frame)


def test_a_neural_correction_is_left_out_aloud(database):
    model = NIDTRegressor(max_leaves=2, network=MLP(width=8, max_epochs=3), random_state=0).fit(
        X[:120], SIGNAL[:120]
    )
    with pytest.warns(UserWarning, match="gives predict_formula"):
        assert "gives predict_formula" in model.to_sql().split("WITH")[0]
        assert_matches(database, model, X[:30])


def test_an_absent_column_is_an_error(database):
    model = TreeRegressor(max_leaves=1).fit(X[["sex"]], SIGNAL)
    with pytest.raises((sqlite3.Error, duckdb.Error, psycopg.Error), match="sex"):
        database.predict(model, X[["age"]])


def test_sqlite_does_not_read_a_word_as_zero():
    model = TreeRegressor(max_leaves=1).fit(X[["age"]], SIGNAL)
    with contextlib.closing(sqlite3.connect(":memory:")) as connection:
        result = Database("sqlite", connection).predict(model, pd.DataFrame({"age": ["40", "", "n/a?"]}))
    expected = model.predict(pd.DataFrame({"age": [40, np.nan]}))
    np.testing.assert_allclose(result.prediction, [*expected, np.nan])


@pytest.mark.parametrize(
    ("names", "options", "message"),
    [
        (["x", "X"], {}, "DuckDB cannot tell the columns 'x' and 'X' apart"),
        (["x" * 63 + "a", "x" * 63 + "b"], {"dialect": "postgres"}, "PostgreSQL cannot tell"),
        (["x", "y\0"], {}, r"cannot hold 'y\\x00'"),
        (["x", "y"], {"keep": ["prediction"]}, "'prediction' apart"),
        (["x", "y"], {"table": "nidt_1_input"}, "a step of the query"),
        (["x", "y"], {"dialect": "oracle"}, "not 'oracle'"),
    ],
)
def test_what_cannot_be_exported_is_refused_by_name(names, options, message):
    model = TreeRegressor(max_leaves=1).fit(X[["age", "sex"]].set_axis(names, axis=1), SIGNAL)
    with pytest.raises(ValueError, match=message):
        model.to_sql(**options)
