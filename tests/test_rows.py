"""Weights, groups and validation rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nidt

both_leaf_models = pytest.mark.parametrize("leaf_model", ["linear", "constant"])


@both_leaf_models
@pytest.mark.parametrize("seed", range(3))
def test_whole_weights_repeat_or_drop_rows(customers, leaf_model, seed):
    X, y = customers
    weight = np.random.default_rng(seed).integers(0, 4, len(y))
    rows = np.repeat(np.arange(len(y)), weight)
    weighted = nidt.TreeRegressor(leaf_model=leaf_model).fit(X, y, weight)
    repeated = nidt.TreeRegressor(leaf_model=leaf_model).fit(X.iloc[rows], y.iloc[rows])
    assert_allclose(weighted.predict(X), repeated.predict(X), rtol=1e-7)


@both_leaf_models
@pytest.mark.parametrize("factor", [1e11, 1e-11])
def test_the_scale_of_weights_does_not_matter(numbers, leaf_model, factor):
    X, y = numbers
    weight, model = np.random.default_rng(0).integers(1, 4, len(y)), nidt.TreeRegressor(leaf_model=leaf_model)
    assert_allclose(
        model.fit(X, y, weight * factor).predict(X), model.fit(X, y, weight).predict(X), atol=1e-7
    )


def test_rows_of_weight_zero_teach_nothing(make, numbers):
    X, y = numbers
    kept = np.arange(len(y)) % 3 > 0
    spoilt = make().fit(np.where(kept[:, None], X, 1e6), np.where(kept, y, -1e6), kept)
    assert_allclose(spoilt.predict(X), make().fit(X[kept], y[kept]).predict(X), atol=1e-9)


def test_the_network_follows_the_heavier_rows(quick, numbers):
    X, _ = numbers
    heavy = np.arange(len(X)) % 2
    model = quick(network=nidt.Ensemble(effort=0.3)).fit(X, heavy, 1 + 19 * heavy)
    assert model.predict_network(X).mean() > 0.85
    assert model.predict(X).mean() > 0.85


def test_groups_keep_the_tree_from_memorising_patients():
    rng = np.random.default_rng(0)
    leaves = {"by row": 0, "by patient": 0}
    for _ in range(4):
        patient = np.repeat(np.arange(60), 10)
        X, y = rng.random((60, 3))[patient], rng.normal(size=60)[patient] + rng.normal(0, 0.05, 600)
        model = nidt.TreeRegressor(max_leaves=20)
        leaves["by row"] += model.fit(X, y).get_n_leaves()
        leaves["by patient"] += model.fit(X, y, groups=[f"p{p}" for p in patient]).get_n_leaves()
    assert leaves["by patient"] < leaves["by row"] / 2


def test_validation_rows_choose_the_pruning(numbers):
    X, y = numbers
    straight = nidt.TreeRegressor(max_leaves=1).fit(X, y).predict(X)
    model = nidt.TreeRegressor()
    assert model.fit(X[:200], y[:200], X_val=X[200:], y_val=y[200:]).get_n_leaves() > 1
    assert model.fit(X[:200], y[:200], X_val=X[200:], y_val=straight[200:]).get_n_leaves() == 1


def test_nothing_is_fitted_to_validation_rows(make, numbers):
    X, y = numbers
    model = make().fit(X[:200], y[:200], X_val=X[200:], y_val=y[200:] + 1000)
    assert abs(model.predict(X).mean() - y.mean()) < 2


def test_validation_rows_of_weight_zero_choose_nothing(make, numbers):
    X, y = numbers
    weight = np.arange(100) < 50
    masked = make().fit(X[:200], y[:200], X_val=X[200:], y_val=y[200:] * weight, sample_weight_val=weight)
    dropped = make().fit(X[:200], y[:200], X_val=X[200:250], y_val=y[200:250])
    assert_array_equal(masked.predict(X), dropped.predict(X))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"sample_weight": [1] * 299 + [-1]}, "sample_weight is negative in row 299"),
        ({"sample_weight": [1] * 5}, "sample_weight has 5 rows"),
        ({"groups": ["a"] * 300}, "groups has a single value"),
        ({"groups": ["a", None] * 150}, "groups is missing in row 1"),
        ({"groups": [1, 2]}, "groups has 2 rows"),
        ({"X_val": np.ones((2, 4))}, "X_val and y_val together"),
        ({"sample_weight_val": [1, 1]}, "X_val and y_val together"),
        ({"X_val": np.ones((2, 4)), "y_val": [1]}, "y_val has 1 rows"),
        ({"X_val": np.ones((0, 4)), "y_val": []}, "X_val has no rows"),
        ({"X_val": np.ones((1, 4)), "y_val": [1], "sample_weight_val": [-1]}, "sample_weight_val is neg"),
    ],
)
def test_bad_arguments_are_named(numbers, arguments, message):
    with pytest.raises(ValueError, match=message):
        nidt.TreeRegressor().fit(*numbers, **arguments)
