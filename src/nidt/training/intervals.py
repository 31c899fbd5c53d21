"""Fitting the intervals of a model that has not seen the validation rows."""

import numpy as np

from nidt.data.sampling import subsample
from nidt.losses import ClassLoss, Loss, has_exposure
from nidt.model.fitted import Model, in_chunks
from nidt.model.intervals import Intervals, Spread, expand, signals
from nidt.model.parts import Parts
from nidt.training.leaves.posing import PosedFit

SPREAD_ROWS = 1536
SPREAD_RIDGE = 100.0  # in rows
# Widths in proportion to the error would cover every kind of row equally. A lower power gives up a
# little of that for intervals that are narrower on average.
POWER = 0.55


def has_intervals(loss: Loss) -> bool:
    return not (isinstance(loss, ClassLoss) or has_exposure(loss))


def fit_intervals(
    posed: PosedFit, model: Model, train: np.ndarray, validation: np.ndarray, *, by_leaf: bool
) -> Intervals:
    """Training rows shape the widths, and validation rows set their size."""
    data = posed.context.data

    def parts(rows: np.ndarray) -> Parts:
        return model.parts(data.values[rows], neural=posed.neural(model, rows))

    rows = subsample(train, SPREAD_ROWS)
    spread = _fit_spread(
        parts(rows), data.target[rows], data.weight[rows], model.tree.n_leaves if by_leaf else 0
    )
    intervals = Intervals(spread, np.zeros(0), np.zeros(0), exact=False, lowest=model.loss.lowest_outcome)
    if not (len(validation) and (data.shows_noise or data.n_supplied)):
        return intervals
    scores = in_chunks(lambda rows: intervals.score(parts(rows), data.target[rows]), validation, SPREAD_ROWS)
    return intervals.calibrated(scores, data.weight[validation], exact=False)


def _fit_spread(parts: Parts, target: np.ndarray, weight: np.ndarray, n_leaves: int) -> Spread:
    """Ridge regression of the log error, softened so that tiny errors do not dominate."""
    error, raw = np.abs(target - parts.prediction)[:, 0], signals(parts)
    center, scale = raw.mean(axis=0), raw.std(axis=0)
    scale = np.where(scale > 1e-12 * np.abs(center), scale, 1.0)
    design = np.hstack([parts.leaf[:, None] == np.arange(n_leaves), expand((raw - center) / scale)])
    weight = weight / weight.mean()
    mean = weight @ design / len(weight)
    weighted = (design - mean).T * weight
    softened = np.log(error / (error.mean() or 1.0) + 0.3)
    gram = weighted @ design + SPREAD_RIDGE * np.diag(np.where(np.arange(len(mean)) < n_leaves, 0.05, 1.0))
    slopes = (
        POWER * 1.4 * np.linalg.solve(gram, weighted @ softened)
    )  # softening flattens slopes by about 1.4
    exponent = design @ slopes
    return Spread(
        slopes[:n_leaves], center, scale, slopes[n_leaves:], float(exponent.min()), float(exponent.max())
    )
