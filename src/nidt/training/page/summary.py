"""Figures about a page's leaves, and its curves in the order of their influence."""

import numpy as np
from msgspec.structs import replace

from nidt.data.sampling import subsample
from nidt.model.fitted import Model, in_chunks
from nidt.training.data import Data

SAMPLE_ROWS = 4096


def summarized(model: Model, data: Data) -> Model:
    assert model.page is not None
    tree, curves = model.tree, model.page.curves
    values, weight = data.values[data.fit_rows], data.weight[data.fit_rows]
    leaf = in_chunks(tree.route, values, 8192)
    summary = model.summary.measured(leaf, weight, data.target[data.fit_rows])

    rows = subsample(len(values), SAMPLE_ROWS)
    values, share, leaf = values[rows], weight[rows] / weight[rows].sum(), leaf[rows]
    variances = [
        _variance(curve.at(values) / model.scale, share * tree.leaves_under(curve.node)[leaf])
        for curve in curves
    ]
    ordered = tuple(curves[at] for at in np.argsort(np.negative(variances), kind="stable"))
    return replace(model, page=replace(model.page, curves=ordered), summary=summary)


def _variance(amounts: np.ndarray, share: np.ndarray) -> float:
    """About the mean of the rows that have a share."""
    mean = share @ amounts / (share.sum() or 1.0)
    return float(share @ ((amounts - mean) ** 2).sum(axis=1))
