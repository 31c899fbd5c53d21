"""A term's value as a small tree, which text, pictures and SQL all render.

An expression has a number for every row, missing cells included. Columns are positions in the schema.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

from typing_extensions import assert_never


@dataclass(frozen=True)
class Constant:
    value: float


@dataclass(frozen=True)
class Clamped:
    """A number or a date, held within [low, high]."""

    column: int
    low: float
    high: float
    if_missing: float
    codes: tuple[float, ...] = ()  # values that count as missing


@dataclass(frozen=True)
class Logarithm:
    """Natural, of a number whose range is positive."""

    of: Clamped


@dataclass(frozen=True)
class HasLevel:
    """1 where a category's code is one of `codes`, and 0 elsewhere."""

    column: int
    codes: range


@dataclass(frozen=True)
class IsMissing:
    """1 where a cell is missing, and 0 elsewhere."""

    column: int
    codes: tuple[float, ...] = ()  # values that count as missing


@dataclass(frozen=True)
class Sum:
    parts: "tuple[Expression, ...]"


@dataclass(frozen=True)
class Product:
    parts: "tuple[Expression, ...]"


Indicator = HasLevel | IsMissing
Expression = Constant | Clamped | Logarithm | HasLevel | IsMissing | Sum | Product


def walk(expression: Expression) -> Iterator[Expression]:
    """The expression, and all that it is made of."""
    yield expression
    match expression:
        case Sum(parts) | Product(parts):
            yield from itertools.chain.from_iterable(map(walk, parts))
        case Logarithm(number):
            yield number
        case Constant() | Clamped() | HasLevel() | IsMissing():
            pass
        case _:
            assert_never(expression)


def span(expression: Expression) -> tuple[float, float]:
    """A range that holds every value of the expression."""
    match expression:
        case Constant(value):
            return value, value
        case Clamped(low=low, high=high):
            return low, high
        case Logarithm(number):
            return math.log(number.low), math.log(number.high)
        case HasLevel() | IsMissing():
            return 0.0, 1.0
        case Sum(parts):
            lows, highs = zip(*map(span, parts), strict=True)
            return sum(lows), sum(highs)
        case Product(parts):
            corners = [math.prod(ends) for ends in itertools.product(*map(span, parts))]
            return min(corners), max(corners)
        case _:
            assert_never(expression)
