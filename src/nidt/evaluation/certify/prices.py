"""What the guard costs on the rows under audit."""

from functools import partial

import numpy as np
from msgspec.structs import replace
from typing_extensions import assert_never

from nidt.constraints import Bounds, Constraint, FlipGap, GroupGap, Monotone
from nidt.evaluation.certify.results import Price
from nidt.evaluation.rows import PREDICTORS, Predictor, Rows
from nidt.model.fitted import Model, in_chunks


def guard_prices(rows: Rows) -> dict[Predictor, Price]:
    return _prices(rows, rows.model, "unguarded")


def constraint_prices(rows: Rows, constraint: Constraint) -> dict[Predictor, Price]:
    """Each constraint is priced as if it were the only one, so that two cannot hide each other.

    A bound keeps the FlipGaps, through which it also moves rows that its condition does not name.
    """
    model = rows.model
    if not model.guarded:
        return {}
    match constraint:
        case FlipGap():
            return _prices(rows, replace(model, constraints=(constraint,)), "unguarded")
        case Bounds():
            return _prices(rows, replace(model, constraints=(*model.guard.flips, constraint)), "after_flips")
        case Monotone() | GroupGap():  # training meets these, so the guard moves no row for them
            return {}
        case _:
            assert_never(constraint)


def _prices(rows: Rows, model: Model, stage: str) -> dict[Predictor, Price]:
    def ends(values: np.ndarray, predictor: Predictor) -> np.ndarray:
        parts = model.parts(values, formula_only=predictor == "predict_formula")
        return np.stack([getattr(parts, stage), parts.prediction], axis=1)

    prices = {}
    for predictor in PREDICTORS:
        before, after = in_chunks(partial(ends, predictor=predictor), rows.values).swapaxes(0, 1)
        moves = np.abs(after - before).max(axis=1)
        moves = moves[moves > 2 * model.guard.tolerance]
        errors = (
            np.average(model.loss.error(each, rows.target), weights=rows.weight) for each in (before, after)
        )
        prices[predictor] = Price(
            len(moves),
            float(moves.sum() / max(len(moves), 1)),
            float(moves.max(initial=0)),
            *map(float, errors),
        )
    return prices
