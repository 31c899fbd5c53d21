"""A plain linear model of the same loss, to set a model's scores beside.

The training rows are not at hand, so it is cross-fitted: each row is predicted by a fit on other rows.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from sklearn.compose import ColumnTransformer, make_column_transformer
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.linear_model import HuberRegressor, LogisticRegression, Ridge, TweedieRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from nidt.data.copies import find_copies
from nidt.data.sampling import subsample
from nidt.evaluation.rows import Rows
from nidt.losses import ClassLoss, Huber, Loss, Tweedie
from nidt.model.fitted import Model, in_chunks

N_FOLDS = 5
FEWEST_ROWS = 30
FEWEST_EVENTS = 10  # outcomes other than the commonest; a fit to fewer would be too easy to beat
MOST_LEVELS = 50  # of one category; its rarer levels share a coefficient
MOST_CELLS, ROWS_FITTED = 3_000_000, (1_000, 100_000)  # a larger table is sampled, within this range of rows
AMPLE_ROWS = 100  # for each coefficient; with so many, the penalty needs no choosing
CHUNK_ROWS = 4096

Predict = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Baseline:
    prediction: np.ndarray  # for every row
    rows_fitted: int


def linear_baseline(rows: Rows) -> Baseline | None:
    """None if the rows are too few or too alike to fit one."""
    model, n_rows = rows.model, len(rows.values)
    used = [column for column in model.schema.columns if column.is_used]
    if not used or _n_events(rows) < FEWEST_EVENTS or (fold := _folds(rows)) is None:
        return None
    width = sum(min(len(column.levels), MOST_LEVELS) or 1 for column in used)
    pool = subsample(n_rows, int(np.clip(MOST_CELLS // (width * model.n_outputs), *ROWS_FITTED)))
    encoder = _encoder(model)
    design = encoder.fit_transform(_cleaned(model, rows.values[pool]))
    fits = _best_fits(model.loss, design, rows.target[pool], rows.weight[pool], fold[pool])

    def predict(chunk: np.ndarray) -> np.ndarray:
        return _held_out(fits, encoder.transform(_cleaned(model, rows.values[chunk])), fold[chunk])

    return Baseline(in_chunks(predict, np.arange(n_rows), CHUNK_ROWS), len(pool))


def _n_events(rows: Rows) -> int:
    loss = rows.model.loss
    outcomes = loss.decide(rows.target) if isinstance(loss, ClassLoss) else rows.target[:, 0]
    return len(outcomes) - int(np.unique(outcomes, return_counts=True)[1].max())


def _folds(rows: Rows) -> np.ndarray | None:
    """Observations are dealt out in order of outcome, so that folds are alike. Copies share a fold."""
    positions = np.arange(len(rows.values))
    copies = find_copies(rows.model.schema, rows.values, rows.target, np.ones(len(positions)))
    _, first, observation = np.unique(copies.split_groups(positions), return_index=True, return_inverse=True)
    if len(first) < FEWEST_ROWS:
        return None
    order = np.lexsort([np.random.default_rng(0).random(len(first)), *rows.target[first].T])
    return np.argsort(order)[observation] % N_FOLDS


def _cleaned(model: Model, values: np.ndarray) -> np.ndarray:
    """The linear model reads values as the model does: within the training range, and codes as blanks."""
    values = values[:, : len(model.schema.columns)]
    held = values.clip(model.columns.low, model.columns.high)
    is_category = [column.kind == "category" for column in model.schema.columns]
    if model.page is not None:
        held[model.page.is_coded(values)] = np.nan
    return np.where(is_category, np.nan_to_num(values, nan=-1), held)


def _encoder(model: Model) -> ColumnTransformer:
    used = {
        j: column.kind for j, column in enumerate(model.schema.columns) if column.is_used or column.offset
    }
    imputer = SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True)
    levels = OneHotEncoder(
        max_categories=MOST_LEVELS, handle_unknown="infrequent_if_exist", sparse_output=False
    )
    return make_column_transformer(
        (make_pipeline(imputer, StandardScaler()), [j for j, kind in used.items() if kind != "category"]),
        (levels, [j for j, kind in used.items() if kind == "category"]),
    ).set_output(transform="default")


def _best_fits(
    loss: Loss, design: np.ndarray, target: np.ndarray, weight: np.ndarray, fold: np.ndarray
) -> list[Predict]:
    """A fit for each fold. The ridge penalty is lowered while that helps, which errs in their favour."""
    n_rows, width = design.shape
    highest = 0 if n_rows >= AMPLE_ROWS * width else int(np.log10(width)) + 1
    best: list[Predict] = []
    least_error = np.inf
    for penalty in 10.0 ** np.arange(highest, -1, -1):
        fits = [
            _fit(loss, design[fold != k], target[fold != k], weight[fold != k], penalty)
            for k in range(N_FOLDS)
        ]
        error = np.average(loss.error(_held_out(fits, design, fold), target), weights=weight)
        if best and error >= least_error:
            break
        best, least_error = fits, error
    return best


def _held_out(fits: list[Predict], design: np.ndarray, fold: np.ndarray) -> np.ndarray:
    order = np.argsort(fold, kind="stable")
    by_fold = [predict(design[fold == k]) for k, predict in enumerate(fits) if (fold == k).any()]
    return np.concatenate(by_fold)[np.argsort(order)]


def _fit(loss: Loss, design: np.ndarray, target: np.ndarray, weight: np.ndarray, penalty: float) -> Predict:
    if not np.ptp(target, axis=0).any():
        return lambda new: np.tile(target[0], (len(new), 1))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # a fit that stops early is close enough to score
        warnings.filterwarnings("ignore", "The number of unique classes")  # the classes are the model's
        if isinstance(loss, ClassLoss):
            return _fit_classes(loss, design, target, weight / weight.mean(), penalty)
        return _fit_amounts(loss, design, target, weight / weight.mean(), penalty)


def _fit_classes(
    loss: ClassLoss, design: np.ndarray, target: np.ndarray, weight: np.ndarray, penalty: float
) -> Predict:
    fitted = LogisticRegression(C=1 / penalty, max_iter=200).fit(design, loss.decide(target), weight)
    n_classes = len(loss.classes)

    def predict(new: np.ndarray) -> np.ndarray:
        # A class that the fit never met gets the probability of one row, and not an infinite loss.
        probabilities = np.full((len(new), n_classes), 1 / len(design))
        probabilities[:, fitted.classes_] = fitted.predict_proba(new)
        return (probabilities / probabilities.sum(axis=1, keepdims=True))[:, -loss.n_outputs :]

    return predict


def _fit_amounts(
    loss: Loss, design: np.ndarray, target: np.ndarray, weight: np.ndarray, penalty: float
) -> Predict:
    scaling = loss.scaling(target, weight)
    if isinstance(loss, Tweedie):
        alpha = penalty * scaling.dispersion / len(design)
        fitted = TweedieRegressor(power=loss.power, link="log", alpha=alpha)
    else:
        fitted = HuberRegressor(alpha=penalty) if isinstance(loss, Huber) else Ridge(alpha=penalty)
    fitted.fit(design, loss.working_target(target, scaling)[:, 0], sample_weight=weight)
    # Through a logarithm, one far-off row would get a prediction that swamps every other error.
    seen = design @ fitted.coef_
    low, high = (seen.min(), seen.max()) if loss.link == "log" else (-np.inf, np.inf)

    def predict(new: np.ndarray) -> np.ndarray:
        score = (new @ fitted.coef_).clip(low, high) + fitted.intercept_
        return loss.inverse_link(np, scaling.center + scaling.scale * score[:, None])

    return predict
