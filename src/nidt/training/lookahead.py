"""Choosing a split for what it makes possible, not only for what it gains.

A few rival cuts are each followed by greedy splits of both sides. The sides reuse the node's own
block of columns and residuals, so nothing is refitted.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import lapack

from nidt.training.search import TIE, Cut, NodeSearch

RIVAL_COLUMNS = 6
MOST_ROWS = 6_000  # a sample ranks the rivals as well as all rows do
HEAD_START = 3.0  # of the greedy cut, in units of chance: the best of many rivals is partly luck
SECOND_SIDE = 0.6  # the weight of the lesser side's gain, since the tree may run out of leaves before it


def best_cut_ahead(search: NodeSearch, levels: int) -> Cut | None:
    wide = replace(search, space=replace(search.space, n_searched=RIVAL_COLUMNS))
    rivals = wide.rival_cuts()
    if len(rivals) < 2:
        return rivals[0] if rivals else None
    step = len(search.rows) // MOST_ROWS + 1
    best, best_value, greedy = None, 0.0, max(rivals, key=lambda cut: np.float32(cut.gain))
    for cut in rivals:
        gains = sorted(step * _gain_below(side, levels) for side in _sides(search, cut, step))
        value = cut.gain + gains[1] + SECOND_SIDE * gains[0]
        value += (cut is greedy) * HEAD_START * search.noise * np.sqrt(search.size * 2**levels)
        if value > best_value * (1 + TIE):
            best, best_value = cut, value
    # A cut that gains little by itself must not wait behind every other leaf's.
    return best and best._replace(gain=max(best.gain, best_value / (1 + levels) / 1.5))


def _gain_below(search: NodeSearch, levels: int) -> float:
    cut = search.best_cut() if search.count.sum() >= 2 * search.space.min_leaf else None
    if cut is None:
        return 0.0
    return cut.gain + sum(
        _gain_below(side, levels - 1) for side in (_sides(search, cut, 1) if levels > 1 else ())
    )


def _sides(search: NodeSearch, cut: Cut, step: int) -> list[NodeSearch]:
    goes_left = np.zeros(len(cut.grouping.counts), bool)
    goes_left[cut.order[: cut.at]] = True
    left, size, sides = goes_left[cut.grouping.groups], search.size, []
    space = replace(search.space, n_searched=3, n_groups=8, min_leaf=search.space.min_leaf / step)
    for members in (left.nonzero()[0][::step], (~left).nonzero()[0][::step]):
        block = search.block.take(members, 0)
        # Screening wants residuals that the side's own fit has left.
        lead = int(search.sizes[0])
        columns, responses = block[:, :lead], slice(size, size + int((search.sizes == lead).sum()))
        gram = columns.T @ columns + search.ridge * np.eye(lead)
        block[:, responses] -= columns @ lapack.dposv(gram, columns.T @ block[:, responses])[1]
        sides.append(
            NodeSearch(space, search.rows[members], search.count[members], block, search.sizes, search.ridge)
        )
    return sides
