"""Finding where a table of bands should have another edge, and where its edges are best placed."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from nidt.training.page.draft import ROOT, Draft, Steps
from nidt.training.page.moves import Move, curve_cost
from nidt.training.page.refit import Fit

SMALLEST_SHARE, FEWEST_ROWS = 0.005, 20  # of the training rows, in a band that the search makes
EDGE_COST = 2.0


def best_edges(fit: Fit, axis: int, sums: np.ndarray) -> Iterator[tuple[float, int]]:
    """For each band that can be cut: the best cut's gain per number, and its point.

    `sums` holds the curvature and then the descent at each of the axis's points.
    """
    table, sign = fit.draft.terms.get((ROOT, "bands", axis)), fit.lessons.inputs.axes[axis].sign
    ends = [0, *(table.edges.tolist() if isinstance(table, Steps) else ()), len(sums)]
    totals, ridge = np.vstack([np.zeros(sums.shape[1]), sums.cumsum(axis=0)]), fit.lessons.ridge
    for start, stop in itertools.pairwise(ends):
        if not len(cuts := _allowed_cuts(fit, axis, start, stop)):
            continue
        below, above = totals[cuts] - totals[start], totals[stop] - totals[cuts]
        rises = above[:, 1:] / (above[:, :1] + ridge) - below[:, 1:] / (below[:, :1] + ridge)
        weight = 1 / (1 / (below[:, 0] + ridge) + 1 / (above[:, 0] + ridge))
        gains = np.where(sign * rises[:, 0] < 0, 0.0, weight * (rises**2).sum(axis=1))
        if gains.max() > 0:
            yield float(gains.max()) / EDGE_COST, int(cuts[gains.argmax()])


def edge_move(fit: Fit, axis: int, edge: int) -> Move:
    key, inputs = (ROOT, "bands", axis), fit.lessons.inputs
    empty = Steps(ROOT, np.zeros((0, fit.n_outputs)), axis, np.zeros(0, np.int64), inputs.axes[axis].sign)

    def larger(draft: Draft) -> Draft:
        table = draft.terms.get(key, empty)
        assert isinstance(table, Steps)
        return draft.with_term(key, table.with_edge(edge))

    window = {0: (-np.inf, np.inf), 1: (0.0, np.inf), -1: (-np.inf, 0.0)}[empty.sign]
    cost = EDGE_COST + (0 if key in fit.draft.terms else curve_cost(ROOT))
    return Move((inputs.band(axis) >= edge)[None], cost, larger, window)


def with_slid_edges(fit: Fit, table: Steps, weight: np.ndarray, pull: np.ndarray) -> tuple[Steps, np.ndarray]:
    """Each edge moves to where its two bands' amounts fit best. Also returns the change at each point."""
    heights, ends = table.heights[:, 0], [0, *table.edges.tolist(), len(weight)]
    before = np.repeat(heights, np.diff(ends))
    wanted = pull + weight * before
    for at in range(1, len(ends) - 1):
        low, high = heights[at - 1 : at + 1]
        gain_if_low = np.r_[0, ((low - high) * (2 * wanted - weight * (low + high))).cumsum()]
        cuts = _allowed_cuts(fit, table.axis, ends[at - 1], ends[at + 1])
        if len(cuts) and gain_if_low[cuts].max() > gain_if_low[ends[at]] + 0.1 * fit.lessons.price:
            ends[at] = int(cuts[gain_if_low[cuts].argmax()])
    if ends[1:-1] == table.edges.tolist():
        return table, np.zeros_like(pull)
    return replace(table, edges=np.array(ends[1:-1])), np.repeat(heights, np.diff(ends)) - before


def _allowed_cuts(fit: Fit, axis: int, start: int, stop: int) -> np.ndarray:
    """The points between two others that leave enough rows on both sides."""
    rows = fit.lessons.rows_below(axis)
    fewest = max(SMALLEST_SHARE * rows[-1], min(FEWEST_ROWS, rows[-1] / 8))
    cuts = np.arange(start + 1, stop)
    return cuts[np.minimum(rows[cuts] - rows[start], rows[stop] - rows[cuts]) >= fewest]
