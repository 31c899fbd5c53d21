"""Monitoring's findings in words."""

from collections.abc import Iterator

from nidt.evaluation.layout import aligned, paragraph
from nidt.evaluation.metrics import figure
from nidt.evaluation.monitor.results import Accuracy, Findings, Gap, Rate
from nidt.wording import percent, rough

MOST_COLUMNS, MOST_LEAVES, MOST_GROUPS = 15, 8, 8


def describe(found: Findings) -> str:
    count, rows = len(found.alerts), f"{found.rows:,} row{'' if found.rows == 1 else 's'}"
    verdict = f"No alert in {rows}: no difference from training is both beyond chance and material."
    if count:
        verdict = f"{count} alert{'' if count == 1 else 's'} in {rows}."
    sections = [
        [verdict, *(paragraph(alert, bullet=True) for alert in found.alerts)],
        _stability(found),
        _leaves(found),
        map(_gap, found.gaps),
        _accuracy(found.accuracy) if found.accuracy else (),
        map(paragraph, found.notes),
    ]
    return "\n\n".join(filter(None, map("\n".join, sections)))


def _stability(found: Findings) -> Iterator[str]:
    n_columns = sum(each.kind == "column" for each in found.stability)
    n_alerts = sum(each.kind == "column" and bool(each.alerts) for each in found.stability)
    n_left_out = max(n_columns - max(MOST_COLUMNS, n_alerts), 0)
    lines = [
        [
            each.name if each.kind == "column" else f"({each.name})",
            "" if each.psi is None else f"{each.psi:.3f}",
            "" if each.effect is None else ("+" if each.effect > 0 else "") + rough(each.effect, 2),
            *map(_rate, (each.blank, each.unseen, each.out_of_range)),
            "alert" if each.alerts else "",
        ]
        for each in found.stability[: len(found.stability) - n_left_out]
    ]
    yield aligned(["", "PSI", "Effect", "Blank", "Unseen", "Out of range", ""], lines)
    if n_left_out:
        yield f"and {n_left_out:,} more with less effect and no alert."
    yield paragraph(
        "PSI is the population stability index: under 0.1 is stable. Effect is how far a column moves the "
        f"mean prediction, in {found.effect_unit}. Expected rates are in brackets."
    )


def _rate(rate: Rate | None) -> str:
    if rate is None:
        return ""
    return percent(rate.observed) + (f" ({percent(rate.expected)})" if rate.expected else "")


def _leaves(found: Findings) -> Iterator[str]:
    if len(found.leaves) > 1 and found.rows > found.undecided:
        moves = [abs(each.observed - (each.expected or 0.0)) for each in found.leaves]
        shown = sorted(sorted(range(len(moves)), key=lambda leaf: -moves[leaf])[:MOST_LEAVES])
        shares = ", ".join(f"leaf {leaf} {_rate(found.leaves[leaf])}" for leaf in shown)
        title = "Leaf shares" if len(shown) == len(moves) else "The leaf shares that moved most"
        yield paragraph(f"{title}: {shares}.")


def _gap(gap: Gap) -> str:
    groups = sorted(gap.groups, key=lambda each: each.mean)
    if len(groups) > MOST_GROUPS:
        groups = groups[: MOST_GROUPS // 2] + groups[-MOST_GROUPS // 2 :]
    means = "; ".join(f"{each.name} {figure(each.mean)} ({each.rows:,} rows)" for each in groups)
    limit = "" if gap.limit is None else f", with a limit of {rough(gap.limit)}"
    return paragraph(f"By {gap.name}, mean {gap.measure} differ by {figure(gap.observed)}{limit}: {means}.")


def _accuracy(accuracy: Accuracy) -> Iterator[str]:
    scores = ", ".join(f"{name} {figure(value)}" for name, value in accuracy.scores.items())
    yield paragraph(f"On the {accuracy.rows:,} rows with outcomes: {scores}.")
    bands = [(each.output, each) for each in accuracy.means]
    if len(bands) == 1:
        numbered = [(f"band {each.number}", each) for each in accuracy.calibration]
        bands = [*(numbered if len(numbered) > 1 else ()), ("all", accuracy.means[0])]
    lines = [[name, f"{each.rows:,}", figure(each.predicted), figure(each.actual)] for name, each in bands]
    yield aligned(["Calibration", "Rows", "Predicted", "Actual"], lines)
