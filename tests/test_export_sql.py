import contextlib
import os
import sqlite3

import duckdb
import numpy as np
import pandas as pd
import psycopg
import pytest
from random_pages import CODE, with_curves, with_page
from spellings import SPELLINGS, one_value_a_level, spelt

from nidt import MLP, Bounds, FlipGap, Monotone, NIDTRegressor, TreeClassifier, TreeRegressor
from nidt.constraints.parser import MAX_DEPTH
from nidt.model.curves import Line, Table
from nidt.model.terms import Level, Slope

pytestmark = pytest.mark.filterwarnings("ignore::nidt.model.drift.DriftWarning")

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
    "cart": (TreeRegressor, SIGNAL, {"leaf_model": "constant", "max_leaves": 20}),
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
        return self.query(model)

    def predict_typed(self, model, sql_type, cells):
        """For a table whose one column, `c`, has this type. Cells are SQL literals."""
        self.connection.execute(f"DROP TABLE IF EXISTS {quoted(TABLE)}")
        self.connection.execute(f"CREATE TEMP TABLE {quoted(TABLE)} (id INTEGER, c {sql_type})")
        values = ", ".join(f"({row}, {cell})" for row, cell in enumerate(cells))
        self.connection.execute(f"INSERT INTO {quoted(TABLE)} VALUES {values}")
        return self.query(model).prediction.to_numpy(float)

    def query(self, model):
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
    if request.param != "sqlite":
        connection.execute("SET TIME ZONE 'Asia/Tokyo'")  # which must not move any result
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


@pytest.mark.parametrize("name", SPELLINGS)
def test_spellings_are_read_as_python_reads_them(database, name):
    assert_matches(database, *spelt(name))


@pytest.mark.parametrize("if_missing", ["error", "apply", "skip"])
def test_an_unseen_level_follows_if_missing(database, if_missing):
    limit = Bounds(when="c != 'no'", lower=100, if_missing=if_missing)
    model = TreeRegressor(max_leaves=1, constraints=[limit]).fit(column(*["yes", "no"] * 20), [100, 0] * 20)
    respelt, unseen = database.predict_typed(model, "TEXT", literals(" YES ", "unsure"))
    assert respelt >= 100
    assert {"error": np.isnan(unseen), "apply": unseen >= 100, "skip": unseen < 100}[if_missing]


def column(*cells):
    return pd.DataFrame({"c": list(cells)})


def literals(*texts):
    return [f"'{text}'" for text in texts]


def line_through(cells, *constraints):
    """A model whose prediction rises with the column `c`."""
    model = TreeRegressor(max_leaves=1, constraints=constraints)
    return model.fit(pd.DataFrame({"c": cells}), np.arange(len(cells), dtype=float))


@pytest.mark.parametrize(
    ("levels", "sql_type", "cells", "meant"),
    [
        (["yes", "no"], "BOOLEAN", ["TRUE", "FALSE"], ["yes", "no"]),
        (["yes", "no"], "DECIMAL(4, 2)", [1, 0, 10], ["yes", "no", "10"]),
        ([True, False], "CHAR(5)", literals("Y", "no"), [True, False]),
        (["1", "01"], "DOUBLE PRECISION", [1], ["1"]),
        ([27.9, 0.1], "REAL", [0.1, 27.9], [0.1, 27.9]),
        ([0.1 + 0.2, 0.3, 1e20], "DOUBLE PRECISION", literals(0.1 + 0.2, 0.3, 1e20), [0.1 + 0.2, 0.3, 1e20]),
        ([2**60, 2**60 + 1], "BIGINT", [2**60 + 1, 2**60, 2**60 + 2], [2**60 + 1, 2**60, "new"]),
    ],
)
def test_a_level_is_found_in_a_column_of_any_type(database, levels, sql_type, cells, meant):
    model = one_value_a_level(levels)
    np.testing.assert_allclose(database.predict_typed(model, sql_type, cells), model.predict(column(*meant)))


def test_a_collation_that_ignores_case_joins_no_levels(database):
    collation = "NOCASE"
    if database.dialect == "postgres":
        settings = "provider = icu, locale = 'und-u-ks-level2', deterministic = false"
        database.connection.execute(f"CREATE COLLATION {(collation := 'pg_temp.nocase')} ({settings})")
    for model, cells in [
        (one_value_a_level(["a b", "A B", "7"], exact=True), ["a b", "A B", "a B", "07"]),
        (line_through(np.arange(50.0)), ["7", "NaN"]),
        (line_through(pd.date_range("2024-01-01", periods=50)), ["2024-01-09"]),
    ]:
        found = database.predict_typed(model, f"TEXT COLLATE {collation}", literals(*cells))
        np.testing.assert_allclose(found, model.predict(column(*cells)))


def test_a_boolean_or_a_yes_or_no_counts_as_one_or_zero(database):
    model = line_through([0] * 25 + [1] * 25)
    for sql_type, cells in [("BOOLEAN", ["TRUE", "FALSE", "NULL"]), ("TEXT", literals(" Y", "no", ""))]:
        found = database.predict_typed(model, sql_type, cells)
        np.testing.assert_allclose(found, model.predict(column(1, 0, np.nan)))


def test_a_single_precision_float_is_its_shortest_decimal(database):
    model = line_through(np.arange(50.0), Bounds(when="c >= 27.9", lower=100))
    found = database.predict_typed(model, "REAL", [27.9, 27.8])  # as binary, 27.8999996
    np.testing.assert_allclose(found, model.predict(column(27.9, 27.8)))


def test_durations_count_in_days(database):
    model = line_through(pd.to_timedelta(np.arange(-5, 45), "D"))
    if database.dialect == "sqlite":
        with pytest.raises(ValueError, match="'c' holds durations, for which SQLite has no type"):
            model.to_sql(dialect="sqlite")
        return
    found = database.predict_typed(model, "INTERVAL", [*literals("2 days 6 hours", "-90 minutes"), "NULL"])
    np.testing.assert_allclose(found, model.predict(column(*pd.to_timedelta(["54h", "-90min", None]))))
    with pytest.raises((duckdb.Error, psycopg.Error)):  # its unit could be anything
        database.predict_typed(model, "BIGINT", [2])


NOON = ["2024-07-01 12:00:00", "2024-07-01T12:00", " 2024-07-01 12:00:00.000"]
NOON_UTC = [
    "2024-07-01 12:00:00+00",
    "2024-07-01T12:00:00Z",
    "2024-07-01 14:00+02",
    "2024-07-01 17:30:00.000+0530",
    "2024-07-01 09:00:00 -03:00",
]


@pytest.mark.parametrize("zone", [None, "UTC", "Europe/Berlin", "CET", "-03:30"])
def test_a_time_without_a_zone_is_in_the_zone_of_training(database, zone):
    model = line_through(pd.date_range("2024-06-30", periods=72, freq="h", tz=zone))
    noon, midnight, noon_utc, blank = (
        model.predict(column(pd.Timestamp(text, tz=tz)))[0]
        for text, tz in [(NOON[0], zone), ("2024-07-01", zone), (NOON[0], "UTC"), (None, None)]
    )
    is_unknown = database.dialect == "sqlite" and zone in ("Europe/Berlin", "CET")
    if is_unknown:
        noon = midnight = np.nan
    for sql_type, cells, expected in [
        ("TEXT", [*NOON, "2024/07/01", *NOON_UTC, ""], [noon] * 3 + [midnight] + [noon_utc] * 5 + [blank]),
        ("TIMESTAMP", NOON[:1], noon),
        ("DATE", ["2024-07-01"], midnight),
        ("TIMESTAMPTZ", NOON_UTC[:1], noon_utc),
    ]:
        with pytest.warns(UserWarning, match="with an offset") if is_unknown else contextlib.nullcontext():
            np.testing.assert_allclose(database.predict_typed(model, sql_type, literals(*cells)), expected)


@pytest.mark.parametrize("day", ["2024-03-31", "2024-10-27"])
def test_times_around_a_change_of_clocks_match_python(database, day):
    if database.dialect == "sqlite":
        pytest.skip("SQLite knows no summer time")
    model = line_through(pd.date_range(day, periods=50, freq="15min", tz="Europe/Berlin"))
    assert_matches(database, model, column(*pd.date_range(day, periods=16, freq="30min")))


def test_text_that_is_no_date_gets_no_prediction(database):
    model = line_through(pd.date_range("2024-01-01", periods=200))
    cells = literals("01/02/2024", "now", "2460000", "2024-02-03 24:30")
    assert np.isnan(database.predict_typed(model, "TEXT", cells)).all()
    for day in literals("2024-02-30", "2023-02-29 10:00", "2024-04-31T10:00Z"):
        if database.dialect == "sqlite":
            assert np.isnan(database.predict_typed(model, "TEXT", [day])).all()
        else:
            with pytest.raises((duckdb.Error, psycopg.Error), match="out of range"):
                database.predict_typed(model, "TEXT", [day])


@pytest.mark.parametrize(
    "wrap",
    ["not ({})", "b > {level} {joiner} ({})", "a + ({})"],
    ids=["not", "and, or", "arithmetic"],
)
def test_a_condition_may_nest_as_deep_as_the_parser_allows(database, wrap):
    when = "a" if "+" in wrap else "a > 0"
    for level in range(MAX_DEPTH - 1):
        when = wrap.format(when, level=level % 3 - 1, joiner=["and", "or"][level % 2])
    limit = Bounds(when=f"{when} > 0" if "+" in wrap else when, lower=100, if_missing="skip")
    model = TreeRegressor(max_leaves=1, constraints=[limit, FlipGap("sex", at_most=1)])
    assert_matches(database, model.fit(X[["a", "b", "sex"]], SIGNAL), X[["a", "b", "sex"]][:60])


def test_a_neural_correction_is_left_out_aloud(database):
    model = NIDTRegressor(max_leaves=2, network=MLP(width=8, max_epochs=3), max_correction=None)
    model.fit(X[:120], SIGNAL[:120])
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


def rows_for_page(model):
    """Awkward rows, rows with codes, and rows on and beside the points of each number's curves."""
    frames = [frame := awkward_rows(model), frame[:8].assign(age=CODE), frame[:8].assign(b=CODE + 1)]
    for line in (each for each in model.page.curves if isinstance(each, Line) and not each.is_composite):
        if (column := model.schema.columns[line.columns[0]]).kind == "number":
            near = np.r_[np.nextafter(line.knots, -np.inf), line.knots, np.nextafter(line.knots, np.inf)]
            frames.append(frame[: len(near)].assign(**{column.name: near}))
    return pd.concat(frames, ignore_index=True)


@pytest.fixture(
    scope="module", params=["plain", "one leaf", "log", "flips and bounds", "binary", "multiclass"]
)
def paged(request):
    kind, y, settings = CASES[request.param]
    return with_page(kind(**{"max_leaves": 3, "random_state": 0} | settings).fit(X, y))


def test_a_page_matches_python(database, paged):
    assert_matches(database, paged, rows_for_page(paged.model_))


def test_unusual_curves_match_python(database):
    tree = TreeRegressor(max_leaves=3, constraints=[FlipGap("sex", at_most=0.5)]).fit(X, SIGNAL)
    odd, sex, one = Slope(1, -3.0, 3.0, 0.0), tree.model_.schema.position("sex"), np.ones(1)
    jump = Line(0, (odd,), one, np.array([0.1, np.nextafter(0.1, 1)]), np.array([[0.0], [5.0]]))
    point = Line(1, (odd,), one, np.zeros(1), np.array([[2.0]]), -one)
    mixed = Line(0, (odd, Level(sex, 1, 1)), np.array([1.0, -2.0]), np.array([-2.0, 2.0]), jump.heights)
    in_branch = Table(1, sex, np.array([0, 1, 0, 0]), jump.heights)
    for curves in ([], [jump, point, mixed, in_branch]):
        estimator = with_curves(with_page(tree), *curves)
        assert_matches(database, estimator, rows_for_page(estimator.model_))


def test_a_pages_query_names_each_composite_and_curve():
    estimator = with_page(TreeRegressor(max_leaves=3).fit(X, SIGNAL))
    query = estimator.to_sql("t")
    assert query.count(" AS composite_") == 3
    assert query.count("END AS curve_") == len(estimator.model_.page.curves)
