"""Pages built by hand, on the schema and the tree of a fitted plain tree."""

import copy

import numpy as np
from msgspec.structs import astuple, replace

from nidt.model.basis import Basis
from nidt.model.curves import Line, Page, Table
from nidt.model.expression import span
from nidt.model.summaries import CorrectionSummary
from nidt.model.terms import Level, Log, Slope


def short(values, digits=3):
    return np.vectorize(lambda value: float(f"{value:.{digits}g}"))(values)


class PageMaker:
    """Draws short random amounts, or under a log link the logarithms of short factors."""

    def __init__(self, estimator, size=1.0, codes=None):
        self.estimator, self.model, self.size, self.codes = estimator, estimator.model_, size, codes or {}
        self.rng = np.random.default_rng(0)

    def amounts(self, count):
        """The first is zero."""
        drawn = self.size * self.rng.normal(size=(count, self.model.n_outputs))
        drawn[0] = 0
        return np.log(short(np.exp(drawn))) if self.model.loss.link == "log" else short(drawn)

    def term(self, name):
        if name.startswith("ln "):
            return Log(*astuple(self.term(name.removeprefix("ln "))))
        j, summary = self.model.schema.position(name), self.model.columns
        if self.model.schema.columns[j].kind == "category":
            return Level(j, 1, 1)
        ends = short([summary.low[j], summary.high[j], summary.typical[j]], 5 if name == "joined" else 3)
        return Slope(j, *ends.tolist(), self.codes.get(name, ()))

    def line(self, name, n_points, node=0, own_missing=False):
        slope = self.term(name)
        knots = short(np.linspace(slope.low, slope.high, n_points), 5 if name == "joined" else 3)
        missing = self.amounts(2)[1] if own_missing else None
        return Line(node, (slope,), np.ones(1), knots, self.amounts(n_points), missing)

    def composite(self, names, n_points, node=0):
        inputs = tuple(map(self.term, names))
        ends = np.array([span(each.expression()) for each in inputs])
        weights = short(self.rng.normal(size=len(inputs)) / np.ptp(ends, axis=1), 2)
        knots = short(weights @ ends.mean(axis=1) + np.linspace(-1, 1, n_points))
        return Line(node, inputs, weights, knots, self.amounts(n_points))

    def table(self, name, entry, node=0):
        """`entry` is for each level, then for an unseen value and a missing one."""
        return Table(node, self.model.schema.position(name), np.array(entry), self.amounts(max(entry) + 1))

    def estimator_with(self, curves, **changes):
        estimator, model = copy.copy(self.estimator), self.model
        fields = {
            "basis": Basis.unscaled([]),
            "formulas": self.amounts(model.tree.n_leaves)[:, None, :],
            "page": Page(self.amounts(2)[1], tuple(curves)),
            "correction": CorrectionSummary(0.004, 0.003, 500, 140.0, 650.0),
            "intervals": None,
        }
        estimator.model_ = replace(model, **fields | changes)
        return estimator
