"""One prediction, step by step, read off the report's own tables. The case is made up."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from nidt.constraints.conditions import columns_in
from nidt.explain import scores
from nidt.explain.leaves import Rule
from nidt.explain.page import printed_total, printed_value
from nidt.explain.rules import Rules
from nidt.explain.sentences import branch_words, limit_sentence, prediction_name
from nidt.explain.typeset import GROUPED, decimals_for, exact, measured, percentage, value_text
from nidt.losses import ClassLoss
from nidt.model.basis import Basis
from nidt.model.curves import Line, Table
from nidt.model.expression import Indicator
from nidt.model.fitted import Model
from nidt.model.guard import applies
from nidt.model.parts import Parts
from nidt.model.terms import Level, Log, Slope
from nidt.report.formula_tables import formula_lines, starting_values
from nidt.report.grids import Grid, Row, amount_cells, amount_noun, by_output
from nidt.report.page_tables import Exhibit, input_words, point_label
from nidt.report.readable import decision_words, link_words
from nidt.wording import printable, rounded

FACTOR_DIGITS = 5
CASE_PRECISION = 0.005  # a median is rounded by up to this share of itself, and of its column's range


@dataclass(frozen=True)
class Step:
    label: str
    amounts: np.ndarray  # on the scale on which they add
    details: list[str] = field(default_factory=list)
    is_printed: bool = False  # if so, the amounts stand in a table as they are


@dataclass(frozen=True)
class Worked:
    case: dict[str, str]  # the columns that the steps read
    grids: list[Grid]
    prediction: np.ndarray
    conclusion: str


def typical_case(model: Model) -> np.ndarray:
    """One encoded row of rounded medians and commonest levels."""
    summary, row = model.columns, model.columns.typical.copy()
    for j, column in enumerate(model.schema.columns):
        if column.kind == "number":
            row[j] = rounded(row[j], CASE_PRECISION * min(abs(row[j]), summary.high[j] - summary.low[j]))
        elif column.kind == "date" and summary.high[j] - summary.low[j] > 1 / CASE_PRECISION:
            row[j] = np.floor(row[j])
    return row[None]


def worked_example(rules: Rules, exhibits: list[Exhibit]) -> Worked:
    model, row = rules.model, typical_case(rules.model)
    is_corrected = model.has_correction and model.embedder is None  # an embedder reads only real tables
    parts = model.parts(row, formula_only=not is_corrected)
    rule = rules[int(parts.leaf[0])]
    served = [each for each in exhibits if model.tree.leaves_under(each.curve.curve.node)[rule.leaf]]
    steps = list(
        _formula_steps(model, rule, row) if model.page is None else _page_steps(rules, rule, served, row)
    )
    if is_corrected:
        note = "This comes from the neural network, and cannot be read off any table."
        steps.append(Step("Neural correction", (parts.score - parts.formula)[0], [note]))
    conclusion = _conclusion(model, parts.prediction[0])
    if model.has_correction and not is_corrected:
        conclusion += " This leaves out the neural correction, which needs a real row."
    case = {
        printable(model.schema.names[j]): value_text(model, j, row[0, j]) for j in _columns_read(rule, served)
    }
    return Worked(
        case,
        _grids(model, steps, parts.score[0], list(_results(model, parts, row))),
        parts.prediction[0],
        conclusion,
    )


def _columns_read(rule: Rule, served: list[Exhibit]) -> list[int]:
    model = rule.model
    names = [branch.column.name for branch in rule.conditions]
    names += [name for _, condition in model.guard.bounds if condition for name in columns_in(condition)]
    return sorted(
        {*map(model.schema.position, names), *model.guard.columns}
        | {j for each in served for j in each.curve.curve.columns}
        | {j for each in rule.formula_terms for j in each.term.columns}
    )


def _page_steps(rules: Rules, rule: Rule, served: list[Exhibit], row: np.ndarray) -> Iterator[Step]:
    model = rule.model
    assert model.page is not None
    yield Step("Base", model.page.base, is_printed=True)
    yield from (_table_step(model, each, row) for each in served if not each.conditions)
    for unlisted in (each for each in rules.curves if not each.entries):
        if (amounts := unlisted.curve.at(row)[0]).any():
            yield Step(f"{unlisted.name} is a rare level", amounts, is_printed=True)
    if rule.conditions or rule.intercept.any():
        yield Step(f"Leaf {rule.leaf}", rule.intercept, _path(rule), is_printed=True)
    yield from (_table_step(model, each, row) for each in served if each.conditions)
    if (j := model.schema.offset) is not None:
        yield Step(
            f"{printable(model.schema.names[j])} is {value_text(model, j, row[0, j])}", row[0, j : j + 1]
        )


def _table_step(model: Model, exhibit: Exhibit, row: np.ndarray) -> Step:
    curve, details = exhibit.curve.curve, []
    amounts, value = curve.at(row)[0], value_text(model, curve.columns[0], row[0, curve.columns[0]])
    if isinstance(curve, Line) and not (curve.missing is not None and curve.is_missing(row)[0]):
        position = float(curve.parts(row).sum())
        if curve.is_composite:
            decimals = decimals_for(float(np.diff(curve.knots).min(initial=np.abs(curve.knots).max())), 4)
            value, details = exact(round(position, decimals)), _sum_details(model, curve, row, decimals)
        details += _reading(model, exhibit, curve.knots, position)
    elif isinstance(curve, Table):  # spelt as the table spells it
        keys = {
            code: key
            for each in exhibit.curve.entries
            for code, key in zip(each.codes, each.keys, strict=True)
        }
        value = keys.get(int(curve.slots(row)[0]), value)
    is_printed = any((entry.amounts == amounts).all() for entry in exhibit.curve.entries)
    return Step(f"Table {exhibit.number}: {exhibit.name} is {value}", amounts, details, is_printed)


def _sum_details(model: Model, line: Line, row: np.ndarray, decimals: int) -> list[str]:
    values = Basis.unscaled(line.inputs).expand(row)[0].tolist()
    return [
        f"{input_words(model, term)}: {_input_text(model, term, value)} {GROUPED.times} {exact(weight)} = "
        + exact(round(value * weight, decimals))
        for term, value, weight in zip(line.inputs, values, line.weights.tolist(), strict=True)
    ]


def _input_text(model: Model, term: Slope | Level, value: float) -> str:
    if isinstance(term, Level | Log) or model.schema.columns[term.column].kind != "number":
        return _short(value, 7)
    return value_text(model, term.column, round(value, decimals_for(abs(value), 7)))


def _reading(model: Model, exhibit: Exhibit, knots: np.ndarray, position: float) -> list[str]:
    def point(index: int) -> str:
        return point_label(model, exhibit.curve, float(knots[index]))

    if position in knots:
        return []
    after = int(np.searchsorted(knots, position))
    if after in (0, len(knots)):
        return [f"That is beyond the end of the table, so it counts as {point(min(after, len(knots) - 1))}."]
    way = (position - knots[after - 1]) / (knots[after] - knots[after - 1])
    return [f"That is {percentage(way)} of the way from {point(after - 1)} to {point(after)}."]


def _formula_steps(model: Model, rule: Rule, row: np.ndarray) -> Iterator[Step]:
    start = np.array(starting_values(rule))
    amounts = np.log(start) if model.loss.link == "log" else start
    yield Step(f"Leaf {rule.leaf} starts from", amounts, _path(rule), is_printed=True)
    values = Basis.unscaled(each.term for each in rule.terms).expand(row)[0].tolist()
    value_of = {each.expression: value for each, value in zip(rule.terms, values, strict=True)}
    for line in formula_lines(rule):
        units = (value_of[line.expression] - line.origin) / line.unit
        if not isinstance(line.expression, Indicator):
            sign = "to the power of" if model.loss.link == "log" else GROUPED.times
            each = exact(printed_value(model, line.amounts[0])) if model.n_outputs == 1 else "Each amount"
            yield Step(line.words(model), units * line.amounts, [f"{each} {sign} {_short(units, 7)}"])
        elif units:
            yield Step(line.words(model), line.amounts, is_printed=True)
    for term in rule.terms:
        if not term.term.in_formula and value_of[term.expression]:
            yield Step(f"{printable(model.schema.names[term.term.columns[0]])} is rare", term.coefficient)


def _path(rule: Rule) -> list[str]:
    conditions = [branch_words(rule.model, branch) for branch in rule.conditions]
    return [f"The case is in this leaf because {'; and '.join(conditions)}."] if conditions else []


def _grids(model: Model, steps: list[Step], score: np.ndarray, results: list[Row]) -> list[Grid]:
    totals, rows = np.cumsum([step.amounts for step in steps], axis=0), []
    totals[-1] = score  # a plain tree's printed numbers are rounded, and the last line must not show that
    for index, (step, total) in enumerate(zip(steps, totals, strict=True)):
        cells = amount_cells(model, step.amounts if step.is_printed else _rounded(model, step.amounts))
        if index == 0:
            cells = _totals(model, step.amounts)
        if model.n_outputs == 1:
            cells += _totals(model, _rounded(model, total) if index else step.amounts)
        rows.append(Row(step.label, cells, details=step.details))
    if model.n_outputs > 1:
        total_row = Row("Total", _totals(model, _rounded(model, totals[-1])), is_total=True)
        return by_output(model, "Step", [*rows, total_row, *results])
    return [Grid(["Step", amount_noun(model).capitalize(), "So far"], rows + results)]


def _results(model: Model, parts: Parts, row: np.ndarray) -> Iterator[Row]:
    """From the total to the prediction."""

    def result(label: str, prediction: np.ndarray, details: list[str], is_total: bool = False) -> Row:
        cells = [_prediction_text(model, each) for each in prediction[0].tolist()]
        return Row(label, cells if model.n_outputs > 1 else ["", *cells], is_total=is_total, details=details)

    guard, link = model.guard, [link_words(model)] if link_words(model) else []
    if link and (guard.flips or guard.bounds):
        yield result("Probability" if scores.classes(model) else "Squared", parts.unguarded, link)
        link = []
    if guard.flips:
        details = [limit_sentence(model, each) for each in guard.flips]
        outcome = _effect(model, parts.unguarded, parts.after_flips)
        yield result(f"Limits on one column's effect: {outcome}", parts.after_flips, details)
    if guard.bounds:
        details = [
            limit_sentence(model, bound)
            for bound, condition in guard.bounds
            if condition is None or applies(bound, guard.truth(condition, row)).all()
        ]
        outcome = _effect(model, parts.after_flips, parts.prediction)
        yield result(
            f"Bounds: {outcome}", parts.prediction, details or ["No bound's condition fits this case."]
        )
    yield result(
        "Probability" if model.n_outputs > 1 else "Prediction", parts.prediction, link, is_total=True
    )


def _effect(model: Model, before: np.ndarray, after: np.ndarray) -> str:
    if np.abs(after - before).max() <= 2 * model.guard.tolerance:
        return "no change"
    if model.n_outputs > 1:
        return "adjusted"
    return "raised" if after[0, 0] > before[0, 0] else "lowered"


def _conclusion(model: Model, prediction: np.ndarray) -> str:
    loss = model.loss
    text = f"The {prediction_name(model)} is {_prediction_text(model, float(prediction[0]))}."
    if not isinstance(loss, ClassLoss):
        return text
    decided = scores.classes(model)[loss.decide(prediction[None])[0]].strip('"')
    decision = f'{decision_words(model)} So this case is decided as "{decided}".'
    return f"{text} {decision}" if loss.is_binary else decision


def _prediction_text(model: Model, value: float) -> str:
    if scores.classes(model):
        return percentage(value)
    if model.loss.link == "identity":
        return exact(float(_rounded(model, np.array(value))))
    return _short(value, FACTOR_DIGITS) if model.loss.link == "log" else measured(value)


def _rounded(model: Model, amounts: np.ndarray) -> np.ndarray:
    if model.points is not None:
        return amounts
    if model.loss.link == "log":
        return np.log([round(each, decimals_for(each, FACTOR_DIGITS)) for each in np.exp(amounts).tolist()])
    return amounts.round(decimals_for(model.scale, 4))


def _totals(model: Model, amounts: np.ndarray) -> list[str]:
    return [exact(printed_total(model, amount)) for amount in amounts.tolist()]


def _short(value: float, digits: int) -> str:
    return exact(round(value, decimals_for(abs(value), digits)))
