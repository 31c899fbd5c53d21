"""The certificate in plain words: each limit as a sentence, its verdict and the evidence."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import get_args

from nidt.constraints import Bounds
from nidt.evaluation.certify import Certificate
from nidt.evaluation.certify.results import Check, Finding, Gap, MeanOutcome, Price, Verdict
from nidt.evaluation.certify.text import DOUBTS, FLAWS
from nidt.explain.sentences import class_name, limit_sentence, listed
from nidt.explain.typeset import measured, percentage
from nidt.model.fitted import Model
from nidt.report.privacy import redact_gap
from nidt.report.readable import difference_figure, difference_words
from nidt.wording import printable

PROOFS = {
    "guard": "It is enforced as the last step of every prediction.",
    "structure": "The model is built so that this column can only move the prediction the allowed way.",
}
PLAIN_DOUBTS = DOUBTS | {
    "wide_interval": "The true gap could lie on either side of the limit.",
    "too_few_rows": "There are too few rows to judge it.",
}
IF_MISSING = {
    "error": "If a missing value leaves its condition open, the model refuses to predict that row.",
    "skip": "If a missing value leaves its condition open, the limit is not applied.",
    "apply": "If a missing value leaves its condition open, the limit is applied.",
}
MOST_NAMED = 8


@dataclass(frozen=True)
class Limit:
    sentence: str
    verdict: Verdict
    reason: str  # the verdict in a few words
    evidence: list[str]


def limits(model: Model, certificate: Certificate, fewest: int) -> list[Limit]:
    """The worst verdicts first. They rest on every row, but no figure is about under `fewest` rows."""
    found = [
        Limit(
            limit_sentence(model, finding.constraint),
            finding.verdict,
            _reason(model, finding, fewest),
            list(_evidence(model, certificate, finding, fewest)),
        )
        for finding in certificate.findings
    ]
    return sorted(found, key=lambda limit: -get_args(Verdict).index(limit.verdict))


def total_price(model: Model, certificate: Certificate, fewest: int) -> str:
    """Empty unless several limits are enforced, which can move the same rows."""
    if len(model.guard.bounds) + len(model.guard.flips) < 2:
        return ""
    price = certificate.prices["predict"]
    together = _price(model, certificate, price, "Enforcing all the limits together", fewest)
    return f"{together} Above, each limit is priced on its own." if price.rows_moved else together


def _reason(model: Model, finding: Finding, fewest: int) -> str:
    if finding.verdict == "proved":
        return "It holds for every possible case."
    check = next(each for each in finding.checks.values() if each.verdict == finding.verdict)
    if check.gap:
        sentences = [
            f"Here the gap is {_gap(model, check.gap, fewest)}.",
            *(PLAIN_DOUBTS[doubt] for doubt in check.doubts),
        ]
    elif check.trial and check.trial.broken:
        sentences = [f"It was broken in {check.trial.broken:,} of the cases tried."]
    else:
        sentences = ["No case that was tried broke it.", *(PLAIN_DOUBTS[doubt] for doubt in check.doubts)]
    if check is not finding.checks["predict"]:
        sentences.insert(0, "This verdict is for the model without its correction.")
    return " ".join(sentences)


def _evidence(model: Model, certificate: Certificate, finding: Finding, fewest: int) -> Iterator[str]:
    whole, alone = (
        " ".join(_check(model, finding.checks[each], fewest)) for each in ("predict", "predict_formula")
    )
    yield whole
    if model.has_correction:
        yield (
            "The same holds without the correction." if alone == whole else f"Without the correction: {alone}"
        )
    if finding.prices:
        yield _price(model, certificate, finding.prices["predict"], "Enforcing it", fewest)
        if model.has_correction and finding.prices["predict_formula"].rows_moved:
            yield _price(
                model, certificate, finding.prices["predict_formula"], "Without the correction, that", fewest
            )
    if isinstance(bound := finding.constraint, Bounds) and bound.when and model.guarded:
        yield IF_MISSING[bound.if_missing]
    observed = finding.outcomes or finding.mean_outcome
    if observed and 0 < observed.rows < fewest:
        yield f"It applies to fewer than {fewest} rows, so their outcomes are withheld."
    elif outcomes := finding.outcomes:
        outside = f"{outcomes.contradicting:,}" if outcomes.contradicting else "none"
        yield f"It applies to {outcomes.rows:,} rows. The true outcome is outside it in {outside} of them."
    elif finding.mean_outcome:
        yield _mean_outcome(model, certificate, finding.mean_outcome)
    if gap := finding.checks["predict"].gap:
        yield from _groups(model, gap, fewest)


def _check(model: Model, check: Check, fewest: int) -> Iterator[str]:
    if check.proof:
        yield PROOFS[check.proof]
    if trial := check.trial:
        copies = f" and {trial.copies:,} scrambled copies" if trial.copies else ""
        result = f"{trial.broken:,} broke it, by up to {difference_words(model, trial.worst_excess)}"
        tried = f"fewer than {fewest}" if 0 < trial.rows < fewest else f"{trial.rows:,}"
        yield f"It was tried on {tried} rows{copies}: {result if trial.broken else 'none broke it'}."
    if check.broken_share_at_most is not None:
        share = percentage(check.broken_share_at_most)
        yield f"It is not enforced, so up to {share} of such rows could still break it."
    if check.gap:
        yield f"The widest gap between groups is {_gap(model, check.gap, fewest)}."
    yield from (PLAIN_DOUBTS[doubt] for doubt in check.doubts)
    yield from (FLAWS[flaw] for flaw in check.flaws)
    if gap := check.beside:
        what = "decisions" if gap.on == "decisions" else "average probability"
        yield f"The gap in {what}, which is not limited, is {_gap(model, gap, fewest)}."


def _gap(model: Model, gap: Gap, fewest: int) -> str:
    shown = redact_gap(gap, fewest)
    if len(gap.groups) < 2:
        return "unknown, since these rows hold fewer than two groups"
    if len(shown.groups) < 2:
        return f"withheld, since no two groups have {fewest} rows each"
    lower, upper = (difference_figure(model, end) for end in (gap.lower, gap.upper or 0))
    ends = f"at least {lower}" if gap.upper is None else f"{lower} to {upper}"
    size = difference_words(model, shown.observed)
    if len(shown.groups) < len(gap.groups):
        return f"{size} without the groups of fewer than {fewest} rows (95% interval: {ends})"
    return f"{size} (95% interval: {ends})"


def _groups(model: Model, gap: Gap, fewest: int) -> Iterator[str]:
    redacted = redact_gap(gap, fewest)
    if gap.among == "all" and len(redacted.groups) > 1:
        yield f"The groups' true outcomes differ by up to {difference_words(model, redacted.outcomes)}."
    if withheld := len(gap.groups) - len(redacted.groups):
        yield f"Groups left out of these figures, for having fewer than {fewest} rows: {withheld:,}."
    small = [group.name for group in redacted.groups if group.small]
    for heading, names in (
        ("Groups too small to judge", small),
        ("Groups absent from these rows", gap.absent),
    ):
        shown = [printable(name) for name in names[:MOST_NAMED]]
        if len(names) > MOST_NAMED:
            shown.append(f"{len(names) - MOST_NAMED:,} more")
        if shown:
            yield f"{heading}: {listed(shown)}."
    if gap.ungrouped:
        yield f"Rows that are in no group, for a missing value: {gap.ungrouped:,}."


def _price(model: Model, certificate: Certificate, price: Price, subject: str, fewest: int) -> str:
    if not price.rows_moved:
        return f"{subject} moved none of these predictions."
    if price.rows_moved < fewest:  # the change in the error would give away the size of the moves
        return f"{subject} moved fewer than {fewest} predictions, so the amounts are withheld."
    name, power = ("RMSE", 0.5) if model.loss.has_squared_error else (certificate.error_name, 1.0)
    with_it, without = price.error_with**power, price.error_without**power
    spread = max(100 * abs(with_it - without), with_it / 100)
    return (
        f"{subject} moved {price.rows_moved:,} of {certificate.rows:,} predictions, by "
        f"{difference_words(model, price.mean_move)} on average and "
        f"{difference_words(model, price.largest_move)} at most. The {name} is "
        f"{measured(with_it, spread)} with that, and {measured(without, spread)} without."
    )


def _mean_outcome(model: Model, certificate: Certificate, found: MeanOutcome) -> str:
    text = f"It applies to {found.rows:,} rows"
    if found.mean is None:
        return f"{text}."
    what, write = (
        "rate" if certificate.per_exposure else "mean",
        percentage if certificate.classes else measured,
    )
    if certificate.classes:
        what = f"share of {class_name(model, 0)}"
    text += f", where the observed {what} is {write(found.mean)}"
    if found.interval is None:
        return f"{text}. That is too little evidence to contradict it."
    low, high = map(write, found.interval)
    verb = "contradicts" if found.contradicts else "does not contradict"
    return f"{text} (95% interval: {low} to {high}). That {verb} the limit."
