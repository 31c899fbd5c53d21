"""Everything that a report says, measured once."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nidt.evaluation.certify import Certificate, certify
from nidt.evaluation.metrics import measure_fully
from nidt.evaluation.rows import AuditRows, Rows
from nidt.explain.importances import importance_frame
from nidt.explain.rules import Rules
from nidt.explain.sentences import branch_words, class_name
from nidt.explain.typeset import value_text
from nidt.losses import ClassLoss
from nidt.report import provenance
from nidt.report.accuracy import Accuracy, accuracy_of, score_text
from nidt.report.formula_tables import formula_grids
from nidt.report.grids import Grid
from nidt.report.groups import Sensitive, sensitive_column
from nidt.report.limits import Limit, limits, total_price
from nidt.report.periods import Periods
from nidt.report.privacy import FEWEST_SHOWN
from nidt.report.readable import (
    Readable,
    correction_size,
    correction_words,
    difference_words,
    gain_words,
    readable_part,
)
from nidt.report.slices import Breakdown, Figures, Slice, Slicer
from nidt.report.tasks import Chart, Task, task_for
from nidt.report.worked import Worked, worked_example

MOST_LISTED = 20


@dataclass(frozen=True)
class Card:
    slice: Slice
    conditions: list[str]
    formula: list[Grid]  # none for a page
    share: float  # of the training rows
    correction: str | None


class Input(NamedTuple):
    column: str
    importance: float
    correction_only: bool


@dataclass(frozen=True)
class Summary:
    target: str
    rows: int
    weighted: bool
    has_class_weight: bool
    fewest_shown: int
    has_page: bool
    task: Task
    accuracy: Accuracy
    error_rates: list[Slice]  # of a classifier, by class
    correction: list[str]
    gain: str
    difference: Callable[[float], str]  # words a difference between two predictions
    inputs: list[Input]  # the most important first
    readable: Readable
    worked: Worked
    cards: list[Card]
    certificate: Certificate  # has figures for tiny groups, which only `limits` may put into words
    limits: list[Limit]
    total_price: str
    sensitive: list[Sensitive]
    period_name: str | None
    periods: Breakdown | None
    diagnostics: list[Chart]
    worst_rows: list[list[str]]  # headings first; empty unless asked for
    estimator: str
    settings: dict[str, str]
    versions: dict[str, str]
    hashes: dict[str, str]


def summarize(
    rows: AuditRows,
    *,
    estimator: str,
    settings: Mapping[str, Any],
    sensitive: Any,
    level: float,
    include_rows: bool,
    periods: Periods | None = None,
) -> Summary:
    model, kept = rows.model, np.asarray(rows.table.row_numbers)
    if len(kept) < FEWEST_SHOWN:
        raise ValueError(f"A report needs at least {FEWEST_SHOWN} rows, and X has {len(kept)} that count.")
    task, slicer = task_for(rows, level), Slicer(rows, 1 if include_rows else FEWEST_SHOWN)
    certificate = certify(rows, confidence=0.95, sensitive=sensitive)
    rules, leaf = Rules(model), model.tree.route(rows.values)
    readable = readable_part(rules)
    by_period = None
    if periods is not None:
        by_period = slicer.by(periods.codes[kept], periods.labels, partial(_period_scores, rows, task))
    listed = {name: value for name, value in settings.items() if name not in ("constraints", "memory")}
    return Summary(
        target=model.target,
        rows=len(kept),
        weighted=bool(np.ptp(rows.weight)),
        has_class_weight=settings.get("class_weight") is not None,
        fewest_shown=slicer.fewest,
        has_page=model.page is not None,
        task=task,
        accuracy=accuracy_of(rows),
        error_rates=_error_rates(slicer),
        correction=correction_words(model) if model.has_correction else [],
        gain=gain_words(model),
        difference=partial(difference_words, model),
        inputs=[Input(*line) for line in importance_frame(model)[list(Input._fields)].to_numpy().tolist()],
        readable=readable,
        worked=worked_example(rules, readable.exhibits),
        cards=_cards(rules, task, slicer, leaf),
        certificate=certificate,
        limits=limits(model, certificate, slicer.fewest),
        total_price=total_price(model, certificate, slicer.fewest),
        sensitive=[
            sensitive_column(rows, task, slicer, name, found["predict"])
            for name, found in certificate.sensitive.items()
        ],
        period_name=periods.name if periods else None,
        periods=by_period,
        diagnostics=task.diagnostics(FEWEST_SHOWN),
        worst_rows=_worst_rows(rows, task, kept, leaf) if include_rows else [],
        estimator=estimator,
        settings={name: provenance.setting_text(value) for name, value in listed.items()}
        | {"seed used": str(model.seed)},
        versions=provenance.versions(),
        hashes={
            "Model": provenance.fingerprint(model),
            "Rows": provenance.fingerprint([rows.values, rows.target, rows.weight]),
        },
    )


def _cards(rules: Rules, task: Task, slicer: Slicer, leaf: np.ndarray) -> list[Card]:
    model = rules.model
    return [
        Card(
            slicer.one(f"Leaf {rule.leaf}", np.flatnonzero(leaf == rule.leaf), task.describe),
            [branch_words(model, condition) for condition in rule.conditions],
            formula_grids(model, rule) if model.page is None else [],
            rule.share,
            correction_size(model, rule.typical_correction) if model.has_correction else None,
        )
        for rule in rules.rules
    ]


def _error_rates(slicer: Slicer) -> list[Slice]:
    model, everyone = slicer.rows.model, np.arange(len(slicer.rows.values))
    if not isinstance(model.loss, ClassLoss):
        return []
    positions = range(len(model.loss.classes))[-model.n_outputs :]
    return [
        slicer.one(class_name(model, output), everyone, partial(slicer.error_rates, positive=position))
        for output, position in enumerate(positions)
    ]


def _period_scores(rows: Rows, task: Task, chosen: np.ndarray) -> Figures:
    part = Rows(rows.model, rows.values[chosen], rows.target[chosen], rows.weight[chosen])
    scores = measure_fully(part, rows.predictions["predict"][chosen])
    return task.means(chosen) | {name: score_text(value, name) for name, value in scores.items()}


def _worst_rows(rows: Rows, task: Task, numbers: np.ndarray, leaf: np.ndarray) -> list[list[str]]:
    model, prediction = rows.model, rows.predictions["predict"]
    used = [(j, column.name) for j, column in enumerate(model.schema.columns) if column.is_used]
    table = [["Row", "Leaf", "Outcome", "Prediction", "Values"]]
    for row in np.argsort(-model.loss.error(prediction, rows.target), kind="stable")[:MOST_LISTED]:
        cells = "; ".join(f"{name} = {value_text(model, j, rows.values[row, j])}" for j, name in used)
        table.append([f"{numbers[row]:,}", str(leaf[row]), *task.outcome_and_prediction(row), cells])
    return table
