"""The scores of the model and of what it is compared with, and what each score means."""

from dataclasses import dataclass

import numpy as np

from nidt.evaluation.metrics import measure_fully, predictions_by_name
from nidt.evaluation.rows import Rows
from nidt.explain.typeset import fixed, measured, percentage
from nidt.losses import ClassLoss, Huber, Loss, Tweedie
from nidt.report.baseline import Baseline, linear_baseline

MODEL, LINEAR, NETWORK = "Model", "Linear model", "Network alone"
WITHOUT_UNITS = ("R2", "D2", "AUC", "KS", "Calibration slope")
MEANINGS = {
    "R2": "The share of the outcome's variation explained: 1 is perfect, 0 no better than the average.",
    "MAE": "The average size of an error. Smaller is better.",
    "RMSE": "The typical error, with large ones counting more. Smaller is better.",
    "D2": "The share of the deviance that is explained: 1 is perfect, 0 no better than the average.",
    "Deviance": "The average error, measured as suits counts and costs. Smaller is better.",
    "AUC": "The chance that a case of a class ranks above one that is not: 1 is perfect, 0.5 is guessing.",
    "Accuracy": "The share of decisions that are right.",
    "Log loss": "The penalty for wrong probabilities. Smaller is better.",
    "KS": "How far the best cut-off separates a class from the rest: 1 is fully, 0 not at all.",
    "Calibration slope": "1 is ideal. Below 1 the probabilities are too extreme; above 1, too cautious.",
}


@dataclass(frozen=True)
class NetworkDistance:
    """How far the model's predictions lie from the network's."""

    largest: float
    typical: float  # root mean square
    relative: float | None  # the model's first score over the network's


@dataclass(frozen=True)
class Accuracy:
    scores: dict[str, dict[str, float]]  # by predictor, then by score
    meanings: dict[str, str]
    linear_note: str
    network_distance: NetworkDistance | None


def accuracy_of(rows: Rows) -> Accuracy:
    predictions, loss = predictions_by_name(rows), rows.model.loss
    if baseline := linear_baseline(rows):
        predictions[LINEAR] = baseline.prediction
    scores = {name: measure_fully(rows, prediction) for name, prediction in predictions.items()}
    meanings = {name: MEANINGS["Deviance" if name.endswith("deviance") else name] for name in scores[MODEL]}
    if isinstance(loss, ClassLoss):
        shares = np.bincount(loss.decide(rows.target), rows.weight) / rows.weight.sum()
        meanings["Accuracy"] += f" Always naming the commonest class gets {percentage(shares.max())}."
    if isinstance(loss, Tweedie) and not rows.target.all():
        meanings["D2"] += " Rare events keep it low even for a good model."
    return Accuracy(scores, meanings, _linear_note(rows, baseline), _distance(rows, predictions, scores))


def score_text(value: float, name: str) -> str:
    if name == "Accuracy":
        return percentage(value)
    return fixed(value, 3) if name in WITHOUT_UNITS else measured(value)


def _linear_note(rows: Rows, baseline: Baseline | None) -> str:
    if baseline is None:
        return "No linear model is shown: these rows are too few, or too alike, to fit one fairly."
    which = "these rows"
    if baseline.rows_fitted < len(rows.values):
        which = f"{baseline.rows_fitted:,} of these rows"
    return (
        f"The linear model is a plain {_linear_name(rows.model.loss)} on the same columns, without limits. "
        f"It was cross-fitted on {which} in five rounds, so no row is scored by a fit that saw it."
    )


def _linear_name(loss: Loss) -> str:
    if isinstance(loss, ClassLoss):
        return "logistic regression"
    if isinstance(loss, Tweedie):
        return loss.error_name.replace("deviance", "regression")
    return "robust linear regression" if isinstance(loss, Huber) else "linear regression"


def _distance(
    rows: Rows, predictions: dict[str, np.ndarray], scores: dict[str, dict[str, float]]
) -> NetworkDistance | None:
    if rows.model.network is None:
        return None
    distances = np.abs(predictions[MODEL] - predictions[NETWORK]).max(axis=1)
    distances[distances < 1e-9 * rows.model.scale] = 0  # such a distance is only rounding
    model_score, network_score = (next(iter(scores[name].values())) for name in (MODEL, NETWORK))
    typical = float(np.average(distances**2, weights=rows.weight) ** 0.5)
    return NetworkDistance(
        float(distances.max()), typical, model_score / network_score if network_score > 0 else None
    )
