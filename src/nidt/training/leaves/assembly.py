"""Putting fitted leaves together with all else that makes a model."""

from dataclasses import dataclass

import numpy as np

from nidt.model.fitted import Model, in_chunks
from nidt.model.intervals import Intervals
from nidt.model.summaries import LeafSummary
from nidt.training.context import FitContext
from nidt.training.leaves.fitting import FittedLeaves
from nidt.training.leaves.problem import LeafProblem
from nidt.training.leaves.units import Units


@dataclass(frozen=True)
class Assembly:
    context: FitContext
    units: Units
    problem: LeafProblem

    def model(
        self, leaves: FittedLeaves, summary: LeafSummary | None = None, intervals: Intervals | None = None
    ) -> Model:
        """Without a `summary`, the model is only fit to be tried and dropped."""
        context, settings, n_formula = self.context, self.context.settings, self.units.n_formula
        formulas = self.units.for_model(leaves.formulas)
        full_leaves = None if leaves.full_leaves is None else self.units.for_model(leaves.full_leaves)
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
            basis=self.units.basis.select(used[1:n_formula]),
            formulas=formulas[:, np.flatnonzero(used[:n_formula])],
            full_leaves=None if full_leaves is None else full_leaves[:, used],
            network=self.units.network,
            max_correction=settings.max_correction,
            constraints=settings.constraints,
            guarded=settings.guard,
            summary=summary or self._blank_summary(len(formulas)),
            columns=context.columns,
            sketch=context.sketch,
            seed=settings.seed,
            intervals=intervals,
            embedder=context.data.embedder,
        )

    def neural(self, model: Model, rows: np.ndarray) -> np.ndarray | None:
        """What `Model.parts` needs of the network, so that trying other leaves does not run it again."""
        if not model.has_correction:
            return None
        if model.guard.flips:
            return in_chunks(model.neural, self.context.data.values[rows])
        return self.units.neural(self.problem.design[rows])[:, None, :]

    def _blank_summary(self, n_leaves: int) -> LeafSummary:
        means = np.zeros((n_leaves, self.problem.loss.n_outputs))
        return LeafSummary(
            np.ones(n_leaves), means, np.zeros(n_leaves), np.zeros(len(self.context.columns.low))
        )
