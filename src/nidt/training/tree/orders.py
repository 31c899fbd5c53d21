"""Putting groups of rows in an order, so that the best way to part them is a cut."""

import numpy as np

from nidt.training.tree.cuts import Grouping, NodeRows


def rank_levels(
    node: NodeRows, codes: np.ndarray, n_levels: int, *, pooled_below: float
) -> tuple[np.ndarray, int]:
    """Each row's rank by its level's mean residual, and how many ranks there are.

    Levels that weigh less than `pooled_below` in the node move together.
    """
    codes = codes + 1
    is_rare = np.bincount(codes, node.count, n_levels + 2) < pooled_below
    codes = np.where(is_rare[codes], n_levels + 1, codes)
    root, responses = node.block[:, 0], node.block[:, node.size :]
    mass = np.bincount(codes, root * root, n_levels + 2)
    present = np.flatnonzero(mass)
    sums = np.stack([np.bincount(codes, root * r, n_levels + 2)[present] for r in responses.T], axis=1)
    rank = np.zeros(n_levels + 2, np.int32)
    rank[present[_principal_order(sums, mass[present])]] = np.arange(len(present))
    return rank[codes], len(present)


def orders_to_try(node: NodeRows, column: int, grouping: Grouping) -> list[np.ndarray]:
    present = grouping.counts.nonzero()[0]
    if grouping.counts[-1]:  # missing values go to either end
        return [present, np.roll(present, 1)]
    if not node.space.n_levels(column) or len(present) < 3:
        return [present]
    if len(present) <= 4:  # rotations of these two orders reach every set
        swapped = present[[1, 0, *range(2, len(present))]]
        return [np.roll(order, shift) for order in (present, swapped) for shift in (0, 1)]
    # Levels can agree in their mean and differ in their slopes.
    slopes = grouping.grams[present, :, node.size :].reshape(len(present), -1)
    return [present, present[_principal_order(slopes, grouping.grams[present, 0, 0])]]


def _principal_order(sums: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """Sort groups along the direction in which their means differ most."""
    means = sums / mass[:, None]
    if means.shape[1] > 1:
        spread = (means - sums.sum(axis=0) / mass.sum()) * np.sqrt(mass)[:, None]
        direction = np.linalg.svd(spread, full_matrices=False)[2][0]
        means = means @ (direction * np.sign(direction[np.argmax(np.abs(direction) > 1e-3)]))[:, None]
    return np.argsort(means[:, 0].round(10), kind="stable")
