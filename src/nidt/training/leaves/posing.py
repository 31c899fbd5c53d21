"""Posing the problem that the leaves are fitted to."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from nidt.losses import LogLoss, Tweedie
from nidt.model.basis import Basis
from nidt.model.fitted import Model, in_chunks
from nidt.model.network import Network
from nidt.training.context import FitContext
from nidt.training.leaves.assembly import build_model
from nidt.training.leaves.candidates import required_sign
from nidt.training.leaves.fitting import FittedLeaves
from nidt.training.leaves.penalties import Penalty, Shrinkage
from nidt.training.leaves.problem import LeafProblem
from nidt.training.leaves.units import Units


@dataclass(frozen=True)
class PosedFit:
    """What every step from growth onward reads: the leaves' problem, its units and where it came from."""

    context: FitContext
    units: Units
    problem: LeafProblem
    model_of: Callable[[FittedLeaves], Model]  # only fit to be tried, unless it is given a summary

    def neural(self, model: Model, rows: np.ndarray) -> np.ndarray | None:
        """What `Model.parts` needs of the network, so that trying other leaves does not run it again."""
        if not model.has_correction:
            return None
        if model.guard.flips:
            return in_chunks(model.neural, self.context.data.values[rows])
        return self.units.neural(self.problem.design[rows])[:, None, :]


def pose_formulas(context: FitContext, basis: Basis, network: Network | None, penalty: Penalty) -> PosedFit:
    """Leaves whose formulas choose among the terms of a basis."""
    data, loss = context.data, context.settings.loss
    units = Units(loss, context.scaling, basis, network)
    design, target = units.design(data.values), loss.working_target(data.target, context.scaling)
    prior = np.zeros((design.shape[1], target.shape[1]))
    prior[0] = context.scaling.start
    signs = np.array([0, *(required_sign(term, context.roles) for term in basis.terms)], float)
    group_columns = sorted({term.columns for term in basis.terms})
    group_of = {columns: group for group, columns in enumerate(group_columns)}
    problem = replace(
        dense_problem(context, units, design, target, prior, signs),
        penalty=penalty,
        group_columns=group_columns,
        group=np.array([-1, *(group_of[term.columns] for term in basis.terms)]),
        max_terms=context.settings.max_terms,
        first_neural=units.n_formula + target.shape[1],  # the paper's leaves get the embeddings alone
    )
    return PosedFit(context, units, problem, partial(build_model, context, units, basis))


def dense_problem(
    context: FitContext,
    units: Units,
    design: np.ndarray,
    target: np.ndarray,
    prior: np.ndarray,
    signs: np.ndarray,
) -> LeafProblem:
    """Leaves that use every column of a design. `signs` are those of the formula's columns."""
    signs = np.concatenate([signs, np.zeros(design.shape[1] - units.n_formula)])
    if units.network is not None and units.network.slopes is not None:
        signs[-1] = 1  # the network's monotone part
    return LeafProblem(
        design=design,
        target=target,
        weight=context.data.loss_weight,
        count=context.data.weight,
        observation_weight=context.holdout.observation_weight,
        loss=context.settings.loss,
        penalty=replace(Shrinkage.of(context), l1_ratio=0.0),
        formula_prior=prior,
        full_prior=_network_prior(context, units, design, target),
        group_columns=[],
        group=np.full(units.n_formula, -1),
        max_terms=None,
        signs=signs,
        first_neural=units.n_formula,
        strict=not context.settings.guard,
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
