"""Which rows train, and which are held out to make choices."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from nidt.data.sampling import subsample
from nidt.losses import ClassLoss
from nidt.training.data import Data
from nidt.training.observations import observation_weight
from nidt.training.settings import Settings

MIN_ROWS = 15
SMALL_TABLE, N_FOLDS = 2_000, 4
FEW_VALIDATION_ROWS, MAX_VALIDATION_ROWS = 30, 20_000


@dataclass(frozen=True)
class Holdout:
    train: np.ndarray
    validation: np.ndarray
    refit: np.ndarray  # validation rows that join the leaves' final fit
    observation_weight: float  # of one independent observation
    n_held_out: int = 0  # independent observations, or groups
    folds: tuple[np.ndarray, ...] = ()  # of a small table's training rows, to steady the formulas' choices
    n_in_folds: int = 0
    validation_groups: Any = None  # for a page: each validation row's group, numbered from 0


def hold_out(data: Data, settings: Settings, row_keys: np.ndarray) -> Holdout:
    """The rows of `data` are observations. Which are drawn depends on `row_keys`, not on their order."""
    rows, each_weighs = np.arange(len(data.values)), observation_weight(data)
    fit_rows, supplied, nothing = rows[data.fit_rows], rows[data.fit_rows.stop :], rows[:0]
    if len(supplied):
        return Holdout(fit_rows, supplied, nothing, each_weighs, len(supplied))
    groups = _number_groups(data.split_groups, row_keys)
    n_groups = int(groups.max()) + 1
    if settings.validation_fraction == 0 or (n_groups if data.groups is None else len(fit_rows)) < MIN_ROWS:
        return Holdout(fit_rows, nothing, nothing, each_weighs)
    if n_groups < 2:
        raise ValueError("groups has a single value, so no group can be held out for validation.")

    fraction = settings.validation_fraction or _default_fraction(len(fit_rows))
    rng, eligible = np.random.default_rng(settings.seed), np.arange(n_groups)
    if data.groups is None:  # a row that outweighs the rest of the validation rows stays in training
        weight = np.bincount(groups, data.weight)
        eligible = np.flatnonzero(weight <= max(0.5 * fraction * weight.sum(), np.quantile(weight, 0.8)))
    count = min(max(round(fraction * n_groups), 1), len(eligible), n_groups - 1)
    label = np.zeros(n_groups)
    if isinstance(settings.loss, ClassLoss):  # the draw is spread evenly over the classes
        np.maximum.at(label, groups, settings.loss.probabilities(data.target).argmax(axis=1))
    order = eligible[np.argsort(label[eligible] + rng.random(len(eligible)))]
    held = np.zeros(n_groups, bool)
    held[order[((np.arange(count) + rng.random()) * len(order) / count).astype(int)]] = True

    validation = fit_rows[held[groups]]
    holdout = Holdout(fit_rows[~held[groups]], validation, validation, each_weighs, count)
    if not 2 * N_FOLDS <= n_groups - count <= SMALL_TABLE or len(fit_rows) > 10 * SMALL_TABLE:
        return holdout
    fold = np.where(held, -1, rng.permutation(n_groups) % N_FOLDS)[groups]
    folds = tuple(
        rows
        for rows in (fit_rows[fold == each] for each in range(N_FOLDS))
        if 0 < len(rows) < len(holdout.train)
    )
    return replace(holdout, folds=folds, n_in_folds=n_groups - count)


def thin(data: Data, holdout: Holdout, n_rows: int, seed: int) -> tuple[Data, Holdout]:
    """Keep `n_rows` random training rows and every validation row, weighted to stand for all."""
    factor = (len(holdout.train) + len(holdout.refit)) / (n_rows + len(holdout.refit))
    sample = data.take(np.concatenate([subsample(holdout.train, n_rows, seed), holdout.validation]))
    validation = n_rows + np.arange(len(holdout.validation))
    return replace(sample, weight=sample.weight * factor), Holdout(
        np.arange(n_rows),
        validation,
        validation[: len(holdout.refit)],
        holdout.observation_weight * factor,
        holdout.n_held_out,
    )


def is_clear_gain(change: np.ndarray, errors: float) -> bool:
    """Whether some rows' changes in loss add up to a fall of more than this many standard errors."""
    return bool(change.sum() + errors * change.std() * np.sqrt(len(change)) < 0)


def _default_fraction(n_rows: int) -> float:
    return min(max(0.1, min(0.2, FEW_VALIDATION_ROWS / n_rows)), MAX_VALIDATION_ROWS / n_rows)


def _number_groups(labels: np.ndarray | None, row_keys: np.ndarray) -> np.ndarray:
    """Number each row's group, in the order of their least keys. Without labels, each row is a group."""
    order, numbers = np.argsort(row_keys, kind="stable"), np.empty(len(row_keys), np.int64)
    numbers[order] = np.arange(len(order)) if labels is None else pd.factorize(labels[order])[0]
    return numbers
