"""Settings that would be ignored are refused, and a fit keeps apart from the caller's torch."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

import nidt


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("alpha", {"alpha": 5}),
        ("tweedie_power", {"tweedie_power": 1.2}),
        ("tweedie_power", {"tweedie_power": 1.2, "loss": "poisson"}),
        ("lookahead", {"lookahead": 1, "leaf_model": "constant"}),
        ("lookahead", {"lookahead": 1, "algorithm": "published"}),
        ("l1_ratio", {"l1_ratio": 0.5, "leaf_model": "constant"}),
    ],
)
def test_a_setting_that_would_be_ignored_is_refused(numbers, name, settings):
    with pytest.raises(ValueError, match=f"^{name}="):
        nidt.TreeRegressor(**settings).fit(numbers[0], np.abs(numbers[1]))


def test_numpy_booleans_are_booleans(numbers):
    model = nidt.TreeRegressor(guard=np.True_, constraints=[nidt.Bounds(upper=1)]).fit(*numbers)
    assert model.predict(10 * numbers[0]).max() == 1


def test_the_callers_torch_modes_do_not_change_a_fit(quick, numbers):
    X, y = numbers
    expected = quick().fit(X, y).predict(X)
    torch.set_default_dtype(torch.float64)
    try:
        with torch.autocast("cpu"), torch.device("meta"), torch.no_grad():
            found = quick().fit(X, y).predict(X)
            assert torch.is_autocast_enabled("cpu")
    finally:
        torch.set_default_dtype(torch.float32)
    assert_array_equal(found, expected)


def test_fits_side_by_side_leave_the_thread_count_alone(quick, numbers):
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(lambda seed: quick(random_state=seed, n_jobs=2).fit(*numbers), range(6)))
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(torch.get_num_threads).result() == torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(before)
