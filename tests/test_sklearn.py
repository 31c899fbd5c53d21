import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import nidt


def expected_failures(estimator):
    if isinstance(estimator, nidt.TreeClassifier) and estimator.leaf_model == "constant":
        return {"check_class_weight_classifiers": "no class weight changes a pure leaf's decision"}
    return {}


@parametrize_with_checks(
    [
        nidt.NIDTRegressor(network=nidt.Ensemble(effort=0.1)),
        nidt.TreeRegressor(),
        nidt.TreeRegressor(leaf_model="constant"),
        nidt.TreeRegressor(loss="poisson"),
        nidt.NIDTClassifier(network=nidt.Ensemble(effort=0.1)),
        nidt.TreeClassifier(),
        nidt.TreeClassifier(leaf_model="constant"),
    ],
    expected_failed_checks=expected_failures,
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_a_pipeline_gives_what_its_steps_give(make, numbers):
    X, y = numbers
    scaled = StandardScaler().fit_transform(X)
    pipeline = make_pipeline(StandardScaler(), make()).fit(X, y)
    assert_allclose(pipeline.predict(X), make().fit(scaled, y).predict(scaled))


def test_a_clone_is_unfitted_and_fits_to_the_same_model(fitted, customers):
    X, y = customers
    copy = clone(fitted)
    with pytest.raises(NotFittedError):
        copy.rules()
    assert_array_equal(copy.fit(X, y).predict(X), fitted.predict(X))


def test_pickle_keeps_predictions_and_rules(fitted, new_customers):
    X, _ = new_customers
    copy = pickle.loads(pickle.dumps(fitted))
    assert_array_equal(copy.predict(X), fitted.predict(X))
    assert str(copy.rules()) == str(fitted.rules())


def test_memory_trains_one_network_for_each_fold(quick, customers, tmp_path):
    grid = {"max_leaves": [1, 4], "max_terms": [1, 4]}
    cached = GridSearchCV(quick(memory=str(tmp_path)), grid, cv=2, error_score="raise").fit(*customers)
    plain = GridSearchCV(quick(), grid, cv=2, refit=False).fit(*customers)
    assert len(list(tmp_path.rglob("output.pkl"))) == 2 + 1  # the folds, then the final fit
    assert_allclose(cached.cv_results_["mean_test_score"], plain.cv_results_["mean_test_score"])


def test_a_search_in_two_processes_agrees_with_one(quick, numbers):
    def scores(n_jobs):
        search = GridSearchCV(quick(n_jobs=n_jobs), {"max_leaves": [1, 4]}, cv=2, n_jobs=n_jobs, refit=False)
        return search.fit(*numbers).cv_results_["mean_test_score"]

    assert_allclose(scores(2), scores(None), equal_nan=False)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("max_leaves", 0),
        ("max_leaves", 2.5),
        ("max_terms", -1),
        ("max_depth", "3"),
        ("max_correction", -1),
        ("max_correction", np.nan),
        ("min_samples_leaf", 0),
        ("min_samples_leaf", 1.5),
        ("min_samples_leaf", np.nan),
        ("min_samples_split", 1),
        ("validation_fraction", 1.0),
        ("validation_fraction", np.nan),
        ("alpha", -1.0),
        ("alpha", np.nan),
        ("alpha", np.inf),
        ("algorithm", "paper"),
        ("network", "mlp"),
        ("categorical", ["x9"]),
        ("categorical", 1.5),
        ("random_state", -1),
        ("n_jobs", "two"),
        ("device", "abacus"),
    ],
)
def test_a_bad_setting_is_named(quick, numbers, name, value):
    with pytest.raises((TypeError, ValueError), match=name):
        quick(**{name: value}).fit(*numbers)
