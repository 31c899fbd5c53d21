"""Everything that a report says, measured once."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from nidt.evaluation.certify import Certificate, certify
from nidt.evaluation.certify.results import Flip, Gap
from nidt.evaluation.certify.sensitive import sensitive_groups
from nidt.evaluation.metrics import measure, predictions_by_name
from nidt.evaluation.rows import AuditRows, Rows
from nidt.explain.leaves import Rule
from nidt.explain.notes import Note
from nidt.explain.page import amount_text
from nidt.explain.page_notes import correction_note
from nidt.explain.plot import plot_tree
from nidt.explain.rules import Rules
from nidt.explain.scores import correction_size, formula_gives
from nidt.report import provenance
from nidt.report.privacy import FEWEST_SHOWN, redact_certificate, redact_gap
from nidt.report.tasks import Chart, Task, task_for
from nidt.wording import cell

MOST_LISTED = 20
MOST_COLUMNS = 10


@dataclass(frozen=True)
class Slice:
    """The rows of a leaf or a group. It has no figures if they are too few."""

    name: str
    rows: int
    figures: dict[str, str]


@dataclass(frozen=True)
class Card:
    slice: Slice
    conditions: list[str]
    equations: list[list[str]]  # one for each output: its left side, a number, then terms
    share: float  # of the training rows
    correction: str | None


@dataclass(frozen=True)
class Sensitive:
    name: str
    groups: list[Slice]
    withheld: int  # groups
    flip: Flip | None
    gap: Gap
    decisions: Gap | None


@dataclass(frozen=True)
class NetworkDistance:
    """How far the model's predictions lie from the network's."""

    largest: float
    typical: float  # root mean square
    relative: float | None  # the model's first score over the network's


@dataclass(frozen=True)
class PrintedPage:
    text: str
    n_numbers: int
    correction: str  # whether the page is the whole model


@dataclass(frozen=True)
class Summary:
    target: str
    estimator: str
    rows: int
    weighted: bool
    share_seen: float
    fewest_shown: int
    tree: Chart
    page: PrintedPage | None
    notes: list[Note]  # a page's are in its text
    task: Task
    scores: dict[str, dict[str, float]]
    network_distance: NetworkDistance | None
    importance: list[tuple[str, float]]
    cards: list[Card]
    certificate: Certificate
    sensitive: list[Sensitive]
    diagnostics: list[Chart]
    worst_rows: list[list[str]]  # headings first; empty unless asked for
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
) -> Summary:
    model, table, kept = rows.model, rows.table, np.asarray(rows.table.row_numbers)
    fewest = 1 if include_rows else FEWEST_SHOWN
    if len(kept) < FEWEST_SHOWN:
        raise ValueError(f"A report needs at least {FEWEST_SHOWN} rows, and X has {len(kept)} that count.")
    task = task_for(rows, level)
    certificate = certify(rows, confidence=0.95, sensitive=sensitive)
    predictions = predictions_by_name(rows)
    scores = {name: measure(rows, prediction) for name, prediction in predictions.items()}

    def slice_of(name: str, chosen: np.ndarray) -> Slice:
        count = int(chosen.sum())
        return Slice(name, count, task.describe(chosen) if count >= fewest else {})

    rules, leaf = Rules(model), model.tree.route(rows.values)
    cards = [
        Card(
            slice_of(f"Leaf {rule.leaf}", leaf == rule.leaf),
            [condition.text() for condition in rule.conditions],
            _equations(rules, rule),
            rule.share,
            correction_size(model, rule.typical_correction, 2) if model.has_correction else None,
        )
        for rule in rules.rules
    ]

    page = None if model.page is None else PrintedPage(str(rules), rules.n_numbers, correction_note(model))
    columns = []
    for name, by_predictor in certificate.sensitive.items():
        groups, labels, *_ = sensitive_groups(rows, table, name)
        slices = [slice_of(label, groups == code) for code, label in [*enumerate(labels), (-1, "(missing)")]]
        shown = [each for each in slices if each.figures]
        withheld = sum(0 < each.rows < fewest for each in slices)
        found = by_predictor["predict"]
        decisions = found.decisions and redact_gap(found.decisions, fewest)
        columns.append(Sensitive(name, shown, withheld, found.flip, redact_gap(found.gap, fewest), decisions))

    ranked = sorted(zip(model.schema.names, model.summary.importance, strict=True), key=lambda pair: -pair[1])
    listed = {name: value for name, value in settings.items() if name not in ("constraints", "memory")}
    return Summary(
        target=model.target,
        estimator=estimator,
        rows=len(kept),
        weighted=bool(np.ptp(rows.weight)),
        share_seen=certificate.share_seen,
        fewest_shown=fewest,
        tree=Chart(plot_tree(model), f"The {'page' if page else 'tree'} that predicts {model.target}"),
        page=page,
        notes=[] if page else rules.notes(),
        task=task,
        scores=scores,
        network_distance=_network_distance(rows, predictions, scores),
        importance=[(name, float(share)) for name, share in ranked[:MOST_COLUMNS] if share >= 0.005],
        cards=cards,
        certificate=redact_certificate(certificate, fewest),
        sensitive=columns,
        diagnostics=task.diagnostics(FEWEST_SHOWN),
        worst_rows=_worst_rows(rows, task, kept, leaf) if include_rows else [],
        settings={name: provenance.setting_text(value) for name, value in listed.items()}
        | {"seed used": str(model.seed)},
        versions=provenance.versions(),
        hashes={
            "Model": provenance.fingerprint(model),
            "Rows": provenance.fingerprint([rows.values, rows.target, rows.weight]),
        },
    )


def _equations(rules: Rules, rule: Rule) -> list[list[str]]:
    if (model := rules.model).page is None:
        return [[" ".join(phrases) for phrases in equation] for equation in rules.equations(rule)]
    return [
        [f"{formula_gives(model, k)}, beside the base and the curves:", amount_text(model, offset)]
        for k, offset in enumerate(rule.intercept.tolist())
    ]


def _network_distance(
    rows: Rows, predictions: dict[str, np.ndarray], scores: dict[str, dict[str, float]]
) -> NetworkDistance | None:
    if rows.model.network is None:
        return None
    distances = np.abs(predictions["Model"] - predictions["Network alone"]).max(axis=1)
    distances[distances < 1e-9 * rows.model.scale] = 0  # such a distance is only rounding
    model_score, network_score = (next(iter(scores[name].values())) for name in ("Model", "Network alone"))
    typical = float(np.average(distances**2, weights=rows.weight) ** 0.5)
    return NetworkDistance(
        float(distances.max()), typical, model_score / network_score if network_score > 0 else None
    )


def _worst_rows(rows: Rows, task: Task, numbers: np.ndarray, leaf: np.ndarray) -> list[list[str]]:
    model, prediction = rows.model, rows.predictions["predict"]
    used = [(j, column) for j, column in enumerate(model.schema.columns) if column.is_used]
    table = [["Row", "Leaf", "Outcome", "Prediction", "Values"]]
    for row in np.argsort(-model.loss.error(prediction, rows.target), kind="stable")[:MOST_LISTED]:
        cells = "; ".join(f"{column.name} = {cell(column, rows.values[row, j])}" for j, column in used)
        table.append([str(numbers[row]), str(leaf[row]), *task.outcome_and_prediction(row), cells])
    return table
