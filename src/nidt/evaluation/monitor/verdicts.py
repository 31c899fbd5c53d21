"""From a tally to findings and alerts."""

from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from nidt.constraints import GroupGap
from nidt.evaluation.certify.means import FEWEST_ROWS
from nidt.evaluation.monitor.columns import CHECKS, OWN_BIN_SHARE, ColumnCheck
from nidt.evaluation.monitor.evidence import FALSE_ALARMS, Evidence
from nidt.evaluation.monitor.gaps import gaps_of
from nidt.evaluation.monitor.monitoring import Monitoring
from nidt.evaluation.monitor.outcomes import OutcomeSums, calibration_of, scores_of
from nidt.evaluation.monitor.results import Accuracy, Band, Rate, Stability
from nidt.evaluation.monitor.tally import Tally, Watch
from nidt.losses import ClassLoss, Tweedie, has_exposure
from nidt.model.fitted import Model
from nidt.model.moments import ratio
from nidt.model.norms import Norms, band_numbers
from nidt.model.sketch import ROWS_PER_COUNTER
from nidt.shapley import Explainer, explainer_of
from nidt.wording import rough

CORRECTED_ROWS = 32  # each takes hundreds of runs of the network
MATERIAL_BIAS = 0.1  # of the mean outcome, or of the outcomes' spread where they have no natural zero
FEW_ROWS = 200


def judge(watch: Watch, tally: Tally) -> Monitoring:
    model = watch.model
    if not tally.rows:
        raise ValueError("There are no rows to monitor.")
    watched = [j for j, column in enumerate(model.schema.columns) if column.is_used or column.offset]
    chance = FALSE_ALARMS / (CHECKS * len(watched) + 2 * model.n_outputs + len(watch.gaps) + 3)
    norms = _nearest_norms(watch, tally, watched, chance)
    evidence = Evidence(norms.effective_rows if norms else _rows_of_old_file(model), chance)
    # Limits, and an old file's leaves, were measured under the training weights.
    is_like_training = norms is model.norms[0] if norms else watch.is_weighted or not has_exposure(model.loss)

    effects = _effects(model, tally)
    columns = [ColumnCheck(model, norms, tally, evidence, j).result(effects[j]) for j in watched]
    columns.sort(key=lambda each: (not each.alerts, -abs(each.effect or 0.0)))
    trained_leaves = norms.leaves if norms else model.summary.weight / model.summary.weight.sum()
    overall: list[Stability] = []
    if tally.rows > tally.undecided_rows:
        overall += _predictions(model, norms, tally, evidence)
        if norms or is_like_training:
            slack = norms.slack if norms else model.tree.n_leaves / evidence.trained_rows
            overall.append(_leaves(trained_leaves, tally, evidence, slack))
    gaps = tuple(gaps_of(model, tally, evidence, can_alert=is_like_training))
    outcomes = tally.outcomes
    accuracy = _accuracy(model, norms, outcomes, evidence) if outcomes and outcomes.rows else None

    alerts = [text for each in (*columns, *overall) for text in each.alerts]
    if evidence.has_risen(tally.undecided, 0, 0.0):
        alerts.append(f"A bound cannot be decided in {tally.undecided_rows:,} of {tally.rows:,} rows.")
    alerts += [text for gap in gaps for text in gap.alerts] + list(accuracy.alerts if accuracy else ())
    leaves = ratio(tally.leaves[0], tally.leaves[0].sum())
    return Monitoring(
        passed=not alerts,
        alerts=tuple(alerts),
        rows=tally.rows,
        undecided=tally.undecided_rows,
        effect_unit=_effect_scale(model)[0],
        stability=(*overall, *columns),
        leaves=tuple(map(Rate, leaves.tolist(), trained_leaves.tolist())),
        gaps=gaps,
        accuracy=accuracy,
        notes=tuple(_notes(watch, tally, is_like_training=is_like_training)),
    )


def _nearest_norms(watch: Watch, tally: Tally, watched: list[int], chance: float) -> Norms | None:
    """Rows without weights may stand for the training rows as they came, or as they were weighted."""
    model = watch.model
    if watch.is_weighted or len(model.norms) < 2:
        return next(iter(model.norms), None)

    def distance(norms: Norms) -> float:
        evidence = Evidence(norms.effective_rows, chance)
        found = [ColumnCheck(model, norms, tally, evidence, j).shift()[0] for j in watched]
        if tally.rows > tally.undecided_rows:
            found += [each.psi for each in _predictions(model, norms, tally, evidence)]
        return sum(psi or 0.0 for psi in found)

    return min(model.norms, key=distance)


def _rows_of_old_file(model: Model) -> float:
    return max(min(model.summary.weight.sum(), ROWS_PER_COUNTER * len(model.sketch.counters)), 1.0)


def _output_names(model: Model) -> list[str]:
    if not isinstance(loss := model.loss, ClassLoss):
        return ["prediction"]
    return [f"probability of {label}" for label in loss.classes[-model.n_outputs :]]


def _effect_scale(model: Model) -> tuple[str, float]:
    """The unit of an effect, and how many of them make one of the score."""
    if model.points is not None:
        return "points", model.points.per_log_odds
    units = {"identity": model.target, "sqrt": f"sqrt({model.target})", "log": f"log({model.target})"}
    units |= {"logit": "log-odds", "softmax": "class scores", "share": "probability"}
    return units[model.loss.link], 1.0


def _effects(model: Model, tally: Tally) -> list[float | None]:
    """Each column's mean Shapley value, which is zero in training. Of many classes, the one most moved."""
    if not len(tally.sample.keys):
        return [None] * len(model.schema.columns)
    values, weight, explainer = tally.sample.values, tally.sample.weight, explainer_of(model)
    alone = (
        Explainer(replace(model, max_correction=0.0, intervals=None))
        if explainer.shares_correction
        else explainer
    )
    amounts = alone.amounts(values)
    means = np.average(amounts, axis=0, weights=weight)
    if explainer.shares_correction:  # a correction is slow to explain, but small, so a few rows will do
        few = slice(CORRECTED_ROWS)
        means += np.average(explainer.amounts(values[few]) - amounts[few], axis=0, weights=weight[few])
    means *= _effect_scale(model)[1]
    return (means[np.arange(len(means)), np.abs(means).argmax(axis=1)] + 0.0).tolist()


def _predictions(model: Model, norms: Norms | None, tally: Tally, evidence: Evidence) -> Iterator[Stability]:
    if norms is None:
        return
    for name, expected, counts in zip(_output_names(model), norms.bands, tally.bands, strict=True):
        psi, has_shifted = evidence.shift(expected, counts, slack=norms.slack)
        alert = f"The {name} has shifted from its training distribution (PSI {psi:.2f})."
        yield Stability("prediction", name, psi, (alert,) if has_shifted else ())


def _leaves(expected: np.ndarray, tally: Tally, evidence: Evidence, slack: float) -> Stability:
    bins = np.arange(len(expected)) if len(expected) * OWN_BIN_SHARE <= 0.5 else band_numbers(expected)
    counts = np.array([np.bincount(bins, each) for each in tally.leaves])
    psi, has_shifted = evidence.shift(np.bincount(bins, expected), counts, slack=slack)
    alert = f"The rows fall in other leaves than they did in training (PSI {psi:.2f})."
    return Stability("leaves", "leaves", psi, (alert,) if has_shifted else ())


def _accuracy(model: Model, norms: Norms | None, sums: OutcomeSums, evidence: Evidence) -> Accuracy:
    names, (center, unit) = _output_names(model), model.outcome_scale
    actual = center + unit * sums.actual.mean
    predicted = actual - unit * sums.residual.mean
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
    elif isinstance(model.loss, Tweedie):
        size = np.minimum(center / unit, 1)
    # Overfitting hides part of a bias, and the effect of an edit on it is an estimate.
    doubt = np.sqrt(norms.slack) * (np.abs(old.mean) + MATERIAL_BIAS * np.sqrt(variance))
    return np.abs(new.mean - old.mean) > doubt + np.maximum(evidence.z * error, MATERIAL_BIAS * size)


def _notes(watch: Watch, tally: Tally, *, is_like_training: bool) -> Iterator[str]:
    model = watch.model
    if not model.norms:
        yield (
            "This model comes from a file of format 1, which holds each column's range and median but not "
            "its distribution. So columns and predictions have no PSI, effects are measured from a typical "
            "row, and outcomes raise no alert. Fit the model again for all the checks."
        )
    if tally.undecided_rows:
        yield (
            f"A bound cannot be decided in {tally.undecided_rows:,} of the rows, which predict would refuse. "
            "They count toward the columns' figures only."
        )
    if (rows := tally.undecided.effective_rows[0]) < FEW_ROWS - 0.5:
        yield f"With the evidence of only {rows:,.0f} rows, a real change can pass unnoticed."
    if not is_like_training:
        yield "Training had weights or exposure, which these rows lack, so gaps raise no alert."
    for gap in (each for each in model.constraints if isinstance(each, GroupGap)):
        if gap not in watch.gaps:
            yield f"{gap} is not measured, since the rows lack a column of it."
        elif gap.among == "positives" and tally.outcomes is None:
            yield f"{gap} is not measured, since it needs outcomes."
