"""A model's leaves as rules in the user's names and units: the one list behind text, tables and plots."""

import textwrap
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from nidt.model.basis import LEVEL, RAMP
from nidt.model.fitted import Model
from nidt.schema import Column
from nidt.wording import cell, number, one_of, printable, rough

PRECISION = 1e-4  # of the target's spread: the most that rounding one printed number moves a result
LARGEST = float(np.finfo(float).max)  # as a threshold, it parts missing values from all others
WIDTH = 100


@dataclass(frozen=True)
class Condition:
    """The values of one column that pass: a range `low < x <= high` or a set of codes, and maybe missing."""

    column: Column
    low: float = -np.inf
    high: float = np.inf
    codes: frozenset[int] | None = None  # len(column.levels) stands for any other value
    missing: bool = True
    had_gaps: bool = True  # if not, the text leaves missing values to the notes

    def __and__(self, other: "Condition") -> "Condition":
        codes = None if self.codes is None or other.codes is None else self.codes & other.codes
        low, high = max(self.low, other.low), min(self.high, other.high)
        return replace(self, low=low, high=high, codes=codes, missing=self.missing and other.missing)

    def text(self, *, most_levels: int | None = None) -> str:
        name, missing = printable(self.column.name), self.missing and self.had_gaps
        if self.codes is not None:
            return self._levels_text(name, self.codes, most_levels)
        if self.low >= min(self.high, LARGEST) or self.high <= -LARGEST:
            return f"{name} is missing"
        low, high = (cell(self.column, end) if abs(end) < LARGEST else None for end in (self.low, self.high))
        if not (low or high):
            return f"{name} is not missing"
        text = (
            f"{low} < {name} <= {high}" if low and high else f"{name} > {low}" if low else f"{name} <= {high}"
        )
        return text + " or missing" * missing

    def _levels_text(self, name: str, codes: frozenset[int], most: int | None) -> str:
        levels = self.column.levels
        negated = len(levels) in codes  # only a list of exceptions can include unseen values
        listed = sorted(level for code, level in enumerate(levels) if (code in codes) != negated)
        if text := one_of(listed, most, missing=self.missing != negated and self.had_gaps):
            return f"{name} is {'not ' * negated}{text}"
        return f"{name} is {'anything' if negated else 'other'}"


@dataclass(frozen=True)
class Term:
    """`coefficient` times the clamped value, or times 1 where the column has one of `codes` or is missing."""

    column: Column
    kind: Literal["slope", "level", "missing"]
    coefficient: np.ndarray  # one for each output
    low: float = 0.0
    high: float = 0.0
    fill: float = 0.0  # what a missing value counts as in a slope
    codes: range = range(0)
    bend: tuple[bool, bool] = (False, False)  # whether low and high lie inside the training range

    @property
    def label(self) -> str:
        name = printable(self.column.name)
        if self.kind == "slope":
            name = f"days({name})" if self.column.kind == "date" else name
            name = f"max({name}, {number(self.low)})" if self.bend[0] else name
            return f"min({name}, {number(self.high)})" if self.bend[1] else name
        if self.kind == "missing":
            return f"{name} is missing"
        if len(self.codes) == 1 and self.codes[0] < len(self.column.levels):
            return f"{name} is {one_of([self.column.levels[self.codes[0]]])}"
        return f"{name} is rare"


@dataclass(frozen=True)
class Rule:
    leaf: int
    conditions: tuple[Condition, ...]
    intercept: np.ndarray
    terms: tuple[Term, ...]
    share: float  # of the training rows
    typical_correction: float


@dataclass(frozen=True, repr=False)
class Rules:
    """One rule for each leaf. Print it for text, or call `to_frame` for every digit."""

    model: Model
    rules: tuple[Rule, ...]

    def __len__(self) -> int:
        return len(self.rules)

    def __getitem__(self, leaf: int) -> Rule:
        return self.rules[leaf]

    def __repr__(self) -> str:
        blocks = [self._rule_text(rule) for rule in self.rules]
        if notes := self.notes():
            blocks.append("\n".join(_wrap(note, "  " * note.startswith(" ")) for note in notes))
        return "\n\n".join(blocks)

    def to_frame(self) -> pd.DataFrame:
        """One row for each printed number. A slope acts on its column clamped to [low, high]."""
        records = []
        for rule in self.rules:
            head = {"leaf": rule.leaf, "conditions": self.conditions_text(rule), "share": rule.share}
            records.append(
                head | {"term": "(intercept)", "kind": "intercept", "coefficient": rule.intercept[0]}
            )
            for term in rule.terms:
                limits = {"low": term.low, "high": term.high, "if_missing": term.fill}
                body = {"term": term.label, "kind": term.kind, "coefficient": term.coefficient[0]}
                records.append(
                    head | body | {"column": term.column.name} | (limits if term.kind == "slope" else {})
                )
        names = "leaf conditions share term column kind coefficient low high if_missing"
        return pd.DataFrame(records, columns=names.split())

    def conditions_text(self, rule: Rule) -> str:
        texts = [condition.text() for condition in rule.conditions]
        return (
            " and ".join(f"({text})" if " or " in text and len(texts) > 1 else text for text in texts)
            or "always"
        )

    def formula(self, rule: Rule, output: int = 0) -> list[str]:
        """The intercept, then one signed piece for each term, each with no more digits than it needs."""
        tolerance, intercept, pieces = PRECISION * self.model.scale, float(rule.intercept[output]), []
        for term in rule.terms:
            exact = float(term.coefficient[output])
            reach = (term.high - term.low) / 2 if term.kind == "slope" else 1.0
            text = number(abs(exact), tolerance / reach)
            if term.kind == "slope":  # the intercept absorbs the rounding at the middle of the range
                intercept += (exact - np.sign(exact) * float(text.replace(",", ""))) * (term.low + reach)
            if text != "0":
                factor = term.label if term.kind == "slope" else f"[{term.label}]"
                pieces.append(f"{'-' if exact < 0 else '+'} {text} * {factor}")
        return [number(intercept, tolerance), *pieces]

    def notes(self) -> list[str]:
        """What else a reader needs in order to work a prediction out by hand."""
        terms = [term for rule in self.rules for term in rule.terms]
        notes = [note for j in range(len(self.model.schema.columns)) if (note := self._column_note(j, terms))]
        if notes:
            notes.insert(0, "Formulas count a value outside its range as the nearer end.")
        if any(term.kind != "slope" for term in terms):
            notes.append("[...] counts as 1 where it is true and 0 elsewhere.")
        if any(term.column.kind == "date" and term.kind == "slope" for term in terms):
            notes.append("days() counts the days since 1970-01-01.")
        for term in {term.column.name: term for term in terms if term.label.endswith(" is rare")}.values():
            if common := term.column.levels[: term.codes.start]:
                notes.append(f"{term.label} unless it is missing or {one_of(sorted(common))}.")
        if self.model.has_correction:
            cap = self.model.max_correction
            limit = "" if cap is None else f" of at most {number(cap)}"
            notes.append(f"predict adds a neural correction{limit} to the formula; predict_formula does not.")
        if self.model.constraints:
            enforced = self.model.guard.bounds or self.model.guard.flips
            notes.append(
                "Constraints" + ", with Bounds and FlipGap enforced after the formula" * bool(enforced) + ":"
            )
            notes += [f" {printable(str(limit))}" for limit in self.model.constraints]
        return notes

    def _column_note(self, j: int, terms: list[Term]) -> str | None:
        model, tree = self.model, self.model.tree
        column, typical = model.schema.columns[j], float(model.columns.typical[j])
        slopes = [term for term in terms if term.column is column and term.kind == "slope"]
        thresholds = tree.threshold[(tree.column == j) & ~tree.is_leaf]
        if not slopes and (model.columns.had_gaps[j] or not len(thresholds)):
            return None
        name, tolerance = printable(column.name), 0.005 * abs(typical)
        if slopes:
            low, high = float(model.columns.low[j]), float(model.columns.high[j])
            steepest = max(np.abs(term.coefficient).max() for term in slopes)
            tolerance = min(PRECISION * model.scale / steepest, 1e-3 * (high - low))
        # The printed stand-in for a missing value must take the same branches as the exact one.
        fill = cell(column, typical, min(tolerance, np.abs(thresholds - typical).min(initial=np.inf) / 2))
        span = f"{cell(column, low, tolerance)} to {cell(column, high, tolerance)}; " if slopes else ""
        return f" {name}: {span}missing counts as {fill}{' in formulas' * bool(model.columns.had_gaps[j])}"

    def _rule_text(self, rule: Rule) -> str:
        facts = f"{rule.share:.0%} of rows" if rule.share >= 0.01 else "under 1% of rows"
        if self.model.has_correction:
            facts += f", typical correction {rough(rule.typical_correction, 2)}"
        condition = f"if {self.conditions_text(rule)}" if rule.conditions else "always"
        lines, start = (
            [f"Leaf {rule.leaf} ({facts})", _wrap(condition, "  ")],
            f"  {printable(self.model.target)} =",
        )
        lines.append(start)
        for piece in self.formula(rule):
            if lines[-1] != start and len(lines[-1]) + len(piece) >= WIDTH:
                lines.append(" " * min(len(start), 20))
            lines[-1] += " " + piece
        return "\n".join(lines)


def make_rules(model: Model) -> Rules:
    share = model.summary.weight / model.summary.weight.sum()
    rules = []
    for leaf, conditions in enumerate(_paths(model)):
        intercept, terms = linear_terms(model, model.formulas[leaf])
        correction = float(model.summary.typical_correction[leaf])
        rules.append(Rule(leaf, conditions, intercept, terms, float(share[leaf]), correction))
    return Rules(model, tuple(rules))


def branches(model: Model, node: int) -> tuple[Condition, Condition]:
    """The conditions for going left and right at an inner node."""
    tree = model.tree
    column, had_gaps = (
        model.schema.columns[tree.column[node]],
        bool(model.columns.had_gaps[tree.column[node]]),
    )
    left = Condition(column, missing=bool(tree.missing_left[node]), had_gaps=had_gaps)
    right = replace(left, missing=not left.missing)
    if column.kind != "category":
        return replace(left, high=float(tree.threshold[node])), replace(
            right, low=float(tree.threshold[node])
        )
    goes_left = tree.level_left[tree.level_start[node] :][: len(column.levels) + 1]
    left_codes, right_codes = (frozenset(np.flatnonzero(side).tolist()) for side in (goes_left, ~goes_left))
    return replace(left, codes=left_codes), replace(right, codes=right_codes)


def linear_terms(model: Model, coefficients: np.ndarray) -> tuple[np.ndarray, tuple[Term, ...]]:
    """From coefficients on the standardised basis to an intercept and terms in the columns' units."""
    basis = model.basis
    raw = coefficients[1 : 1 + len(basis)] / basis.scale[:, None]
    terms = []
    for piece in sorted(np.flatnonzero(raw.any(axis=1)), key=lambda piece: basis.column[piece]):
        column, low, high = model.schema.columns[basis.column[piece]], basis.low[piece], basis.high[piece]
        if basis.kind[piece] == RAMP:
            bend = (
                bool(low > model.columns.low[basis.column[piece]]),
                bool(high < model.columns.high[basis.column[piece]]),
            )
            terms.append(
                Term(
                    column,
                    "slope",
                    raw[piece],
                    float(low),
                    float(high),
                    float(basis.center[piece]),
                    bend=bend,
                )
            )
        elif basis.kind[piece] == LEVEL:
            terms.append(Term(column, "level", raw[piece], codes=range(int(low), int(high) + 1)))
        else:
            terms.append(Term(column, "missing", raw[piece]))
    return coefficients[0] - basis.center @ raw, tuple(terms)


def _paths(model: Model) -> list[tuple[Condition, ...]]:
    """Each leaf's conditions, with those on the same column merged."""
    tree = model.tree
    paths: dict[int, dict[str, Condition]] = {0: {}}
    for node in np.flatnonzero(~tree.is_leaf).tolist():
        for child, condition in zip((tree.left[node], tree.right[node]), branches(model, node), strict=True):
            earlier = paths[node].get(condition.column.name)
            paths[int(child)] = paths[node] | {
                condition.column.name: earlier & condition if earlier else condition
            }
    return [tuple(paths[node].values()) for node in np.flatnonzero(tree.is_leaf).tolist()]


def _wrap(text: str, indent: str) -> str:
    return textwrap.fill(
        text.strip(),
        WIDTH,
        initial_indent=indent,
        subsequent_indent=indent + "   ",
        break_long_words=False,
        break_on_hyphens=False,
    )
