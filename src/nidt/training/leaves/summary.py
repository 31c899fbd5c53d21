"""Figures about each leaf's training rows, and each column's importance."""

import numpy as np

from nidt.data.sampling import subsample
from nidt.model.basis import Basis
from nidt.model.summaries import LeafSummary
from nidt.training.leaves.fitting import FittedLeaves
from nidt.training.leaves.posing import PosedFit

CORRECTION_ROWS = 4096


def summarize_leaves(posed: PosedFit, leaves: FittedLeaves) -> LeafSummary:
    data = posed.context.data
    weights = np.array([data.weight[node.rows].sum() for node in leaves.nodes])
    totals = np.array([data.weight[node.rows] @ data.target[node.rows] for node in leaves.nodes])
    corrections = _typical_corrections(posed, leaves)
    return LeafSummary(weights, totals / weights[:, None], corrections, _importance(posed, leaves))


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


def _importance(posed: PosedFit, leaves: FittedLeaves) -> np.ndarray:
    """Each column's share of the formulas' variance, within its terms and across its splits."""
    problem, tree = posed.problem, leaves.tree
    formula, same_group = slice(problem.n_formula), problem.group[:, None] == problem.group
    by_term, mass = np.zeros(problem.n_formula), np.zeros(len(tree.left))
    total = np.zeros((len(tree.left), problem.loss.n_outputs))
    for at, node, fit in zip(
        np.flatnonzero(tree.is_leaf), leaves.nodes, leaves.formulas[:, formula], strict=True
    ):
        gram = node.quadratic.gram[formula, formula]
        if not problem.loss.is_quadratic:  # the node's own Gram matrix is weighted by curvature
            design = problem.design[node.rows, formula]
            gram = design.T * problem.count[node.rows] @ design
        mean = gram[0] / gram[0, 0]
        covariance = np.where(same_group, gram / gram[0, 0] - mean[:, None] * mean, 0.0)
        mass[at], total[at] = node.quadratic.count, node.quadratic.count * (mean @ fit)
        by_term += mass[at] * (covariance @ fit * fit).sum(axis=1)

    variance = np.zeros(len(posed.context.data.schema.columns))
    assert isinstance(posed.units.basis, Basis)
    read, shares = posed.units.basis.column_shares()
    variance[read] = shares @ by_term[1:]
    for at in np.flatnonzero(~tree.is_leaf)[::-1]:
        left, right = tree.left[at], tree.right[at]
        mass[at], total[at] = mass[left] + mass[right], total[left] + total[right]
        step = total[left] / mass[left] - total[right] / mass[right]
        variance[tree.column[at]] += mass[left] * mass[right] / mass[at] * (step @ step)
    variance = variance.clip(0)
    return variance / (variance.sum() or 1.0)
