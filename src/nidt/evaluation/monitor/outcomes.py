"""The scores of `evaluation.metrics` and a table of calibration, from sums that add up over blocks."""

from dataclasses import dataclass, fields

import numpy as np
from scipy.special import logit

from nidt.evaluation.monitor.results import Band
from nidt.losses import ClassLoss, Tweedie
from nidt.model.fitted import Model
from nidt.model.moments import Moments, ratio
from nidt.model.norms import N_BANDS, rough_error

RANK_BINS, WIDEST_LOG_ODDS = 8192, 16.0  # the AUC counts probabilities within one bin as tied
KEPT_SKILL = 0.5  # of the least that training promised


@dataclass(frozen=True)
class OutcomeSums:
    """Outcomes and errors are on the model's `outcome_scale`."""

    rows: int
    actual: Moments
    residual: Moments
    errors: Moments  # the loss's, the same for training's mean, and the absolute error or a right decision
    shortfall: Moments  # of `rough_error`: above zero if the model has lost too much of its skill
    by_band: np.ndarray  # (outputs, 4, bands): rows, weight, and weighted predictions and outcomes
    ranks: np.ndarray  # (outputs, 2, RANK_BINS) for a classifier: the weight outside and inside the class

    def __add__(self, other: "OutcomeSums") -> "OutcomeSums":
        return OutcomeSums(*(getattr(self, each.name) + getattr(other, each.name) for each in fields(self)))


def sum_outcomes(
    model: Model, prediction: np.ndarray, bands: list[np.ndarray], target: np.ndarray, weight: np.ndarray
) -> OutcomeSums:
    kept = np.flatnonzero(weight)
    prediction, target, weight = prediction[kept], target[kept], weight[kept]
    loss, (center, unit) = model.loss, model.outcome_scale
    if isinstance(loss, ClassLoss):
        errors = [loss.error(prediction, target), 0 * weight, loss.decide(prediction) == loss.decide(target)]
        place = (logit(prediction.clip(0, 1)) / WIDEST_LOG_ODDS + 1) * RANK_BINS / 2
        slots = (place.clip(0, RANK_BINS - 1) // 1 + RANK_BINS * target).astype(int)
        ranks = np.array([np.bincount(each, weight, 2 * RANK_BINS) for each in slots.T], float)
    else:
        errors = [loss.error(each / unit, target / unit) for each in (prediction, center[None])]
        errors, ranks = [*errors, np.abs(target - prediction)[:, 0] / unit], np.zeros(0)
    error, null = (rough_error(loss, each, target, unit) for each in (prediction, center[None]))
    allowed = 1 - KEPT_SKILL * (model.norms[0].least_skill if model.norms else 0.0)
    by_band = [
        [np.bincount(band[kept], each, N_BANDS) for each in (None, weight, weight * output, weight * actual)]
        for band, output, actual in zip(bands, prediction.T, target.T, strict=True)
    ]
    return OutcomeSums(
        len(kept),
        Moments.of((target - center) / unit, weight),
        Moments.of((target - prediction) / unit, weight),
        Moments.of(np.column_stack(errors), weight),
        Moments.of((error - allowed * null)[:, None], weight),
        np.array(by_band, float),
        ranks.reshape(-1, 2, RANK_BINS),
    )


def scores_of(model: Model, sums: OutcomeSums) -> dict[str, float]:
    """NaN means undefined."""
    loss, (center, unit) = model.loss, model.outcome_scale
    error, null, other = sums.errors.mean.tolist()
    if isinstance(loss, ClassLoss):
        areas = [_auc(*each) for each in sums.ranks if each.any(axis=1).all()]
        return {"AUC": float(np.mean(areas)) if areas else np.nan, "Accuracy": other, "Log loss": error}
    varies = sums.actual.variance[0] > 1e-12 * (1 + sums.actual.mean[0] ** 2)
    if isinstance(loss, Tweedie):
        # A deviance about any constant is that about the mean, plus the mean's own about the constant.
        mean = np.maximum(center / unit + sums.actual.mean, 0)
        null -= float(loss.error(center[None] / unit, mean[None])[0])
        deviance = error * unit ** (2 - loss.power)
        return {"D2": 1 - error / null if varies else np.nan, loss.error_name: deviance}
    explained = 1 - error / float(sums.actual.variance[0]) if varies else np.nan
    return {"R2": explained, "MAE": other * unit, "RMSE": error**0.5 * unit}


def calibration_of(sums: OutcomeSums, names: list[str]) -> tuple[Band, ...]:
    return tuple(
        Band(name, int(rows), predicted, actual, number)
        for name, (counts, weight, *totals) in zip(names, sums.by_band, strict=True)
        for number, (rows, predicted, actual) in enumerate(
            zip(counts, *ratio(np.array(totals), weight).tolist(), strict=True), 1
        )
        if rows
    )


def _auc(outside: np.ndarray, inside: np.ndarray) -> float:
    return float((inside / inside.sum()) @ (outside.cumsum() - outside / 2) / outside.sum())
