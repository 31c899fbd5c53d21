"""Figures about each leaf's training rows."""

import numpy as np

from nidt.data.sampling import subsample
from nidt.model.summaries import LeafSummary
from nidt.training.leaves.fitting import FittedLeaves
from nidt.training.leaves.posing import PosedFit

CORRECTION_ROWS = 4096


def summarize_leaves(posed: PosedFit, leaves: FittedLeaves) -> LeafSummary:
    data = posed.context.data
    weights = np.array([data.weight[node.rows].sum() for node in leaves.nodes])
    totals = np.array([data.weight[node.rows] @ data.target[node.rows] for node in leaves.nodes])
    corrections = _typical_corrections(posed, leaves)
    return LeafSummary(weights, totals / weights[:, None], corrections, np.zeros(len(data.schema.columns)))


def _typical_corrections(posed: PosedFit, leaves: FittedLeaves) -> np.ndarray:
    context, typical = posed.context, np.zeros(len(leaves.nodes))
    if leaves.full_leaves is None:
        return typical
    cap = np.inf if context.settings.max_correction is None else context.settings.max_correction
    for leaf, node in enumerate(leaves.nodes):
        rows = subsample(node.rows, CORRECTION_ROWS)
        correction = posed.problem.design[rows] @ (leaves.full_leaves[leaf] - leaves.formulas[leaf])
        size = np.minimum(np.abs(correction) * context.scaling.scale, cap)
        typical[leaf] = np.sqrt(np.average((size**2).mean(axis=1), weights=context.data.weight[rows]))
    return typical
