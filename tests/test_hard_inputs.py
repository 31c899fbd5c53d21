"""Tables and circumstances that break model trees."""

import multiprocessing
import pickle
import random
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from threadpoolctl import threadpool_info, threadpool_limits

import nidt


@pytest.mark.parametrize("cap", [0, None])
def test_far_inputs_count_as_the_edge_of_the_training_range(quick, numbers, cap):
    X, y = numbers
    model = quick(max_correction=cap).fit(X, y)
    assert model.score(X, y) > 0.9
    for far in (1e3, -1e300, np.inf):
        new = np.full((1, 4), far)
        assert y.min() - y.std() < model.predict(new)[0] < y.max() + y.std()
        assert_array_equal(model.predict(new), model.predict(np.full((1, 4), 5 * np.sign(far))))
    assert "beyond the ends, take the end" in str(model.rules())


@pytest.mark.parametrize("filler", [7.0, np.nan, None, "same"])
def test_a_constant_or_empty_column_has_no_effect_later(make, numbers, filler):
    X = pd.DataFrame(numbers[0]).add_prefix("x").assign(idle=filler)
    model = make().fit(X, numbers[1])
    assert model.score(X, numbers[1]) > 0.7
    assert_array_equal(model.predict(X.assign(idle=1000)), model.predict(X))


@pytest.mark.parametrize("max_terms", [6, None])
def test_collinear_columns_get_small_coefficients(make, numbers, max_terms):
    X, y = numbers
    X = np.column_stack([X, X[:, 1], X[:, 1] + 2])
    model = make(max_terms=max_terms).fit(X, y)
    assert model.score(X, y) > 0.9
    amounts = model.rules().to_frame().query("kind in ['slope', 'point']")["coefficient"]
    assert (amounts.abs() < 20).all()


@pytest.mark.parametrize("max_terms", [6, None])
def test_more_columns_than_rows(make, max_terms):
    rng = np.random.default_rng(0)
    X, new = rng.normal(size=(2, 30, 1)) + 0.5 * rng.normal(size=(2, 30, 80))  # 80 readings of one quantity
    model = make(max_terms=max_terms).fit(X, X[:, 0])
    assert np.abs(model.predict(new)).max() < 6
    assert model.score(new, new[:, 0]) > 0.3


@pytest.fixture(scope="module")
def in_plain_units(make, numbers):
    return make().fit(numbers[0].round(1), numbers[1])


@pytest.mark.parametrize(
    ("scale", "shift", "target_scale"),
    [(1, 0, 1e-9), (1, 0, 1e12), ([1, 1e7, 1e-7, 1], 0, 1), (1e4, 1e9, 1)],
)
def test_units_do_not_change_the_tree(make, in_plain_units, numbers, scale, shift, target_scale):
    X, y = numbers[0].round(1), numbers[1]
    plain, moved = in_plain_units, make().fit(X * scale + shift, y * target_scale)
    assert plain.get_n_leaves() > 1
    assert_array_equal(moved.apply(X * scale + shift), plain.apply(X))
    assert_allclose(moved.predict(X * scale + shift) / target_scale, plain.predict(X), atol=1e-3)


@pytest.mark.parametrize("with_network", [True, False])
def test_an_exactly_linear_target_gets_one_leaf(quick, numbers, with_network):
    X, _ = numbers
    y = X @ [3, -2, 0, 0.5] + 1
    model = (quick() if with_network else nidt.TreeRegressor()).fit(X, y)
    assert model.get_n_leaves() == 1
    assert_allclose(model.predict(X), y, atol=1e-4)


@pytest.mark.parametrize("value", [0.0, 0.1, -3e12])
def test_a_constant_target_is_predicted(make, customers, value):
    X, _ = customers
    model = make().fit(X, np.full(len(X), value))
    assert model.get_n_leaves() == 1
    assert len(model.rules().to_frame().query("kind != 'base'")) == 1
    assert_allclose(model.predict(X), value, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("n_rows", [1, 2, 10])
def test_a_handful_of_rows_gives_sensible_predictions(make, customers, n_rows):
    X, y = customers
    predicted = make().fit(X[:n_rows], y[:n_rows]).predict(X)
    seen = y[:n_rows]
    assert predicted[:n_rows].mean() == pytest.approx(seen.mean(), abs=0.25 * np.ptp(seen) + 1e-6)
    assert (np.abs(predicted - seen.mean()) <= 2 * np.ptp(seen) + 1e-6).all()


def test_twenty_rows_are_enough_for_a_plain_step(make):
    x = np.linspace(0, 1, 20)[:, None]
    low, high = make(min_samples_leaf=5).fit(x, 10.0 * (x[:, 0] > 0.5)).predict([[0.1], [0.9]])
    assert low < 3 and high > 7


def test_a_table_with_nothing_to_learn_from_gives_the_mean(make, numbers):
    X, y = np.full((300, 2), np.nan), numbers[1]
    assert_allclose(make().fit(X, y).predict(X), y.mean(), atol=0.2 * y.std())


def test_a_gap_in_a_column_that_had_none_is_predicted_and_explained(make, numbers):
    X, y = numbers
    model = make().fit(X, y)
    assert y.min() < model.predict(np.full((1, 4), np.nan))[0] < y.max()
    assert model.score(np.where([False, False, True, True], np.nan, X), y) > 0.85  # x0 and x1 still count
    assert re.search(r"missing\s(counts\s)?as", str(model.rules()))


def test_an_id_column_is_named_and_left_out(make, customers):
    X, y = customers
    with pytest.warns(UserWarning, match="'reference' is ignored"):
        model = make().fit(X.assign(reference=[f"case {row}" for row in X.index]), y)
    assert "reference" not in str(model.rules())
    assert model.score(X, y) > 0.75


def test_n_jobs_does_not_change_the_model(make, fitted, customers):
    X, y = customers
    assert_array_equal(make(n_jobs=2).fit(X, y).predict(X), fitted.predict(X))


def test_one_row_is_predicted_as_in_a_batch(fitted, customers):
    X, _ = customers
    rows = range(0, len(X), 20)
    assert_allclose(
        [fitted.predict(X[row : row + 1])[0] for row in rows], fitted.predict(X)[rows], rtol=1e-11
    )


def test_fits_in_threads_agree(fitted_in_full, customers):
    X, y = customers
    with ThreadPoolExecutor(2) as pool:
        for model in pool.map(lambda model: model.fit(X, y), [clone(fitted_in_full) for _ in range(3)]):
            assert_array_equal(model.predict(X), fitted_in_full.predict(X))
            assert_array_equal(model.predict_formula(X), fitted_in_full.predict_formula(X))


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fit_after_a_fork_agrees(quick, numbers):
    X, y = numbers
    expected = quick(n_jobs=2).fit(X, y).predict(X)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(quick(n_jobs=2).fit, (X, y)).get(timeout=60).predict(X), expected)


@pytest.mark.parametrize("random_state", [0, None])
def test_fit_leaves_data_random_states_and_threads_alone(fitted_in_full, customers, random_state):
    # The fixture's own fit has loaded the libraries whose threads are compared.
    X, y, weight = customers[0].copy(), customers[1].copy(), np.linspace(0, 2, 600)

    def state():
        generators = random.getstate(), np.random.get_state(), torch.get_rng_state().tolist()  # noqa: NPY002
        return pickle.dumps(generators), threadpool_info(), torch.get_num_threads(), weight.tolist()

    with threadpool_limits(2):
        before = state()
        clone(fitted_in_full).set_params(random_state=random_state, n_jobs=2).fit(X, y, weight)
        assert state() == before
    assert X.equals(customers[0])
    assert y.equals(customers[1])


def test_threads_are_limited_to_the_processors_that_may_be_used(quick, numbers, monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")  # joblib reads it as it reads a container's quota
    monkeypatch.delattr(threading.Thread, "start")
    assert quick(n_jobs=64).fit(*numbers).score(*numbers) > 0.7


def test_a_level_that_a_leaf_never_met_keeps_its_effect():
    rng = np.random.default_rng(0)
    size = rng.random(2000)
    gene = np.where((size > 0.7) & (rng.random(2000) < 0.2), "rare", rng.choice(["a", "b"], 2000))
    y = 30 * (size > 0.5) - 60 * abs(size - 0.5) + 2 * (gene == "b") - 4 * (gene == "rare")
    model = nidt.TreeRegressor(max_leaves=2).fit(pd.DataFrame({"size": size, "gene": gene}), y)
    usual, rare = model.predict(pd.DataFrame({"size": 0.2, "gene": ["a", "rare"]}))
    assert rare < usual - 2
