"""A certificate in words."""

import textwrap
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import TypeVar

from typing_extensions import assert_never

from nidt.evaluation.certify.means import FEWEST_ROWS
from nidt.evaluation.certify.results import Audit, Check, Disparity, Finding, Gap, MeanOutcome, Price
from nidt.evaluation.layout import aligned
from nidt.evaluation.rows import Predictor
from nidt.losses import LOSS_BY_TAG
from nidt.wording import printable, rough

WIDTH = 100
MOST_LISTED = 12
T = TypeVar("T")

PROOFS = {
    "guard": "The guard enforces it as the last step of every prediction.",
    "structure": "With the other columns held fixed, the column enters only through terms of the right sign.",
}
DOUBTS = {
    "training_rows": "These are training rows, which are no evidence about new ones.",
    "too_few_rows": "There are too few rows for a bound.",
    "absent_groups": "Some groups are absent from these rows.",
    "wide_interval": "The limit lies inside the interval.",
    "structure": "The model's structure does not prove it.",
}
FLAWS = {
    "split": "The tree splits on the column.",
    "network_input": "The network reads the column freely.",
    "undeclared": "A part of the network does not declare which columns it reads.",
    "term_sign": "A leaf has a term of the wrong sign.",
    "slope_sign": "The network's monotone part has the wrong sign.",
    "curve_direction": "A curve of the page can move the wrong way.",
    "codes": "The page counts some values of the column as missing, and they need not keep the order.",
    "page_weight": "The neural correction gives the page a negative weight.",
    "condition": "A bound's condition can make the prediction step the wrong way.",
}


def describe(audit: Audit) -> str:
    blocks = [
        _head(audit),
        *(_finding(audit, finding) for finding in audit.findings),
        _whole_guard(audit),
        *(_sensitive(audit, name, each) for name, each in audit.sensitive.items()),
    ]
    return "\n\n".join("\n".join(lines) for lines in blocks)


def _head(audit: Audit) -> Iterator[str]:
    tally = Counter(finding.verdict for finding in audit.findings)
    summary = ", ".join(f"{count} {verdict}" for verdict, count in tally.items()) or "no constraints"
    yield f"Certificate for {printable(audit.target)} on {audit.rows:,} rows: {summary}."
    if audit.threshold is not None:
        yield _wrap(
            f"Predictions are the probability of {audit.classes[1]!r}, which is the decision above "
            f"{audit.threshold:.10g}.",
            indent="",
        )
    elif audit.classes:
        yield "Predictions are probabilities, and each gap is that of the class where it is widest."
    elif audit.per_exposure:
        yield "Predictions and outcomes are rates per unit of exposure, and means are weighted by exposure."
    if audit.share_seen:
        share = "all" if audit.share_seen == 1 else f"about {audit.share_seen:.0%}"
        yield f"The model trained on {share} of these rows, so errors and gaps may be larger on new ones."
    if not audit.guarded:
        yield "The model has guard=False, so its constraints are checked on these rows only."
    if not audit.has_correction:
        yield "The formulas are the whole model, so predict and predict_formula are the same."


def _headline(audit: Audit, finding: Finding) -> str:
    match finding.verdict:
        case "proved":
            return "PROVED for every input"
        case "supported":
            return f"SUPPORTED on these rows at {_confidence(audit)} confidence"
        case "inconclusive" | "violated":
            return finding.verdict.upper()
        case _:
            assert_never(finding.verdict)


def _finding(audit: Audit, finding: Finding) -> Iterator[str]:
    yield printable(str(finding.constraint))
    yield f"  {_headline(audit, finding)}"
    for name, codes in finding.exempt.items():
        yield _wrap(f"The special codes of {printable(name)} lie outside it: {'; '.join(codes)}.")
    checks = _shown(audit, finding.checks)
    texts = {label: " ".join(_evidence(audit, check)) for label, check in checks.items()}
    if len(texts) > 1 and len(set(texts.values())) == 1:
        texts = {"predict and predict_formula: ": next(iter(texts.values()))}
    yield from (_wrap(label + text) for label, text in texts.items())
    for label, price in _shown(audit, finding.prices).items():
        yield _wrap(label + _price(audit, price))
    if outcomes := finding.outcomes:
        yield _wrap(
            f"It applies to {outcomes.rows:,} rows; "
            f"the true outcome contradicts it in {outcomes.contradicting:,}."
        )
    if finding.mean_outcome:
        yield _wrap(_mean_outcome(audit, finding.mean_outcome))
    if gap := finding.checks["predict"].gap:
        differ = f"The groups' true outcomes differ by up to {rough(gap.outcomes)}. "
        if text := (differ if gap.among == "all" else "") + _left_out(gap):
            yield _wrap(text)


def _mean_outcome(audit: Audit, found: MeanOutcome) -> str:
    text = f"It applies to {found.rows:,} rows"
    if found.mean is None:
        return f"{text}."
    what = "rate" if audit.per_exposure else "mean"
    what = f"share of {audit.classes[1]!r}" if audit.classes else what
    text += f", where the observed {what} is {rough(found.mean)}"
    if found.interval is None:
        return f"{text}. That is too little evidence to contradict it."
    low, high = map(rough, found.interval)
    verb = "contradicts" if found.contradicts else "does not contradict"
    return f"{text} ({low} to {high} at {_confidence(audit)} confidence). That {verb} it."


def _evidence(audit: Audit, check: Check) -> Iterator[str]:
    if check.proof:
        yield PROOFS[check.proof]
    if trial := check.trial:
        copies = f" and {trial.copies:,} scrambled copies" if trial.copies else ""
        result = f"{trial.broken:,} broke it, by up to {rough(trial.worst_excess)}"
        yield f"Tried on {trial.rows:,} rows{copies}: {result if trial.broken else 'none broke it'}."
    if check.broken_share_at_most is not None:
        yield f"Up to {rough(100 * check.broken_share_at_most, 2)}% of such rows could still break it."
    if check.gap:
        yield f"Group gap {_gap(audit, check.gap)}."
    yield from (DOUBTS[doubt] for doubt in check.doubts)
    yield from (FLAWS[flaw] for flaw in check.flaws)
    if check.beside:
        yield f"Not limited: the gap {_gap(audit, check.beside)}."


def _whole_guard(audit: Audit) -> Iterator[str]:
    yield "The whole model"
    for label, price in _shown(audit, audit.prices).items():
        yield _wrap(label + _price(audit, price))


def _price(audit: Audit, price: Price) -> str:
    error = f"{_measure(audit)} {_error(audit, price.error_with)}"
    if not price.rows_moved:
        return f"The guard moved no rows; {error}."
    return (
        f"The guard moved {price.rows_moved:,} of {audit.rows:,} rows, by {rough(price.mean_move)} on "
        f"average and {rough(price.largest_move)} at most; {error} with it and "
        f"{_error(audit, price.error_without)} without."
    )


def _sensitive(audit: Audit, name: str, found: Mapping[Predictor, Disparity]) -> Iterator[str]:
    yield f"Sensitive column {printable(name)}"
    for label, each in _shown(audit, found).items():
        flip = "unknown, since your own embedder reads the table"
        if each.flip:
            flip = f"{rough(each.flip.mean)} on average and {rough(each.flip.largest)} at most"
            if each.flip.rows < audit.rows:
                flip += f" in {each.flip.rows:,} sampled rows"
        gaps = " ".join(f"Group gap {_gap(audit, gap)}." for gap in (each.gap, each.decisions) if gap)
        yield _wrap(f"{label}Flip gap {flip}. {gaps}")
    gap, decisions = found["predict"].gap, found["predict"].decisions
    means = {
        f"probability of {gap.label!r}" if decisions else "mean prediction": [
            group.mean_prediction for group in gap.groups
        ],
        f"truly {gap.label!r}" if decisions else "mean outcome": [group.mean_outcome for group in gap.groups],
    }
    if decisions:
        means[f"decided {decisions.label!r}"] = [group.mean_prediction for group in decisions.groups]
    table = [["group", "rows", *means, _measure(audit)]]
    for group, *row in zip(gap.groups, *means.values(), strict=True):
        cells = (rough(mean, 4) for mean in row)
        table.append([printable(group.name), f"{group.rows:,}", *cells, _error(audit, group.error)])
    yield from textwrap.indent(aligned(table[0], table[1:]), "    ").splitlines()
    if note := _left_out(gap):
        yield _wrap(note)


def _gap(audit: Audit, gap: Gap) -> str:
    ends = (
        f"at least {rough(gap.lower)}" if gap.upper is None else f"{rough(gap.lower)} to {rough(gap.upper)}"
    )
    what = ""
    if gap.label is not None:
        what = "in decisions" if gap.on == "decisions" else "in mean probability"
        if audit.threshold is None:
            what += f" for {gap.label!r}"
        if gap.among == "positives":
            what += f" among the truly {gap.label!r}"
        what += " is "
    return f"{what}{rough(gap.observed)} ({ends} at {_confidence(audit)} confidence)"


def _left_out(gap: Gap) -> str:
    lists = {
        f"Under {FEWEST_ROWS} rows, allowing for weights and copies": [
            group.name for group in gap.groups if group.small
        ],
        "Absent": _shortened(gap.absent),
    }
    notes = [f"{label}: {printable('; '.join(names))}." for label, names in lists.items() if names]
    if gap.ungrouped:
        notes.append(f"Rows in no group, for a missing value: {gap.ungrouped:,}.")
    return " ".join(notes)


def _shortened(names: Sequence[str]) -> list[str]:
    if len(names) <= MOST_LISTED:
        return list(names)
    return [*names[: MOST_LISTED - 1], f"{len(names) - MOST_LISTED + 1:,} more"]


def _shown(audit: Audit, figures: Mapping[Predictor, T]) -> dict[str, T]:
    """Figures by the label that they are printed with."""
    if audit.has_correction:
        return {f"{predictor}: ": each for predictor, each in figures.items()}
    return {"": figures["predict"]} if figures else {}


def _measure(audit: Audit) -> str:
    return "RMSE" if LOSS_BY_TAG[audit.loss].has_squared_error else audit.error_name


def _error(audit: Audit, mean_loss: float) -> str:
    return rough(mean_loss**0.5 if LOSS_BY_TAG[audit.loss].has_squared_error else mean_loss, 4)


def _confidence(audit: Audit) -> str:
    return f"{100 * audit.confidence:.10g}%"


def _wrap(text: str, indent: str = "  ") -> str:
    return textwrap.fill(
        text, WIDTH, initial_indent=indent, subsequent_indent=indent * 2, break_on_hyphens=False
    )
