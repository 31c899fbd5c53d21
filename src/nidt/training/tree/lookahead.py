"""Choosing a split for what it makes possible, not only for what it gains.

A few rival cuts are each followed by greedy splits of both sides. The sides reuse the node's own
block of columns and residuals, so nothing is refitted.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import lapack

from nidt.data.sampling import subsample
from nidt.training.tree.search import TIE, Cut, NodeSearch

RIVAL_COLUMNS = 6
MOST_ROWS = 6_000  # a sample ranks the rivals as well as all rows do
HEAD_START = 3.0  # of the greedy cut, in units of chance: the best of many rivals is partly luck
SECOND_SIDE = 0.6  # the weight of the lesser side's gain, since the tree may run out of leaves before it


def best_cut_ahead(search: NodeSearch, levels: int) -> Cut | None:
    wide = replace(search, space=replace(search.space, n_searched=RIVAL_COLUMNS))
    rivals = wide.rival_cuts()
    if len(rivals) < 2:
        return rivals[0] if rivals else None
    sample = subsample(len(search.rows), MOST_ROWS)
    step = len(search.rows) / len(sample)
    best, best_value, greedy = None, 0.0, max(rivals, key=lambda cut: np.float32(cut.gain))
    for cut in rivals:
        gains = sorted(step * _gain_below(side, levels) for side in _sides(search, cut, sample))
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
    sides = _sides(search, cut, np.arange(len(search.rows))) if levels > 1 else []
    return cut.gain + sum(_gain_below(side, levels - 1) for side in sides)


def _sides(search: NodeSearch, cut: Cut, sample: np.ndarray) -> list[NodeSearch]:
    """For the formula alone: down here the full leaf's gain is mostly noise, and most of the cost."""
    goes_left = np.zeros(len(cut.grouping.counts), bool)
    goes_left[cut.order[: cut.at]] = True
    left, lead, sides = goes_left[cut.grouping.groups[sample]], int(search.sizes[0]), []
    sizes = search.sizes[search.sizes == lead]
    min_leaf = search.space.min_leaf * len(sample) / len(search.rows)
    space = replace(search.space, n_searched=3, n_groups=8, min_leaf=min_leaf)
    for members in (sample[left], sample[~left]):
        rows = search.block.take(members, 0)
        columns, responses = rows[:, :lead], rows[:, search.size : search.size + len(sizes)]
        # Screening wants the residuals that the side's own fit leaves.
        fit = lapack.dposv(columns.T @ columns + search.ridge * np.eye(lead), columns.T @ responses)[1]
        block = np.concatenate([columns, responses - columns @ fit], axis=1)
        sides.append(
            NodeSearch(space, search.rows[members], search.count[members], block, sizes, search.ridge)
        )
    return sides
