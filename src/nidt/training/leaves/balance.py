"""Making predicted counts, costs and probabilities add up to the training outcomes.

Shrinkage on a log scale loses that balance, and the Gamma and Tweedie losses never had it.
"""

import numpy as np

from nidt.losses import LogLoss, Tweedie
from nidt.model.fitted import Model, in_chunks
from nidt.model.parts import Parts
from nidt.training.context import FitContext
from nidt.training.data import Data
from nidt.training.leaves.fitting import FittedLeaves
from nidt.training.leaves.posing import PosedFit
from nidt.training.leaves.shifts import Totals

# A leaf with this many events moves half of the way to its own total. One with few keeps its shrinkage.
CREDIBLE_EVENTS = 20.0
MAX_ROUNDS, SETTLED = 12, 1e-5


def balance_leaves(
    posed: PosedFit, leaves: FittedLeaves, data: Data, rows: np.ndarray, *, formula_only: bool
) -> FittedLeaves:
    """`Bounds` are left out of account: other rows should not pay for the rows that a bound moves."""
    settings, guard = posed.context.settings, posed.context.guard
    if not isinstance(settings.loss, Tweedie | LogLoss):
        return leaves
    if not settings.guard and (guard.bounds or guard.flips):  # a shift could break what the programs met
        return leaves
    model, field = posed.model_of(leaves), "formulas" if formula_only else "full_leaves"
    neural = posed.neural(model, rows) if data is posed.context.data and not formula_only else None
    values = data.values if len(rows) == len(data.values) else data.values[rows]
    wanted, weight, leaf = (
        data.target[rows],
        data.loss_weight[rows],
        in_chunks(leaves.tree.route, values, 8192),
    )

    def scores(chunk: np.ndarray) -> np.ndarray:
        own_neural = None if neural is None else neural[chunk]
        return scores_before_bounds(
            model, model.parts(values[chunk], formula_only=formula_only, neural=own_neural)
        )

    # A cap or a FlipGap passes on only part of a shift, so the rest takes more rounds.
    is_bent = bool(model.guard.flips) or not (formula_only or model.max_correction is None)
    for round_ in range(MAX_ROUNDS if is_bent else 1):
        score = in_chunks(scores, np.arange(len(values)), 2048)
        shifts = balancing_shifts(
            posed.context, score, wanted, weight, leaf, leaves.tree.n_leaves, by_leaf=round_ == 0
        )
        coefficients = getattr(leaves, field).copy()
        coefficients[:, 0] += shifts / posed.context.scaling.scale
        leaves = leaves._replace(**{field: coefficients})
        if np.abs(shifts).max() < SETTLED:
            break
        model = posed.model_of(leaves)
    return leaves


def balancing_shifts(
    context: FitContext,
    score: np.ndarray,
    wanted: np.ndarray,
    weight: np.ndarray,
    leaf: np.ndarray,
    n_leaves: int,
    *,
    by_leaf: bool,
) -> np.ndarray:
    """For each leaf's score, so that the total is the wanted one. With `by_leaf`, each also nears its own."""
    loss, scaling = context.settings.loss, context.scaling
    shifts = np.zeros((n_leaves, loss.n_outputs))
    if by_leaf:
        totals = Totals(loss, scaling.scale, leaf, n_leaves, weight)
        event = context.holdout.observation_weight * scaling.dispersion * np.exp(scaling.center)  # in a total
        events = totals.slopes(score) / event + 1e-9
        shifts = totals.shifts(score, wanted, event * CREDIBLE_EVENTS**2 / events)
    return shifts + Totals(loss, scaling.scale, np.zeros_like(leaf), 1, weight).shifts(
        score + shifts[leaf], wanted
    )


def scores_before_bounds(model: Model, parts: Parts) -> np.ndarray:
    return model.loss.apply_link(parts.after_flips).clip(-30, 300) if model.guard.flips else parts.score
