"""A plain tree's formulas as tables, with a line for each term."""

import math
from dataclasses import dataclass

import numpy as np

from nidt.data.schema import MIN_LEVEL_ROWS
from nidt.explain.formulas import Lookup, Multiple, PrintedTerm, printed_formula
from nidt.explain.leaves import Rule
from nidt.explain.notation import is_pooled, label
from nidt.explain.rules import Rules
from nidt.explain.sentences import listed
from nidt.explain.typeset import GROUPED, exact, value_text
from nidt.model.expression import Clamped, Expression, HasLevel, Indicator, walk
from nidt.model.fitted import Model
from nidt.report.grids import MOST_BASE_LEVELS, Grid, Row, amount_cells, by_output
from nidt.wording import level, level_names, printable


@dataclass(frozen=True)
class FormulaLine:
    """A term of a leaf's formula. It gives `amounts` for each `unit` by which its value exceeds `origin`."""

    expression: Expression
    amounts: np.ndarray  # as printed, but on the scale on which they add
    origin: float = 0.0
    unit: float = 1.0

    def words(self, model: Model) -> str:
        expression = self.expression
        if isinstance(expression, Indicator):
            return label(model, expression, GROUPED)
        name, origin = label(model, expression, GROUPED), exact(self.origin)
        if isinstance(expression, Clamped):
            column = model.schema.columns[expression.column]
            name, origin = printable(column.name), value_text(model, expression.column, self.origin)
            if column.kind == "date":
                days = "day" if self.unit == 1 else f"{exact(self.unit)} days"
                return f"{name}, for each {days} after {origin}"
        each = f"{name}, for each {exact(self.unit)}"
        return f"{each} above {origin}" if self.origin else each


def formula_lines(rule: Rule) -> list[FormulaLine]:
    lines: dict[Expression, FormulaLine] = {}
    for output, formula in enumerate(rule.formulas):
        for term in formula.terms:
            for expression, amount, origin, unit in _parts(term):
                blank = FormulaLine(expression, np.zeros(len(rule.formulas)), origin, unit)
                lines.setdefault(expression, blank).amounts[output] = amount
    return sorted(lines.values(), key=lambda line: _column_of(line.expression))


def starting_values(rule: Rule) -> list[float]:
    return [formula.constant for formula in rule.formulas]


def formula_grids(model: Model, rule: Rule) -> list[Grid]:
    rows, lines = [Row("Start from", list(map(exact, starting_values(rule))))], formula_lines(rule)
    for j in dict.fromkeys(_column_of(line.expression) for line in lines):
        own = [line for line in lines if _column_of(line.expression) == j]
        rows += [Row(line.words(model), amount_cells(model, line.amounts)) for line in own]
        nothing = amount_cells(model, np.zeros(model.n_outputs))
        rows += [Row(words, nothing, is_base=True) for words in _base_levels(model, j, own)]
    for each in (each for each in rule.terms if not each.term.in_formula):
        printed = np.array([printed_formula(model, amount, (), 0).constant for amount in each.coefficient])
        amounts = np.log(printed) if model.loss.link == "log" else printed
        rows.append(Row(_unseen_words(model, each.term.columns[0]), amount_cells(model, amounts)))
    return by_output(model, "Term", rows)


def rare_level_notes(rules: Rules) -> list[str]:
    model, notes = rules.model, []
    parts = (part for rule in rules.rules for each in rule.formula_terms for part in walk(each.expression))
    for test in dict.fromkeys(part for part in parts if isinstance(part, HasLevel)):
        common = level_names(model.schema.columns[test.column])[: test.codes.start]
        if common and is_pooled(model, test):
            names = listed(["missing", *map(level, sorted(common))], "or")
            notes.append(f"{label(model, test)} unless it is {names}.")
    return notes


def _parts(term: PrintedTerm) -> list[tuple[Expression, float, float, float]]:
    """The fields of `FormulaLine`, for one output."""
    if isinstance(term, Lookup):
        return [(test, math.log(each) if term.multiplies else each, 0.0, 1.0) for test, each in term.entries]
    if isinstance(term, Multiple):
        return [(term.expression, term.coefficient, 0.0, 1.0)]
    if isinstance(term.expression, Indicator):
        return [(term.expression, math.log(term.base), 0.0, 1.0)]
    return [(term.expression, math.log(term.base), term.origin, term.unit)]


def _column_of(expression: Expression) -> int:
    return next(part.column for part in walk(expression) if isinstance(part, Clamped | Indicator))


def _base_levels(model: Model, j: int, lines: list[FormulaLine]) -> list[str]:
    column = model.schema.columns[j]
    if column.kind != "category":
        return []
    named = {
        code for line in lines if isinstance(line.expression, HasLevel) for code in line.expression.codes
    }
    rest = sorted(level(name) for code, name in enumerate(level_names(column)) if code not in named)
    names = ["any other level"] if len(rest) > MOST_BASE_LEVELS else rest
    return [f"{printable(column.name)} is {name}" for name in names]


def _unseen_words(model: Model, j: int) -> str:
    words = f"{printable(model.schema.names[j])} is a level unseen in training"
    is_shared = model.columns.high[j] == len(model.schema.columns[j].levels)
    return f"{words}, or seen in under {MIN_LEVEL_ROWS} rows" if is_shared else words
