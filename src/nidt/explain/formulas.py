"""A leaf's coefficients as terms in the columns' own units, and as a printed sum or product."""

import itertools
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from nidt.data.schema import Column
from nidt.losses import LARGEST_EXPONENT
from nidt.model.basis import LEVEL, RAMP
from nidt.model.fitted import Model
from nidt.wording import level, level_names, number, printable

WIDTH = 100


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
    is_unseen: bool = False  # if so, it acts on levels that training never met, and is left to the notes

    @property
    def label(self) -> str:
        name = printable(self.column.name)
        if self.kind == "slope":
            name = f"days({name})" if self.column.kind == "date" else name
            name = f"max({name}, {number(self.low)})" if self.bend[0] else name
            return f"min({name}, {number(self.high)})" if self.bend[1] else name
        return f"{name} is {self.key}"

    @property
    def key(self) -> str:
        """The value of the column that switches this term on."""
        if self.kind == "missing":
            return "missing"
        if self.is_unseen:
            return "unseen"
        is_single = len(self.codes) == 1 and self.codes[0] < len(self.column.levels)
        return level(level_names(self.column)[self.codes[0]]) if is_single else "rare"


def unseen_pieces(model: Model) -> np.ndarray:
    """Which pieces of the basis act only on levels that training never met, or hardly."""
    basis, n_levels = model.basis, np.array([len(column.levels) for column in model.schema.columns])
    first_unseen = np.minimum(model.columns.high + 1, n_levels)
    return (basis.kind == LEVEL) & (basis.low >= first_unseen[basis.column])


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
            codes, is_unseen = range(int(low), int(high) + 1), bool(unseen_pieces(model)[piece])
            terms.append(Term(column, "level", raw[piece], codes=codes, is_unseen=is_unseen))
        else:
            terms.append(Term(column, "missing", raw[piece]))
    return coefficients[0] - basis.center @ raw, tuple(terms)


def as_sum(intercept: float, terms: Sequence[Term], output: int, tolerance: float) -> list[str]:
    """The intercept, then signed pieces. Rounding one number moves the sum by at most `tolerance`."""
    pieces = []
    for term, *others in _grouped(terms):
        if others:
            entries = {each.key: number(each.coefficient[output], tolerance) for each in (term, *others)}
            pieces += _lookup("+", term.column, entries, neutral="0")
            continue
        exact = float(term.coefficient[output])
        reach = (term.high - term.low) / 2 if term.kind == "slope" else 1.0
        text = number(abs(exact), tolerance / reach)
        if term.kind == "slope":  # the intercept absorbs the rounding at the middle of the range
            intercept += (exact - np.sign(exact) * _read(text)) * (term.low + reach)
        if text != "0":
            factor = term.label if term.kind == "slope" else f"[{term.label}]"
            pieces.append(f"{'-' if exact < 0 else '+'} {text} * {factor}")
    return [number(intercept, tolerance), *pieces]


def as_product(intercept: float, terms: Sequence[Term], output: int, tolerance: float) -> list[str]:
    """The exponential of that sum: a base value, then factors."""
    pieces = []
    for term, *others in _grouped(terms):
        if others:
            entries = {each.key: _factor(each.coefficient[output], tolerance) for each in (term, *others)}
            pieces += _lookup("*", term.column, entries, neutral="1")
            continue
        exact, power, unit, reach = float(term.coefficient[output]), f"[{term.label}]", 1.0, 1.0
        if term.kind == "slope":
            # Counting from a round, typical value keeps the base value a real one.
            reach, power = term.high - term.low, term.label
            origin = _read(number(term.fill, reach / 50))
            intercept += exact * origin
            if origin:
                power = f"({power} {'-' if origin > 0 else '+'} {number(abs(origin))})"
            if not 0.5 <= reach <= 1000:  # a factor for each 1 would be too near 1, or too far from it
                unit = float(f"1e{math.floor(math.log10(reach)) - 1}")
                power = f"({power} / {number(unit)})"
        if (text := _factor(exact * unit, tolerance * unit / reach)) != "1":
            pieces.append(f"* {text} ^ {power}")
    return [_factor(intercept, tolerance), *pieces]


def phrases(piece: str) -> list[str]:
    """The parts of a formula's piece between which a line may break: a lookup's entries."""
    return re.split(r"(?<=\d,) ", piece)


def wrap_pieces(pieces: Sequence[str]) -> str:
    """Indented lines, which hang after the first piece."""
    lines = [start := f"  {pieces[0]}"]
    for phrase in (phrase for piece in pieces[1:] for phrase in phrases(piece)):
        if lines[-1] != start and len(lines[-1]) + len(phrase) >= WIDTH:
            lines.append(" " * min(len(start), 20))
        lines[-1] += " " + phrase
    return "\n".join(lines)


def _grouped(terms: Sequence[Term]) -> Iterator[list[Term]]:
    """A category's terms together, and every other term alone."""
    for column, group in itertools.groupby(terms, lambda term: term.column):
        members = list(group)
        yield from [members] if column.kind == "category" else ([term] for term in members)


def _lookup(sign: str, column: Column, entries: dict[str, str], neutral: str) -> list[str]:
    keys = list(entries) if column.edges else sorted(entries, key=lambda k: (k in ("rare", "missing"), k))
    listed = ", ".join(f"{key}: {entries[key]}" for key in keys if entries[key] != neutral)
    return [f"{sign} {printable(column.name)} {{{listed}}}"] if listed else []


def _factor(log: float, tolerance: float) -> str:
    factor = math.exp(min(log, LARGEST_EXPONENT))
    return number(factor, factor * min(tolerance, 0.1))


def _read(text: str) -> float:
    return float(text.replace(",", ""))
