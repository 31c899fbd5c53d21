"""The scores that the report and the command line show."""

from collections.abc import Callable

import numpy as np
from scipy.special import logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import mean_absolute_error, r2_score, roc_auc_score, roc_curve, root_mean_squared_error
from typing_extensions import assert_never

from nidt.evaluation.rows import Rows
from nidt.losses import ClassLoss, Huber, Squared, Tweedie
from nidt.model.fitted import in_chunks

REGRESSION = {"R2": r2_score, "MAE": mean_absolute_error, "RMSE": root_mean_squared_error}
LEAST_PROBABILITY = 1e-6  # a probability of 0 or 1 has no log-odds


def predictions_by_name(rows: Rows) -> dict[str, np.ndarray]:
    """The model's predictions, the formulas' if they differ from those, and any network's."""
    model, predictions = rows.model, {"Model": rows.predictions["predict"]}
    if model.has_correction:
        name = "Formulas alone" if model.page is None else "Page alone"
        predictions[name] = rows.predictions["predict_formula"]
    if model.network is not None:
        predictions["Network alone"] = in_chunks(model.network_prediction, rows.values)
    return predictions


def measure(rows: Rows, prediction: np.ndarray) -> dict[str, float]:
    """The scores that suit the model's loss. In the first, larger is better; NaN means undefined."""
    loss, target, weight = rows.model.loss, rows.target, rows.weight

    def error(of: np.ndarray) -> float:
        return float(np.average(loss.error(of, target), weights=weight))

    if isinstance(loss, ClassLoss):
        accuracy = float(np.average(loss.decide(prediction) == loss.decide(target), weights=weight))
        scores = {"AUC": _over_classes(_auc, rows, prediction), "Accuracy": accuracy}
        return dict(scores.items() if loss.is_binary else reversed(scores.items())) | {
            "Log loss": error(prediction)
        }
    if isinstance(loss, Tweedie):
        deviance = error(prediction)
        null_deviance = error(np.full_like(target, np.average(target[:, 0], weights=weight)))
        explained = 1 - deviance / null_deviance if np.ptp(target[weight > 0]) else np.nan
        return {"D2": explained, loss.error_name: deviance}
    if isinstance(loss, Squared | Huber):
        return {
            name: float(score(target, prediction, sample_weight=weight))
            if name != "R2" or np.ptp(target[weight > 0])
            else np.nan
            for name, score in REGRESSION.items()
        }
    assert_never(loss)


def measure_fully(rows: Rows, prediction: np.ndarray) -> dict[str, float]:
    """`measure`, and for a classifier the further scores that a model's validation asks for."""
    scores = measure(rows, prediction)
    if isinstance(rows.model.loss, ClassLoss):
        scores["KS"] = _over_classes(_ks, rows, prediction)
        scores["Calibration slope"] = _over_classes(_calibration_slope, rows, prediction)
    return scores


def _over_classes(
    score: Callable[[np.ndarray, np.ndarray, np.ndarray], float], rows: Rows, prediction: np.ndarray
) -> float:
    """Each class against the rest, averaged over the classes that these rows can score."""
    scores = [
        score(is_class, probability, rows.weight)
        for is_class, probability in zip(rows.target.T, prediction.T, strict=True)
        if np.ptp(is_class[rows.weight > 0])
    ]
    return np.nan if np.isnan(scores).all() else float(np.nanmean(scores))


def _auc(is_class: np.ndarray, probability: np.ndarray, weight: np.ndarray) -> float:
    return float(roc_auc_score(is_class, probability, sample_weight=weight))


def _ks(is_class: np.ndarray, probability: np.ndarray, weight: np.ndarray) -> float:
    """The Kolmogorov-Smirnov distance between the probabilities of the class's rows and of the others."""
    false_positives, true_positives, _ = roc_curve(is_class, probability, sample_weight=weight)
    return float(np.abs(true_positives - false_positives).max())


def _calibration_slope(is_class: np.ndarray, probability: np.ndarray, weight: np.ndarray) -> float:
    """The slope of a logistic regression of the outcome on the predicted log-odds (Cox)."""
    log_odds = logit(probability.clip(LEAST_PROBABILITY, 1 - LEAST_PROBABILITY))
    inside, outside = log_odds[is_class == 1], log_odds[is_class == 0]
    spread = log_odds.std()
    if inside.min() >= outside.max() or outside.min() >= inside.max() or spread < 1e-9:
        return np.nan  # without an overlap, no finite slope fits best
    standardised = (log_odds[:, None] - log_odds.mean()) / spread
    regression = LogisticRegression(C=1e12, tol=1e-8).fit(standardised, is_class, weight / weight.mean())
    return float(regression.coef_[0, 0] / spread)


def figure(value: float) -> str:
    if np.isnan(value):
        return "undefined"
    if abs(value) >= 1000:
        return f"{value:,.0f}"
    return f"{value:.3f}" if abs(value) >= 0.01 else f"{value:.3g}"
