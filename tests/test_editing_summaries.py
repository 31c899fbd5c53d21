"""What a model says of its leaves after a threshold has moved, against a count of the training rows."""

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace
from numpy.testing import assert_allclose

from nidt.editing.revision import revised


@pytest.fixture(scope="module")
def fitted(quick):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"power": rng.uniform(0, 1000, 3000), "city": rng.random(3000) < 0.5})
    y = 5 * (X["city"] & (X["power"] > 600)) + rng.normal(0, 0.2, 3000)
    model = quick(max_correction=0, max_composites=0, shape="bands").fit(X, y).model_
    return model, model.encode(X), y


@pytest.mark.parametrize("step", [8, -100])
def test_leaves_follow_a_moved_threshold(fitted, step):
    before, rows, y = fitted
    is_on_power = ~before.tree.is_leaf & (before.tree.column == 0)
    tree = replace(before.tree, threshold=before.tree.threshold + step * is_on_power)
    summary = revised(before, replace(before, tree=tree), ["Moved."]).summary
    old, new = (np.bincount(each.route(rows), minlength=tree.n_leaves) for each in (before.tree, tree))
    moved = (summary.weight - before.summary.weight) * len(rows) / summary.weight.sum()
    assert (old != new).any()
    assert_allclose(moved, new - old, atol=0.5 * np.abs(new - old).max())
    assert np.average(summary.mean_target[:, 0], weights=summary.weight) == pytest.approx(y.mean(), rel=0.03)
