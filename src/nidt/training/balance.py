"""Making predicted counts, costs and probabilities add up to the training outcomes.

Shrinkage on a log scale loses that balance, and the Gamma and Tweedie losses never had it.
"""

import numpy as np

from nidt.losses import LogLoss, Tweedie
from nidt.training.assembly import Assembly, FittedLeaves
from nidt.training.data import Data
from nidt.training.shifts import Totals, cap_window, scores_of

# A leaf with this many events moves half of the way to its own total. One with few keeps its shrinkage.
CREDIBLE_EVENTS = 20.0


def balance_leaves(assembly: Assembly, leaves: FittedLeaves, data: Data, rows: np.ndarray) -> FittedLeaves:
    """`Bounds` are left out of account: other rows should not pay for the rows that a bound moves."""
    loss = assembly.settings.loss
    if not isinstance(loss, Tweedie | LogLoss):
        return leaves
    model = assembly.model(leaves)
    neural = assembly.neural(model, rows) if data is assembly.data else None
    scores = scores_of(model, data.values if len(rows) == len(data.values) else data.values[rows], neural)
    wanted, weight = data.target[rows] - scores.flip_adjustment, data.loss_weight[rows]
    by_leaf = Totals(loss, model.scale, scores.leaf, model.tree.n_leaves, weight)
    overall = Totals(loss, model.scale, np.zeros_like(scores.leaf), 1, weight)
    event = assembly.unit * assembly.scaling.dispersion * np.exp(assembly.center)  # what one adds to a total

    def shifts(score: np.ndarray, window: tuple[np.ndarray, np.ndarray] | None) -> np.ndarray:
        events = by_leaf.slopes(score) / event + 1e-9
        own = by_leaf.shifts(score, wanted, event * CREDIBLE_EVENTS**2 / events, window)
        return own + overall.shifts(score + own[scores.leaf], wanted, window=window)

    formulas, fulls = leaves.formulas.copy(), leaves.fulls
    formula_shifts = shifts(scores.formula, None)
    formulas[:, 0] += formula_shifts / assembly.scale
    if fulls is not None and model.has_correction:
        fulls, window = fulls.copy(), cap_window(model, scores.formula + formula_shifts[scores.leaf])
        fulls[:, 0] += shifts(scores.full, window) / assembly.scale
    return leaves._replace(formulas=formulas, fulls=fulls)
