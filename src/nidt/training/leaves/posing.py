"""Posing the problem that the leaves are fitted to."""

from dataclasses import dataclass

import numpy as np

from nidt.losses import LogLoss, Tweedie
from nidt.model.fitted import Model, in_chunks
from nidt.training.context import FitContext
from nidt.training.leaves.candidates import required_sign
from nidt.training.leaves.penalties import Penalty
from nidt.training.leaves.problem import LeafProblem
from nidt.training.leaves.units import Units


@dataclass(frozen=True)
class PosedFit:
    """What every step from growth onward reads: the leaves' problem, its units and where it came from."""

    context: FitContext
    units: Units
    problem: LeafProblem

    def neural(self, model: Model, rows: np.ndarray) -> np.ndarray | None:
        """What `Model.parts` needs of the network, so that trying other leaves does not run it again."""
        if not model.has_correction:
            return None
        if model.guard.flips:
            return in_chunks(model.neural, self.context.data.values[rows])
        return self.units.neural(self.problem.design[rows])[:, None, :]


def pose_problem(
    context: FitContext, units: Units, penalty: Penalty, *, uses_network_outputs: bool
) -> LeafProblem:
    data, settings, terms = context.data, context.settings, units.basis.terms
    design, target = units.design(data.values), settings.loss.working_target(data.target, context.scaling)
    group_columns = sorted({term.columns for term in terms})
    group_of = {columns: group for group, columns in enumerate(group_columns)}

    signs = np.zeros(design.shape[1])
    signs[1 : units.n_formula] = [required_sign(term, context.roles) for term in terms]
    if units.network is not None and units.network.slopes is not None:
        signs[-1] = 1  # the network's monotone part

    formula_prior = np.zeros((design.shape[1], target.shape[1]))
    formula_prior[0] = context.scaling.start
    return LeafProblem(
        design=design,
        target=target,
        weight=data.loss_weight,
        count=data.weight,
        observation_weight=context.holdout.observation_weight,
        loss=settings.loss,
        penalty=penalty,
        formula_prior=formula_prior,
        full_prior=_network_prior(context, units, design, target),
        group_columns=group_columns,
        group=np.array([-1, *(group_of[term.columns] for term in terms)]),
        max_terms=settings.max_terms,
        signs=signs,
        first_neural=units.n_formula + (0 if uses_network_outputs else target.shape[1]),
        strict=not settings.guard,
    )


def _network_prior(context: FitContext, units: Units, design: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The coefficients that give the network's prediction.

    A network that stopped early misses the overall rate of counts or classes, so that is put right.
    """
    loss, rows, prior = (
        context.settings.loss,
        context.data.fit_rows,
        np.zeros((design.shape[1], target.shape[1])),
    )
    if units.network is None:
        return prior
    prior[units.n_formula :] = units.network.to_scores(loss.n_outputs)
    if isinstance(loss, Tweedie | LogLoss) and loss.n_outputs == 1:
        score, target, weight = design[rows] @ prior, target[rows], context.data.loss_weight[rows]
        for _ in range(3):
            descent = weight @ loss.descent(np, score + prior[0], target)
            curvature = weight @ loss.curvature(score + prior[0], target) + context.holdout.observation_weight
            prior[0] += np.clip(descent / curvature, -1, 1)
    return prior
