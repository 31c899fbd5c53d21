"""Refitting a page to its rows."""

import functools
from collections.abc import Callable

import numpy as np
from msgspec.structs import replace

from nidt.losses import ClassLoss
from nidt.model.fitted import Model, in_chunks
from nidt.model.linear import LinearForm
from nidt.model.sketch import sketch_rows
from nidt.model.summaries import ColumnSummary
from nidt.training.columns import summarize_columns
from nidt.training.constraints.conflicts import refuse_conflicts
from nidt.training.data import Data, OverAllRows
from nidt.training.observations import as_observations, observation_weight
from nidt.training.refit.partitions import partitioned_sums, with_totals
from nidt.training.refit.solver import Solver
from nidt.training.refit.sums import BLOCK_ROWS, Block, Sums, sums_in_blocks
from nidt.training.summaries import with_summaries
from nidt.training.threads import one_blas_thread


@one_blas_thread()
def refit(model: Model, given: Data, locked: np.ndarray, over_all_rows: OverAllRows | None = None) -> Model:
    """`model` is a page without a correction, and `locked` marks the amounts to keep.

    With `over_all_rows`, the `given` rows are a sample that serves only for ranges and summaries.
    """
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
    sums_under: Callable[[Model], Sums]
    if over_all_rows is None:
        unit = observation_weight(data)
        rows = Block(data.values, data.target, data.weight / unit, data.loss_weight / unit)
        sums_under = functools.partial(sums_in_blocks, center=scaling.center, rows=rows)
    else:
        sums_under = partitioned_sums(over_all_rows, model.loss, given, scaling.center)
    refitted = form.with_amounts(Solver(form, locked, sums_under).solved())
    kept = (
        f", keeping {locked.sum():,} locked amount{'s' if locked.sum() > 1 else ''}" if locked.any() else ""
    )
    refitted = replace(
        refitted,
        sketch=sketch_rows(model.schema, given.values, data.values),
        intervals=model.intervals and model.intervals.uncalibrated(),
        correction=None,
    )
    refitted, n_rows = with_summaries(refitted, given, data), float(given.repeats.sum())
    if over_all_rows is not None:
        refitted, n_rows = with_totals(over_all_rows, refitted, n_rows)
    return replace(refitted, history=(*model.history, f"Refitted to {n_rows:,.0f} rows{kept}."))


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
