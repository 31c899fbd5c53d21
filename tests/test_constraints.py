"""The promises of the constraints, checked from outside on rows unlike the training rows."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import FunctionTransformer

import nidt
from nidt import Bounds, FlipGap, GroupGap, Monotone
from nidt.training import pipeline

ROUNDING = 1e-9  # for Monotone and for at_most=0, on a target in the thousands
CHOICES = {
    "age": [-np.inf, -1e300, 0, 18, 29.9, 30, 35, 44, 50, 50.1, 65, 79, 1e9, np.inf],
    "bmi": [-np.inf, 0, 20, 24.9, 25, 28, 30, 33, 45, 1e300, np.inf],
    "joined": list(pd.to_datetime(["1900-01-01", "2020-06-01", "2021-01-01", "2022-03-01", "2200-01-01"])),
    "region": ["north", "south", "east", "west", "overseas"],
    "smoker": [True, False, "sometimes"],
}
FLOOR = Bounds(when="smoker == True and bmi >= 30", lower=9000, if_missing="skip")
CEILING = Bounds(when="region == 'east' and bmi < 25", upper=3000, if_missing="skip")
RATIO = Bounds(when="not age / 2 < bmi", lower=2900, if_missing="apply")
RECENT = Bounds(when="joined >= '2021-01-01'", lower=2800, if_missing="apply")
APPLIES = {
    Bounds(lower=2500, upper=9500): lambda X: np.ones(len(X), bool),
    FLOOR: lambda X: X["smoker"].isin([True]) & (X["bmi"] >= 30),
    CEILING: lambda X: (X["region"] == "east") & (X["bmi"] < 25),
    RATIO: lambda X: ~(X["age"] / 2 < X["bmi"]),
    RECENT: lambda X: ~(X["joined"] < "2021-01-01"),
}


def odd_rows(n_rows, seed):
    rng = np.random.default_rng(seed)
    cells = {name: [*values, None] for name, values in CHOICES.items()}
    return pd.DataFrame(
        {name: [values[i] for i in rng.integers(len(values), size=n_rows)] for name, values in cells.items()}
    )


def under(predict, X, changes):
    """Shape (changes, rows)."""
    return predict(pd.concat([X.assign(**change) for change in changes])).reshape(len(changes), -1)


def violations(predict, limit, X):
    if isinstance(limit, Bounds):
        prediction = predict(X)[np.asarray(APPLIES[limit](X))]
        return np.sum(~((limit.low <= prediction) & (prediction <= limit.high)))
    if isinstance(limit, Monotone):
        paths = [under(predict, X, [{name: value} for value in CHOICES[name]]) for name in limit.columns]
        steps = np.vstack([np.diff(path, axis=0) for path in paths])
        return np.sum(~((steps if limit.increasing else -steps) >= -ROUNDING))
    changes = [{}]
    for name in limit.columns:
        changes = [change | {name: value} for change in changes for value in [*CHOICES[name], np.nan]]
    return np.sum(~(np.ptp(under(predict, X, changes), axis=0) <= (limit.at_most or ROUNDING)))


def group_gap(prediction, groups, weight=1.0):
    sums = pd.DataFrame({"total": prediction * weight, "weight": weight}).groupby(groups).sum()
    return np.ptp(sums["total"] / sums["weight"])


def random_limits(rng):
    def one_of(*options):
        return options[rng.integers(len(options))]

    gap = one_of(0, 1, 300, 2000)
    flips = one_of(
        [],
        [FlipGap("smoker", at_most=gap)],
        [FlipGap("region", at_most=gap), FlipGap("smoker", at_most=700)],
        [FlipGap(["smoker", "region"], at_most=gap)],
    )
    limits = [limit for limit in APPLIES if rng.random() < 0.5]
    on_age = [Monotone("age", bool(rng.integers(2))), FlipGap("age", at_most=gap, bins=[30, 50, 90])]
    others = [Monotone("bmi"), Monotone("joined"), Monotone(["bmi", "joined"])]
    if RATIO not in limits:
        limits += [one_of(*on_age[: 1 + (len(flips) < 2 and all(len(f.columns) < 2 for f in flips))])]
    return [*limits, *flips, others[1] if RATIO in limits else one_of(*others)]


@pytest.mark.parametrize("seed", range(8))
def test_random_mixes_hold_for_every_input(make, customers, seed, tmp_path):
    (X, y), rng = customers, np.random.default_rng(seed)
    limits, model = random_limits(rng), make(max_leaves=4)
    groups = [GroupGap("region", at_most=400)] if seed % 3 == 0 else []
    model.set_params(constraints=limits + groups)
    if seed % 4 == 1:
        model.set_params(algorithm="published", max_depth=2)
    if model.get_params().get("max_correction", 0) is None:
        model.set_params(max_correction=[None, 150, None, 150, 0][seed % 5])
    weight = rng.uniform(0.2, 3, len(X)) if seed % 2 else np.ones(len(X))
    model.fit(X, y, weight).save(tmp_path / "model.nidt")
    loaded, rows = nidt.load(tmp_path / "model.nidt"), odd_rows(80, seed)
    assert loaded.constraints == limits + groups
    assert_array_equal(loaded.predict(rows), model.predict(rows))
    for predict in (loaded.predict, loaded.predict_formula):
        assert {limit: n for limit in limits if (n := violations(predict, limit, rows))} == {}
        assert not groups or group_gap(predict(X), X["region"], weight) <= 400


@pytest.mark.parametrize(
    "limit", [*APPLIES, Monotone("age", increasing=False), FlipGap("smoker", at_most=2000)], ids=str
)
def test_a_free_model_breaks_these_limits(informed, limit):
    assert violations(informed.predict, limit, odd_rows(300, 0)) > 0


def test_arrays_name_columns_by_position(make, numbers):
    X, y = np.column_stack([numbers[0], numbers[1] > 1]), numbers[1]
    limits = [Monotone(np.int64(1)), FlipGap(4, at_most=0.1), Bounds(when="x0 < 0.5", upper=-1)]
    model, rows = make(constraints=limits).fit(X, y), X * 6 - 3
    before = model.predict(rows)
    assert (before[rows[:, 0] < 0.5] <= -1).all()
    assert (model.predict(rows + np.eye(5)[1] * 0.3) >= before - ROUNDING).all()
    assert np.abs(model.predict(np.column_stack([rows[:, :4], np.ones(len(X))])) - before).max() <= 0.1


def test_a_gap_of_zero_is_exact(make, customers):
    model = make(constraints=[FlipGap("smoker", at_most=0)]).fit(*customers)
    assert_array_equal(*(model.predict(odd_rows(80, 0).assign(smoker=value)) for value in (True, False)))
    assert "smoker" not in set(model.rules().to_frame()["column"])


@pytest.mark.parametrize("at_most", [0, 500])
def test_a_group_column_need_not_be_a_feature(make, customers, at_most):
    X, y = customers
    X = X.assign(older=X["age"] + np.random.default_rng(0).normal(0, 10, len(X)) > 50)
    model = make(constraints=[GroupGap("older", at_most=at_most, feature=False)]).fit(X, y)
    assert group_gap(y, X["older"]) > 800
    for predict in (model.predict, model.predict_formula):
        assert group_gap(predict(X.drop(columns="older")), X["older"]) <= at_most + 1e-5 * y.std()
        assert_array_equal(predict(X.drop(columns="older")), predict(X.assign(older=~X["older"])))


def test_a_group_gap_that_training_cannot_meet_is_an_error(customers):
    limits = [FLOOR, Bounds(when="not smoker", upper=100), GroupGap("region", at_most=0)]
    model, (X, y) = nidt.TreeRegressor(max_depth=0, max_terms=0, constraints=limits), customers
    with pytest.raises(ValueError, match=r"GroupGap.* could not be met together with Bounds.* smallest gap"):
        model.fit(X, y)


def test_without_the_guard_bounds_hold_on_training_rows_only(customers):
    limit = next(iter(APPLIES))
    model = nidt.TreeRegressor(constraints=[limit], guard=False).fit(*customers)
    prediction = model.predict(customers[0])
    assert limit.low - 0.01 <= prediction.min() < prediction.max() <= limit.high + 0.01
    assert violations(model.predict, limit, odd_rows(300, 0)) > 0


def test_an_undecided_condition_is_an_error_unless_told_otherwise(customers):
    X, y = customers
    model = nidt.TreeRegressor(constraints=[Bounds(when="smoker and age > 60", lower=0)]).fit(X, y)
    rows = X[:2].assign(age=np.nan, smoker=[False, True])
    assert np.isfinite(model.predict(rows[:1])).all()
    with pytest.raises(ValueError, match=r"row 1 .* 'age' is missing"):
        model.predict(rows)


@pytest.mark.parametrize("dtype", [bool, int, float, str])
def test_a_bare_name_reads_a_flag_of_any_type(customers, dtype):
    X, y = customers[0].astype({"smoker": dtype}), customers[1]
    model = nidt.TreeRegressor(constraints=[Bounds(when="smoker", lower=1e6)]).fit(X, y)
    assert_array_equal(model.predict(X) >= 1e6, customers[0]["smoker"])


def test_a_level_that_training_lacks_is_still_bounded(customers):
    limits = [Bounds(when="region == 'overseas'", lower=1e6, if_missing="skip"), FlipGap("region", at_most=9)]
    with pytest.warns(UserWarning, match="no training row"):
        model = nidt.TreeRegressor(constraints=limits).fit(*customers)
    assert model.predict(customers[0].assign(region="overseas")).min() >= 1e6
    assert violations(model.predict, limits[1], odd_rows(80, 0)) == 0


@pytest.mark.parametrize("seed", range(6))
def test_monotone_takes_columns_with_ties_and_extreme_scales(seed):
    rng = np.random.default_rng(seed)
    x = rng.lognormal(0, 2, 200).round(seed % 3) * (rng.random(200) < [0.1, 0.6][seed % 2])
    X = np.column_stack([np.minimum(x, 5) * 10.0 ** (6 * seed - 15), rng.random(200)])
    model = nidt.TreeRegressor(constraints=[Monotone(0)]).fit(X, np.sin(np.minimum(x, 5) / 2) + X[:, 1])
    path = model.predict(np.column_stack([np.sort(X[:, 0]), np.full(200, 0.5)]))
    assert np.diff(path).min() >= -1e-12
    assert path[-1] > path[0]


@pytest.mark.parametrize(
    "limits",
    [
        [Bounds(lower=5), Bounds(upper=4)],
        [Bounds(when="age >= 50", lower=5), Bounds(when="age <= 50", upper=4)],
        [Bounds(when="age > 50", lower=5), Bounds(when="age + bmi < 0", upper=4)],
        [Bounds(when=f"bmi {sign} 30", if_missing="apply", **side) for sign, side in
         [(">", {"lower": 5}), ("<", {"upper": 4})]],
        [Bounds(when="smoker", lower=9), Bounds(when="not smoker", upper=4), FlipGap("smoker", at_most=4)],
        [Bounds(when="smoker", lower=9), Bounds(when="not smoker", upper=4), GroupGap("smoker", at_most=4)],
        [Monotone("age"), Monotone("age", increasing=False)],
        [Monotone("age"), Bounds(when="age < 50", lower=5)],
        [Monotone("age"), Bounds(when="not age < 50", upper=5)],
        [Monotone("age", increasing=False), Bounds(when="age > 50", lower=5)],
        [Monotone("age"), Bounds(when="age * bmi > 50", lower=5)],
        [Monotone("age"), FlipGap("age", at_most=1, bins=[40])],
        [Monotone("age"), GroupGap("age", at_most=1, bins=[40], feature=False)],
        [FlipGap("smoker", at_most=1), FlipGap(["smoker", "region"], at_most=2)],
        [FlipGap("smoker", at_most=1), GroupGap("smoker", at_most=1, feature=False)],
        [FlipGap("age", at_most=1, bins=[40]), GroupGap("age", at_most=1, bins=[50])],
        [FlipGap("age", at_most=1, bins=[40]), Bounds(when="age > 50", lower=5)],
        [GroupGap("smoker", at_most=1, feature=False), Bounds(when="smoker", lower=5)],
        [FlipGap("age", at_most=1, bins=[40]), GroupGap("age", at_most=1)],
        [GroupGap("age", at_most=1), Bounds(when="age > 50", lower=5)],
        [FlipGap(name, at_most=1, bins=range(20, 50)) for name in ("age", "bmi")],
        [Bounds(when="age", lower=5)],
        [Bounds(when="region", lower=5, if_missing="skip")],
        [Monotone("region")],
        [Monotone("agee")],
        [FlipGap("bmi", at_most=1)],
        [GroupGap("age", at_most=1, bins=[500])],
        *([Bounds(when=text, lower=5)] for text in
          ["age > 5 and age < 4", "region > 'a'", "age == 'x'", "joined > 3", "region + 1 > 0", "bmi > 30"]),
    ],
    ids=str,
)  # fmt: skip
def test_impossible_limits_are_refused_by_name_before_training(limits, customers, monkeypatch):
    monkeypatch.setattr(pipeline, "informing_network", lambda *_: pytest.fail("training began"))
    with pytest.raises(ValueError, match=r"Bounds|Monotone|Gap") as refusal:
        nidt.NIDTRegressor(constraints=limits).fit(*customers)
    assert [limit for limit in limits if str(limit) not in str(refusal.value)] == []


@pytest.mark.parametrize(
    ("kind", "settings", "complaint"),
    [
        (Bounds, {}, "lower, upper or both"),
        (Bounds, {"lower": 2, "upper": 1}, "impossible"),
        (Bounds, {"lower": np.nan}, "finite"),
        (Bounds, {"lower": 0, "if_missing": "drop"}, "if_missing"),
        (Bounds, {"lower": 0, "when": len}, "must be text"),
        (Monotone, {"column": []}, "name"),
        (Monotone, {"column": "a", "increasing": "no"}, "True or False"),
        (FlipGap, {"column": "a", "at_most": -1}, "at least 0"),
        (FlipGap, {"column": "a", "at_most": 1, "bins": [2, 1]}, "rising"),
        (FlipGap, {"column": "a", "at_most": 1, "bins": "35"}, "rising"),
        (GroupGap, {"column": ["a", "b"], "at_most": 1, "bins": [1]}, "single column"),
    ],
)
def test_bad_declarations_are_refused(kind, settings, complaint):
    with pytest.raises(ValueError, match=complaint):
        kind(**settings)


@pytest.mark.parametrize(
    "limit",
    [Monotone(1), FlipGap(1, at_most=0.1, bins=[0.5]), GroupGap(1, at_most=1, bins=[0.5], feature=False)],
    ids=str,
)
def test_a_network_from_elsewhere_cannot_carry_a_column_past_a_limit(quick, numbers, limit):
    for network in (FunctionTransformer(np.sin).fit(numbers[0]), quick().fit(*numbers).network_):
        with pytest.raises(ValueError, match=r"Embedder|embedd|reused"):
            quick(network=network, constraints=[limit]).fit(*numbers)


def test_a_reused_monotone_network_keeps_its_direction(quick, numbers):
    network = quick(constraints=[Monotone(1)]).fit(*numbers).network_
    with pytest.raises(ValueError, match="reused"):
        quick(network=network, constraints=[Monotone(1, increasing=False)]).fit(*numbers)


def test_constraints_survive_clone_pickle_and_search(customers):
    limits = [FLOOR, Monotone("age"), FlipGap("region", at_most=100)]
    model = clone(nidt.TreeRegressor(constraints=limits))
    search = GridSearchCV(model, {"max_leaves": [2, 3]}, cv=2, error_score="raise").fit(*customers)
    best = pickle.loads(pickle.dumps(search.best_estimator_))
    assert best.constraints == limits
    assert [violations(best.predict, limit, odd_rows(80, 0)) for limit in limits] == [0, 0, 0]


def classifier_like(regressor, **settings):
    kind = nidt.NIDTClassifier if isinstance(regressor, nidt.NIDTRegressor) else nidt.TreeClassifier
    shared = {name: value for name, value in regressor.get_params().items() if name in kind().get_params()}
    return kind(**shared | settings)


def chances(model, column=1):
    return [
        lambda X, only=only: model.predict_proba(X, formula_only=only)[:, column] for only in (False, True)
    ]


@pytest.mark.parametrize("link", ["logit", "poisson", "log", "sqrt"])
def test_hard_limits_hold_under_every_link(make, customers, link):
    (X, y), rows = customers, odd_rows(80, seed=0)
    limits = [Monotone("bmi"), Monotone("age", increasing=False), FlipGap(["smoker", "region"], at_most=0.1)]
    floor = Bounds(when=FLOOR.when, lower=0.65, if_missing="skip")
    model = make(max_leaves=4, constraints=[*limits, floor, Bounds(lower=0.4, upper=0.7)])
    if link == "logit":
        predictors = chances(classifier_like(model).fit(X, y > y.median()))
    else:
        model.set_params(**{"loss" if link == "poisson" else "target_transform": link}).fit(X, y / 12_000)
        predictors = [model.predict, model.predict_formula]
    for predict in predictors:
        assert {limit: n for limit in limits if (n := violations(predict, limit, rows))} == {}
        assert 0.4 <= predict(rows).min() < predict(rows).max() <= 0.7
        assert predict(rows)[APPLIES[FLOOR](rows)].min() >= 0.65


@pytest.mark.parametrize("settings", [{"loss": "poisson"}, {"target_transform": "sqrt"}, None], ids=str)
def test_a_bound_may_sit_where_the_link_ends(customers, settings):
    X, y = customers
    model = nidt.TreeRegressor(constraints=[Bounds(when="age < 30", upper=0)], **settings or {})
    predict = model.fit(X, y).predict if settings else chances(classifier_like(model).fit(X, y > 6000))[0]
    assert_array_equal(predict(X) == 0, X["age"] < 30)


@pytest.mark.parametrize("at_most", [0, 0.05])
def test_a_flip_gap_holds_for_each_of_many_classes(make, customers, at_most):
    (X, y), rows, limit = customers, odd_rows(40, seed=0), FlipGap("smoker", at_most=at_most)
    model = classifier_like(make(max_leaves=3), constraints=[limit]).fit(X, pd.qcut(y, 3, labels=False))
    assert [violations(predict, limit, rows) for k in range(3) for predict in chances(model, k)] == [0] * 6
    assert model.predict_proba(rows).min() >= 0
    assert model.predict_proba(rows).sum(axis=1) == pytest.approx(1)


@pytest.mark.parametrize("among", ["all", "positives"])
@pytest.mark.parametrize("on", ["predictions", "decisions"])
def test_a_classifier_meets_its_group_gap(make, customers, on, among):
    X, charges = customers
    y = charges + np.random.default_rng(0).normal(0, 2500, len(X)) > 7000
    limit = GroupGap("smoker", at_most=0.1, on=on, among=among)
    model = classifier_like(make(max_leaves=4), threshold=0.4, constraints=[limit])
    model.fit(X, y)
    rows = X[y] if among == "positives" else X
    measured = model.predict(rows) if on == "decisions" else model.predict_proba(rows)[:, 1]
    assert group_gap(measured, rows["smoker"]) <= 0.1


@pytest.mark.parametrize(
    ("limit", "message"),
    [
        (GroupGap("smoker", at_most=0.1, on="decisions"), "needs a classifier"),
        (GroupGap("smoker", at_most=0.1, among="positives"), "needs a classifier"),
        (Bounds(upper=-1), "never negative"),
    ],
)
def test_a_limit_that_does_not_fit_the_task_is_refused(customers, limit, message):
    with pytest.raises(ValueError, match=message):
        nidt.TreeRegressor(loss="poisson", constraints=[limit]).fit(*customers)
