"""Whether the outcomes show that a model has gone wrong since training."""

import numpy as np

from nidt.evaluation.certify.means import FEWEST_ROWS
from nidt.evaluation.monitor.evidence import Evidence
from nidt.evaluation.monitor.outcomes import OutcomeSums, calibration_of, scores_of
from nidt.evaluation.monitor.results import Accuracy, Band
from nidt.losses import ClassLoss
from nidt.model.fitted import Model
from nidt.model.norms import Norms
from nidt.wording import rough

MATERIAL_BIAS = 0.1  # of the mean outcome, or of the outcomes' spread where they have no natural zero


def output_names(model: Model) -> list[str]:
    if not isinstance(loss := model.loss, ClassLoss):
        return ["prediction"]
    return [f"probability of {label}" for label in loss.classes[-model.n_outputs :]]


def judge_accuracy(model: Model, norms: Norms | None, sums: OutcomeSums, evidence: Evidence) -> Accuracy:
    names, (_, weight, *totals) = output_names(model), sums.by_band.sum(axis=2).T
    predicted, actual = totals / weight
    means = tuple(map(Band, names, [sums.rows] * len(names), predicted.tolist(), actual.tolist()))
    alerts = []
    if norms is not None and (rows := sums.residual.effective_rows[0]) >= FEWEST_ROWS:
        alerts = [
            f"The {each.output} averages {rough(each.predicted)}, but the outcomes {rough(each.actual)}."
            for each, is_biased in zip(means, _is_biased(model, norms, sums, evidence), strict=True)
            if is_biased
        ]
        error = np.sqrt(sums.shortfall.row_variance[0] / rows)
        if norms.least_skill and sums.shortfall.mean[0] > evidence.z * error:
            alerts.append("The model has lost over half of its advantage over a constant prediction.")
    return Accuracy(sums.rows, scores_of(model, sums), means, calibration_of(sums, names), tuple(alerts))


def _is_biased(model: Model, norms: Norms, sums: OutcomeSums, evidence: Evidence) -> np.ndarray:
    """Against the bias in training, which class weights, a transform or a constraint can bring."""
    new, old, (center, unit) = sums.residual, norms.residual, model.outcome_scale
    # A sample that lacks its rare large outcomes understates its variance, so the larger one serves both.
    variance = np.maximum(new.row_variance, old.row_variance)
    error = np.sqrt(variance * (1 / new.effective_rows + 1 / old.effective_rows))
    size = np.ones(len(center))
    if isinstance(model.loss, ClassLoss):
        size = np.minimum(center, 1 - center) / unit
    elif model.loss.link != "identity":  # such outcomes are never negative
        size = np.minimum(center / unit, 1)
    # Overfitting hides part of a bias, and the effect of an edit on it is an estimate.
    doubt = np.sqrt(norms.slack) * (np.abs(old.mean) + MATERIAL_BIAS * np.sqrt(variance))
    return np.abs(new.mean - old.mean) > doubt + np.maximum(evidence.z * error, MATERIAL_BIAS * size)
