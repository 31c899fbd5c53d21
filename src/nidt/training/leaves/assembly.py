"""Putting fitted leaves together with all else that makes a model."""

import numpy as np

from nidt.model.basis import Basis
from nidt.model.curves import Page
from nidt.model.fitted import Model
from nidt.model.network import Network
from nidt.model.summaries import LeafSummary
from nidt.model.tree import Tree
from nidt.training.context import FitContext
from nidt.training.leaves.fitting import FittedLeaves
from nidt.training.leaves.units import Units


def build_model(context: FitContext, units: Units, basis: Basis, leaves: FittedLeaves) -> Model:
    """A plain tree, with only the terms that some leaf uses."""
    formulas, n_formula = units.for_model(leaves.formulas), units.n_formula
    full_leaves = None if leaves.full_leaves is None else units.for_model(leaves.full_leaves)
    used = np.asarray(formulas.any(axis=(0, 2)))
    if full_leaves is not None:
        used |= full_leaves.any(axis=(0, 2))
    used[0] = used[n_formula:] = True
    return model_from(
        context,
        leaves.tree,
        basis.select(used[1:n_formula]),
        formulas[:, np.flatnonzero(used[:n_formula])],
        units.network,
        full_leaves=None if full_leaves is None else full_leaves[:, used],
    )


def model_from(
    context: FitContext,
    tree: Tree,
    basis: Basis,
    formulas: np.ndarray,
    network: Network | None,
    *,
    full_leaves: np.ndarray | None = None,
    page: Page | None = None,
) -> Model:
    """Its summary is empty, and it has no intervals yet."""
    settings, n_leaves = context.settings, tree.n_leaves
    means, importance = np.zeros((n_leaves, settings.loss.n_outputs)), np.zeros(len(context.columns.low))
    return Model(
        schema=context.data.schema,
        target=context.data.target_name,
        loss=settings.loss,
        scale=context.scaling.scale,
        tree=tree,
        basis=basis,
        formulas=formulas,
        full_leaves=full_leaves,
        network=network,
        max_correction=settings.max_correction,
        constraints=settings.constraints,
        guarded=settings.guard,
        summary=LeafSummary(np.ones(n_leaves), means, np.zeros(n_leaves), importance),
        columns=context.columns,
        sketch=context.sketch,
        seed=settings.seed,
        page=page,
        embedder=context.data.embedder,
    )
