"""A page, or a plain tree's formulas, as one linear function of its amounts.

With the splits, the curves' points and the composites' weights fixed, `design(values) @ amounts` is the
model's `formula_score`. Standard errors and refitting both rest on this.
"""

import itertools
from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from nidt.model.curves import Curve, Line, Page
from nidt.model.fitted import Model


class LinearForm:
    """The amounts are in this order: a page's base, each of its curves' entries, and each leaf's formula."""

    def __init__(self, model: Model) -> None:
        self.model, self.curves = model, model.page.curves if model.page else ()
        self._in_use = np.asarray(model.formulas.any(axis=2))
        self._in_use[:, 0] = True
        blocks = [model.page.base[None] if model.page else np.zeros((0, model.n_outputs))]
        blocks += [*(curve.entries for curve in self.curves), model.formulas[self._in_use]]
        self.amounts = np.concatenate(blocks)  # (amounts, outputs)
        ends = np.cumsum([len(block) for block in blocks]).tolist()
        *self.of_curve, self.of_leaves = itertools.starmap(slice, itertools.pairwise(ends))

    @property
    def n_parameters(self) -> int:
        """The width of `gradient`."""
        return len(self.amounts) + sum(len(line.knots) + len(line.inputs) for line in self._bending)

    def design(self, values: np.ndarray) -> np.ndarray:
        """Shape (rows, amounts)."""
        model, leaf = self.model, self.model.tree.route(values)
        design = np.ones((len(values), len(self.amounts)), order="F")
        for curve, entries in zip(self.curves, self.of_curve, strict=True):
            design[:, entries] = curve.entry_shares(values) * self._serves(curve, leaf)
        of_leaf, term = np.nonzero(self._in_use)
        terms = np.column_stack([np.ones(len(values)), model.basis.expand(values)])
        design[:, self.of_leaves] = terms[:, term] * (leaf[:, None] == of_leaf)
        return design

    def gradient(self, values: np.ndarray) -> np.ndarray:
        """How the score moves with every fitted number: the design, then each line's points and weights."""
        design = self.design(values)
        return np.hstack([design, *self._shape_gradients(values, design)])

    def with_amounts(self, amounts: np.ndarray) -> Model:
        """The model with other amounts, and without the summaries that only fitted the old ones."""
        formulas, page = np.zeros_like(self.model.formulas), None
        formulas[self._in_use] = amounts[self.of_leaves]
        if self.model.page is not None:
            pairs = zip(self.curves, self.of_curve, strict=True)
            page = Page(amounts[0], tuple(curve.with_entries(amounts[entries]) for curve, entries in pairs))
        return replace(self.model, formulas=formulas, page=page, background=None, covariance=None)

    @property
    def _bending(self) -> list[Line]:
        """The lines whose shapes count as parameters. With many outputs, no one gradient serves them all."""
        return [curve for curve in self.curves if isinstance(curve, Line) and curve.n_outputs == 1]

    def _shape_gradients(self, values: np.ndarray, design: np.ndarray) -> Iterator[np.ndarray]:
        for line in self._bending:
            shares = design[:, self.of_curve[self.curves.index(line)]][:, : len(line.knots)]
            parts = line.parts(values)
            slope = np.r_[0, line.slopes[:, 0], 0][np.searchsorted(line.knots, parts.sum(axis=1))]
            yield -slope[:, None] * shares
            yield (slope * shares.sum(axis=1))[:, None] * parts

    def _serves(self, curve: Curve, leaf: np.ndarray) -> np.ndarray:
        return self.model.tree.leaves_under(curve.node)[leaf, None]
