"""What a user can fix about a page: its shape, bands, codes, columns, base levels, offset and classes."""

import sqlite3
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_score

import nidt
from nidt import Monotone
from nidt.model.curves import Bands

pytestmark = pytest.mark.filterwarnings("ignore::nidt.model.drift.DriftWarning")

BRIEF = nidt.Ensemble(effort=0.2)
CODES = {-8: 6.0, -9999999: -3.0}


@pytest.fixture(scope="module")
def accounts():
    """The outcome falls with months, apart from two codes. The treatment does next to nothing."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"months": rng.integers(0, 60, 1200).astype(float), "age": rng.integers(18, 80, 1200)})
    X["region"], X["treated"] = rng.choice(["north", "south", "south", "east"], 1200), rng.random(1200) < 0.5
    X.loc[::5, "months"], X.loc[1::9, "months"], X.loc[2::13, "months"] = *CODES, np.nan
    y = X["months"].map(CODES).fillna(4 - X["months"] / 10).fillna(-1) + 2 * (X["age"] >= 40)
    return X, (y + (X["region"] == "north") + rng.normal(0, 0.2, 1200)).rename("loss")


@pytest.fixture(scope="module", params=["lines", "bands"])
def controlled(request, accounts):
    return nidt.NIDTRegressor(
        network=BRIEF,
        shape=request.param,
        bands={"age": [25, 39.5, 40, 65] if request.param == "lines" else [25, 40, 65]},
        special={"months": list(CODES)},
        include=["treated"],
        base_levels={"region": "north", "age": 65},
        constraints=[Monotone("months", increasing=False)],
        max_correction=None if request.param == "lines" else 0,
    ).fit(*accounts)


def lines_of(model, column):
    frame = model.rules().to_frame()
    return frame[
        (frame["column"] == column) & (frame["conditions"] == "always") & (frame["kind"] != "weight")
    ]


def test_codes_have_their_own_amounts_and_lie_outside_monotone_and_the_range(controlled, accounts):
    X, y = accounts
    assert 1 - np.mean((controlled.predict_formula(X) - y) ** 2) / y.var() > 0.98
    assert controlled.certify(X, y).findings[0].verdict == "proved"
    at = controlled.predict_formula(X.iloc[[0] * 4].assign(months=[*CODES, np.nan, 0]))
    assert_allclose(at - at[3], [2, -7, -5, 0], atol=0.4)
    assert controlled.model_.columns.low[0] == 0
    assert "code -8" in str(controlled.rules())
    assert "-8, a special code" in str(controlled.explain(X[:1]))
    assert set(CODES) <= set(controlled.effects("months")["value"])


def test_own_bands_included_columns_and_base_levels_are_kept(controlled):
    age, region = lines_of(controlled, "age"), lines_of(controlled, "region")
    is_banded = controlled.shape == "bands"
    assert age["value"].dropna().tolist() == [*[-np.inf][:is_banded], *controlled.bands["age"]]
    assert age.loc[age["value"] == 65, "coefficient"].item() == 0
    assert region.loc[region["label"] == "north", "coefficient"].item() == 0
    assert len(lines_of(controlled, "treated").query("kind == 'levels'")) == 2
    assert clone(controlled).get_params()["special"] == {"months": list(CODES)}


def test_files_and_exports_agree(controlled, accounts, tmp_path):
    X = accounts[0][:60].assign(age=np.arange(60) + 17)
    controlled.save(tmp_path / "model.nidt")
    loaded = nidt.load(tmp_path / "model.nidt")
    assert_array_equal(loaded.predict(X), controlled.predict(X))
    assert loaded.bands == controlled.bands
    with sqlite3.connect(":memory:") as database, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # SQL leaves out a correction
        X.to_sql("input", database)
        found = pd.read_sql(controlled.to_sql(dialect="sqlite"), database)
    assert_allclose(found["prediction"], controlled.predict_formula(X), atol=1e-9)
    controlled.plot(X[:1]).savefig(tmp_path / "page.png")


def test_bands_are_steps_that_the_frame_gives_in_full(quick, customers):
    X, y = customers
    model = quick(shape="bands", max_correction=0, constraints=[Monotone("age")]).fit(X, y)
    assert all(len(curve.columns) == 1 and not curve.node for curve in model.model_.page.curves)
    assert {curve.column for curve in model.model_.page.curves if isinstance(curve, Bands)} == {0, 1, 4}
    assert model.score(X, y) > 0.8
    assert lines_of(model, "age").query("kind == 'band'")["coefficient"].is_monotonic_increasing
    bmi, rows = lines_of(model, "bmi").query("kind == 'band'"), X.dropna().iloc[[0] * 200]
    grid = np.r_[bmi["low"][1:], np.linspace(0, 60, 201 - len(bmi))]
    by_hand = [bmi.query("low <= @value < high")["coefficient"].item() for value in grid]
    rows = rows.assign(bmi=grid)
    leaf_amounts = model.model_.formulas[model.apply(rows), 0, 0]
    assert np.ptp(model.predict(rows) - by_hand - leaf_amounts) < 1e-9


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"shape": "steps"}, "shape must be"),
        ({"bands": {"age": [40, 25]}}, r"bands\['age'\] must be finite and rising"),
        ({"bands": {"region": [1, 2]}}, "is a category"),
        ({"special": {"region": [1]}}, "special needs a column of numbers"),
        ({"include": ["treatd"]}, "'treatd'.*treated"),
        ({"base_levels": {"region": "nort"}}, "not an ordinary value.*north"),
        ({"bands": {"age": range(20, 70)}, "max_numbers": 20}, "max_numbers is 20"),
        ({"include": "age", "algorithm": "published"}, "is for a page"),
    ],
)
def test_a_wrong_setting_is_named(quick, accounts, settings, message):
    with pytest.raises(ValueError, match=message):
        quick(**settings).fit(*accounts)


@pytest.mark.parametrize("task", ["squared_error", "poisson", "classes"])
def test_an_offset_is_a_known_part_of_the_score(task, tmp_path):
    """The offset moves with x, so a fit that ignored it would get x's slope wrong."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.integers(0, 2, 3000), "z": rng.normal(size=3000)})
    offset = 3 - X["x"] + rng.normal(0, 0.7, 3000)
    score = offset + 0.8 * X["x"] - 3
    if task == "classes":
        model = nidt.NIDTClassifier(network=BRIEF).fit(X, score + rng.logistic(size=3000) > 0, offset=offset)
    else:
        y = rng.poisson(np.exp(score)) if task == "poisson" else rng.normal(score)
        model = nidt.NIDTRegressor(network=BRIEF, loss=task).fit(X, y, offset=offset)
    model.save(tmp_path / "model.nidt")
    found = nidt.load(tmp_path / "model.nidt").explain(X, offset=offset)
    assert np.abs(found.score[:, 0] - score).mean() < 0.12
    assert_allclose(found.contributions[:, 2, 0], offset - offset.mean(), atol=1e-9)
    assert_array_equal(model.predict(X, offset=offset), model.predict(X.assign(offset=offset)))
    assert "offset" in str(model.rules()).splitlines()[0]
    with sqlite3.connect(":memory:") as database:
        X.assign(offset=offset).to_sql("input", database)
        from_sql = pd.read_sql(model.to_sql(dialect="sqlite"), database)
        database.execute('UPDATE input SET "offset" = NULL')
        assert pd.read_sql(model.to_sql(dialect="sqlite"), database).isna().all(axis=None)
    assert_allclose(from_sql.iloc[:, -1], found.prediction[:, 0])
    with pytest.raises(ValueError, match="fitted with an offset"):
        model.predict(X)
    with pytest.raises(ValueError, match="missing"):
        model.predict(X.assign(offset=np.nan))


@pytest.fixture(scope="module")
def defaults():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"debt": rng.random(800)})
    return X, pd.Series(np.where(4 * X["debt"] - 2 + rng.logistic(size=800) > 0, "bad", "good"))


@pytest.mark.filterwarnings("error")
def test_constraints_follow_the_positive_class_and_columns_follow_classes_(defaults, tmp_path):
    X, y = defaults
    model = nidt.TreeClassifier(positive_class="bad", threshold=0.3, constraints=[Monotone("debt")])
    assert cross_val_score(model, X, y, scoring="roc_auc", cv=2).mean() > 0.7
    model.fit(X, y).save(tmp_path / "model.nidt")
    for each in (model, nidt.load(tmp_path / "model.nidt")):
        assert each.classes_.tolist() == ["bad", "good"]
        assert roc_auc_score(y == "bad", each.predict_proba(X)[:, 0]) > 0.7
        assert_array_equal(each.predict(X) == "bad", each.predict_proba(X)[:, 0] > 0.3)
        assert "log-odds(bad)" in str(each.rules())


def test_a_limit_on_the_wrong_class_is_pointed_out(defaults):
    with pytest.warns(UserWarning) as warned:
        nidt.TreeClassifier(constraints=[Monotone("debt")]).fit(*defaults)
    first, second = (str(each.message) for each in warned)
    assert "probability of 'good'" in first and "positive_class" in first
    assert "erases a strong effect" in second


def test_constraints_hold_with_an_offset_and_a_flag_of_blanks_can_be_included(quick, accounts):
    X, y = accounts
    X = X.assign(treated=X["treated"].map({True: 1.0}), known=X["age"] / 10)
    limits = [
        nidt.Bounds(when="months != -8 and months > 30", upper=3, if_missing="skip"),
        nidt.FlipGap("region", 0.5),
        Monotone("months", increasing=False),
    ]
    model = quick(constraints=limits, special={"months": list(CODES)}, include="treated").fit(
        X, y, offset="known"
    )
    assert model.explain(X[:1]).reasons(1, codes={("months", -8): "N"})[
        ["reason", "code"]
    ].values.tolist() == [["months is code -8", "N"]]
    certificate = model.certify(X, y)
    assert [finding.verdict for finding in certificate.findings] == ["proved"] * 3
    assert "special codes of months lie outside it: -9,999,999; -8" in str(certificate)
    assert len(lines_of(model, "treated"))


def test_own_bands_fit_the_outcomes_however_smooth_the_network_is(quick):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "x": rng.random(2000),
            "day": pd.to_datetime(rng.choice(["1900-01-01", "2024-05-01", "2024-06-01"], 2000)),
        }
    )
    y = 3 * (X["x"] >= 0.7) + (X["day"] < "2000") + rng.normal(0, 1, 2000)
    model = quick(
        shape="bands", bands={"x": [0.3, 0.7]}, special={"day": "1900-01-01"}, max_correction=0
    ).fit(X, y)
    assert_allclose(lines_of(model, "x")["coefficient"][:3], [0, 0, 3], atol=0.2)
    assert "code 1900-01-01: +" in str(model.rules())


def test_a_code_that_single_precision_has_changed_is_pointed_out(quick):
    X = pd.DataFrame({"x": np.array([1, 2, 3, 99999999] * 10, np.float32)})
    with pytest.raises(ValueError, match="single precision, as 100000000"):
        quick(special={"x": [99999999]}).fit(X, np.arange(40))
