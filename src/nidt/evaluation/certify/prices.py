"""What the guard costs on the rows under audit."""

from functools import partial

import numpy as np
from msgspec.structs import replace

from nidt.constraints import Bounds, Constraint, FlipGap
from nidt.evaluation.certify.results import PREDICTORS, Predictor, Price
from nidt.evaluation.rows import Rows
from nidt.model.fitted import Model, in_chunks


def guard_prices(rows: Rows) -> dict[Predictor, Price]:
    return _prices(rows, rows.model, "unguarded")


def limit_prices(rows: Rows, limit: Constraint) -> dict[Predictor, Price]:
    """Each limit is priced as if it were the only one, so that two that overlap do not hide each other.

    A bound keeps the FlipGaps, through which it also moves rows that its condition does not name.
    """
    model = rows.model
    if model.guarded and isinstance(limit, FlipGap):
        return _prices(rows, replace(model, constraints=(limit,)), "unguarded")
    if model.guarded and isinstance(limit, Bounds):
        return _prices(rows, replace(model, constraints=(*model.guard.flips, limit)), "after_flips")
    return {}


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
