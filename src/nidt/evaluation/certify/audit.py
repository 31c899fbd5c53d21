"""From measurements to verdicts."""

from numbers import Real
from typing import Any, get_args

import numpy as np
from msgspec.structs import replace
from typing_extensions import assert_never

from nidt.constraints import Bounds, Constraint, FlipGap, GroupGap, Monotone
from nidt.evaluation.certify.certificate import Certificate
from nidt.evaluation.certify.gaps import constrained_gap
from nidt.evaluation.certify.means import Sample, amount_interval, rate_interval, share_interval
from nidt.evaluation.certify.prices import constraint_prices, guard_prices
from nidt.evaluation.certify.results import Check, Doubt, Finding, MeanOutcome, Outcomes, Verdict
from nidt.evaluation.certify.sensitive import disparities
from nidt.evaluation.certify.structure import monotone_flaws
from nidt.evaluation.certify.trials import outside, try_constraint
from nidt.evaluation.rows import PREDICTORS, AuditRows, Predictor, Rows
from nidt.evaluation.segments import listed_names
from nidt.losses import ClassLoss, Huber, Squared, Tweedie, has_exposure
from nidt.wording import cell

MOSTLY_SEEN = 0.75  # rows that the model was fitted to are no evidence about new ones


def certify(rows: AuditRows, *, confidence: float, sensitive: Any) -> Certificate:
    if not (isinstance(confidence, Real) and 0.5 <= confidence < 1):
        raise ValueError(f"confidence must be at least 0.5 and below 1, such as 0.95, not {confidence!r}.")
    confidence, model, loss = float(confidence), rows.model, rows.model.loss
    by_column = disparities(rows, rows.table, listed_names(sensitive), confidence)
    findings = tuple(
        _finding(rows, constraint, rows.event_weight, confidence) for constraint in model.constraints
    )
    return Certificate(
        target=model.target,
        loss=str(loss.__struct_config__.tag),
        error_name=loss.error_name,
        classes=tuple(map(str, loss.classes)) if isinstance(loss, ClassLoss) else (),
        threshold=loss.threshold if isinstance(loss, ClassLoss) and loss.is_binary else None,
        per_exposure=has_exposure(loss),
        rows=len(rows.values),
        confidence=confidence,
        share_seen=rows.share_seen,
        guarded=model.guarded,
        has_correction=model.has_correction,
        findings=findings,
        prices=guard_prices(rows),
        sensitive=by_column,
        passed=all(finding.verdict != "violated" for finding in findings),
    )


def _finding(rows: Rows, constraint: Constraint, event_weight: np.ndarray, confidence: float) -> Finding:
    checks = {predictor: _check(rows, constraint, predictor, confidence) for predictor in PREDICTORS}
    outcomes, mean_outcome = None, None
    if isinstance(constraint, Bounds):
        excess, loss = outside(rows.model, constraint, rows.values, rows.target), rows.model.loss
        if isinstance(loss, ClassLoss | Tweedie):
            mean_outcome = _mean_outcome(rows, constraint, excess > -np.inf, event_weight, confidence)
        elif isinstance(loss, Squared | Huber):
            outcomes = Outcomes(int((excess > -np.inf).sum()), int((excess > 0).sum()))
        else:
            assert_never(loss)
    verdict = max((check.verdict for check in checks.values()), key=get_args(Verdict).index)
    ordered = constraint.columns if isinstance(constraint, Monotone) else ()
    exempt = {
        each.name: [cell(each, code) for code in each.special]
        for each in rows.model.schema.columns
        if each.special and each.name in ordered
    }
    return Finding(
        constraint, verdict, checks, constraint_prices(rows, constraint), outcomes, mean_outcome, exempt
    )


def _mean_outcome(
    rows: Rows, constraint: Bounds, applies: np.ndarray, event_weight: np.ndarray, confidence: float
) -> MeanOutcome:
    if not applies.any():
        return MeanOutcome(0, None, None, contradicts=False)
    loss, sample = rows.model.loss, Sample(rows.target[:, 0], rows.weight, rows.copies).take(applies)
    if not isinstance(loss, Tweedie):
        interval = share_interval(sample, confidence)
    elif loss.power == 1:
        interval = rate_interval(sample, float((event_weight * rows.copies)[applies].max()), confidence)
    else:
        interval = amount_interval(sample, confidence)
    contradicts = interval is not None and (interval[1] < constraint.low or interval[0] > constraint.high)
    return MeanOutcome(int(applies.sum()), sample.mean, interval, contradicts)


def _check(rows: Rows, constraint: Constraint, predictor: Predictor, confidence: float) -> Check:
    match constraint:
        case Bounds() | FlipGap() | Monotone():
            return _check_rows(rows, constraint, predictor, confidence)
        case GroupGap():
            return _check_groups(rows, constraint, predictor, confidence)
        case _:
            assert_never(constraint)


def _check_rows(
    rows: Rows, constraint: Bounds | FlipGap | Monotone, predictor: Predictor, confidence: float
) -> Check:
    model, trial = rows.model, try_constraint(rows, constraint, predictor)
    flaws = (
        monotone_flaws(model, constraint, predictor)
        if model.guarded and isinstance(constraint, Monotone)
        else ()
    )
    if trial.broken:
        return Check("violated", trial=trial, flaws=flaws)
    if flaws:
        return Check("inconclusive", trial=trial, doubts=("structure",), flaws=flaws)
    if model.guarded:
        return Check(
            "proved", proof="structure" if isinstance(constraint, Monotone) else "guard", trial=trial
        )
    if doubts := _doubts({"training_rows": rows.share_seen >= MOSTLY_SEEN, "too_few_rows": not trial.rows}):
        return Check("inconclusive", trial=trial, doubts=doubts)
    copies = rows.copies
    if isinstance(constraint, Bounds):
        copies = copies[outside(model, constraint, rows.values, rows.target) > -np.inf]
    # The exact binomial bound for no events.
    broken_share = 1 - (1 - confidence) ** (1 / float(np.sum(1 / copies)))
    return Check("supported", trial=trial, broken_share_at_most=broken_share)


def _check_groups(rows: Rows, constraint: GroupGap, predictor: Predictor, confidence: float) -> Check:
    gap, beside = constrained_gap(rows, constraint, predictor, confidence), None
    if isinstance(rows.model.loss, ClassLoss):
        other = replace(constraint, on="predictions" if constraint.on == "decisions" else "decisions")
        beside = constrained_gap(rows, other, predictor, confidence)
    allowed = constraint.at_most + rows.model.guard.tolerance
    if gap.lower > allowed:
        return Check("violated", gap=gap, beside=beside)
    doubts = _doubts(
        {
            "training_rows": rows.share_seen >= MOSTLY_SEEN,
            "too_few_rows": gap.upper is None,
            "absent_groups": bool(gap.absent),
            "wide_interval": gap.upper is not None and gap.upper > allowed,
        }
    )
    return Check("inconclusive" if doubts else "supported", gap=gap, beside=beside, doubts=doubts)


def _doubts(candidates: dict[Doubt, bool]) -> tuple[Doubt, ...]:
    return tuple(doubt for doubt, applies in candidates.items() if applies)
