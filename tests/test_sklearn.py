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
        nidt.NIDTRegressor(network=nidt.Ensemble(effort=0.1), max_numbers=10, max_composites=0, lookahead=0),
        nidt.TreeRegressor(),
        nidt.TreeRegressor(leaf_model="constant"),
        nidt.TreeRegressor(loss="poisson"),
        nidt.NIDTClassifier(network=nidt.Ensemble(effort=0.1), max_numbers=10, max_composites=0, lookahead=0),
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
    grid = {"max_numbers": [5, 15]}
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


@pytest.mark.parametrize(
    ("given", "changes", "expected"),
    [
        (None, {"network__effort": 2}, nidt.Ensemble(effort=2)),
        (None, {"network__width": 7, "algorithm": "published"}, nidt.MLP(width=7)),
        (None, {"network__width": 7, "network": nidt.MLP(layers=1)}, nidt.MLP(layers=1, width=7)),
        (nidt.Ensemble(effort=3), {"network__embedding_size": 2}, nidt.Ensemble(3, 2)),
    ],
)
@pytest.mark.parametrize("cls", [nidt.NIDTRegressor, nidt.NIDTClassifier])
def test_set_params_reaches_the_network(cls, given, changes, expected):
    estimator = cls(network=given).set_params(**changes)
    assert clone(estimator).network == expected
    assert cls(**estimator.get_params()).network == expected


def test_set_params_copies_an_embedder_and_keeps_its_source(numbers):
    given = nidt.Embedder(StandardScaler().fit(numbers[0]))
    changed = nidt.NIDTRegressor(network=given).set_params(network__embedding_size=2).network
    assert (given.embedding_size, changed.embedding_size) == (15, 2)
    assert changed.source is given.source


def test_set_params_reaches_a_bare_transformer():
    estimator = nidt.NIDTRegressor(network=StandardScaler()).set_params(network__with_std=False)
    assert estimator.network.with_std is False


def test_a_bad_network_parameter_is_named(informed):
    with pytest.raises(ValueError, match=r"Ensemble, has no parameter 'width'.*'effort'"):
        nidt.NIDTRegressor().set_params(network__width=3)
    with pytest.raises(ValueError, match="effort must be a number"):
        nidt.NIDTRegressor().set_params(network__effort=-1)
    with pytest.raises(ValueError, match="TrainedNetwork, has no parameter 'effort'"):
        nidt.NIDTRegressor(network=informed.network_).set_params(network__effort=2)


def test_a_search_over_a_pipeline_tunes_the_default_network(numbers):
    X, y = numbers
    grid = {"nidtregressor__network__effort": [0.05], "nidtregressor__network__embedding_size": [1, 3]}
    pipeline = make_pipeline(StandardScaler(), nidt.NIDTRegressor())
    best = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(X, y).best_estimator_
    assert best[-1].network in (nidt.Ensemble(0.05, 1), nidt.Ensemble(0.05, 3))
    assert best[-1].embed(best[0].transform(X)).shape[1] == best[-1].network.embedding_size


def test_a_failed_fit_leaves_the_earlier_classes(numbers):
    X, y = numbers
    model = nidt.TreeClassifier().fit(X, y > 0)
    before = set(vars(model))
    with pytest.raises(ValueError, match="categorical"):
        model.set_params(categorical=["absent"]).fit(X, np.where(y > 0, "yes", "no"))
    assert set(vars(model)) == before
    assert model.classes_.tolist() == [False, True]
