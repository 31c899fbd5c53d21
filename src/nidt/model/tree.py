"""The splits of a fitted tree, as flat arrays."""

from functools import cached_property

import numpy as np

from nidt.data.schema import Schema
from nidt.model.arrays import Array, Fitted, namespace, read_only, require, require_array, require_indices

MISSING_APART = float(np.finfo(float).max)  # as a threshold, of either sign, it parts only the missing values


class Tree(Fitted, frozen=True):
    """Nodes are in depth-first order, left first. A leaf is its own left and right child.

    A number goes left if it is at most `threshold`. A category goes left if
    `level_left[level_start + code]`; `level_start` is 0 for the other nodes, where `level_left`
    has an unused entry.
    """

    column: np.ndarray
    threshold: np.ndarray
    level_start: np.ndarray
    missing_left: np.ndarray
    left: np.ndarray
    right: np.ndarray
    level_left: np.ndarray

    def _check(self) -> None:
        require_array("tree.left", self.left, "i", None)
        size = len(self.left)
        for name, kind in zip(self.__struct_fields__, "ifibii", strict=False):
            require_array(f"tree.{name}", getattr(self, name), kind, size)
        require_array("tree.level_left", self.level_left, "b", None)
        require_indices("tree.level_start", self.level_start, len(self.level_left))
        nodes, inner = np.arange(size), ~self.is_leaf
        children = np.sort(np.concatenate([self.left[inner], self.right[inner]]))
        descends = (self.left == nodes + inner).all() and ((self.right > nodes) == inner).all()
        require(size and descends and np.array_equal(children, nodes[1:]), "the nodes do not form a tree")
        require((self.right[~inner] == nodes[~inner]).all(), "the nodes do not form a tree")
        require(not self.level_start[~inner].any(), "a leaf has a split's levels")

    def check_against(self, schema: Schema) -> None:
        require_indices("tree.column", self.column, len(schema.columns))
        for node in np.flatnonzero(~self.is_leaf):
            column, start = schema.columns[self.column[node]], self.level_start[node]
            fits = (start > 0) == (column.kind == "category") and column.kind != "ignored"
            require(
                fits and start + len(column.levels) < len(self.level_left), "a split does not fit its column"
            )
            is_cut = column.kind == "date" and abs(self.threshold[node]) < MISSING_APART
            require(
                not is_cut or column.can_hold(self.threshold[node]), "a split's date does not fit its column"
            )

    @cached_property
    def is_leaf(self) -> np.ndarray:
        return read_only(self.left == np.arange(len(self.left)))

    @cached_property
    def n_leaves(self) -> int:
        return int(self.is_leaf.sum())

    @cached_property
    def leaf_of_node(self) -> np.ndarray:
        return read_only(np.cumsum(self.is_leaf) - 1)

    @cached_property
    def depth(self) -> int:
        depths = np.zeros(len(self.left), int)
        for node in np.flatnonzero(~self.is_leaf):
            depths[self.left[node]] = depths[self.right[node]] = depths[node] + 1
        return int(depths.max())

    def leaves_under(self, node: int) -> np.ndarray:
        """For each leaf, whether it is this node or lies below it."""
        last = node
        while not self.is_leaf[last]:
            last = self.right[last]
        nodes = np.flatnonzero(self.is_leaf)
        return (nodes >= node) & (nodes <= last)

    def route(self, values: Array) -> Array:
        """Each row's leaf, numbered from 0, left to right."""
        xp = namespace(values)
        node = xp.zeros_like(values[:, 0], dtype=xp.int64)
        for _ in range(self.depth):
            cell = xp.take_along_axis(values, _look_up(self.column, node)[:, None], axis=1)[:, 0]
            node = xp.where(self.goes_left(cell, node), _look_up(self.left, node), _look_up(self.right, node))
        return _look_up(self.leaf_of_node, node)

    def goes_left(self, cell: Array, node: Array) -> Array:
        """For each cell of a split's column. `node` has one entry for each, or one for all."""
        xp = namespace(cell)
        missing = xp.isnan(cell)
        left = cell <= _look_up(self.threshold, node)
        if len(self.level_left) > 1:  # some split is on a category
            start = _look_up(self.level_start, node)
            code = xp.astype(xp.where(missing | (start == 0), 0.0, cell), xp.int64)
            left = xp.where(start > 0, _look_up(self.level_left, start + code), left)
        return xp.where(missing, _look_up(self.missing_left, node), left)


def _look_up(array: np.ndarray, index: Array) -> Array:
    xp = namespace(index)
    return xp.take(xp.asarray(array), index)
