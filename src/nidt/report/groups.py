"""Errors by the groups of each sensitive column."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from nidt.evaluation.certify.results import Disparity
from nidt.evaluation.certify.sensitive import sensitive_groups
from nidt.evaluation.rows import AuditRows
from nidt.explain.sentences import class_name
from nidt.losses import ClassLoss
from nidt.report.privacy import redact_gap
from nidt.report.readable import difference_words
from nidt.report.slices import WITHHELD, Breakdown, Figures, Rate, Slicer
from nidt.report.tasks import Task
from nidt.wording import printable


@dataclass(frozen=True)
class Sensitive:
    name: str
    groups: Breakdown
    by_class: dict[str, Breakdown]  # with many classes, the error rates of each against the rest
    notes: list[str]


def sensitive_column(rows: AuditRows, task: Task, slicer: Slicer, name: str, found: Disparity) -> Sensitive:
    model, (codes, labels, *_) = rows.model, sensitive_groups(rows, rows.table, name)
    is_binary = isinstance(model.loss, ClassLoss) and model.loss.is_binary

    def describe(chosen: np.ndarray) -> Figures:
        rates = slicer.error_rates(chosen, 1) if is_binary else {}
        figures = task.describe(chosen)
        if any(isinstance(rate, Rate) and rate.text == WITHHELD for rate in rates.values()):
            # With the other rate, the share decided or the accuracy would give the withheld one exactly.
            figures |= {name: WITHHELD for name in figures if name.startswith(("Decided", "Accuracy"))}
        return rates | figures

    by_class = {
        class_name(model, k): slicer.by(codes, labels, partial(slicer.error_rates, positive=k))
        for k in range(model.n_outputs if model.n_outputs > 1 else 0)
    }
    notes = list(_notes(rows, name, found, slicer.fewest))
    return Sensitive(name, slicer.by(codes, labels, describe), by_class, notes)


def _notes(rows: AuditRows, name: str, found: Disparity, fewest: int) -> Iterator[str]:
    size, gap = partial(difference_words, rows.model), redact_gap(found.gap, fewest)
    if len(gap.groups) > 1 and found.decisions:
        decisions = redact_gap(found.decisions, fewest)
        yield (
            f'The named groups\' mean probabilities of "{printable(str(gap.label))}" differ by up to '
            f"{size(gap.observed)}, and their true shares of it by up to {size(gap.outcomes)}. Their shares "
            f'decided as "{printable(str(decisions.label))}" differ by up to {size(decisions.observed)}.'
        )
    elif len(gap.groups) > 1:
        yield (
            f"The named groups' mean predictions differ by up to {size(gap.observed)}, "
            f"and their mean outcomes by up to {size(gap.outcomes)}."
        )
    if flip := found.flip:
        what = "probability" if found.decisions else "prediction"
        sampled = f" in {flip.rows:,} sampled rows" if flip.rows < len(rows.values) else ""
        effect = f"a {what} by {size(flip.mean)} on average and {size(flip.largest)} at most"
        yield f"Changing this column alone moves {effect if flip.largest else f'no {what}'}{sampled}."
        if flip.largest:
            yield "For each row, that is the distance between the groups that give it the most and the least."
        if any(each.name == name and each.kind == "number" for each in rows.model.schema.columns):
            yield "Only each group's middle value was tried, so other values may move it more."
