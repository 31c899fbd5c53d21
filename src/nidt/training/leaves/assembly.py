"""Putting fitted leaves together with all else that makes a model."""

import numpy as np

from nidt.model.fitted import Model
from nidt.model.intervals import Intervals
from nidt.model.summaries import LeafSummary
from nidt.training.leaves.fitting import FittedLeaves
from nidt.training.leaves.posing import PosedFit


def build_model(
    posed: PosedFit,
    leaves: FittedLeaves,
    summary: LeafSummary | None = None,
    intervals: Intervals | None = None,
) -> Model:
    """Without a `summary`, the model is only fit to be tried and dropped."""
    context, settings, n_formula = posed.context, posed.context.settings, posed.units.n_formula
    formulas = posed.units.for_model(leaves.formulas)
    full_leaves = None if leaves.full_leaves is None else posed.units.for_model(leaves.full_leaves)
    used = np.asarray(formulas.any(axis=(0, 2)))
    if full_leaves is not None:
        used |= full_leaves.any(axis=(0, 2))
    used[0] = used[n_formula:] = True
    return Model(
        schema=context.data.schema,
        target=context.data.target_name,
        loss=settings.loss,
        scale=context.scaling.scale,
        tree=leaves.tree,
        basis=posed.units.basis.select(used[1:n_formula]),
        formulas=formulas[:, np.flatnonzero(used[:n_formula])],
        full_leaves=None if full_leaves is None else full_leaves[:, used],
        network=posed.units.network,
        max_correction=settings.max_correction,
        constraints=settings.constraints,
        guarded=settings.guard,
        summary=summary or _empty_summary(posed, len(formulas)),
        columns=context.columns,
        sketch=context.sketch,
        seed=settings.seed,
        intervals=intervals,
        embedder=context.data.embedder,
    )


def _empty_summary(posed: PosedFit, n_leaves: int) -> LeafSummary:
    means = np.zeros((n_leaves, posed.problem.loss.n_outputs))
    return LeafSummary(np.ones(n_leaves), means, np.zeros(n_leaves), np.zeros(len(posed.context.columns.low)))
