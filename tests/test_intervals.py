import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nidt


def fanning(n_rows, seed):
    """The noise is ten times larger on the right."""
    rng = np.random.default_rng(seed)
    X = rng.random((n_rows, 3))
    return X, 10 * (X[:, 0] > 0.5) + X[:, 1] + rng.normal(size=n_rows) * np.where(X[:, 0] > 0.5, 1, 0.1)


def coverage(intervals, y):
    return np.mean((intervals[:, 0] <= y) & (y <= intervals[:, 1]))


def test_intervals_cover_straight_after_fit_and_follow_the_noise(make):
    model, (X, y) = make().fit(*fanning(4000, 0)), fanning(4000, 1)
    intervals = model.predict_interval(X)
    assert 0.86 < coverage(intervals, y) < 0.94
    assert_allclose(intervals.mean(axis=1), model.predict(X))
    widths = np.ptp(intervals, axis=1)
    assert widths[X[:, 0] > 0.5].mean() > 2 * widths[X[:, 0] < 0.5].mean()


def test_a_tree_that_memorises_its_rows_still_covers():
    model = nidt.TreeRegressor(leaf_model="constant", max_leaves=None).fit(*fanning(600, 0))
    X, y = fanning(2000, 1)
    assert coverage(model.predict_interval(X), y) > 0.8


def test_calibration_meets_its_guarantee_on_average():
    model, (X, y) = nidt.TreeRegressor().fit(*fanning(300, 0)), fanning(500, 1)
    before = model.predict(X)
    covered = [
        coverage(model.calibrate(*fanning(19, seed)).predict_interval(X, 0.8), y) for seed in range(2, 300)
    ]
    assert np.mean(covered) == pytest.approx(16 / 20, abs=0.02)
    assert_array_equal(model.predict(X), before)


def test_calibration_is_saved(fitted, new_customers, tmp_path):
    fitted.save(tmp_path / "model.nidt")
    model = nidt.load(tmp_path / "model.nidt").calibrate(*new_customers)
    X, y = new_customers
    assert coverage(model.predict_interval(X, 0.9) + np.array([-1e-6, 1e-6]), y) == 181 / 200
    model.save(tmp_path / "model.nidt")
    assert_array_equal(nidt.load(tmp_path / "model.nidt").predict_interval(X), model.predict_interval(X))


def test_intervals_surround_the_guarded_prediction_and_may_pass_a_bound():
    X, y = fanning(1000, 0)
    model = nidt.TreeRegressor(constraints=[nidt.Bounds(upper=9)]).fit(X, y)
    intervals = model.predict_interval(X)
    assert coverage(intervals, y) > 0.85
    assert intervals[:, 1].max() > 9 >= model.predict(X).max()


def test_unreachable_levels_and_training_rows_are_reported():
    X, y = fanning(200, 0)
    model = nidt.TreeRegressor().fit(X, y)
    with pytest.raises(ValueError, match="at least 99 calibration rows"):
        model.predict_interval(X, 0.99)
    with pytest.raises(ValueError, match="level must lie between 0 and 1"):
        model.predict_interval(X, 90)
    with pytest.warns(UserWarning, match="trained the model"):
        model.calibrate(X, y)
