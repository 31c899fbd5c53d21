"""Finding a node's best split: among all thresholds, or among a few bins and then more finely."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from nidt.model.tree import MISSING_APART
from nidt.training.cutpoints import between, even_edges
from nidt.training.nodes import Split
from nidt.training.tree import kernels
from nidt.training.tree.binning import N_BINS
from nidt.training.tree.cuts import TIE, Cut, NodeRows
from nidt.training.tree.orders import orders_to_try, rank_levels
from nidt.training.tree.screening import screen

RARE_LEVEL = 5  # observations in a node; rarer levels move together
WINDOW = 48  # values whose Gram matrices are held at once


class Search(ABC):
    @abstractmethod
    def best_cut(self, node: NodeRows, room: float = 0) -> Cut | None:
        """`room` is how many more levels the tree may grow below the cut."""

    @abstractmethod
    def threshold(self, node: NodeRows, cut: Cut) -> float:
        """For a cut in a column of numbers."""

    def split(self, node: NodeRows, cut: Cut) -> Split:
        cells = node.cells(cut.column)
        present = ~np.isnan(cells)
        if n_levels := node.space.n_levels(cut.column):
            left = np.isin(cut.grouping.groups, cut.order[: cut.at])
            # Levels that the node never met join the larger side.
            level_left = np.full(n_levels + 1, 2 * node.count[left].sum() >= node.count.sum())
            level_left[cells[present].astype(int)] = left[present]
            split = Split(cut.column, 0.0, level_left, bool(left[~present].any()))
        else:
            split = Split(cut.column, self.threshold(node, cut), None, cut.missing_left)
        if not present.all():
            return split
        return split._replace(missing_left=bool(split.goes_left(node.space.typical[[cut.column]])[0]))


class ExactSearch(Search):
    """Scores every threshold of every column, and puts the best midway between two values."""

    def best_cut(self, node: NodeRows, room: float = 0) -> Cut | None:
        columns = enumerate(node.space.columns.tolist())
        return _first_best(cut for position, column in columns for cut in self._cuts(node, position, column))

    def threshold(self, node: NodeRows, cut: Cut) -> float:
        if (apart := _missing_apart(cut)) is not None:
            return apart
        _, _, below, above = _beside(cut, node.cells(cut.column))
        return between(below[-1], above[0], short=False)

    def _cuts(self, node: NodeRows, position: int, column: int) -> Iterator[Cut]:
        if n_levels := node.space.n_levels(column):
            ranks = rank_levels(node, node.space.codes[position].take(node.rows), n_levels, pooled_below=0)[0]
        else:
            cells = node.cells(column)
            ranks = kernels.rank_values(cells, cells.argsort())
        # A Gram matrix for every value would not fit in memory, so they are made a window at a time.
        in_windows = node.size > 1 and not n_levels
        groups = ranks // WINDOW if in_windows else ranks
        n_groups = int(groups.max()) + 1
        groups[groups < 0] = n_groups
        for cut in column_cuts(node, column, groups, n_groups):
            yield cut
            for place in np.flatnonzero(cut.order < n_groups).tolist() if in_windows else ():
                near = np.flatnonzero(groups == cut.order[place])
                yield node.zoom(cut, place, place + 1, near, ranks[near] % WINDOW)


@dataclass(frozen=True)
class BinnedSearch(Search):
    """Scores the cuts between a few groups of each column, and then narrows the best one down."""

    n_groups: int = 16
    n_searched: int = 4  # the columns that screening keeps

    def best_cut(self, node: NodeRows, room: float = 0) -> Cut | None:
        by_column = self.cuts_by_column(node)
        return _first_best(cut._replace(gain=cut.gain - cost) for cuts, cost in by_column for cut in cuts)

    def cuts_by_column(self, node: NodeRows) -> Iterator[tuple[Iterator[Cut], float]]:
        """For each column that screening keeps: its cuts, and the gain that it would reach on noise alone."""
        groups, costs = self._group_rows(node)
        for position in screen(node, groups, costs, self.n_groups, self.n_searched):
            column = int(node.space.columns[position])
            yield column_cuts(node, column, groups[position], self.n_groups), costs[position]

    def screened(self, node: NodeRows) -> list[int]:
        return screen(node, *self._group_rows(node), self.n_groups, self.n_searched)

    def threshold(self, node: NodeRows, cut: Cut) -> float:
        """Regroup the two groups that meet at the cut for as long as that gains."""
        cells, gained = node.cells(cut.column), True
        while (apart := _missing_apart(cut)) is None:
            near, values, below, above = _beside(cut, cells)
            if not gained or (below[0] == below[-1] and above[0] == above[-1]):
                return between(below[-1], above[0], short=True)
            edges = [
                even_edges(side, self.n_groups // 2) for side in (below, above)
            ]  # the old cut is among them
            finer = node.zoom(cut, cut.at - 1, cut.at + 1, near, np.concatenate(edges).searchsorted(values))
            # Noise gains a little at every scale; a step in the target goes on gaining until it is found.
            cut, gained = finer, finer.gain - cut.gain > node.noise * node.size
        return apart

    def _group_rows(self, node: NodeRows) -> tuple[np.ndarray, np.ndarray]:
        """Each row's group in each column, and what ordering a category's levels gains by chance."""
        space, n_codes = node.space, N_BINS
        codes, costs = np.take(space.codes, node.rows, axis=1), np.zeros(len(space.columns))
        for position, column in enumerate(space.columns.tolist()):
            if n_levels := len(space.schema.columns[column].levels):
                rare = RARE_LEVEL * space.observation_weight
                codes[position], n_ranks = rank_levels(node, codes[position], n_levels, pooled_below=rare)
                costs[position], n_codes = max(n_ranks - 2, 0) * node.noise, max(n_codes, n_levels + 2)
        kernels.merge_codes(codes, node.count, np.empty(n_codes + 1), self.n_groups)
        return codes, costs


def column_cuts(node: NodeRows, column: int, groups: np.ndarray, n_groups: int) -> Iterator[Cut]:
    """The best cut of each way to order one column's groups. Missing values are in group `n_groups`."""
    grouping = node.grouping(groups, n_groups + 1)
    for order in orders_to_try(node, column, grouping):
        gain, at = node.best_place(grouping, order)
        yield Cut(gain, column, grouping, order, at, missing_left=bool(order[0] == n_groups))


def _first_best(cuts: Iterable[Cut]) -> Cut | None:
    best: Cut | None = None
    for cut in cuts:
        if cut.gain > (best.gain * (1 + TIE) if best else 0):
            best = cut
    return best


def _missing_apart(cut: Cut) -> float | None:
    """The threshold of a cut that parts the missing values from all others; None for any other cut."""
    (lower, upper), missing = cut.order[cut.at - 1 : cut.at + 1], len(cut.grouping.counts) - 1
    if missing not in (lower, upper):
        return None
    return MISSING_APART if upper == missing else -MISSING_APART


def _beside(cut: Cut, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The members of the two groups that meet at a cut, their values, and those sorted on either side."""
    members, groups, _, _ = cut.grouping
    lower, upper = cut.order[cut.at - 1 : cut.at + 1]
    near = ((groups == lower) | (groups == upper)).nonzero()[0]
    values = cells[members[near]]
    ordered, n_below = np.sort(values), np.count_nonzero(groups[near] == lower)
    return near, values, ordered[:n_below], ordered[n_below:]
