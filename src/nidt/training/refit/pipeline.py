"""Refitting a page to rows in memory."""

import functools
import operator

import numpy as np
from msgspec.structs import replace

from nidt.losses import ClassLoss
from nidt.model.fitted import Model, in_chunks
from nidt.model.linear import LinearForm
from nidt.model.sketch import sketch_rows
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
    assert model.page is not None
    refuse_conflicts(model.guard, given)
    model.guard.require_decided(given.values, given.row_numbers)
    model.loss.scaling(given.target, given.loss_weight)  # refuses outcomes that have no rate
    data, form = as_observations(given, model.loss, model.seed), LinearForm(model)
    center = 0 * model.page.base if isinstance(model.loss, ClassLoss) else model.page.base
    each_weighs = observation_weight(data)
    whole = Block(data.values, data.target, data.weight / each_weighs, data.loss_weight / each_weighs)

    def sums_under(trial: Model) -> Sums:
        starts = range(0, len(data.values), BLOCK_ROWS)
        blocks = (Block(*(array[start : start + BLOCK_ROWS] for array in whole)) for start in starts)
        return functools.reduce(operator.add, (sums_of(trial, center, block) for block in blocks))

    refitted = form.with_amounts(Solver(form, locked, sums_under).solved())
    kept = (
        f", keeping {locked.sum():,} locked amount{'s' if locked.sum() > 1 else ''}" if locked.any() else ""
    )
    refitted = replace(
        refitted,
        summary=model.summary.measured(
            in_chunks(model.tree.route, given.values, BLOCK_ROWS), given.weight, given.target
        ),
        sketch=sketch_rows(model.schema, given.values, data.values),
        intervals=model.intervals and model.intervals.uncalibrated(),
        correction=None,
        history=(*model.history, f"Refitted to {given.repeats.sum():,.0f} rows{kept}."),
    )
    return with_summaries(refitted, given, data)
