"""From measurements to verdicts."""

from collections.abc import Iterable
from numbers import Real
from typing import Any, get_args

import numpy as np
from msgspec.structs import replace

from nidt.constraints import Bounds, Constraint, FlipGap, GroupGap, Monotone
from nidt.evaluation.certify.gaps import limit_gap
from nidt.evaluation.certify.means import Sample, amount_interval, rate_interval, share_interval
from nidt.evaluation.certify.prices import guard_prices, limit_prices
from nidt.evaluation.certify.results import (
    PREDICTORS,
    Certificate,
    Check,
    Doubt,
    Finding,
    MeanOutcome,
    Outcomes,
    Predictor,
    Verdict,
)
from nidt.evaluation.certify.sensitive import disparities
from nidt.evaluation.certify.structure import monotone_flaws
from nidt.evaluation.certify.trials import outside, try_limit
from nidt.evaluation.rows import AuditRows, Rows
from nidt.losses import ClassLoss, Tweedie, has_exposure

MOSTLY_SEEN = 0.75  # rows that the model was fitted to are no evidence about new ones


def certify(rows: AuditRows, *, confidence: float, sensitive: Any) -> Certificate:
    if not (isinstance(confidence, Real) and 0.5 <= confidence < 1):
        raise ValueError(f"confidence must be at least 0.5 and below 1, such as 0.95, not {confidence!r}.")
    confidence, model, loss = float(confidence), rows.model, rows.model.loss
    by_column = disparities(rows, rows.table, _names(sensitive), confidence)
    findings = tuple(_finding(rows, limit, rows.event_weight, confidence) for limit in model.constraints)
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


def _names(given: Any) -> list[str]:
    names = (
        []
        if given is None
        else [given]
        if isinstance(given, str) or not isinstance(given, Iterable)
        else given
    )
    return [f"x{name}" if isinstance(name, int | np.integer) else str(name) for name in names]


def _finding(rows: Rows, limit: Constraint, event_weight: np.ndarray, confidence: float) -> Finding:
    checks = {
        predictor: _check_groups(rows, limit, predictor, confidence)
        if isinstance(limit, GroupGap)
        else _check_rows(rows, limit, predictor, confidence)
        for predictor in PREDICTORS
    }
    outcomes, mean_outcome = None, None
    if isinstance(limit, Bounds):
        excess = outside(rows.model, limit, rows.values, rows.target)
        if isinstance(rows.model.loss, ClassLoss | Tweedie):
            mean_outcome = _mean_outcome(rows, limit, excess > -np.inf, event_weight, confidence)
        else:
            outcomes = Outcomes(int((excess > -np.inf).sum()), int((excess > 0).sum()))
    verdict = max((check.verdict for check in checks.values()), key=get_args(Verdict).index)
    return Finding(limit, verdict, checks, limit_prices(rows, limit), outcomes, mean_outcome)


def _mean_outcome(
    rows: Rows, limit: Bounds, applies: np.ndarray, event_weight: np.ndarray, confidence: float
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
    contradicts = interval is not None and (interval[1] < limit.low or interval[0] > limit.high)
    return MeanOutcome(int(applies.sum()), sample.mean, interval, contradicts)


def _check_rows(
    rows: Rows, limit: Bounds | FlipGap | Monotone, predictor: Predictor, confidence: float
) -> Check:
    model, trial = rows.model, try_limit(rows, limit, predictor)
    flaws = monotone_flaws(model, limit, predictor) if model.guarded and isinstance(limit, Monotone) else ()
    if trial.broken:
        return Check("violated", trial=trial, flaws=flaws)
    if flaws:
        return Check("inconclusive", trial=trial, doubts=("structure",), flaws=flaws)
    if model.guarded:
        return Check("proved", proof="structure" if isinstance(limit, Monotone) else "guard", trial=trial)
    if doubts := _doubts({"training_rows": rows.share_seen >= MOSTLY_SEEN, "too_few_rows": not trial.rows}):
        return Check("inconclusive", trial=trial, doubts=doubts)
    copies = rows.copies
    if isinstance(limit, Bounds):
        copies = copies[outside(model, limit, rows.values, rows.target) > -np.inf]
    # The exact binomial bound for no events.
    broken_share = 1 - (1 - confidence) ** (1 / float(np.sum(1 / copies)))
    return Check("supported", trial=trial, broken_share_at_most=broken_share)


def _check_groups(rows: Rows, limit: GroupGap, predictor: Predictor, confidence: float) -> Check:
    gap, beside = limit_gap(rows, limit, predictor, confidence), None
    if isinstance(rows.model.loss, ClassLoss):
        other = replace(limit, on="predictions" if limit.on == "decisions" else "decisions")
        beside = limit_gap(rows, other, predictor, confidence)
    allowed = limit.at_most + rows.model.guard.tolerance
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
