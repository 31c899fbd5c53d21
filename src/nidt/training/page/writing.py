"""Writing a draft out as a page, in the columns' own units and in round numbers."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from msgspec.structs import replace as with_fields

from nidt.model.basis import Basis
from nidt.model.curves import Curve, Line, Page, Table
from nidt.model.fitted import Model
from nidt.model.network import Network
from nidt.model.terms import Slope
from nidt.model.tree import Tree
from nidt.training.context import FitContext
from nidt.training.leaves.assembly import model_from
from nidt.training.nodes import depth_first, tree_of
from nidt.training.page.axes import round_to
from nidt.training.page.draft import BASE, Draft, Groups, Offset, Place, Printed, Ramps
from nidt.training.page.inputs import MOST_LISTED, Inputs, nearest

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
        rounded = (self._rounded_curve(curve, step) for curve in curves)
        page = Page(self.rounded(base, step / 10), tuple(curve for curve in rounded if not _is_zero(curve)))
        return model_from(
            self.context,
            tree,
            Basis.unscaled(()),
            self.rounded(offsets, step)[:, None],
            self.network,
            page=page,
        )

    def rounded(self, amounts: np.ndarray, step: float) -> np.ndarray:
        """Under a log link it is the factors that are printed, and so rounded."""
        if not step:
            return amounts
        if self.context.settings.loss.link != "log":
            return round_to(amounts, step)
        factors = np.exp(amounts.clip(-600, 600))
        return np.log(round_to(factors, min(3 * step, 0.01) * 10 ** np.floor(np.log10(factors)) * 1.001))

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
        flags: dict[tuple[Place, int], tuple[Slope, np.ndarray]] = {}
        for key, term in draft.terms.items():
            node = self.node_of[term.place]
            if isinstance(term, Offset):
                constants.append((term.place, scale * term.coefficients[0]))
            elif isinstance(term, Ramps):
                line, constant = self._line(term, node)
                curves[key if line.is_composite else (term.place, line.columns[0])] = line
                constants.append((term.place, constant))
            elif (number := self.inputs.factors[term.factor].number) is not None:
                flags[term.place, number.column] = number, scale * term.coefficients[0]
            else:
                curves[key], constant = self._table(term, node)
                constants.append((term.place, constant))
        blank = np.full((1, len(self.context.data.schema.columns)), np.nan)
        for (place, column), (number, amount) in flags.items():
            flat = Line(
                self.node_of[place], (number,), np.ones(1), np.array([number.if_missing]), 0 * amount[None]
            )
            own = curves.get((place, column), flat)
            curves[place, column] = with_fields(own, missing=own.at(blank)[0] + amount)
        return list(curves.values()), constants

    def _line(self, term: Ramps, node: int) -> tuple[Line, np.ndarray]:
        assert term.printed is not None
        axes, heights = [self.inputs.axes[at] for at in term.axes], self.context.scaling.scale * term.heights
        typical = 0.0
        if not term.is_composite and isinstance(slope := axes[0].term, Slope):
            typical = float(axes[0].standardised(np.array(slope.if_missing)))
        constant = heights[np.abs(term.knots - typical).argmin()]
        return Line(node, tuple(axis.term for axis in axes), *term.printed, heights - constant), constant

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
        order = np.array([base, *np.setdiff1d(group, base)])
        entry = (group[:, None] == order).argmax(axis=1)
        return Table(node, column, entry, amounts[order] - amounts[base]), amounts[base]

    def _rounded_curve(self, curve: Curve, step: float) -> Curve:
        if isinstance(curve, Table):
            return with_fields(curve, amounts=self.rounded(curve.amounts, step))
        missing = None if curve.missing is None else self.rounded(curve.missing, step)
        return with_fields(curve, heights=self.rounded(curve.heights, step), missing=missing)


def _is_zero(curve: Curve) -> bool:
    if isinstance(curve, Table):
        return not curve.amounts.any()
    return not (curve.heights.any() or (curve.missing is not None and curve.missing.any()))
