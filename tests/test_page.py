"""What a trained page promises, whatever structure the search happens to choose."""

import numpy as np
import pandas as pd
import pytest
from fixtures.make import loans
from numpy.testing import assert_allclose, assert_array_equal
from random_pages import odd_customers
from sklearn.metrics import r2_score
from test_page_rules import assert_worked_by_hand

import nidt
from nidt import Bounds, FlipGap, GroupGap, Monotone
from nidt.model.curves import Line
from nidt.model.terms import Log

pytestmark = pytest.mark.filterwarnings("ignore::nidt.DriftWarning")

BRIEF = nidt.Ensemble(effort=0.1)


def page_of(X, y, **settings):
    return nidt.NIDTRegressor(**{"network": BRIEF, "max_correction": 0, **settings}).fit(X, y)


def composites(model):
    return [curve for curve in model.model_.page.curves if isinstance(curve, Line) and curve.is_composite]


def node_curves(model):
    return [curve for curve in model.model_.page.curves if curve.node]


def uniform(n_rows, seed=0):
    return pd.DataFrame(np.random.default_rng(seed).random((n_rows, 4)).round(3), columns=list("abcd"))


def noise(n_rows, size):
    return np.random.default_rng(7).normal(0, size, n_rows)


@pytest.fixture(scope="module")
def rich():
    """Rows that call for a composite, several splits and several curves in a node."""
    X, y = loans(500)
    X["channel"] = np.random.default_rng(1).choice(["web", "shop", "phone"], len(X))
    X["age"] = np.random.default_rng(2).integers(20, 70, len(X))
    by_age = np.where(X["kind"] == "secured", 1, -1) * (X["age"] - 45) / 5
    return X, y + by_age + (X["channel"] == "web") * (X["kind"] != "secured") * X["months"] / 5


@pytest.fixture(scope="module")
def free(rich):
    return page_of(*rich)


@pytest.fixture(scope="module")
def limited(free, rich):
    return lambda **limits: page_of(*rich, network=free.network_, **limits)


def test_a_page_keeps_to_its_budget_and_gains_from_a_larger_one(free, limited, rich):
    scores = []
    for budget in (1, 2, 3, 6, 12, 25):
        model = limited(max_numbers=budget)
        assert model.rules().n_numbers <= budget
        scores.append(model.score(*rich))
    assert 12 < free.rules().n_numbers <= 150
    assert abs(scores[0]) < 0.01 < scores[2] < scores[4] < min(scores[5], free.score(*rich))


@pytest.mark.parametrize("budget", [1, 10])
def test_each_of_many_classes_has_the_budget(rich, budget):
    X, y = rich
    model = nidt.NIDTClassifier(network=BRIEF, max_numbers=budget, max_correction=0)
    assert model.fit(X, pd.qcut(y, 3, labels=False)).rules().n_numbers <= 3 * budget


def most_curves_in_a_leaf(model):
    return np.max(sum(model.model_.tree.leaves_under(curve.node) * 1 for curve in node_curves(model)))


@pytest.mark.parametrize(
    ("name", "measure", "limits"),
    [
        ("max_composites", lambda model: len(composites(model)), [0]),
        ("max_leaves", lambda model: model.get_n_leaves(), [1, 2]),
        ("max_depth", lambda model: model.get_depth(), [0, 1]),
        ("max_terms", most_curves_in_a_leaf, [0, 1]),
    ],
)
def test_a_limit_on_size_is_kept(free, limited, name, measure, limits):
    for most in limits:
        assert measure(limited(**{name: most})) <= most < measure(free)


@pytest.mark.parametrize("size", [150, 0.3])
def test_no_leaf_is_smaller_than_asked(free, limited, rich, size):
    X, model = rich[0], limited(min_samples_leaf=size)
    assert model.get_n_leaves() > 1
    assert np.bincount(free.apply(X)).min() < 150 <= np.bincount(model.apply(X)).min()


SHAPES = {
    "curve": lambda X: np.sin(6 * X["a"]) + X["b"],
    "step": lambda X: 2.0 * (X["a"] > 0.6) + X["b"],
    "interaction": lambda X: np.where(X["a"] > 0.5, 1, -1) * (3 * X["b"] - 1),
    "composite": lambda X: 3 * np.abs(X["a"] - 2 * X["b"] + 0.5),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_known_shape_is_recovered(shape):
    X, new, truth = uniform(600), uniform(1000, seed=1), SHAPES[shape]
    model = page_of(X, truth(X) + noise(600, 0.1))
    assert np.abs(model.predict(new) - truth(new)).mean() < 0.05
    assert model.feature_importances_[2:].sum() < 0.005
    assert model.rules().n_numbers < 60
    if shape == "interaction":
        assert node_curves(model)
    if shape == "composite":
        main = max(composites(model), key=lambda line: np.ptp(line.heights))
        weights = dict(zip(main.columns, main.weights, strict=True))
        assert weights[1] / weights[0] == pytest.approx(-2, rel=0.1)


def test_a_ratio_becomes_a_difference_of_logarithms(free):
    main = max(composites(free), key=lambda line: np.ptp(line.heights))
    pairs = zip(main.inputs, main.weights, strict=True)
    weights = {term.column: weight for term, weight in pairs if isinstance(term, Log)}
    assert weights[1] / weights[0] == pytest.approx(-1, rel=0.15)


def test_a_page_with_composites_works_by_hand(free, rich):
    X = rich[0][:60]
    assert_worked_by_hand(free, pd.concat([X, X.assign(debt=-5.0, kind="new"), X.assign(income=None)]))


@pytest.mark.parametrize(
    "settings",
    [
        *({"loss": loss} for loss in ("squared_error", "huber", "poisson", "tweedie", "gamma")),
        *({"target_transform": name} for name in ("log", "sqrt")),
        *({"classes": count} for count in (2, 3)),
    ],
    ids=str,
)
def test_a_corrected_page_works_by_hand_under_every_loss(customers, new_customers, settings):
    X, y = (each[:250] for each in customers)
    common = {"network": BRIEF, "max_numbers": 40, "max_correction": None}
    if "classes" in settings:
        labels = pd.qcut(y, settings["classes"], labels=False).map(dict(enumerate("pqr")))
        model = nidt.NIDTClassifier(**common).fit(X, labels)
    else:
        model = nidt.NIDTRegressor(**common, **settings).fit(X, y)
    assert model.has_correction_ and model.model_.page.curves
    assert_worked_by_hand(model, odd_customers(new_customers[0]).astype({"smoker": "boolean"})[::3])


@pytest.fixture(scope="module")
def wavy():
    X = uniform(500)
    return X, np.sin(6 * X["a"]) + X["b"] + noise(500, 0.1)


def test_a_correction_must_earn_its_place(wavy):
    X, y = wavy
    enough = page_of(X, y, max_correction="auto")
    assert not enough.has_correction_
    assert_array_equal(enough.predict(X), enough.predict_formula(X))
    assert "This page is the whole model." in str(enough.rules())

    starved = page_of(X, y, network=enough.network_, max_correction="auto", max_numbers=2)
    assert starved.has_correction_
    new = uniform(1000, seed=1)
    new_y = np.sin(6 * new["a"]) + new["b"] + noise(1000, 0.1)
    gain = r2_score(new_y, starved.predict(new)) - r2_score(new_y, starved.predict_formula(new))
    assert starved.model_.correction.gain == pytest.approx(gain, rel=0.4)


def test_none_a_number_and_zero_decide_without_regard_to_the_gain(wavy):
    X, y = wavy
    always = page_of(X, y, max_correction=None)
    capped, never = (
        page_of(X, y, network=always.network_, max_correction=cap, max_numbers=2) for cap in (0.1, 0)
    )
    assert [model.has_correction_ for model in (always, capped, never)] == [True, True, False]
    assert always.model_.correction.gain < 0.01
    assert np.abs(capped.predict(X) - capped.predict_formula(X)).max() == pytest.approx(0.1)
    assert_array_equal(never.predict(X), capped.predict_formula(X))


@pytest.mark.parametrize("damage", ["codes", "wild cell"])
def test_codes_and_a_wild_cell_do_little_harm(damage):
    X, new, truth = uniform(800), uniform(1000, seed=1), SHAPES["composite"]
    y = truth(X) + noise(800, 0.1)
    clean = page_of(X, y, network=None).score(new, truth(new))
    if damage == "codes":
        X = X.mask(np.random.default_rng(2).random(X.shape) < [0.005, 0.005, 0.005, 0], -999)
    else:
        X.loc[5, "a"] = 1e9
    assert page_of(X, y, network=None).score(new, truth(new)) > clean - 0.01


def applicants(n_rows, seed):
    X, rng = uniform(n_rows, seed), np.random.default_rng(seed + 10)
    X["plan"], X["sex"] = rng.choice(["x", "y", "z"], n_rows), rng.choice(["f", "m"], n_rows)
    X["area"] = np.where(X["a"] + rng.normal(0, 0.5, n_rows) > 0.5, "north", "south")
    y = 8 * np.maximum(X["a"] - X["b"], 0) + np.where(X["plan"] == "x", 3, -3) * X["c"] + (X["sex"] == "m")
    return X, y + rng.normal(0, 0.1, n_rows)


@pytest.mark.parametrize("cap", [0, None])
def test_all_four_constraints_hold_on_composites_and_node_curves(cap):
    (X, y), (new, new_y) = applicants(600, 0), applicants(150, 1)
    limits = [
        Monotone("a"),
        Bounds(when="d > 0.8", upper=5),
        FlipGap("sex", at_most=0.4),
        GroupGap("area", at_most=0.8, feature=False),
    ]
    model = page_of(X, y, constraints=limits, max_correction=cap)
    assert any(0 in line.columns for line in composites(model)) and node_curves(model)
    assert model.has_correction_ == (cap is None)
    assert np.ptp(y.groupby(X["area"]).mean()) > 0.8
    far = new.assign(**{name: 3 * new[name] - 1 for name in "bcd"})
    for predict in (model.predict, model.predict_formula):
        path = predict(pd.concat([far.assign(a=a) for a in np.linspace(-1, 2, 31)])).reshape(31, -1)
        assert np.diff(path, axis=0).min() >= -1e-9
        assert path[:, far["d"] > 0.8].max() == pytest.approx(5)
        assert np.abs(predict(far.assign(sex="f")) - predict(far.assign(sex="m"))).max() <= 0.4
        assert np.ptp(pd.Series(predict(X)).groupby(X["area"]).mean()) <= 0.8
    assert [each.verdict for each in model.certify(new, new_y).findings[:3]] == ["proved"] * 3


def test_the_order_of_the_rows_does_not_matter(free, rich):
    """Given its teacher, whose own batches follow the rows."""
    (X, y), order = rich, np.random.default_rng(0).permutation(500)
    shuffled = page_of(X.iloc[order], y.iloc[order], network=free.network_)
    assert str(shuffled.rules()) == str(free.rules())
    assert_allclose(shuffled.predict(X), free.predict(X))


@pytest.mark.parametrize("estimator", [nidt.NIDTRegressor, nidt.NIDTClassifier])
@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("max_numbers", value) for value in (0, -1, 2.5, 10**9, "auto", None, np.nan)),
        *(("max_composites", value) for value in (-1, 1.5, "6", None)),
        *(("max_correction", value) for value in ("always", "Auto", "", -0.1, np.nan, [1])),
    ],
)
def test_any_other_value_is_refused_by_name(estimator, name, value):
    X = uniform(40)
    with pytest.raises((TypeError, ValueError), match=name):
        estimator(network=BRIEF, **{name: value}).fit(X, (X["a"] > 0.5) * 1)


@pytest.mark.parametrize("signs", [(1, 1, 1), (-1, -1, -1), (1, -1, 1), (-1, 1, -1)])
def test_a_composite_may_point_either_way_under_gamma_loss(signs):
    X = uniform(800) - 0.5
    mean = np.exp(4 * np.tanh(3 * X[["a", "b", "c"]] @ signs))
    model = page_of(X, np.random.default_rng(0).gamma(20, mean / 20), loss="gamma")
    assert np.abs(np.log(model.predict(X) / mean)).mean() < 0.15


@pytest.mark.parametrize("n_supplied", [100, 590])
def test_supplied_validation_rows_show_no_false_gain(n_supplied):
    X = uniform(600 + n_supplied)
    y = np.random.default_rng(0).poisson(np.exp(X["a"]))
    model = nidt.NIDTRegressor(loss="poisson", network=BRIEF).fit(
        X[:600], y[:600], X_val=X[600:], y_val=y[600:]
    )
    assert not model.has_correction_
    assert abs(model.model_.correction.gain) < 0.1


def test_a_flip_gap_holds_on_the_training_rows_without_a_guard():
    X = uniform(400).assign(group=np.resize(["u", "v"], 400))
    y = 2 * np.where(X["group"] == "u", X["a"], -X["a"]) + X["b"]
    model = page_of(X, y, constraints=[FlipGap("group", at_most=0.5)], guard=False)
    assert np.abs(model.predict(X.assign(group="u")) - model.predict(X.assign(group="v"))).max() < 0.5001


@pytest.mark.parametrize("n_rows", [10, 12, 14])
def test_a_table_too_small_to_validate_still_gets_its_slopes(n_rows):
    X = uniform(n_rows)[["a", "b"]]
    y = 1.2 * X["a"] - 2 * X["b"]
    assert page_of(X, y).score(X, y) > 0.8


def test_a_rare_flag_that_decides_the_class_is_on_the_page():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"z": rng.normal(size=5000), "flag": (rng.random(5000) < 0.004) * 1})
    y = rng.random(5000) < 1 / (1 + np.exp(3 - X["z"] - 7 * X["flag"]))
    model = nidt.NIDTClassifier(network=BRIEF, max_correction=0).fit(X, y)
    assert model.predict_proba(X[X["flag"] == 1])[:, 1].mean() > 0.7


def test_a_long_tail_that_is_real_is_followed_to_its_end():
    X = uniform(2000).assign(a=np.random.default_rng(1).lognormal(0, 2, 2000))
    y = 3 * X["a"] + X["b"] + noise(2000, 0.3)
    model = page_of(X, y)
    assert_allclose(model.predict(X.nlargest(5, "a")), y.nlargest(5), rtol=0.01)
    assert not composites(model)


def test_many_plain_slopes_fit_on_the_page():
    rng = np.random.default_rng(0)
    X, slopes = rng.normal(size=(1500, 70)), rng.uniform(1, 2, 70)
    y = X @ slopes + noise(1500, 1)
    assert page_of(X[:1200], y[:1200]).score(X[1200:], y[1200:]) > 0.97


def test_a_few_groups_do_not_distort_the_gain_of_a_correction():
    X = uniform(1000)
    model = nidt.NIDTRegressor(network=BRIEF).fit(X, X["a"] + noise(1000, 1), groups=np.arange(1000) % 10)
    assert abs(model.model_.correction.gain) < 0.1
    assert model.model_.correction.standard_error > 1e-4


def test_a_page_does_not_learn_what_only_tells_groups_apart():
    rng, people = np.random.default_rng(0), np.repeat(np.arange(80), 25)
    X = uniform(80).iloc[people].reset_index(drop=True).assign(dose=rng.random(2000))
    y = 3 * X["dose"] + rng.normal(size=80)[people] + noise(2000, 0.1)
    model = nidt.NIDTRegressor(network=BRIEF, max_correction=0, validation_fraction=0.3)
    model.fit(X[:1500], y[:1500], groups=people[:1500])
    assert model.score(X[1500:], y[1500:]) > r2_score(y[1500:], 3 * X["dose"][1500:]) - 0.2
