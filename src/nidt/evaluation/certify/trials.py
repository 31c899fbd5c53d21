"""Trying Bounds, FlipGap and Monotone on rows, through the path that users predict with."""

import itertools
from collections.abc import Callable

import numpy as np

from nidt.constraints import Bounds, FlipGap, Monotone
from nidt.evaluation.certify.results import Predictor, Trial
from nidt.evaluation.rows import Rows, predict, predict_under, scrambled, trained_codes
from nidt.model.fitted import Model
from nidt.model.guard import Guard

STEPS = 33  # across a Monotone column's training range
SOLVER_SLACK = 1e-6  # of the predictions' scale: how closely the programs alone meet a limit


def try_limit(rows: Rows, limit: Bounds | FlipGap | Monotone, predictor: Predictor) -> Trial:
    """A proof is spot-checked, far from the data too. Without the guard, every row is checked as it is."""
    model = rows.model
    if isinstance(limit, Bounds):
        copies = scrambled(model, rows.sample(1))[: None if model.guarded else 0]
        excess = [outside(model, limit, rows.values, rows.predictions[predictor])]
        if len(copies):
            excess.append(outside(model, limit, copies, predict(model, predictor, copies)))
    else:
        n_settings, measure = (
            _flipping(model, limit, predictor)
            if isinstance(limit, FlipGap)
            else _moving(model, limit, predictor)
        )
        sample = rows.sample(2 * n_settings) if model.guarded else rows.values
        excess = [measure(sample), *([measure(scrambled(model, sample))] if model.guarded else [])]
    every = np.concatenate(excess)
    tolerance = model.guard.tolerance if model.guarded else SOLVER_SLACK * model.columns.target_scale
    tried = int((excess[0] > -np.inf).sum())
    broken = every[every > tolerance]
    return Trial(tried, int((every > -np.inf).sum()) - tried, len(broken), float(broken.max(initial=0)))


def outside(model: Model, limit: Bounds, values: np.ndarray, results: np.ndarray) -> np.ndarray:
    """How far each result is beyond the bound; -inf where the bound does not apply."""
    low, high = Guard(model.schema, (limit,), model.columns).row_bounds(values)
    return np.maximum(low - results, results - high).max(axis=1)


_Excess = Callable[[np.ndarray], np.ndarray]


def _flipping(model: Model, limit: FlipGap, predictor: Predictor) -> tuple[int, _Excess]:
    columns = [model.schema.position(name) for name in limit.columns]
    if model.guarded:
        states = Guard(model.schema, (limit,), model.columns).states
    else:
        states = np.array(list(itertools.product(*(trained_codes(model, j) for j in columns))))

    def excess(values: np.ndarray) -> np.ndarray:
        flipped = predict_under(model, predictor, values, columns, states)
        return np.ptp(flipped, axis=0).max(axis=1) - limit.at_most

    return len(states), excess


def _moving(model: Model, limit: Monotone, predictor: Predictor) -> tuple[int, _Excess]:
    def wrong_way(values: np.ndarray, j: int) -> np.ndarray:
        low, high = model.columns.low[j], model.columns.high[j]
        steps = np.r_[2 * low - high - 1, np.linspace(low, high, STEPS), 2 * high - low + 1]
        path = predict_under(model, predictor, values, [j], steps if limit.increasing else steps[::-1])
        return (np.maximum.accumulate(path) - path).max(axis=(0, 2))

    def excess(values: np.ndarray) -> np.ndarray:
        return np.max([wrong_way(values, model.schema.position(name)) for name in limit.columns], axis=0)

    return STEPS * len(limit.columns), excess
