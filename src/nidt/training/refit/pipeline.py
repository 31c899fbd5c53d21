"""Refitting a page to rows in memory."""

import functools
import operator

import numpy as np
from msgspec.structs import replace

from nidt.losses import ClassLoss
from nidt.model.fitted import Model, in_chunks
from nidt.model.linear import LinearForm
from nidt.model.sketch import sketch_rows
from nidt.model.summaries import ColumnSummary
from nidt.training.columns import summarize_columns
from nidt.training.constraints.conflicts import refuse_conflicts
from nidt.training.data import Data
from nidt.training.observations import as_observations, observation_weight
from nidt.training.refit.solver import Solver
from nidt.training.refit.sums import Block, Sums, sums_of
from nidt.training.summaries import with_summaries
from nidt.training.threads import one_blas_thread

BLOCK_ROWS = 8192


@one_blas_thread()
def refit(model: Model, given: Data, locked: np.ndarray) -> Model:
    """`model` is a page without a correction, and `locked` marks the amounts to keep."""
    if (
        isinstance(loss := model.loss, ClassLoss)
        and not (counts := loss.probabilities(given.target).sum(axis=0)).all()
    ):
        raise ValueError(
            f"y has no row of the class {loss.classes[counts.argmin()]!r}, so its odds are unknown."
        )
    refuse_conflicts(model.guard, given)
    model.guard.require_decided(given.values, given.row_numbers)
    data = as_observations(given, model.loss, model.seed)
    scaling = model.loss.scaling(given.target, given.loss_weight)
    leaf = in_chunks(model.tree.route, given.values, BLOCK_ROWS)
    model = replace(
        model,
        scale=scaling.scale,
        columns=_with_new_ranges(model, given),
        summary=model.summary.measured(leaf, given.weight, given.target),
    )
    form = LinearForm(model)
    each_weighs = observation_weight(data)
    whole = Block(data.values, data.target, data.weight / each_weighs, data.loss_weight / each_weighs)

    def sums_under(trial: Model) -> Sums:
        starts = range(0, len(data.values), BLOCK_ROWS)
        blocks = (Block(*(array[start : start + BLOCK_ROWS] for array in whole)) for start in starts)
        return functools.reduce(operator.add, (sums_of(trial, scaling.center, block) for block in blocks))

    refitted = form.with_amounts(Solver(form, locked, sums_under).solved())
    kept = (
        f", keeping {locked.sum():,} locked amount{'s' if locked.sum() > 1 else ''}" if locked.any() else ""
    )
    refitted = replace(
        refitted,
        sketch=sketch_rows(model.schema, given.values, data.values),
        intervals=model.intervals and model.intervals.uncalibrated(),
        correction=None,
        history=(*model.history, f"Refitted to {given.repeats.sum():,.0f} rows{kept}."),
    )
    return with_summaries(refitted, given, data)


def _with_new_ranges(model: Model, given: Data) -> ColumnSummary:
    """A category keeps its figures, since they say which of its levels the page and the guard know."""
    old, new = model.columns, summarize_columns(given)
    is_renewed = np.array(
        [
            each.kind != "category" and each.is_quantity(cells).any()
            for each, cells in zip(model.schema.columns, given.values.T, strict=True)
        ]
    )
    names = ("typical", "low", "high", "had_missing")
    return replace(
        new, **{name: np.where(is_renewed, getattr(new, name), getattr(old, name)) for name in names}
    )
