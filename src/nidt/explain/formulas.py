"""A leaf's coefficients in the columns' own units, and rounded into a sum or a product for print."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nidt.explain.notation import TYPED, Signs, factor, is_pooled, level_key, name_in_formula
from nidt.losses import LARGEST_EXPONENT
from nidt.model.expression import Expression, Indicator, IsMissing, span
from nidt.model.fitted import Model
from nidt.model.terms import Term
from nidt.wording import number, rounded

PRECISION = 1e-4  # of the scores' spread: the most that rounding one printed number moves a result
WIDTH = 100

Phrases = list[str]  # parts of a text between which a line may break


@dataclass(frozen=True)
class WeightedTerm:
    term: Term
    coefficient: np.ndarray  # for each output, in the term's own units
    typical: float  # the term's value in the typical row

    @cached_property
    def expression(self) -> Expression:
        return self.term.expression()


def linear_terms(model: Model, coefficients: np.ndarray) -> tuple[np.ndarray, tuple[WeightedTerm, ...]]:
    """From coefficients on the standardised basis to an intercept and the terms in use, by column."""
    basis = model.basis
    raw = coefficients[1 : 1 + len(basis)] / basis.scale[:, None]
    used = sorted(np.flatnonzero(raw.any(axis=1)), key=lambda at: basis.terms[at].columns)
    terms = tuple(WeightedTerm(basis.terms[at], raw[at], float(basis.center[at])) for at in used)
    return coefficients[0] - basis.center @ raw, terms


@dataclass(frozen=True)
class Multiple:
    coefficient: float
    expression: Expression

    def phrases(self, model: Model, signs: Signs) -> Phrases:
        return [
            f"{signs.plus_or_minus(self.coefficient)} {signs.times} {factor(model, self.expression, signs)}"
        ]


@dataclass(frozen=True)
class Power:
    """base ^ ((expression - origin) / unit)"""

    base: float
    expression: Expression
    origin: float = 0.0
    unit: float = 1.0

    def phrases(self, model: Model, signs: Signs) -> Phrases:
        exponent = factor(model, self.expression, signs)
        if self.origin:
            exponent = f"({exponent} {signs.plus_or_minus(-self.origin)})"
        if self.unit != 1:
            exponent = f"({exponent} / {number(self.unit)})"
        return [f"{signs.times} {number(self.base)} ^ {exponent}"]


@dataclass(frozen=True)
class Lookup:
    """A number for each of some values of one category."""

    entries: tuple[tuple[Indicator, float], ...]
    multiplies: bool

    def phrases(self, model: Model, signs: Signs) -> Phrases:
        name = name_in_formula(model, self.entries[0][0].column)
        *first, last = (f"{level_key(model, test)}: {signs.number(amount)}" for test, amount in self.entries)
        phrases = [*(f"{entry}," for entry in first), f"{last}}}"]
        return [f"{signs.times if self.multiplies else '+'} {name} {{{phrases[0]}", *phrases[1:]]


PrintedTerm = Multiple | Power | Lookup


@dataclass(frozen=True)
class Formula:
    """The right side of a printed equation: a number, then terms that add or, under a log link, multiply."""

    model: Model
    constant: float
    terms: tuple[PrintedTerm, ...]

    def written(self, signs: Signs = TYPED) -> list[Phrases]:
        """The number, and then each printed term."""
        return [[signs.number(self.constant)], *(term.phrases(self.model, signs) for term in self.terms)]


def printed_formula(model: Model, intercept: float, terms: Sequence[WeightedTerm], output: int) -> Formula:
    multiplies, tolerance = model.loss.link == "log", PRECISION * model.scale
    round_amount, neutral = (_rounded_factor, 1.0) if multiplies else (rounded, 0.0)
    printed: list[PrintedTerm] = []
    for group in _grouped(model, terms):
        if len(group) > 1:
            tests = [each.expression for each in group if isinstance(each.expression, Indicator)]
            amounts = [round_amount(each.coefficient[output], tolerance) for each in group]
            if entries := [entry for entry in zip(tests, amounts, strict=True) if entry[1] != neutral]:
                printed.append(Lookup(_in_reading_order(model, entries), multiplies))
            continue
        term, absorbed = (_power if multiplies else _multiple)(group[0], output, tolerance)
        intercept += absorbed
        if term is not None:
            printed.append(term)
    return Formula(model, round_amount(intercept, tolerance), tuple(printed))


def flattened(parts: Iterable[Phrases]) -> Phrases:
    return list(itertools.chain.from_iterable(parts))


def wrap_phrases(phrases: Sequence[str]) -> str:
    """Indented lines, which hang after the first phrase."""
    lines = [start := f"  {phrases[0]}"]
    for phrase in phrases[1:]:
        if lines[-1] != start and len(lines[-1]) + len(phrase) >= WIDTH:
            lines.append(" " * min(len(start), 20))
        lines[-1] += " " + phrase
    return "\n".join(lines)


def _multiple(term: WeightedTerm, output: int, tolerance: float) -> tuple[Multiple | None, float]:
    """The rounded term unless it vanishes, and what the intercept must take up for it."""
    exact, (low, high) = float(term.coefficient[output]), span(term.expression)
    reach, middle = (
        (1.0, 0.0) if isinstance(term.expression, Indicator) else ((high - low) / 2, (low + high) / 2)
    )
    coefficient = rounded(exact, tolerance / reach) if reach else 0.0
    return Multiple(coefficient, term.expression) if coefficient else None, (exact - coefficient) * middle


def _power(term: WeightedTerm, output: int, tolerance: float) -> tuple[Power | None, float]:
    """As `_multiple`. The exponent counts from a typical value, so the first number is a likely result."""
    exact, (low, high) = float(term.coefficient[output]), span(term.expression)
    reach, unit = high - low or 1.0, 1.0
    origin = rounded(term.typical, reach / 50)
    if not 0.5 <= reach <= 1000:  # a factor for each 1 would be too near 1, or too far from it
        unit = float(f"1e{math.floor(math.log10(reach)) - 1}")
    base = _rounded_factor(exact * unit, tolerance * unit / reach)
    return Power(base, term.expression, origin, unit) if base != 1 else None, exact * origin


def _rounded_factor(log: float, tolerance: float) -> float:
    exact = math.exp(min(log, LARGEST_EXPONENT))
    return rounded(exact, exact * min(tolerance, 0.1))


def _grouped(model: Model, terms: Sequence[WeightedTerm]) -> Iterator[list[WeightedTerm]]:
    """The tests of one category together, and every other term alone."""

    def category(term: WeightedTerm) -> int | None:
        test = term.expression
        is_of_category = isinstance(test, Indicator) and model.schema.columns[test.column].kind == "category"
        return term.term.columns[0] if is_of_category else None

    for column, group in itertools.groupby(terms, category):
        members = list(group)
        yield from [[term] for term in members] if column is None else [members]


def _in_reading_order(
    model: Model, entries: list[tuple[Indicator, float]]
) -> tuple[tuple[Indicator, float], ...]:
    """Bins keep their order. Named levels are sorted, ahead of the rare and the missing ones."""

    def place(entry: tuple[Indicator, float]) -> tuple[bool, str]:
        test = entry[0]
        return isinstance(test, IsMissing) or is_pooled(model, test), level_key(model, test)

    return tuple(entries if model.schema.columns[entries[0][0].column].edges else sorted(entries, key=place))
