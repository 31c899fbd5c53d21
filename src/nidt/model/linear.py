"""A page, or a plain tree's formulas, as one linear function of its amounts.

With the splits, the curves' points and the composites' weights fixed, `design(values) @ amounts` plus any
offset is the model's `formula_score`. Standard errors and refitting both rest on this.
"""

import itertools
from collections.abc import Iterable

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
        return len(self.amounts) + sum(len(line.inputs) for line in self._composites)

    def locked(self, columns: Iterable[int] = ()) -> np.ndarray:
        """Which amounts the model has locked, or belong to a curve that reads one of these columns."""
        locked = np.zeros(len(self.amounts), bool) if self.model.locked is None else self.model.locked.copy()
        chosen = set(columns)
        for curve, entries in zip(self.curves, self.of_curve, strict=True):
            locked[entries] |= not chosen.isdisjoint(curve.columns)
        return locked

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
        """How the score moves with each amount, and then with each composite's weights, in proportion."""
        blocks, leaf = [self.design(values)], self.model.tree.route(values)
        for line in self._composites:
            parts = line.parts(values)
            slope = np.r_[0, line.slopes[:, 0], 0][np.searchsorted(line.knots, parts.sum(axis=1))]
            blocks.append(slope[:, None] * parts * self._serves(line, leaf))
        return np.hstack(blocks)

    def with_amounts(self, amounts: np.ndarray) -> Model:
        """The model with other amounts, and without the summaries that only fitted the old ones."""
        formulas, page = np.zeros_like(self.model.formulas), None
        formulas[self._in_use] = amounts[self.of_leaves]
        if self.model.page is not None:
            pairs = zip(self.curves, self.of_curve, strict=True)
            page = Page(amounts[0], tuple(curve.with_entries(amounts[entries]) for curve, entries in pairs))
        return replace(
            self.model, formulas=formulas, page=page, background=None, covariance=None, experience=()
        )

    @property
    def _composites(self) -> list[Line]:
        """With many outputs, no one gradient would serve them all."""
        lines = (curve for curve in self.curves if isinstance(curve, Line))
        return [line for line in lines if line.is_composite and line.n_outputs == 1]

    def _serves(self, curve: Curve, leaf: np.ndarray) -> np.ndarray:
        return self.model.tree.leaves_under(curve.node)[leaf, None]
