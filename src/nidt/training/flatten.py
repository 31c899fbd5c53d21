"""Turning grown nodes into the flat arrays of a fitted tree."""

import numpy as np

from nidt.model.tree import Tree
from nidt.training.tree.growth import Node


def flatten(nodes: list[Node], n_splits: int) -> tuple[Tree, list[int]]:
    """The tree after its first `n_splits` splits, and the indices of its leaves, left to right."""
    first_child = {nodes[child].parent: child for child in range(1, 2 * n_splits, 2)}
    order, pending = [], [0]
    while pending:
        order.append(pending.pop())
        if child := first_child.get(order[-1]):
            pending += [child + 1, child]
    place, size = np.argsort(order), len(order)
    column, level_start = np.zeros(size, np.int64), np.zeros(size, np.int64)
    threshold, missing_left = np.zeros(size), np.zeros(size, bool)
    left, right, level_left = np.arange(size), np.arange(size), [False]
    for at, index in enumerate(order):
        if (child := first_child.get(index)) and (split := nodes[index].split):
            column[at], threshold[at], missing_left[at] = split.column, split.threshold, split.missing_left
            left[at], right[at] = place[child], place[child + 1]
            if split.level_left is not None:
                level_start[at] = len(level_left)
                level_left += split.level_left.tolist()
    tree = Tree(column, threshold, level_start, missing_left, left, right, np.array(level_left))
    return tree, [index for index in order if index not in first_child]
