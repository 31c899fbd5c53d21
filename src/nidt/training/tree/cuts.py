"""Scoring the cuts between groups of a node's rows, from each group's Gram sums."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nidt.data.schema import Schema
from nidt.training.tree import kernels

TIE = 1e-9  # gains this close are equal, so rounding cannot pick the winner


@dataclass(frozen=True)
class SearchSpace:
    """What is fixed for a whole tree."""

    schema: Schema
    values: np.ndarray
    typical: np.ndarray  # what a missing value counts as, in a node that has none
    columns: np.ndarray  # those that may be split on
    codes: np.ndarray  # their bins, shape (columns, rows)
    min_leaf: float
    observation_weight: float

    def n_levels(self, column: int) -> int:
        return len(self.schema.columns[column].levels)


class Grouping(NamedTuple):
    """Some of a node's rows in groups, with each group's sums. The last group holds missing values."""

    members: np.ndarray  # positions among the node's rows
    groups: np.ndarray  # of each member
    grams: np.ndarray
    counts: np.ndarray


class Cut(NamedTuple):
    """The groups order[:at] go left."""

    gain: float
    column: int
    grouping: Grouping
    order: np.ndarray
    at: int
    missing_left: bool


@dataclass(frozen=True)
class NodeRows:
    """`block` comes from `kernels.weighted_block`; response r is fitted on its first sizes[r] columns."""

    space: SearchSpace
    rows: np.ndarray
    count: np.ndarray
    block: np.ndarray
    sizes: np.ndarray
    ridge: float

    @property
    def size(self) -> int:
        """The columns of the block that are not responses."""
        return int(self.block.shape[1] - len(self.sizes))

    @cached_property
    def noise(self) -> float:
        """What fitting one more coefficient gains by chance."""
        responses = self.block[:, self.size :]
        return float(
            np.einsum("ij,ij->", responses, responses) * self.space.observation_weight / self.count.sum()
        )

    @cached_property
    def everyone(self) -> np.ndarray:
        return np.arange(len(self.rows))

    def cells(self, column: int) -> np.ndarray:
        return self.space.values[:, column].take(self.rows)

    def grouping(self, groups: np.ndarray, n_groups: int, members: np.ndarray | None = None) -> Grouping:
        """Sum up the groups of all rows, or of some `members`."""
        if members is None:
            members, block, count = self.everyone, self.block, self.count
        else:
            block, count = self.block.take(members, 0), self.count[members]
        grams = kernels.group_grams(block, groups, n_groups, self.size)
        return Grouping(members, groups, grams, np.bincount(groups, count, n_groups))

    def best_place(
        self, grouping: Grouping, order: np.ndarray, *, margin: int = 1, least: float = 0.0
    ) -> tuple[float, int]:
        """The gain and the place of the best cut that leaves each side `margin` groups and `least` rows."""
        min_leaf = max(self.space.min_leaf, least) * (1 - TIE)
        return kernels.best_cut(
            grouping.grams, grouping.counts, order, margin, min_leaf, self.sizes, self.ridge
        )

    def zoom(self, cut: Cut, first: int, last: int, near: np.ndarray, fine: np.ndarray) -> Cut:
        """The best cut inside the groups order[first:last], whose members `near` are regrouped as `fine`."""
        groups = (fine + 2).astype(np.int32)  # groups 0 and 1 hold all that is further left and right
        grouping = self.grouping(groups, int(fine.max()) + 4, cut.grouping.members[near])
        for side, outer in enumerate((cut.order[:first], cut.order[last:])):
            grouping.grams[side] = cut.grouping.grams[outer].sum(axis=0)
            grouping.counts[side] = cut.grouping.counts[outer].sum()
        order = np.concatenate([[0], grouping.counts[2:].nonzero()[0] + 2, [1]])
        gain, at = self.best_place(grouping, order, margin=2)
        return Cut(gain, cut.column, grouping, order, at, cut.missing_left)
