"""The notes under the rules: what their signs mean, and what they leave out of the formulas."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from nidt.data.schema import MIN_LEVEL_ROWS
from nidt.explain import scores
from nidt.explain.branches import Branch
from nidt.explain.formulas import PRECISION, Lookup, printed_formula
from nidt.explain.leaves import Rule
from nidt.explain.notation import is_pooled, label
from nidt.model.expression import Clamped, HasLevel, Indicator, walk
from nidt.model.fitted import Model
from nidt.wording import cell, level_names, number, one_of, printable


class Note(NamedTuple):
    text: str
    is_detail: bool = False  # if so, it is an item under the note before


def all_notes(model: Model, rules: Sequence[Rule]) -> list[Note]:
    return [
        *map(Note, legend(model, rules)),
        *_column_notes(model, rules),
        *_pooled_notes(model, rules),
        *_unseen_notes(model, rules),
        *_last_steps(model),
    ]


def legend(model: Model, rules: Sequence[Rule]) -> list[str]:
    """What the signs in the formulas mean, and how their result becomes a prediction."""
    notes = scores.notes(model)
    if scores.lists_shares(model):
        notes.insert(1, "A class that a leaf does not list has probability 0.")
    terms = [term for rule in rules for formula in rule.formulas for term in formula.terms]
    spelt_out = (part for term in terms if not isinstance(term, Lookup) for part in walk(term.expression))
    if any(isinstance(part, Indicator) for part in spelt_out):
        notes.append("[...] counts as 1 where it is true and 0 elsewhere.")
    if any(isinstance(term, Lookup) for term in terms):
        neutral = 1 if model.loss.link == "log" else 0
        notes.append(f"column {{...}} is the number listed for the row's value, or {neutral} if none is.")
    return notes + split_legend([each for rule in rules for each in rule.conditions])


def split_legend(branches: Sequence[Branch]) -> list[str]:
    """Where the splits send a value that training never met."""
    notes = []
    stand_ins = dict.fromkeys(
        f"{printable(each.column.name)} is {cell(each.column, each.stand_in)}"
        for each in branches
        if each.stand_in is not None
    )
    if stand_ins:
        notes.append(f"Splits count a value unseen in training as: {'; '.join(stand_ins)}.")
    if any(each.mentions_other for each in branches):
        notes.append('"other" is any value unseen in training.')
    return notes


def _column_notes(model: Model, rules: Sequence[Rule]) -> Iterator[Note]:
    """Each column's range in the formulas, and what a missing value counts as."""
    steepest: dict[int, float] = {}
    for each in (each for rule in rules for each in rule.formula_terms):
        for j in (part.column for part in walk(each.expression) if isinstance(part, Clamped)):
            steepest[j] = max(steepest.get(j, 0.0), float(np.abs(each.coefficient).max()))
    split_on = set(model.tree.column[~model.tree.is_leaf].tolist())
    listed = sorted(steepest.keys() | {j for j in split_on if not model.columns.had_missing[j]})
    if steepest:
        yield Note("Formulas count a value outside its range as the nearer end.")
    elif listed:
        yield Note("These columns had few or no missing values in training:")
    yield from (Note(_column_note(model, j, steepest.get(j)), is_detail=True) for j in listed)
    if any(model.schema.columns[j].kind == "date" for j in steepest):
        yield Note("days() counts the days since 1970-01-01.")


def _column_note(model: Model, j: int, steepest: float | None) -> str:
    column, summary, tree = model.schema.columns[j], model.columns, model.tree
    typical, low, high = float(summary.typical[j]), float(summary.low[j]), float(summary.high[j])
    tolerance, span = 0.005 * abs(typical), ""
    if steepest is not None:
        tolerance = min(PRECISION * model.scale / steepest, 1e-3 * (high - low))
        span = f"{cell(column, low, tolerance)} to {cell(column, high, tolerance)}; "
    # The printed stand-in for a missing value must take the same branches as the exact one.
    to_nearest_split = np.abs(tree.threshold[(tree.column == j) & ~tree.is_leaf] - typical).min(
        initial=np.inf
    )
    fill = cell(column, typical, min(tolerance, to_nearest_split / 2))
    where = " in formulas" if summary.had_missing[j] else ""
    return f"{printable(column.name)}: {span}missing counts as {fill}{where}"


def _pooled_notes(model: Model, rules: Sequence[Rule]) -> Iterator[Note]:
    parts = (part for rule in rules for each in rule.formula_terms for part in walk(each.expression))
    for test in dict.fromkeys(
        part for part in parts if isinstance(part, HasLevel) and is_pooled(model, part)
    ):
        if common := level_names(model.schema.columns[test.column])[: test.codes.start]:
            yield Note(f"{label(model, test)} unless it is missing or {one_of(sorted(common))}.")


def _unseen_notes(model: Model, rules: Sequence[Rule]) -> Iterator[Note]:
    """By column and leaf, what a level that training never met does to the formula."""
    entries: dict[int, list[str]] = {}
    for rule in rules:
        for each in (each for each in rule.terms if not each.term.in_formula):
            amounts = (printed_formula(model, amount, (), 0).constant for amount in each.coefficient.tolist())
            entry = f"{' / '.join(map(number, amounts))} in leaf {rule.leaf}"
            entries.setdefault(each.term.columns[0], []).append(entry)
    if entries:
        effect = "multiplies the formula by" if model.loss.link == "log" else "adds"
        yield Note(f"A value unseen in training counts as its column's average, so it also {effect}:")
    for j, by_leaf in entries.items():
        name = printable(model.schema.columns[j].name)
        if model.columns.high[j] == len(model.schema.columns[j].levels):  # the rarest levels share its code
            name += f" (likewise a value seen in under {MIN_LEVEL_ROWS} rows)"
        yield Note(f"{name}: {'; '.join(by_leaf)}", is_detail=True)


def constraints_heading(model: Model) -> str:
    if model.guard.bounds or model.guard.flips:
        return "Constraints, with Bounds and FlipGap enforced after the formula:"
    return "Constraints:"


def _last_steps(model: Model) -> Iterator[Note]:
    if model.has_correction:
        cap = model.max_correction
        size = "" if cap is None else f" of at most {scores.correction_size(model, cap, 6)}"
        yield Note(f"predict applies a neural correction{size} too; predict_formula does not.")
    if model.constraints:
        yield Note(constraints_heading(model))
    yield from (Note(printable(str(constraint)), is_detail=True) for constraint in model.constraints)
