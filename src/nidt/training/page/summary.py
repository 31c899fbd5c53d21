"""Figures about a page's leaves and columns, and its curves in the order of their influence."""

import numpy as np
from msgspec.structs import replace

from nidt.data.sampling import subsample
from nidt.model.curves import Curve, Line
from nidt.model.fitted import Model, in_chunks
from nidt.model.summaries import LeafSummary
from nidt.training.data import Data

SAMPLE_ROWS = 4096


def summarized(model: Model, data: Data) -> Model:
    assert model.page is not None
    tree, curves = model.tree, model.page.curves
    values, weight = data.values[data.fit_rows], data.weight[data.fit_rows]
    leaf = in_chunks(tree.route, values, 8192)
    weights = np.bincount(leaf, weight, tree.n_leaves)
    totals = np.column_stack(
        [np.bincount(leaf, weight * each, tree.n_leaves) for each in data.target[data.fit_rows].T]
    )

    rows = subsample(len(values), SAMPLE_ROWS)
    values, share, leaf = values[rows], weight[rows] / weight[rows].sum(), leaf[rows]
    variances, importance = [], np.zeros(len(model.schema.columns))
    for_all_rows = np.zeros((len(values), model.n_outputs))
    for curve in curves:
        amounts = curve.at(values) / model.scale
        variances.append(_variance(amounts, share * tree.leaves_under(curve.node)[leaf]))
        np.add.at(importance, list(curve.columns), variances[-1] * _column_shares(curve, values))
        if curve.node == 0:
            for_all_rows += amounts
    score = in_chunks(model.formula_score, values) / model.scale - for_all_rows
    for node in np.flatnonzero(~tree.is_leaf).tolist():
        left, right = (share * tree.leaves_under(side[node])[leaf] for side in (tree.left, tree.right))
        if left.any() and right.any():
            step = left @ score / left.sum() - right @ score / right.sum()
            importance[tree.column[node]] += left.sum() * right.sum() / (left + right).sum() * (step @ step)

    ordered = tuple(curves[at] for at in np.argsort(np.negative(variances), kind="stable"))
    summary = LeafSummary(
        weights, totals / weights[:, None], np.zeros(tree.n_leaves), importance / (importance.sum() or 1.0)
    )
    return replace(model, page=replace(model.page, curves=ordered), summary=summary)


def _variance(amounts: np.ndarray, share: np.ndarray) -> float:
    """About the mean of the rows that have a share."""
    mean = share @ amounts / (share.sum() or 1.0)
    return float(share @ ((amounts - mean) ** 2).sum(axis=1))


def _column_shares(curve: Curve, values: np.ndarray) -> np.ndarray:
    if not (isinstance(curve, Line) and curve.is_composite):
        return np.ones(1)
    parts = curve.parts(values)
    variances = (parts / (np.abs(parts).max() or 1.0)).var(axis=0)
    return variances / (variances.sum() or 1.0)
