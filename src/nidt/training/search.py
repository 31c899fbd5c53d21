"""Finding a node's best split from Gram sums.

Rows are sorted into a few groups per column, every cut between groups is scored exactly, and the
winning cut is then narrowed down to a gap between two neighbouring values.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from nidt.model.fitted import ColumnSummary
from nidt.schema import Schema
from nidt.training import kernels

N_BINS = 256
EDGE_SAMPLE = 100_000
RARE_LEVEL = 5  # observations in a node; rarer levels move together
TIE = 1e-9  # gains this close are equal, so rounding cannot pick the winner


class Split(NamedTuple):
    column: int
    threshold: float
    level_left: np.ndarray | None  # by code, including the code for other values
    missing_left: bool

    def goes_left(self, cells: np.ndarray) -> np.ndarray:
        missing = np.isnan(cells)
        if self.level_left is None:
            return np.where(missing, self.missing_left, cells <= self.threshold)
        return np.where(missing, self.missing_left, self.level_left[np.nan_to_num(cells).astype(int)])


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
    n_groups: int | None = 24  # None scores every threshold, and puts it midway between two values
    n_searched: int | None = 4  # None skips the screening of columns

    def n_levels(self, position: int) -> int:
        return len(self.schema.columns[self.columns[position]].levels)


@dataclass(frozen=True)
class Cut:
    """The groups order[:at] go left."""

    gain: float
    position: int  # in SearchSpace.columns
    groups: np.ndarray = field(repr=False)  # of each row; the last group holds missing values
    grams: np.ndarray = field(repr=False)
    counts: np.ndarray
    order: np.ndarray
    at: int


def bin_columns(schema: Schema, values: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Shape (columns, rows), -1 for missing. Bins are even in distinct values, so weights do not move them."""
    codes = np.empty((len(columns), len(values)), np.int32)
    for j, out in zip(columns, codes, strict=True):
        cells = np.ascontiguousarray(values[:, j])
        if schema.columns[j].kind == "category":
            out[:] = np.nan_to_num(cells, nan=-1)
            continue
        distinct = np.unique(cells[:: len(cells) // EDGE_SAMPLE + 1])
        distinct = distinct[: np.searchsorted(distinct, np.inf)]
        if len(distinct) >= N_BINS:
            distinct = distinct[np.arange(1, N_BINS) * len(distinct) // N_BINS]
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
        space, best = self.space, None
        groups, costs = self._group_rows()
        for position in self._screen(groups, costs):
            n_groups = 1 + (space.n_groups or int(groups[position].max()) + 1)
            own = groups[position] if space.n_groups else groups[position] % n_groups
            grams = kernels.group_grams(self.block, own, n_groups, self.size)
            counts = np.bincount(own, self.count, n_groups)
            for order in self._orders(position, grams, counts):
                gain, at = self._sweep(grams, counts, order)
                gain -= costs[position]
                if gain > (best.gain * (1 + TIE) if best else 0):
                    best = Cut(gain, position, own, grams, counts, order, at)
        return best

    def split(self, cut: Cut) -> Split:
        space, column = self.space, int(self.space.columns[cut.position])
        cells = space.values[:, column][self.rows]
        missing = np.isnan(cells)
        left = np.isin(np.arange(len(cut.counts)), cut.order[: cut.at])[cut.groups]
        threshold, level_left = 0.0, None
        if not space.n_levels(cut.position):
            threshold = self._threshold(cut, cells)
            left = np.where(missing, left, cells <= threshold)
        # Values that the node never met join the larger side.
        larger_left = bool(self.count[left].sum() >= self.count[~left].sum())
        if n_levels := space.n_levels(cut.position):
            level_left = np.full(n_levels + 1, larger_left)
            level_left[cells[~missing].astype(int)] = left[~missing]
        split = Split(column, threshold, level_left, bool(left[missing][0]) if missing.any() else larger_left)
        if space.summary.had_gaps[column]:
            return split
        return split._replace(missing_left=bool(split.goes_left(space.summary.typical[[column]])[0]))

    def _group_rows(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's group in each column, and the gain that a column would reach on noise alone."""
        space = self.space
        codes, costs = np.take(space.codes, self.rows, axis=1), np.zeros(len(space.columns))
        n_codes = N_BINS
        for position, column in enumerate(space.columns):
            if n_levels := space.n_levels(position):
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
        noise = np.einsum("ij,ij->", responses, responses) * self.space.unit / self.count.sum()
        return rank[codes], max(len(present) - 2, 0) * noise if self.space.n_groups else 0.0

    def _screen(self, groups: np.ndarray, costs: np.ndarray) -> list[int]:
        """The columns along which the formula's whitened gradient drifts most."""
        space = self.space
        if space.n_searched is None or space.n_groups is None or len(groups) <= space.n_searched:
            return list(range(len(groups)))
        lead = int(self.sizes[0])
        columns, responses = self.block[:, :lead], self.block[:, self.size :][:, self.sizes == lead]
        scores = np.empty((len(columns), 1 + responses.shape[1] * lead))
        scores[:, 0] = self.count
        for k, response in enumerate(responses.T):
            np.multiply(columns, response[:, None], out=scores[:, 1 + k * lead : 1 + (k + 1) * lead])
        sums = np.zeros((len(groups), space.n_groups + 1, scores.shape[1]))
        kernels.group_sums(scores, groups, sums)
        factor = lapack.dpotrf(columns.T @ columns + self.ridge * np.eye(lead))[0]
        sums = np.cumsum(sums, axis=1)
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
        present = np.flatnonzero(counts)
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

    def _sweep(self, grams: np.ndarray, counts: np.ndarray, order: np.ndarray) -> tuple[float, int]:
        below = np.cumsum(counts[order])
        smaller = np.minimum(below[:-1], below[-1] - below[:-1])
        cuts = np.flatnonzero(smaller >= self.space.min_leaf * (1 - TIE)) + 1
        if not len(cuts):
            return -np.inf, 0
        gains = kernels.cut_gains(grams, order, cuts, self.sizes, self.ridge)
        top = gains.max()
        return float(top), int(cuts[np.argmax(gains >= top - TIE * abs(top))])

    def _threshold(self, cut: Cut, cells: np.ndarray) -> float:
        """Regroup the two groups that meet at the cut until each holds a single value."""
        block, count, n_groups = self.block, self.count, self.space.n_groups
        while True:
            lower, upper = cut.order[cut.at - 1 : cut.at + 1]
            if len(cut.counts) - 1 in (lower, upper):  # missing against the rest
                return float(np.finfo(float).max) * (1 if upper == len(cut.counts) - 1 else -1)
            near = np.flatnonzero((cut.groups == lower) | (cut.groups == upper))
            cells, was_left = cells[near], cut.groups[near] == lower
            distinct, rank = np.unique(cells, return_inverse=True)
            if n_groups is None or len(distinct) == 2:
                return _between(distinct[0], distinct[1], short=n_groups is not None)
            # New groups: 0 and 1 hold all that is further left and right; the old cut stays a candidate.
            n_left = int(rank[was_left].max()) + 1
            half = n_groups // 2
            fine = np.where(
                was_left, rank * half // n_left, half + (rank - n_left) * half // (len(distinct) - n_left)
            )
            groups = (fine + 2).astype(np.int32)
            block, count = block[near], count[near]
            grams = kernels.group_grams(block, groups, n_groups + 3, self.size)
            counts = np.bincount(groups, count, n_groups + 3)
            for side, outer in enumerate((cut.order[: cut.at - 1], cut.order[cut.at + 1 :])):
                grams[side], counts[side] = cut.grams[outer].sum(axis=0), cut.counts[outer].sum()
            inner = np.flatnonzero(counts[2:]) + 2
            # The outer groups merge into their neighbours for the sweep, so that a cut stays inside.
            merged_grams, merged_counts = grams.copy(), counts.copy()
            for side, edge in enumerate((inner[0], inner[-1])):
                merged_grams[edge] += grams[side]
                merged_counts[edge] += counts[side]
            at = self._sweep(merged_grams, merged_counts, inner)[1]
            order = np.concatenate([[0], inner, [1]])
            cut = replace(cut, groups=groups, grams=grams, counts=counts, order=order, at=at + 1)
            if max(n_left, len(distinct) - n_left) <= half:
                return _between(cells[groups == order[at]][0], cells[groups == order[at + 1]][0], short=True)


def _principal_order(sums: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """Sort groups along the direction in which their means differ most."""
    means = sums / mass[:, None]
    if means.shape[1] > 1:
        spread = (means - sums.sum(axis=0) / mass.sum()) * np.sqrt(mass)[:, None]
        direction = np.linalg.svd(spread, full_matrices=False)[2][0]
        means = means @ (direction * np.sign(direction[np.argmax(np.abs(direction) > 1e-3)]))[:, None]
    return np.argsort(means[:, 0].round(10), kind="stable")


def _between(low: float, high: float, *, short: bool) -> float:
    """A threshold in [low, high): their midpoint, with as few digits as keep it near the middle."""
    middle, slack = low / 2 + high / 2, high / 2 - low / 2
    for digits in range(1 if short else 15, 18):
        threshold = float(f"{middle:.{digits}g}")
        if low <= threshold < high and abs(threshold - middle) <= 0.7 * slack:
            return threshold
    return float(low)
