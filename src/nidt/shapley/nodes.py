"""Exact Shapley values for the tree, and for the curves and terms of single columns.

A node adds its amounts to the rows that reach it. A mixture of a row and a training row reaches it if each
column on the way is taken from one of the two that passes there. So some columns must be in the coalition,
some must be out, and the others do not matter. The Shapley values of such a game have a closed form.
"""

import math
from dataclasses import dataclass

import numpy as np

from nidt.model.background import NodeBackground
from nidt.model.basis import Basis
from nidt.model.curves import Curve
from nidt.model.fitted import Model
from nidt.model.population import FEWEST_ROWS
from nidt.model.terms import Slope
from nidt.model.tree import Tree

MOST_ON_THE_WAY = 10  # columns
MOST_AVERAGES = 1_000_000
MOST_LEAVES = 512

Turns = dict[int, list[tuple[int, bool]]]  # for each column on the way: its splits, and whether to go left

_SIZES = range(MOST_ON_THE_WAY + 2)
# With `a` columns that must be in and `b` that must be out: the value of each of the `a`.
_VALUE = np.array([[1 / (a * math.comb(a + b, a)) if a else 0.0 for b in _SIZES] for a in _SIZES])


@dataclass(frozen=True)
class NodeGame:
    tree: Tree
    node: int
    turns: Turns
    constant: np.ndarray  # (outputs,)
    curves: list[Curve]
    terms: Basis
    coefficients: np.ndarray  # (terms, outputs)

    @property
    def way(self) -> list[int]:
        return sorted(self.turns)

    @property
    def columns(self) -> list[int]:
        """Those of its curves and terms."""
        return sorted({j for each in (*self.curves, *self.terms.terms) for j in each.columns})

    def measure(self, values: np.ndarray, share: np.ndarray) -> NodeBackground:
        """`share` is each row's share of the weight."""
        fails, group = self._groups(values)
        amounts, shares = self._amounts(values), np.bincount(group, share)
        totals = np.array([np.bincount(group, share * each) for each in amounts.reshape(-1, len(values))])
        totals = totals.T.reshape(len(fails), *amounts.shape[:2])
        means, counts = totals / shares[:, None, None], np.bincount(group)
        # Small groups share one mean, with as many of the next smallest as it takes.
        order = np.argsort(counts, kind="stable")
        if n_small := np.count_nonzero(counts < FEWEST_ROWS):
            pool = order[: max(n_small, np.searchsorted(counts[order].cumsum(), FEWEST_ROWS) + 1)]
            means[pool] = totals[pool].sum(axis=0) / shares[pool].sum()
        return NodeBackground(self.node, fails, shares, means)

    def fits(self, background: NodeBackground) -> bool:
        shape = background.node, background.fails.shape[1], *background.amounts.shape[1:]
        return shape == (self.node, len(self.turns), len(self.columns), len(self.constant))

    def mean(self, background: NodeBackground) -> np.ndarray:
        arrives = background.share * ~background.fails.any(axis=1)
        return arrives @ (self.constant + background.amounts.sum(axis=1))

    def add_to(self, total: np.ndarray, values: np.ndarray, background: NodeBackground) -> None:
        """Add each column's Shapley value to `total`, of shape (columns, outputs, rows)."""
        row_fails, group = self._groups(values)
        share = background.share[:, None]
        if self.turns and self.constant.any():
            constant = _values(background.fails, row_fails, share * self.constant)
            total[self.way] += constant.take(group, axis=2)
        for at, (j, amounts) in enumerate(zip(self.columns, self._amounts(values), strict=True)):
            # The column's amount is the row's own if it is in the coalition, and else the training row's.
            players = self.way if j in self.turns else [*self.way, j]
            is_own = np.array(players) == j
            must_in, must_out = (_padded(each, len(players)) for each in (background.fails, row_fails))
            own = _values(must_in | is_own, must_out, share)
            theirs = _values(must_in, must_out | is_own, share * background.amounts[:, at])
            for player, of_own, of_theirs in zip(players, own, theirs, strict=True):
                total[player] += of_own.take(group, axis=1) * amounts + of_theirs.take(group, axis=1)

    def _groups(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The distinct patterns of failing columns, shape (groups, columns on the way), and each row's."""
        code = np.zeros(len(values), np.int64)
        for bit, j in enumerate(self.way):
            for split, left in self.turns[j]:
                code |= (self.tree.goes_left(values[:, j], np.array([split])) != left) * (1 << bit)
        occurs = np.bincount(code) > 0
        fails = (np.flatnonzero(occurs)[:, None] >> np.arange(len(self.turns))) & 1
        return fails.astype(bool), (occurs.cumsum() - 1)[code]

    def _amounts(self, values: np.ndarray) -> np.ndarray:
        """Shape (its columns, outputs, rows), wherever the rows go."""
        columns = self.columns
        amounts = np.zeros((len(columns), len(self.constant), len(values)))
        for curve in self.curves:
            amounts[columns.index(curve.columns[0])] += curve.at(values).T
        for term, cells, coefficient in zip(
            self.terms.terms, self.terms.expand(values).T, self.coefficients, strict=True
        ):
            for j in term.columns:
                amounts[columns.index(j)] += np.outer(coefficient / len(term.columns), cells)
        return amounts


def node_games(model: Model) -> list[NodeGame] | None:
    """A game for each node that adds anything, or None if the tree is too large."""
    tree, curves = model.tree, model.page.curves if model.page else ()
    if tree.n_leaves > MOST_LEAVES:
        return None
    turns: dict[int, Turns] = {0: {}}
    games, size = [], 0
    for node, j in enumerate(tree.column.tolist()):
        way, formula = turns.pop(node), np.zeros((1 + len(model.basis), model.n_outputs))
        if tree.is_leaf[node]:
            formula = model.formulas[tree.leaf_of_node[node]]
        else:
            for child, left in ((tree.left[node], True), (tree.right[node], False)):
                turns[int(child)] = way | {j: [*way.get(j, []), (node, left)]}
        in_use = np.flatnonzero(formula[1:].any(axis=1))
        single = [each for each in curves if each.node == node and len(each.columns) == 1]
        constant = formula[0] + model.page.base if model.page and not node else formula[0]
        terms, coefficients = model.basis.select(in_use), formula[1:][in_use]
        if not node and (offset := model.schema.offset) is not None:  # a page has no other terms
            terms, coefficients = Basis.unscaled([Slope(offset, -np.inf, np.inf, 0.0)]), np.ones((1, 1))
        game = NodeGame(tree, node, way, constant, single, terms, coefficients)
        if constant.any() or game.columns:
            games.append(game)
            size += 2 ** len(way) * (len(way) + len(game.columns) * model.n_outputs)
        if len(way) > MOST_ON_THE_WAY or size > MOST_AVERAGES:
            return None
    return games


def _values(must_in: np.ndarray, must_out: np.ndarray, worth: np.ndarray) -> np.ndarray:
    """Shape (players, outputs, groups of rows), summed over the groups of training rows.

    Each training group has its `must_in` and its `worth`, and each group of rows its `must_out`.
    """
    n_in, n_out = must_in.sum(axis=1)[:, None], must_out.sum(axis=1)
    is_possible = must_in.astype(float) @ must_out.T == 0
    gains = (must_in.T[:, None, :] * worth.T) @ (is_possible * _VALUE[n_in, n_out])
    losses = worth.T @ (is_possible * _VALUE[n_out, n_in])
    return gains - must_out.T[:, None, :] * losses


def _padded(fails: np.ndarray, width: int) -> np.ndarray:
    return np.hstack([fails, np.zeros((len(fails), width - fails.shape[1]), bool)])
