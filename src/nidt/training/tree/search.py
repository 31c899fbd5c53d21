"""Finding a node's best split from Gram sums.

Rows are sorted into a few groups per column, every cut between groups is scored exactly, and the
winning cut is then narrowed down to a gap between two neighbouring values.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from nidt.data.sampling import subsample
from nidt.data.schema import Schema
from nidt.model.summaries import ColumnSummary
from nidt.training.cutpoints import between, even_edges
from nidt.training.tree import kernels

N_BINS = 256
EDGE_SAMPLE = 100_000
RARE_LEVEL = 5  # observations in a node; rarer levels move together
WINDOW = 48
TIE = 1e-9  # gains this close are equal, so rounding cannot pick the winner


class Split(NamedTuple):
    column: int
    threshold: float
    level_left: np.ndarray | None  # by code, including the code for other values
    missing_left: bool

    def goes_left(self, cells: np.ndarray) -> np.ndarray:
        if self.level_left is None:  # NaN fails either comparison
            return ~(cells > self.threshold) if self.missing_left else cells <= self.threshold
        return np.append(self.level_left, self.missing_left)[np.fmax(cells, -1).astype(int)]


@dataclass(frozen=True)
class SearchSpace:
    """What is fixed for a whole tree."""

    schema: Schema
    values: np.ndarray
    summary: ColumnSummary
    columns: np.ndarray  # those that may be split on
    codes: np.ndarray  # (columns, rows)
    min_leaf: float
    unit: float
    n_groups: int | None = 16  # None scores every threshold, and puts it midway between two values
    n_searched: int | None = 4  # None skips the screening of columns

    def n_levels(self, position: int) -> int:
        return len(self.schema.columns[self.columns[position]].levels)


class Grouping(NamedTuple):
    """Some of a node's rows in groups, with each group's sums. The last group holds missing values."""

    members: np.ndarray  # positions among the node's rows
    groups: np.ndarray  # of each member
    grams: np.ndarray
    counts: np.ndarray


class Cut(NamedTuple):
    """The groups order[:at] go left."""

    gain: float
    position: int  # in SearchSpace.columns
    grouping: Grouping
    order: np.ndarray
    at: int
    missing_left: bool


def bin_columns(schema: Schema, values: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Shape (columns, rows), -1 for missing. Edges follow distinct values, not weights."""
    codes = np.empty((len(columns), len(values)), np.int32)
    sample = subsample(len(values), EDGE_SAMPLE)
    for j, out in zip(columns, codes, strict=True):
        cells = np.ascontiguousarray(values[:, j])
        if schema.columns[j].kind == "category":
            out[:] = np.nan_to_num(cells, nan=-1)
            continue
        ordered = np.sort(cells[sample])
        n_present = ordered.searchsorted(np.inf)
        distinct = even_edges(ordered[:n_present], N_BINS - 1) if n_present else ordered[:0]
        edges = np.full(N_BINS, np.inf)
        edges[: len(distinct)] = distinct
        kernels.bin_values(cells, edges, out)
    return codes


@dataclass(frozen=True)
class NodeSearch:
    """`block` comes from `kernels.weighted_block`; response r is fitted on its first sizes[r] columns."""

    space: SearchSpace
    rows: np.ndarray
    count: np.ndarray
    block: np.ndarray
    sizes: np.ndarray
    ridge: float

    @property
    def size(self) -> int:
        return int(self.block.shape[1] - len(self.sizes))

    def best_cut(self) -> Cut | None:
        best, members = None, np.arange(len(self.rows))
        groups, costs = self._group_rows()
        for position in self._screen(groups, costs):
            for cut in self._cuts(position, members, groups[position]):
                if cut.gain - costs[position] > (best.gain * (1 + TIE) if best else 0):
                    best = cut._replace(gain=cut.gain - costs[position])
        return best

    def narrowed(self, n_columns: int) -> "NodeSearch":
        """The same search among only the columns that screening ranks highest."""
        space = self.space
        if len(space.columns) <= 2 * n_columns:
            return self
        kept = replace(self, space=replace(space, n_searched=n_columns))._screen(*self._group_rows())
        return replace(self, space=replace(space, columns=space.columns[kept], codes=space.codes[kept]))

    def rival_cuts(self) -> list[Cut]:
        """For each column that screening keeps, its best cut and its best one near the middle."""
        rivals, members = [], np.arange(len(self.rows))
        groups, costs = self._group_rows()
        for position in self._screen(groups, costs):
            best = max(self._cuts(position, members, groups[position]), key=lambda cut: cut.gain)
            even = max(self.space.min_leaf, 0.4 * self.count.sum()) * (1 - TIE)
            gain, at = kernels.best_cut(
                best.grouping.grams, best.grouping.counts, best.order, 1, even, self.sizes, self.ridge
            )
            for cut in [best, best._replace(gain=gain, at=at)][: 1 + (abs(at - best.at) > 1)]:
                if cut.gain > costs[position]:
                    rivals.append(cut._replace(gain=cut.gain - costs[position]))
        return rivals

    def split(self, cut: Cut) -> Split:
        space, column = self.space, int(self.space.columns[cut.position])
        cells = space.values[:, column].take(self.rows)
        present = ~np.isnan(cells)
        if n_levels := space.n_levels(cut.position):
            left = np.isin(cut.grouping.groups, cut.order[: cut.at])
            # Levels that the node never met join the larger side.
            level_left = np.full(n_levels + 1, 2 * self.count[left].sum() >= self.count.sum())
            level_left[cells[present].astype(int)] = left[present]
            split = Split(column, 0.0, level_left, bool(left[~present].any()))
        else:
            split = Split(column, self._threshold(cut, cells), None, cut.missing_left)
        if not present.all():
            return split
        return split._replace(missing_left=bool(split.goes_left(space.summary.typical[[column]])[0]))

    def _cuts(self, position: int, members: np.ndarray, groups: np.ndarray) -> Iterator[Cut]:
        """The best cut of each way to order one column's groups."""
        n_groups, ranks = self.space.n_groups, None
        if n_groups is None:
            # A Gram matrix for every value would not fit in memory, so they are made a window at a time.
            if self.size > 1 and not self.space.n_levels(position):
                ranks, groups = groups, groups // WINDOW
            n_groups = int(groups.max()) + 1
            groups = groups % (n_groups + 1)
        grouping = self._grouping(members, groups, n_groups + 1, self.block, self.count)
        for order in self._orders(position, grouping.grams, grouping.counts):
            gain, at = kernels.best_cut(grouping.grams, grouping.counts, order, 1, *self._fit_settings)
            missing_left = bool(order[0] == n_groups)
            yield (cut := Cut(gain, position, grouping, order, at, missing_left))
            if ranks is None:
                continue
            for place in np.flatnonzero(order < n_groups).tolist():
                near = np.flatnonzero(groups == order[place])
                yield self._zoom(cut, place, place + 1, near, ranks[near] % WINDOW)

    def _zoom(self, cut: Cut, first: int, last: int, near: np.ndarray, fine: np.ndarray) -> Cut:
        """The best cut inside the groups order[first:last], whose members `near` are regrouped as `fine`."""
        members, n_groups = cut.grouping.members[near], int(fine.max()) + 4
        groups = (fine + 2).astype(np.int32)  # groups 0 and 1 hold all that is further left and right
        grouping = self._grouping(members, groups, n_groups, self.block.take(members, 0), self.count[members])
        for side, outer in enumerate((cut.order[:first], cut.order[last:])):
            grouping.grams[side] = cut.grouping.grams[outer].sum(axis=0)
            grouping.counts[side] = cut.grouping.counts[outer].sum()
        order = np.concatenate([[0], grouping.counts[2:].nonzero()[0] + 2, [1]])
        gain, at = kernels.best_cut(grouping.grams, grouping.counts, order, 2, *self._fit_settings)
        return Cut(gain, cut.position, grouping, order, at, cut.missing_left)

    def _threshold(self, cut: Cut, cells: np.ndarray) -> float:
        """Regroup the two groups that meet at the cut for as long as that gains."""
        n_groups, gained = self.space.n_groups, True
        while True:
            members, groups, _, counts = cut.grouping
            lower, upper = cut.order[cut.at - 1 : cut.at + 1]
            if len(counts) - 1 in (lower, upper):  # missing against the rest
                return float(np.finfo(float).max) * (1 if upper == len(counts) - 1 else -1)
            near = ((groups == lower) | (groups == upper)).nonzero()[0]
            values = cells[members[near]]
            ordered, n_below = np.sort(values), np.count_nonzero(groups[near] == lower)
            below, above = ordered[:n_below], ordered[n_below:]
            if n_groups is None or not gained or (below[0] == below[-1] and above[0] == above[-1]):
                return between(below[-1], above[0], short=n_groups is not None)
            edges = [even_edges(side, n_groups // 2) for side in (below, above)]  # keeps the old cut
            finer = self._zoom(cut, cut.at - 1, cut.at + 1, near, np.concatenate(edges).searchsorted(values))
            # Noise gains a little at every scale; a step in the target goes on gaining until it is found.
            cut, gained = finer, finer.gain - cut.gain > self.noise * self.size

    def _grouping(
        self, members: np.ndarray, groups: np.ndarray, n_groups: int, block: np.ndarray, count: np.ndarray
    ) -> Grouping:
        grams = kernels.group_grams(block, groups, n_groups, self.size)
        return Grouping(members, groups, grams, np.bincount(groups, count, n_groups))

    @cached_property
    def _fit_settings(self) -> tuple[float, np.ndarray, float]:
        return self.space.min_leaf * (1 - TIE), self.sizes, self.ridge

    @cached_property
    def noise(self) -> float:
        """What fitting one more coefficient gains by chance."""
        responses = self.block[:, self.size :]
        return float(np.einsum("ij,ij->", responses, responses) * self.space.unit / self.count.sum())

    def _group_rows(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's group in each column, and the gain that a column would reach on noise alone."""
        space = self.space
        codes, costs = np.take(space.codes, self.rows, axis=1), np.zeros(len(space.columns))
        n_codes = N_BINS
        for position, column in enumerate(space.columns.tolist()):
            if n_levels := len(space.schema.columns[column].levels):
                codes[position], costs[position] = self._rank_levels(codes[position], n_levels)
                n_codes = max(n_codes, n_levels + 2)
            elif space.n_groups is None:
                cells = space.values[:, column][self.rows]
                codes[position] = np.where(np.isnan(cells), -1, np.unique(cells, return_inverse=True)[1])
        if space.n_groups:
            kernels.merge_codes(codes, self.count, np.empty(n_codes + 1), space.n_groups)
        return codes, costs

    def _rank_levels(self, codes: np.ndarray, n_levels: int) -> tuple[np.ndarray, float]:
        """Order the levels by mean residual, which makes the best set of them a threshold."""
        codes = codes + 1
        if self.space.n_groups:
            rare = np.bincount(codes, self.count, n_levels + 2) < RARE_LEVEL * self.space.unit
            codes = np.where(rare[codes], n_levels + 1, codes)
        root, responses = self.block[:, 0], self.block[:, self.size :]
        mass = np.bincount(codes, root * root, n_levels + 2)
        present = np.flatnonzero(mass)
        sums = np.stack([np.bincount(codes, root * r, n_levels + 2)[present] for r in responses.T], axis=1)
        rank = np.zeros(n_levels + 2, np.int32)
        rank[present[_principal_order(sums, mass[present])]] = np.arange(len(present))
        return rank[codes], max(len(present) - 2, 0) * self.noise if self.space.n_groups else 0.0

    def _screen(self, groups: np.ndarray, costs: np.ndarray) -> list[int]:
        """The columns along which the formula's whitened gradient drifts most."""
        space = self.space
        if space.n_searched is None or space.n_groups is None or len(groups) <= space.n_searched:
            return list(range(len(groups)))
        lead = int(self.sizes[0])
        columns = self.block[:, :lead]
        sums = kernels.gradient_sums(self.block, self.count, self.sizes, groups, space.n_groups + 1)
        factor = lapack.dpotrf(columns.T @ columns + self.ridge * np.eye(lead))[0]
        count, total = sums[:, :-1, 0], sums[0, -1, 0]
        share = count / total
        drift = sums[:, :-1, 1:] - share[:, :, None] * sums[:, -1:, 1:]
        drift = (drift.reshape(-1, lead) @ lapack.dtrtri(factor)[0]).reshape(drift.shape)
        gains = np.einsum("jga,jga->jg", drift, drift) / np.maximum(share * (1 - share), 1e-12)
        allowed = np.minimum(count, total - count) >= space.min_leaf * (1 - TIE)
        # Missing values can join either side, which may be what makes a cut allowed.
        allowed |= (count[:, -1:] < total * (1 - TIE)) & (count > 0)
        best = np.where(allowed, gains - costs[:, None], -np.inf).max(axis=1).astype(np.float32)
        return sorted(np.argsort(-best, kind="stable")[: space.n_searched].tolist())

    def _orders(self, position: int, grams: np.ndarray, counts: np.ndarray) -> list[np.ndarray]:
        present = counts.nonzero()[0]
        if counts[-1]:
            return [present, np.roll(present, 1)]
        if not self.space.n_levels(position) or len(present) < 3:
            return [present]
        if len(present) <= 4:  # rotations of these two orders reach every set
            swapped = present[[1, 0, *range(2, len(present))]]
            return [np.roll(order, shift) for order in (present, swapped) for shift in (0, 1)]
        # Levels can agree in their mean and differ in their slopes.
        slopes = grams[present, :, self.size :].reshape(len(present), -1)
        return [present, present[_principal_order(slopes, grams[present, 0, 0])]]


def _principal_order(sums: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """Sort groups along the direction in which their means differ most."""
    means = sums / mass[:, None]
    if means.shape[1] > 1:
        spread = (means - sums.sum(axis=0) / mass.sum()) * np.sqrt(mass)[:, None]
        direction = np.linalg.svd(spread, full_matrices=False)[2][0]
        means = means @ (direction * np.sign(direction[np.argmax(np.abs(direction) > 1e-3)]))[:, None]
    return np.argsort(means[:, 0].round(10), kind="stable")
