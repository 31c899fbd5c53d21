"""Both models' scores, with an interval for each difference.

A score is, to first order, the mean of each row's *influence* on it. The interval is that of the mean
difference between the two models' influences, so what a row costs both models alike cancels out.
"""

import numpy as np
import pandas as pd
from msgspec.structs import replace
from scipy.special import stdtrit

from nidt.evaluation.certify.means import FEWEST_ROWS, Sample, bounded_interval
from nidt.evaluation.compare.pair import Pair
from nidt.evaluation.metrics import measure
from nidt.evaluation.rows import Rows
from nidt.losses import ClassLoss, Tweedie

TAIL = 0.025
LARGER_IS_BETTER = {"R2", "D2", "AUC", "Accuracy"}


def paired_scores(pair: Pair) -> pd.DataFrame:
    assert pair.target is not None
    kept = np.flatnonzero(pair.weight)
    target, weight, loss = pair.target[kept], pair.weight[kept] / pair.weight.max(), pair.loss
    rows = Rows(replace(pair.models[0], loss=loss), pair.values[0][kept], target, weight)
    # The model with more columns is the less likely to take different rows for copies.
    wider = int(pair.values[1].shape[1] > pair.values[0].shape[1])
    copies = Rows(pair.models[wider], pair.values[wider][kept], target, weight).copies
    old, new = (measure(rows, each[kept]) for each in pair.predictions)
    before, after = (_influences(rows, each[kept]) for each in pair.predictions)
    if isinstance(loss, ClassLoss):
        for scores, influences, decisions in zip((old, new), (before, after), pair.decisions, strict=True):
            influences["Accuracy"] = (decisions[kept] == loss.decide(target)).astype(float)
            scores["Accuracy"] = float(np.average(influences["Accuracy"], weights=weight))
    records = []
    for name in old:
        change, sample = new[name] - old[name], Sample(after[name] - before[name], weight, copies)
        if sample.effective_rows < FEWEST_ROWS or np.isnan(change):
            low = high = np.nan
        elif name == "Accuracy" and (pair.decisions[0] != pair.decisions[1]).any():
            low, high = bounded_interval(sample, -1.0, 1.0, TAIL)  # few decisions may differ
        else:
            low, high = change + _margins(sample)
        gains, loses = (low > 0, high < 0) if name in LARGER_IS_BETTER else (high < 0, low > 0)
        verdict = "better" if gains else "worse" if loses else "same" if low == high else "unclear"
        records.append((name, old[name], new[name], change, low, high, verdict))
    return pd.DataFrame(records, columns=["name", "old", "new", "change", "low", "high", "verdict"])


def _margins(sample: Sample) -> np.ndarray:
    """Student's, with fewer degrees of freedom where a few rows hold most of the variance (Satterthwaite)."""
    squares = sample.copies * (sample.weight * (sample.values - sample.mean)) ** 2
    if not squares.any():
        return np.zeros(2)
    concentration = sample.copies @ (squares / squares.sum()) ** 2
    freedom = min(2 / concentration, sample.effective_rows - 1)
    return np.array([1, -1]) * stdtrit(freedom, TAIL) * np.sqrt(sample.variance_of_mean)


def _influences(rows: Rows, prediction: np.ndarray) -> dict[str, np.ndarray]:
    """Under the names that `measure` gives, and each up to a constant."""
    loss, target, weight = rows.model.loss, rows.target, rows.weight
    error = loss.error(prediction, target)
    if isinstance(loss, ClassLoss):
        by_class = [
            _auc_influence(is_class == 1, probability, weight)
            for is_class, probability in zip(target.T, prediction.T, strict=True)
            if np.ptp(is_class)
        ]
        return {"AUC": np.mean(by_class or [0 * error], axis=0), "Log loss": error}
    null = loss.error(np.average(target, axis=0, weights=weight)[None], target)
    mean_error, mean_null = (np.average(each, weights=weight) or 1.0 for each in (error, null))
    explained = (null * mean_error / mean_null - error) / mean_null
    if isinstance(loss, Tweedie):
        return {"D2": explained, loss.error_name: error}
    return {"R2": explained, "MAE": np.sqrt(error), "RMSE": error / (2 * np.sqrt(mean_error))}


def _auc_influence(is_class: np.ndarray, probability: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """From the share of the other side that each row is ranked rightly against (DeLong)."""
    rank = np.unique(probability, return_inverse=True)[1]
    inside, outside = (np.bincount(rank, weight * side) / weight.sum() for side in (is_class, ~is_class))
    below_outside, below_inside = (
        (each.cumsum() - each / 2)[rank] / each.sum() for each in (outside, inside)
    )
    rightly = np.where(is_class, below_outside, 1 - below_inside)
    area = np.average(rightly[is_class], weights=weight[is_class])
    return (rightly - area) / np.where(is_class, inside.sum(), outside.sum())
