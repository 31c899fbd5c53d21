"""Choosing a split for what it makes possible, not only for what it gains.

A few rival cuts are each followed by greedy splits of both sides. The sides reuse the node's own
block of columns and residuals, so nothing is refitted.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack

from nidt.data.sampling import subsample
from nidt.training.tree.cuts import TIE, Cut, NodeRows
from nidt.training.tree.search import BinnedSearch, Search

MOST_COLUMNS = 24  # of a wide table
RIVAL_COLUMNS = 6
MOST_ROWS = 6_000  # a sample ranks the rivals as well as all rows do
HEAD_START = 3.0  # of the greedy cut, in units of chance: the best of many rivals is partly luck
SECOND_SIDE = 0.6  # the weight of the lesser side's gain, since the tree may run out of leaves before it
BELOW = BinnedSearch(n_groups=8, n_searched=3)


@dataclass(frozen=True)
class LookaheadSearch(Search):
    greedy: BinnedSearch
    levels: int

    def best_cut(self, node: NodeRows, room: float = 0) -> Cut | None:
        if (levels := int(min(self.levels, room))) == 0:
            return self.greedy.best_cut(node)
        node = self._narrowed(node)
        rivals = list(self._rivals(node))
        if len(rivals) < 2:
            return rivals[0] if rivals else None
        sample = subsample(len(node.rows), MOST_ROWS)
        to_all_rows, greediest = (
            len(node.rows) / len(sample),
            max(rivals, key=lambda cut: np.float32(cut.gain)),
        )
        best, best_value = None, 0.0
        for cut in rivals:
            lesser, greater = sorted(
                to_all_rows * _gain_below(side, levels) for side in _sides(node, cut, sample)
            )
            value = cut.gain + greater + SECOND_SIDE * lesser
            if cut is greediest:
                value += HEAD_START * node.noise * np.sqrt(node.size * 2**levels)
            if value > best_value * (1 + TIE):
                best, best_value = cut, value
        # A cut that gains little by itself must not wait behind every other leaf's.
        return best and best._replace(gain=max(best.gain, best_value / (1 + levels) / 1.5))

    def threshold(self, node: NodeRows, cut: Cut) -> float:
        return self.greedy.threshold(node, cut)

    def _narrowed(self, node: NodeRows) -> NodeRows:
        """The node with only the columns that screening ranks highest."""
        space = node.space
        if len(space.columns) <= 2 * MOST_COLUMNS:
            return node
        kept = replace(self.greedy, n_searched=MOST_COLUMNS).screened(node)
        return replace(node, space=replace(space, columns=space.columns[kept], codes=space.codes[kept]))

    def _rivals(self, node: NodeRows) -> Iterator[Cut]:
        """For each of the leading columns, its best cut and its best one near the middle."""
        for cuts, cost in replace(self.greedy, n_searched=RIVAL_COLUMNS).cuts_by_column(node):
            rivals = [best := max(cuts, key=lambda cut: cut.gain)]
            gain, at = node.best_place(best.grouping, best.order, least=0.4 * node.count.sum())
            if abs(at - best.at) > 1:
                rivals.append(best._replace(gain=gain, at=at))
            yield from (cut._replace(gain=cut.gain - cost) for cut in rivals if cut.gain > cost)


def _gain_below(node: NodeRows, levels: int) -> float:
    cut = BELOW.best_cut(node) if node.count.sum() >= 2 * node.space.min_leaf else None
    if cut is None:
        return 0.0
    sides = _sides(node, cut, node.everyone) if levels > 1 else []
    return cut.gain + sum(_gain_below(side, levels - 1) for side in sides)


def _sides(node: NodeRows, cut: Cut, sample: np.ndarray) -> list[NodeRows]:
    """The sides keep only the formula's response: this far down, the full leaf's gain is mostly noise."""
    goes_left = np.zeros(len(cut.grouping.counts), bool)
    goes_left[cut.order[: cut.at]] = True
    left, lead, sides = goes_left[cut.grouping.groups[sample]], int(node.sizes[0]), []
    sizes = node.sizes[node.sizes == lead]
    space = replace(node.space, min_leaf=node.space.min_leaf * len(sample) / len(node.rows))
    for members in (sample[left], sample[~left]):
        rows = node.block.take(members, 0)
        columns, responses = rows[:, :lead], rows[:, node.size : node.size + len(sizes)]
        # Screening wants the residuals that the side's own fit leaves.
        fit = lapack.dposv(columns.T @ columns + node.ridge * np.eye(lead), columns.T @ responses)[1]
        block = np.concatenate([columns, responses - columns @ fit], axis=1)
        sides.append(NodeRows(space, node.rows[members], node.count[members], block, sizes, node.ridge))
    return sides
