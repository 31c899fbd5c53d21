"""Trying Bounds, FlipGap and Monotone on rows, through the path that users predict with."""

import itertools
from collections.abc import Callable

import numpy as np
from typing_extensions import assert_never

from nidt.constraints import Bounds, FlipGap, Monotone
from nidt.evaluation.certify.results import Trial
from nidt.evaluation.rows import Predictor, Rows, predict, predict_under, scrambled, trained_codes
from nidt.model.curves import Bands, Line, curves_of
from nidt.model.fitted import Model
from nidt.model.guard import Guard

STEPS = 33  # across a Monotone column's training range
SOLVER_SLACK = 1e-6  # of the predictions' scale: how closely the programs alone meet a constraint


def try_constraint(rows: Rows, constraint: Bounds | FlipGap | Monotone, predictor: Predictor) -> Trial:
    """A proof is spot-checked, far from the data too. Without the guard, every row is checked as it is."""
    model = rows.model
    if isinstance(constraint, Bounds):
        excess = [outside(model, constraint, rows.values, rows.predictions[predictor])]
        if model.guarded:
            copies = scrambled(model, rows.sample(1))
            excess.append(outside(model, constraint, copies, predict(model, predictor, copies)))
    else:
        match constraint:
            case FlipGap():
                n_settings, measure = _flipping(model, constraint, predictor)
            case Monotone():
                n_settings, measure = _moving(model, constraint, predictor)
            case _:
                assert_never(constraint)
        sample = rows.sample(2 * n_settings) if model.guarded else rows.values
        excess = [measure(sample), *([measure(scrambled(model, sample))] if model.guarded else [])]
    every = np.concatenate(excess)
    tolerance = model.guard.tolerance if model.guarded else SOLVER_SLACK * model.columns.target_scale
    tried = int((excess[0] > -np.inf).sum())
    broken = every[every > tolerance]
    return Trial(tried, int((every > -np.inf).sum()) - tried, len(broken), float(broken.max(initial=0)))


def outside(model: Model, bound: Bounds, values: np.ndarray, results: np.ndarray) -> np.ndarray:
    """How far each result is beyond the bound; -inf where the bound does not apply."""
    low, high = Guard(model.schema, (bound,), model.columns).row_bounds(values)
    return np.maximum(low - results, results - high).max(axis=1)


_Excess = Callable[[np.ndarray], np.ndarray]


def _flipping(model: Model, constraint: FlipGap, predictor: Predictor) -> tuple[int, _Excess]:
    columns = [model.schema.position(name) for name in constraint.columns]
    if model.guarded:
        states = Guard(model.schema, (constraint,), model.columns).states
    else:
        states = np.array(list(itertools.product(*(trained_codes(model, j) for j in columns))))

    def excess(values: np.ndarray) -> np.ndarray:
        flipped = predict_under(model, predictor, values, columns, states)
        return np.ptp(flipped, axis=0).max(axis=1) - constraint.at_most

    return len(states), excess


def _moving(model: Model, constraint: Monotone, predictor: Predictor) -> tuple[int, _Excess]:
    def wrong_way(values: np.ndarray, j: int) -> np.ndarray:
        steps = _steps(model, j)
        path = predict_under(model, predictor, values, [j], steps if constraint.increasing else steps[::-1])
        return (np.maximum.accumulate(path) - path).max(axis=(0, 2))

    def excess(values: np.ndarray) -> np.ndarray:
        return np.max([wrong_way(values, model.schema.position(name)) for name in constraint.columns], axis=0)

    return STEPS * len(constraint.columns), excess


def _steps(model: Model, j: int) -> np.ndarray:
    """Rising values of a column: across its range, beyond it, and wherever one of its own curves bends."""
    low, high = model.columns.low[j], model.columns.high[j]
    steps = np.r_[2 * low - high - 1, np.linspace(low, high, STEPS), 2 * high - low + 1]
    if model.page is None:
        return steps
    for curve in curves_of(model.page, j):
        if isinstance(curve, Bands):
            steps = np.concatenate([steps, curve.edges])
        elif isinstance(curve, Line) and not curve.is_composite:
            steps = np.concatenate([steps, curve.knots])
    return np.setdiff1d(steps, model.page.missing_codes.get(j, []))  # a code is no quantity
