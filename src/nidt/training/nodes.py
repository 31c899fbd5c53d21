"""A tree as it is grown: a list of nodes in which the children of split s are nodes 2s + 1 and 2s + 2.

The first 2s + 1 nodes are therefore the tree as it was after s splits, and pruning takes such a prefix.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nidt.model.tree import Tree
from nidt.training.quadratic import Quadratic


class Split(NamedTuple):
    column: int
    threshold: float
    level_left: np.ndarray | None  # by code, including the code for other values
    missing_left: bool

    def goes_left(self, cells: np.ndarray) -> np.ndarray:
        if self.level_left is None:  # NaN fails either comparison
            return ~(cells > self.threshold) if self.missing_left else cells <= self.threshold
        return np.append(self.level_left, self.missing_left)[np.fmax(cells, -1).astype(int)]


@dataclass(frozen=True, eq=False)
class Node:
    parent: int | None
    depth: int
    rows: np.ndarray
    held_out: np.ndarray  # the validation rows that reach the node
    quadratic: Quadratic  # the loss on `rows`, or its approximation near the node's formula
    split: Split | None = None


def leaf_indices(nodes: Sequence[Node]) -> list[int]:
    parents = {node.parent for node in nodes}
    return [index for index in range(len(nodes)) if index not in parents]


def flatten(nodes: Sequence[Node]) -> tuple[Tree, list[int]]:
    """The flat arrays of a fitted tree, and the indices of its leaves, left to right."""
    parents = [node.parent for node in nodes]
    tree = tree_of(parents, [node.split for node in nodes])
    return tree, np.array(depth_first(parents))[tree.is_leaf].tolist()


def depth_first(parents: Sequence[int | None]) -> list[int]:
    """The indices of the nodes, in the order of a `Tree`."""
    first_child = _first_children(parents)
    order, pending = [], [0]
    while pending:
        order.append(pending.pop())
        if child := first_child.get(order[-1]):
            pending += [child + 1, child]
    return order


def tree_of(parents: Sequence[int | None], splits: Sequence[Split | None]) -> Tree:
    first_child, order = _first_children(parents), depth_first(parents)
    place, size = np.argsort(order), len(order)
    column, level_start = np.zeros(size, np.int64), np.zeros(size, np.int64)
    threshold, missing_left = np.zeros(size), np.zeros(size, bool)
    left, right, level_left = np.arange(size), np.arange(size), [False]
    for at, index in enumerate(order):
        if (child := first_child.get(index)) and (split := splits[index]):
            column[at], threshold[at], missing_left[at] = split.column, split.threshold, split.missing_left
            left[at], right[at] = place[child], place[child + 1]
            if split.level_left is not None:
                level_start[at] = len(level_left)
                level_left += split.level_left.tolist()
    return Tree(column, threshold, level_start, missing_left, left, right, np.array(level_left))


def _first_children(parents: Sequence[int | None]) -> dict[int | None, int]:
    return {parents[child]: child for child in range(1, len(parents), 2)}
