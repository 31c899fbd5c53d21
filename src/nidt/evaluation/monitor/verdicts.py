"""From a tally to findings and alerts."""

from collections.abc import Iterator

import numpy as np

from nidt.constraints import GroupGap
from nidt.evaluation.codes import codes_of
from nidt.evaluation.monitor.accuracy import judge_accuracy, output_names
from nidt.evaluation.monitor.columns import CHECKS, OWN_BIN_SHARE, ColumnCheck
from nidt.evaluation.monitor.effects import column_effects, effect_scale
from nidt.evaluation.monitor.evidence import FALSE_ALARMS, Evidence
from nidt.evaluation.monitor.gaps import gaps_of
from nidt.evaluation.monitor.monitoring import Monitoring
from nidt.evaluation.monitor.results import Rate, Stability
from nidt.evaluation.monitor.tally import Tally, Watch
from nidt.losses import has_exposure
from nidt.model.fitted import Model
from nidt.model.moments import ratio
from nidt.model.norms import Norms, band_numbers
from nidt.model.sketch import ROWS_PER_COUNTER

FEW_ROWS = 200


def judge(watch: Watch, tally: Tally) -> Monitoring:
    model = watch.model
    if not tally.rows:
        raise ValueError("There are no rows to monitor.")
    watched = [j for j, column in enumerate(model.schema.columns) if column.is_used or column.offset]
    column_checks = sum(CHECKS + len(codes_of(model, j)) for j in watched)
    chance = FALSE_ALARMS / (column_checks + 2 * model.n_outputs + len(watch.gaps) + 3)
    norms = _nearest_norms(watch, tally, watched, chance)
    evidence = Evidence(norms.effective_rows if norms else _rows_of_old_file(model), chance)
    # Limits, and an old file's leaves, were measured under the training weights.
    is_like_training = norms is model.norms[0] if norms else watch.is_weighted or not has_exposure(model.loss)

    effects = column_effects(model, tally.sample, is_by_rows=bool(norms) and not is_like_training)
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
    accuracy = judge_accuracy(model, norms, outcomes, evidence) if outcomes and outcomes.rows else None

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
        effect_unit=effect_scale(model)[0],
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
    if has_exposure(model.loss):  # exposure corrects no sampling, so a drift toward it is a drift
        return model.norms[1]

    def distance(norms: Norms) -> float:
        evidence = Evidence(norms.effective_rows, chance)
        found = [ColumnCheck(model, norms, tally, evidence, j).shift()[0] for j in watched]
        if tally.rows > tally.undecided_rows:
            found += [each.psi for each in _predictions(model, norms, tally, evidence)]
        return sum(psi or 0.0 for psi in found)

    return min(model.norms, key=distance)


def _rows_of_old_file(model: Model) -> float:
    return max(min(model.summary.weight.sum(), ROWS_PER_COUNTER * len(model.sketch.counters)), 1.0)


def _predictions(model: Model, norms: Norms | None, tally: Tally, evidence: Evidence) -> Iterator[Stability]:
    if norms is None:
        return
    for name, expected, counts in zip(output_names(model), norms.bands, tally.bands, strict=True):
        psi, has_shifted = evidence.shift(expected, counts, slack=norms.slack)
        alert = f"The {name} has shifted from its training distribution (PSI {psi:.2f})."
        yield Stability("prediction", name, psi, (alert,) if has_shifted else ())


def _leaves(expected: np.ndarray, tally: Tally, evidence: Evidence, slack: float) -> Stability:
    bins = np.arange(len(expected)) if len(expected) * OWN_BIN_SHARE <= 0.5 else band_numbers(expected)
    counts = np.array([np.bincount(bins, each) for each in tally.leaves])
    psi, has_shifted = evidence.shift(np.bincount(bins, expected), counts, slack=slack)
    alert = f"The rows fall in other leaves than they did in training (PSI {psi:.2f})."
    return Stability("leaves", "leaves", psi, (alert,) if has_shifted else ())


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
    elif len(model.norms) > 1 and not watch.is_weighted:
        yield "These rows have no weights, and are nearest to the training rows as they were weighted."
    for name in watch.sensitive:
        if not tally.groups.get(name):
            yield f"{name!r} is blank in every row that was scored, so it has no gaps."
    for gap in (each for each in model.constraints if isinstance(each, GroupGap)):
        if gap not in watch.gaps:
            yield f"{gap} is not measured, since the rows lack a column of it."
        elif gap.among == "positives" and tally.outcomes is None:
            yield f"{gap} is not measured, since it needs outcomes."
    if tally.outcomes is None:
        yield f"Accuracy and calibration are not checked, since no outcome ({model.target!r}) was given."
