"""From a fitted draft to a model: keeping the constraints, balancing the totals and rounding."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace as with_fields

from nidt.data.sampling import subsample
from nidt.losses import LogLoss, Tweedie
from nidt.model.fitted import PAGE_ROWS, Model, in_chunks
from nidt.training.constraints.gap_meter import GapMeter
from nidt.training.constraints.group_gaps import close_formula_gaps, group_gaps_of
from nidt.training.constraints.programs import leaf_programs
from nidt.training.constraints.shaping import with_needed_programs
from nidt.training.data import Data
from nidt.training.leaves.balance import balance_leaves, balancing_shifts, scores_before_bounds
from nidt.training.leaves.fitting import Choice, FittedLeaves, LeafFitter, Strength
from nidt.training.leaves.posing import PosedFit, dense_problem
from nidt.training.leaves.units import Units
from nidt.training.nodes import Node
from nidt.training.page.draft import Draft
from nidt.training.page.inputs import Inputs
from nidt.training.page.lessons import expected
from nidt.training.page.refit import Fit
from nidt.training.page.rounding import FINEST, step_for
from nidt.training.page.writing import Writer

STIFFNESS = Strength(1.0, 1.0)
CHECKED_ROWS = 512


class Totalled(NamedTuple):
    """The rows whose outcomes the predictions must add up to."""

    data: Data
    rows: np.ndarray


@dataclass(frozen=True)
class _Features:
    """A draft as the columns of one leaf's design, without its base."""

    draft: Draft
    inputs: Inputs

    def __len__(self) -> int:
        return len(self.draft.parameters) - 1

    def expand(self, values: np.ndarray) -> np.ndarray:
        return self.draft.features(self.inputs.of(values))[1:].T


def rounding_step(fit: Fit, writer: Writer) -> float:
    return step_for(fit.lessons.noise, writer.context.scaling.scale)


def finished_page(fit: Fit, writer: Writer, rows: np.ndarray, totals: Totalled) -> Model:
    """`rows` are those of the writer's context that the page was fitted to. It is balanced on `totals`."""
    context, step = writer.context, rounding_step(fit, writer)
    guard, settings = context.guard, context.settings
    needs_programs = bool(guard.flips or (guard.bounds and not settings.guard))
    if group_gaps_of(settings) or (needs_programs and not settings.guard):  # a later shift could break these
        return _constrained(fit, writer, rows, step)
    model = _constrained(fit, writer, rows, step) if needs_programs else writer.model(fit.draft, step)
    return _balanced(model, writer, totals, step)


def _balanced(model: Model, writer: Writer, totals: Totalled, step: float) -> Model:
    """Move the offsets and the base, so that predicted counts, costs or probabilities add up."""
    if not isinstance(model.loss, Tweedie | LogLoss):
        return model
    assert model.page is not None
    data, rows = totals
    values, wanted, weight = (each[rows] for each in (data.values, data.target, data.loss_weight))
    leaf, n_leaves = in_chunks(model.tree.route, values, PAGE_ROWS), model.tree.n_leaves
    scores = in_chunks(lambda values: scores_before_bounds(model, model.parts(values)), values, PAGE_ROWS)
    shifts = balancing_shifts(writer.context, scores, wanted, weight, leaf, n_leaves, by_leaf=True)
    offsets = writer.rounded(model.formulas[:, 0] + shifts - shifts[writer.largest_leaf], step)
    scores += (offsets - model.formulas[:, 0])[leaf]
    shift = balancing_shifts(writer.context, scores, wanted, weight, leaf, n_leaves, by_leaf=False)[0]
    page = with_fields(model.page, base=writer.rounded(model.page.base + shift, step / 100))
    return with_fields(model, formulas=offsets[:, None], page=page)


def _constrained(fit: Fit, writer: Writer, rows: np.ndarray, step: float) -> Model:
    """The nearest page that keeps the constraints. With its shapes set, a page is one leaf's formula."""
    context, draft, loss = writer.context, fit.draft, fit.lessons.loss
    units = Units(loss, context.scaling, _Features(draft, writer.inputs), None)
    design = units.design(context.data.values)
    problem = dense_problem(
        context, units, design, expected(loss, design @ draft.parameters), draft.parameters, fit.signs
    )

    def posed_with(step: float) -> PosedFit:
        return PosedFit(
            context,
            units,
            problem,
            lambda leaves: writer.model(draft.with_parameters(leaves.formulas[0]), step),
        )

    posed, held_out = posed_with(0.0), np.setdiff1d(np.arange(context.data.fit_rows.stop), rows)
    root = Node(None, 0, rows, held_out, problem.quadratic(rows, draft.parameters))
    fitter = with_needed_programs(posed, LeafFitter.of(problem, [root]), leaf_programs(posed))
    leaves = balance_leaves(
        posed, fitter.fit_exactly(Choice(0, STIFFNESS)), context.data, rows, formula_only=True
    )
    leaves = close_formula_gaps(posed, fitter, leaves)
    while step > FINEST * context.scaling.scale:
        if _keeps_constraints(posed_with(step), posed, leaves):
            return posed_with(step).model_of(leaves)
        step /= 10
    return posed.model_of(leaves)


def _keeps_constraints(rounded: PosedFit, exact: PosedFit, leaves: FittedLeaves) -> bool:
    """Whether rounding keeps the gaps between groups, and gives the guard no more work than it had."""
    context = rounded.context
    if gaps := group_gaps_of(context.settings):
        meter = GapMeter(rounded, gaps, leaves, formula_only=True)
        if not meter.meets(meter.start):
            return False
    values = context.data.values[context.data.fit_rows]
    if context.settings.guard:
        values = values[subsample(len(values), CHECKED_ROWS)]

    def guard_work(posed: PosedFit) -> float:
        model = with_fields(posed.model_of(leaves), guarded=True)

        def moves(values: np.ndarray) -> np.ndarray:
            parts = model.parts(values)
            return (parts.after_flips if context.settings.guard else parts.prediction) - parts.unguarded

        return float(np.abs(in_chunks(moves, values)).max())

    return guard_work(rounded) <= guard_work(exact) + context.guard.tolerance
