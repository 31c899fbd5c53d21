"""Writing a draft out as a page, in the columns' own units and in round numbers."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from msgspec.structs import replace as with_fields

from nidt.model.basis import Basis
from nidt.model.curves import Bands, Curve, Line, Page, Table
from nidt.model.fitted import Model
from nidt.model.network import Network
from nidt.model.terms import Slope
from nidt.model.tree import Tree
from nidt.training.context import FitContext
from nidt.training.leaves.assembly import model_from
from nidt.training.nodes import depth_first, tree_of
from nidt.training.page.axes import round_to
from nidt.training.page.draft import BASE, Draft, Groups, Offset, Place, Printed, Ramps, Steps
from nidt.training.page.inputs import MOST_LISTED, Inputs, nearest
from nidt.training.page.rounding import rounded_amounts

SHAPE_STEP = 0.02  # of a composite's spread: the most that rounding one weight or knot moves it


def with_printed_shapes(draft: Draft, inputs: Inputs) -> Draft:
    """Round and set all weights and knots. The coefficients are then to be fitted again."""
    for key, term in draft.terms.items():
        if key in draft.composites:
            draft = _led_by_weightiest(draft, key)
            draft = draft.with_term(key, _printed_composite(draft.composites[key], inputs))
        elif isinstance(term, Ramps):
            draft = draft.with_term(key, _printed_line(term, inputs))
    return draft


def _led_by_weightiest(draft: Draft, key: Hashable) -> Draft:
    """The same scores, with a composite's columns in order of weight and the first weight positive."""
    line = draft.composites[key]
    order = np.argsort(-np.abs(line.weights), kind="stable")
    line = replace(line, axes=tuple(line.axes[at] for at in order), weights=line.weights[order])
    if line.weights[0] >= 0:
        return draft.with_term(key, line)
    # The mirror image starts from the line's other end, so the base takes up the whole rise.
    base, rises = draft.terms[BASE], line.coefficients
    mirrored = replace(
        line, weights=-line.weights, knots=-line.knots[::-1], coefficients=-rises[::-1], sign=-line.sign
    )
    return draft.with_term(key, mirrored).with_term(
        BASE, replace(base, coefficients=base.coefficients + rises.sum(axis=0))
    )


def _printed_line(line: Ramps, inputs: Inputs) -> Ramps:
    (axis,) = line.axes
    knots = inputs.axes[axis].points[nearest(inputs.points[axis], line.knots)]
    return replace(line, printed=Printed(np.ones(1), knots))


def _printed_composite(line: Ramps, inputs: Inputs) -> Ramps:
    """Its first column gets a weight of 1."""
    centers, spreads = np.array([(inputs.axes[at].center, inputs.axes[at].spread) for at in line.axes]).T
    unit = spreads[0] / (line.weights[0] or 1.0)  # of the standardised position, in the first column's
    step = unit * min(
        SHAPE_STEP * float(line.position(inputs).std()) or np.inf, np.diff(line.knots).min() / 4
    )
    exact, steps = unit * line.weights / spreads, step / spreads
    steps[1] = min(steps[1], abs(exact[1]))  # a composite has two columns at least
    weights = round_to(exact, steps)
    knots = round_to(unit * line.knots + weights @ centers, step)
    is_kept = (weights != 0) | (np.arange(len(weights)) < 2)
    return replace(
        line,
        axes=tuple(np.array(line.axes)[is_kept].tolist()),
        weights=(weights * spreads / unit)[is_kept],
        knots=(knots - weights @ centers) / unit,
        printed=Printed(weights[is_kept], knots),
    )


@dataclass(frozen=True)
class Writer:
    """For drafts that differ from `structure`, whose shapes are printed, only in their coefficients."""

    context: FitContext
    inputs: Inputs
    network: Network
    structure: Draft

    @cached_property
    def tree(self) -> Tree:
        return tree_of(self.structure.parents, self.structure.splits)

    @cached_property
    def node_of(self) -> dict[Place, int]:
        return {
            self.structure.places[at]: node for node, at in enumerate(depth_first(self.structure.parents))
        }

    def model(self, draft: Draft, step: float = 0.0) -> Model:
        """Amounts are rounded to `step`, and the base a little more finely."""
        scaling, tree = self.context.scaling, self.tree
        curves, constants = self._curves(draft)
        offsets = np.zeros((tree.n_leaves, len(scaling.center)))
        for place, constant in constants:
            offsets[tree.leaves_under(self.node_of[place])] += constant
        base = offsets[self.largest_leaf] + scaling.center
        offsets = offsets - offsets[self.largest_leaf]
        required = self.context.controls.required
        rounded = (curve.with_entries(self.rounded(curve.entries, step)) for curve in curves)
        kept = (
            each
            for each in rounded
            if each.entries.any()
            or (not each.node and each.columns[0] in required and len(each.columns) == 1)
        )
        page = Page(self.rounded(base, step / 10), tuple(kept))
        return model_from(
            self.context,
            tree,
            Basis.unscaled(()),
            self.rounded(offsets, step)[:, None],
            self.network,
            page=page,
        )

    def rounded(self, amounts: np.ndarray, step: float) -> np.ndarray:
        return rounded_amounts(self.context.settings.loss, amounts, step)

    @cached_property
    def largest_leaf(self) -> int:
        data = self.context.data
        return int(
            np.bincount(self.tree.route(data.values[data.fit_rows]), data.weight[data.fit_rows]).argmax()
        )

    def _curves(self, draft: Draft) -> tuple[list[Curve], list[tuple[Place, np.ndarray]]]:
        """Each curve is zero for a typical row. What it had there is returned as a constant for its node."""
        scale, constants = self.context.scaling.scale, []
        curves: dict[object, Curve] = {}
        flags: list[Groups] = []
        for key, term in draft.terms.items():
            node, constant = self.node_of[term.place], np.zeros(len(term.coefficients[0]))
            if isinstance(term, Offset):
                constant = scale * term.coefficients[0]
            elif isinstance(term, Ramps | Steps):
                curve, constant = self._line(term, node) if isinstance(term, Ramps) else self._bands(term)
                curves[key if len(curve.columns) > 1 else (term.place, curve.columns[0])] = curve
            elif self.inputs.factors[term.factor].number is None:
                curves[key], constant = self._table(term, node)
            else:
                flags.append(term)
            constants.append((term.place, constant))
        # A code's amount adds to that of a missing value, so it comes second.
        for term in sorted(flags, key=lambda each: self.inputs.factors[each.factor].is_special):
            factor = self.inputs.factors[term.factor]
            own = curves.get((term.place, factor.column)) or self._flat(factor.number, term)
            curves[term.place, factor.column] = _with_flag(
                own, factor.is_special, scale * term.amounts[term.group[1:]]
            )
        return list(curves.values()), constants

    def _flat(self, number: Slope | None, term: Groups) -> Line | Bands:
        assert number is not None
        node, zero = self.node_of[term.place], np.zeros((1, term.coefficients.shape[1]))
        if self.context.settings.is_banded:
            entry = np.zeros(len(number.codes) + 2, np.int64)
            return Bands(node, number.column, entry, zero, np.zeros(0), number.codes)
        return Line(node, (number,), np.ones(1), np.array([number.if_missing]), zero)

    def _line(self, term: Ramps, node: int) -> tuple[Line, np.ndarray]:
        assert term.printed is not None
        axes, heights = [self.inputs.axes[at] for at in term.axes], self.context.scaling.scale * term.heights
        base = 0.0
        if not term.is_composite and isinstance(slope := axes[0].term, Slope):
            base = float(axes[0].standardised(np.array(self._base_value(slope))))
        constant = heights[np.abs(term.knots - base).argmin()]
        return Line(node, tuple(axis.term for axis in axes), *term.printed, heights - constant), constant

    def _bands(self, term: Steps) -> tuple[Bands, np.ndarray]:
        """A missing value or a code starts in the typical value's band."""
        axis, heights = self.inputs.axes[term.axis], self.context.scaling.scale * term.heights
        slope, edges = axis.term, axis.points[term.edges]
        assert isinstance(slope, Slope)
        typical, base = edges.searchsorted([slope.if_missing, self._base_value(slope)], "right")
        entry = np.r_[np.arange(len(heights)), np.full(len(slope.codes) + 1, typical)]
        return Bands(0, slope.column, entry, heights - heights[base], edges, slope.codes), heights[base]

    def _base_value(self, slope: Slope) -> float:
        return self.context.controls.base.get(slope.column, slope.if_missing)

    def _table(self, term: Groups, node: int) -> tuple[Table, np.ndarray]:
        """An unseen value starts as the commonest level, or in a long table as the unlisted ones."""
        column, summary = self.inputs.factors[term.factor].column, self.context.columns
        group, amounts = term.group.copy(), self.context.scaling.scale * term.amounts
        base = group[0]
        if self.inputs.factors[term.factor].is_long:  # the unlisted levels include all that were pooled
            base = group[-2]
            group[MOST_LISTED:-1] = base
        group[int(summary.high[column]) + 1 : -1] = base
        if not summary.had_missing[column]:
            group[-1] = group[0]
        if column in self.context.controls.base:
            base = group[int(self.context.controls.base[column])]
        order = np.array([base, *np.setdiff1d(group, base)])
        entry = (group[:, None] == order).argmax(axis=1)
        return Table(node, column, entry, amounts[order] - amounts[base]), amounts[base]


def _with_flag(curve: Curve, is_special: bool, amounts: np.ndarray) -> Curve:
    """With entries for a number's codes, or else one for these and a missing value together.

    `amounts` are added to what a missing value took before.
    """
    amounts = amounts + curve.at(np.full((1, curve.columns[0] + 1), np.nan))
    if isinstance(curve, Line):
        return with_fields(curve, special=amounts) if is_special else with_fields(curve, missing=amounts[0])
    assert isinstance(curve, Bands)
    entry = curve.entry.copy()
    entry[curve.n_bands : -1 if is_special else None] = len(curve.amounts) + np.arange(len(amounts))
    return with_fields(curve, entry=entry, amounts=np.vstack([curve.amounts, amounts]))
