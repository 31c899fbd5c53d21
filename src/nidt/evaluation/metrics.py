"""The scores that the report and the command line show."""

import numpy as np
from sklearn.metrics import mean_absolute_error, r2_score, roc_auc_score, root_mean_squared_error
from typing_extensions import assert_never

from nidt.evaluation.rows import Rows
from nidt.losses import ClassLoss, Huber, Squared, Tweedie
from nidt.model.fitted import in_chunks

REGRESSION = {"R2": r2_score, "MAE": mean_absolute_error, "RMSE": root_mean_squared_error}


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
        scores = {"AUC": _auc(target, prediction, weight), "Accuracy": accuracy}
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
            name: float(score(target, prediction, sample_weight=weight)) for name, score in REGRESSION.items()
        }
    assert_never(loss)


def _auc(target: np.ndarray, prediction: np.ndarray, weight: np.ndarray) -> float:
    """Each class against the rest, averaged over the classes that these rows can score."""
    areas = [
        roc_auc_score(is_class, probability, sample_weight=weight)
        for is_class, probability in zip(target.T, prediction.T, strict=True)
        if np.ptp(is_class[weight > 0])
    ]
    return float(np.mean(areas)) if areas else np.nan


def figure(value: float) -> str:
    if np.isnan(value):
        return "undefined"
    if abs(value) >= 1000:
        return f"{value:,.0f}"
    return f"{value:.3f}" if abs(value) >= 0.01 else f"{value:.3g}"
