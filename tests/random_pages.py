"""Seeded random pages on fitted trees, with every kind of curve, and a slow way to add one up."""

import copy
import math

import numpy as np
import pandas as pd
from msgspec.structs import astuple, replace

from nidt import Monotone
from nidt.model.basis import Basis
from nidt.model.curves import Line, Page, Table
from nidt.model.expression import span
from nidt.model.terms import Level, Log, Slope

CODE = -999.0


def with_model(estimator, **changes):
    """A copy of a fitted estimator, with some fields of its model replaced."""
    changed = copy.copy(estimator)
    changed.model_ = replace(
        estimator.model_, **{"background": None, "covariance": None, "experience": (), **changes}
    )
    return changed


def with_curves(estimator, *curves):
    return with_model(estimator, page=Page(estimator.model_.page.base, curves))


def with_page(estimator, seed=0, *, corrected=False):
    """The estimator's tree and constraints under a random page that keeps them."""
    model, rng = estimator.model_, np.random.default_rng(seed)
    n_leaves, n_outputs = model.tree.n_leaves, model.n_outputs
    maker = _Maker(model, rng)
    full_leaves = page_weights = None
    if corrected:
        full_leaves = 0.01 * rng.random((n_leaves, 1 + model.network.width, n_outputs))
        page_weights = 0.5 * np.eye(n_outputs) + 0.2 * rng.random((n_leaves, n_outputs, n_outputs))
    return with_model(
        estimator,
        basis=Basis.unscaled([]),
        formulas=maker.amounts(n_leaves)[:, None, :],
        page=Page(model.formulas[:, 0].mean(axis=0), tuple(maker.curves())),
        full_leaves=full_leaves,
        page_weights=page_weights,
        intervals=None,
    )


class _Maker:
    def __init__(self, model, rng):
        self.model, self.rng = model, rng
        self.signs = {
            model.schema.position(name): 1 if each.increasing else -1
            for each in model.constraints
            if isinstance(each, Monotone)
            for name in each.columns
        }

    def curves(self):
        model, rng, inputs = self.model, self.rng, []
        for j, column in enumerate(model.schema.columns):
            if not column.is_used:
                continue
            is_flipped = j in model.guard.columns
            for node in [0] if is_flipped else [0, self.node()]:
                yield self.table(j, node) if column.kind == "category" else self.line(j, node)
            if column.kind == "category":
                inputs += [Level(j, 1, 1)] if len(column.levels) == 2 and not is_flipped else []
            elif abs(model.columns.high[j]) < 1e9:  # a sum with a timestamp depends on the order of adding
                inputs.append(self.slope(j))
        if len(inputs) > 1:
            yield self.composite(inputs, 0)
            yield self.composite([inputs[at] for at in rng.permutation(len(inputs))[:2]], self.node())
            if positive := [each for each in inputs if isinstance(each, Slope) and each.low > 0]:
                others = [each for each in inputs if each is not positive[-1]]
                yield self.composite([others[0], Log(*astuple(positive[-1]))], 0)

    def node(self):
        return int(self.rng.integers(len(self.model.tree.left)))

    def amounts(self, count):
        return 0.3 * self.model.scale * self.rng.normal(size=(count, self.model.n_outputs))

    def slope(self, j):
        columns = self.model.columns
        has_codes = self.model.schema.columns[j].kind == "number" and j not in self.signs
        ends = float(columns.low[j]), float(columns.high[j]), float(columns.typical[j])
        return Slope(j, *ends, (CODE, CODE + 1) if has_codes else ())

    def points(self, low, high, sign):
        """Some lie beyond the range, where the clamp and not the last point ends the line."""
        knots = low + (high - low) * np.sort(self.rng.uniform(-0.2, 1.2, self.rng.integers(2, 6)))
        heights = self.amounts(len(knots))
        return knots, sign * np.sort(heights, axis=0) if sign else heights

    def line(self, j, node):
        slope = self.slope(j)
        missing = self.amounts(1)[0] if self.rng.random() < 0.5 else None
        return Line(
            node, (slope,), np.ones(1), *self.points(slope.low, slope.high, self.signs.get(j)), missing
        )

    def composite(self, inputs, node):
        ends = np.array([span(each.expression()) for each in inputs])
        signs = [self.signs.get(each.column, self.rng.choice([-1, 1])) for each in inputs]
        weights = signs * self.rng.uniform(0.5, 1, len(inputs)) / np.ptp(ends, axis=1)
        middle, is_monotone = weights @ ends.mean(axis=1), any(each.column in self.signs for each in inputs)
        return Line(node, tuple(inputs), weights, *self.points(middle - 1, middle + 1, int(is_monotone)))

    def table(self, j, node):
        size = len(self.model.schema.columns[j].levels) + 2
        return Table(node, j, self.rng.permutation(np.arange(size) % (size - 1)), self.amounts(size - 1))


def leaves_below(tree, node):
    if tree.is_leaf[node]:
        return [int(tree.leaf_of_node[node])]
    return leaves_below(tree, tree.left[node]) + leaves_below(tree, tree.right[node])


def slow_input(term, row):
    cell = row[term.column]
    if isinstance(term, Level):
        return float(term.first <= cell <= term.last)
    held = term.if_missing if np.isnan(cell) or cell in term.codes else min(max(cell, term.low), term.high)
    return math.log(held) if isinstance(term, Log) else held


def slow_amount(curve, row):
    cell = row[curve.columns[0]]
    if isinstance(curve, Table):
        return curve.amounts[curve.entry[-1 if np.isnan(cell) else int(cell)]]
    if curve.missing is not None and (np.isnan(cell) or cell in curve.inputs[0].codes):
        return curve.missing
    position = sum(
        weight * slow_input(term, row) for weight, term in zip(curve.weights, curve.inputs, strict=True)
    )
    if position <= curve.knots[0]:
        return curve.heights[0]
    for at in range(1, len(curve.knots)):
        if position < curve.knots[at]:
            share = (position - curve.knots[at - 1]) / (curve.knots[at] - curve.knots[at - 1])
            return (1 - share) * curve.heights[at - 1] + share * curve.heights[at]
    return curve.heights[-1]


def slow_page(model, row, leaf):
    """The base, the curves and the leaf's offset for one encoded row."""
    served = [curve for curve in model.page.curves if leaf in leaves_below(model.tree, curve.node)]
    return model.page.base + sum(slow_amount(curve, row) for curve in served) + model.formulas[leaf, 0]


def odd_customers(X):
    """Rows of the `customers` table, then copies with blanks, codes, infinities and unseen levels."""
    X = X.astype({"age": float, "smoker": float})
    changes = [(name, value) for name in ("age", "bmi") for value in (CODE, CODE + 1, np.inf, -np.inf, 1e300)]
    changes += [*((name, None) for name in X), ("region", "atlantis"), ("joined", "1990-01-01")]
    changed = [X[:12].assign(**{name: value}).astype({name: X[name].dtype}) for name, value in changes]
    return pd.concat([X[:60], *changed], ignore_index=True)
