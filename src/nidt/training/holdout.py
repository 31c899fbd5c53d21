"""Which rows train, and which are held out to make choices."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from nidt.losses import ClassLoss
from nidt.training.data import Data, Settings

MIN_ROWS = 15
SMALL_TABLE, N_FOLDS = 2_000, 4
FEW_OUTCOMES = 10
FEW_VALIDATION_ROWS, MAX_VALIDATION_ROWS = 30, 20_000


@dataclass(frozen=True)
class Holdout:
    train: np.ndarray
    validation: np.ndarray
    refit: np.ndarray  # validation rows that join the leaves' final fit
    unit: float  # the weight of one independent observation
    n_held_out: int = 0  # independent observations, or groups
    folds: tuple[np.ndarray, ...] = ()  # of a small table's training rows, to steady the formulas' choices
    n_in_folds: int = 0


def hold_out(data: Data, settings: Settings, columns: Callable[[], list[np.ndarray]]) -> Holdout:
    """`columns` gives the features, binned where that has been done."""
    rows = np.arange(len(data.values))
    own, supplied, nothing = rows[data.own], rows[data.own.stop :], rows[:0]
    total = float(data.weight[own].sum())
    # Without a network, a row and its copies stay together, so that repeating a row and weighting
    # it give the same tree. A network profits from learning rows that recur, and gets plain splits.
    observations = own if settings.network is not None else _distinct(columns(), data.target[own])
    n_observations = int(observations.max()) + 1
    unit = total / n_observations
    if len(supplied):
        return Holdout(own, supplied, nothing, unit, len(supplied))
    if settings.validation_fraction == 0:
        return Holdout(own, nothing, nothing, unit)
    if data.groups is None and n_observations < 50 and len(own) and unit >= 5:
        return Holdout(own, own, nothing, 1.0, int(total))  # a few patterns that new rows will repeat
    if n_observations < MIN_ROWS:
        return Holdout(own, nothing, nothing, unit)
    fraction = settings.validation_fraction or _default_fraction(n_observations)
    groups = observations if data.groups is None else data.groups
    n_groups = int(groups.max()) + 1
    if n_groups < 2:
        raise ValueError("groups has a single value, so no group can be held out for validation.")
    held = np.zeros(n_groups, bool)
    count = min(max(round(fraction * n_groups), 1), n_groups - 1)
    rng = np.random.default_rng(settings.seed)
    if isinstance(settings.loss, ClassLoss):  # spread evenly over the classes
        label = np.zeros(n_groups)
        np.maximum.at(label, groups, settings.loss.probabilities(data.target[own]).argmax(axis=1))
        order = np.argsort(label + rng.random(n_groups))
        held[order[((np.arange(count) + rng.random()) * n_groups / count).astype(int)]] = True
    else:
        held[rng.choice(n_groups, count, replace=False)] = True
    validation = own[held[groups]]
    holdout = Holdout(own[~held[groups]], validation, validation, unit, count)
    if not 2 * N_FOLDS <= n_groups - count <= SMALL_TABLE or n_observations > 10 * SMALL_TABLE:
        return holdout
    fold = np.where(held, -1, rng.permutation(n_groups) % N_FOLDS)[groups]
    folds = tuple(
        rows for rows in (own[fold == each] for each in range(N_FOLDS)) if 0 < len(rows) < len(holdout.train)
    )
    return replace(holdout, folds=folds, n_in_folds=n_groups - count)


def thin(data: Data, holdout: Holdout, n_rows: int, seed: int) -> tuple[Data, Holdout]:
    """Keep `n_rows` random training rows and every validation row, weighted to stand for all."""
    train = np.sort(np.random.default_rng(seed).choice(holdout.train, n_rows, replace=False))
    factor = (len(holdout.train) + len(holdout.refit)) / (n_rows + len(holdout.refit))
    validation = n_rows + np.arange(len(holdout.validation))
    kept = replace(
        holdout,
        train=np.arange(n_rows),
        validation=validation,
        refit=validation[: len(holdout.refit)],
        folds=(),
        n_in_folds=0,
    )
    return data.take(np.concatenate([train, holdout.validation]), factor), replace(
        kept, unit=holdout.unit * factor
    )


def _default_fraction(n_rows: int) -> float:
    return min(max(0.1, min(0.2, FEW_VALIDATION_ROWS / n_rows)), MAX_VALIDATION_ROWS / n_rows)


def _distinct(columns: list[np.ndarray], target: np.ndarray) -> np.ndarray:
    """Number rows so that equal ones share a number, whatever their order and their units."""
    label = target[:, 0] if target.shape[1] == 1 else target.argmax(axis=1)
    key = np.unique(label, return_inverse=True)[1]
    # With few outcomes, holding out one of a pattern's would leave the others to mislead the fit.
    key *= key.max() >= FEW_OUTCOMES
    for column in (column[: len(key)] for column in columns):
        key *= 0x5851F42D4C957F2D  # wraps around
        key += column if column.dtype.kind == "i" else np.unique(column, return_inverse=True)[1]
    return np.unique(key, return_inverse=True)[1]
