"""Shapley values against their definition, and the importances that follow from them."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from random_pages import odd_customers, with_curves, with_page

import nidt
from nidt.shapley import nodes, with_background

pytestmark = pytest.mark.filterwarnings("ignore::nidt.model.drift.DriftWarning")


def brute_force(model, rows, background, weight=None):
    """Every coalition, with every background row."""
    size = rows.shape[1]
    values = np.zeros((len(rows), size, model.n_outputs))
    for is_in in map(np.array, itertools.product([False, True], repeat=size)):
        mixed = np.where(is_in, rows[:, None], background).reshape(-1, size)
        scores = model.parts(mixed).score.reshape(len(rows), len(background), -1)
        worth, count = np.average(scores, axis=1, weights=weight), int(is_in.sum())
        for j in range(size):
            values[:, j] += (1 if is_in[j] else -1) * worth / (size * math.comb(size - 1, count - is_in[j]))
    return values


def error_of(estimator, X, rows):
    """The root mean square error, in deviations of the score."""
    found, training = estimator.explain(rows), estimator.explain(X)
    exact = brute_force(estimator.model_, found.values, training.values)
    return np.sqrt(np.mean((found.contributions - exact) ** 2)) / training.score.std()


def measured(estimator, X):
    estimator.model_ = with_background(estimator.model_, estimator.model_.encode(X), np.ones(len(X)))
    return estimator


@pytest.fixture(scope="module")
def related(customers):
    """Columns that move together, so that treating them as independent would show."""
    X, y = customers
    return X.assign(bmi=X["bmi"] + 0.3 * X["age"] - 8 * X["smoker"]), y


@pytest.fixture
def without_pooling(monkeypatch):
    monkeypatch.setattr(nodes, "FEWEST_ROWS", 1)


@pytest.mark.parametrize("kind", ["linear", "constant", "classes", "curves", "flip gap"])
def test_a_tree_and_its_curves_are_exact(kind, related, without_pooling):
    X, y = related
    if kind == "classes":
        estimator = nidt.TreeClassifier(max_leaves=4).fit(X, pd.qcut(y, 3, labels=False))
    else:
        limits = [nidt.FlipGap("region", at_most=200)] if kind == "flip gap" else None
        leaf_model = "linear" if kind in ("linear", "flip gap") else "constant"
        estimator = nidt.TreeRegressor(leaf_model=leaf_model, constraints=limits).fit(X, y)
    if kind == "curves":
        paged = with_page(estimator)
        single = [curve for curve in paged.model_.page.curves if len(curve.columns) == 1]
        estimator = measured(with_curves(paged, *single), X)
    assert estimator.get_n_leaves() > 1
    assert error_of(estimator, X, odd_customers(X)[::45]) < 1e-12


def test_weights_count_in_the_background(related, without_pooling):
    X, y = related
    weight = np.random.default_rng(0).uniform(0.1, 3, len(X))
    estimator = nidt.TreeRegressor(max_leaves=3).fit(X, y, sample_weight=weight)
    found = estimator.explain(X)
    exact = brute_force(estimator.model_, found.values[:3], found.values, weight)
    assert_allclose(found.contributions[:3], exact, atol=1e-8)


def test_composites_are_close(related):
    X, y = related
    paged = measured(with_page(nidt.TreeRegressor(max_leaves=3).fit(X, y)), X)
    assert error_of(paged, X, X[:8]) < 0.02


def test_a_correction_is_close(informed, customers):
    assert error_of(informed, customers[0], customers[0][:3]) < 0.02


def test_a_tree_too_large_for_exact_values_is_sampled(related, monkeypatch):
    monkeypatch.setattr(nodes, "MOST_ON_THE_WAY", 1)
    X, y = related
    estimator = nidt.TreeRegressor(leaf_model="constant", max_leaves=30).fit(X, y)
    found = estimator.explain(X[:8])
    assert not estimator.model_.background.nodes
    assert_allclose(found.baseline + found.contributions.sum(axis=1), found.score)
    assert error_of(estimator, X, X[:8]) < 0.05


def test_a_row_has_the_same_amounts_alone_and_after_loading(informed, new_customers, tmp_path):
    X = new_customers[0][:20]
    informed.save(tmp_path / "model.nidt")
    alone = nidt.load(tmp_path / "model.nidt").explain(X[7:8]).contributions
    assert_allclose(alone, informed.explain(X).contributions[7:8], atol=1e-8)


def test_both_factors_of_a_product_are_important(quick):
    X = pd.DataFrame(np.random.default_rng(0).uniform(-1, 1, (600, 4)), columns=list("abcd"))
    model = quick(max_correction=0).fit(X, 5 * X["a"] * X["b"] + X["c"])
    sizes = np.abs(model.explain(X).contributions[:, :, 0]).mean(axis=0)
    assert_allclose(model.feature_importances_, sizes / sizes.sum(), atol=1e-9)
    assert_allclose(model.feature_importances_, np.array([5 / 8, 5 / 8, 1 / 2, 0]) / 1.75, atol=0.03)


def test_importances_mark_what_only_the_correction_reads(quick, customers):
    model = quick(max_numbers=1, max_correction=None).fit(*customers)
    frame = model.importances().set_index("column")
    assert frame["importance"].is_monotonic_decreasing
    assert set(frame.index[~frame["correction_only"]]) == set(model.rules().to_frame()["column"].dropna())
    sizes = np.abs(model.explain(customers[0]).contributions[:, :, 0]).mean(axis=0)
    assert_allclose(frame["importance"][customers[0].columns], sizes / sizes.sum(), atol=0.03)


def test_no_summary_holds_a_training_row():
    X = np.random.default_rng(0).normal(size=(60, 3))
    X[0] = 9  # a row that is alone in failing most splits
    model = nidt.TreeRegressor(min_samples_leaf=5).fit(X, np.abs(X).sum(axis=1)).model_
    assert not np.isin(np.r_[model.population.value, model.population.upper], X).any()
    assert (model.population.rows[model.population.rows > 0] >= 5).all()
    for node in model.background.nodes:
        means = np.unique(node.amounts, axis=0, return_inverse=True)[1].ravel()
        assert np.bincount(means, node.share * len(X)).min() > 5 - 1e-9


def test_made_up_rows_follow_the_columns_and_their_relations(related):
    X, y = related
    model = nidt.TreeRegressor(max_leaves=1).fit(X, y).model_
    real, made_up = (pd.DataFrame(each) for each in (model.encode(X), model.population.made_up_rows(4000)))
    assert_allclose(made_up.isna().mean(), real.isna().mean(), atol=1e-3)
    assert_allclose(made_up.mean(), real.mean(), rtol=5e-3)
    assert_allclose(made_up.std(), real.std(), rtol=2e-2)
    assert_allclose(made_up.corr(), real.corr(), atol=0.15)


def test_a_few_large_values_do_not_move_the_common_one():
    X = pd.DataFrame({"gain": np.r_[np.zeros(297), 7e4, 8e4, 9e4], "z": np.arange(300)})
    assert nidt.TreeRegressor().fit(X, X["gain"] + X["z"]).effects("gain")["value"].tolist() == [0, 9e4]
