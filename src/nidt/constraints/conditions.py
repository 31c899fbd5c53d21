"""Conditions as trees, and their evaluation in a logic where a missing value makes a test unknown."""

import operator
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Literal, NamedTuple

import numpy as np
from typing_extensions import assert_never

Array = Any
Operation = Literal["+", "-", "*", "/", "**", "abs", "versus"]
Comparison = Literal["<", "<=", ">", ">=", "=="]

ARITHMETIC: dict[Operation, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "**": operator.pow,
    "abs": abs,
    "versus": operator.sub,  # `calculate` makes it 0 for equal infinities
}
COMPARISONS: dict[Comparison, Callable[[Any, Any], Any]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
}


@dataclass(frozen=True)
class Name:
    column: str


@dataclass(frozen=True)
class Arithmetic:
    operator: Operation
    operands: "tuple[Quantity | float, ...]"


Quantity = Name | Arithmetic


@dataclass(frozen=True)
class Compare:
    """`a < b` between two quantities is held as `(a versus b) < 0`."""

    quantity: Quantity
    operator: Comparison
    constant: float | str  # text is a level or a date, until the condition is bound to a schema
    unseen: float | None = None  # the code of a level that is as undecidable as a missing value


@dataclass(frozen=True)
class IsMissing:
    quantity: Name


@dataclass(frozen=True)
class Not:
    part: "Condition"


@dataclass(frozen=True)
class Join:
    operator: Literal["and", "or"]
    parts: "tuple[Condition, ...]"


Condition = Compare | IsMissing | Not | Join


class Truth(NamedTuple):
    """Where neither holds, the condition is unknown."""

    true: Array
    false: Array


def evaluate(xp: Any, condition: Condition, value_of: Callable[[Quantity], Array]) -> Truth:
    match condition:
        case Not(part):
            return Truth(*reversed(evaluate(xp, part, value_of)))
        case Join(word, parts):
            trues, falses = zip(*(evaluate(xp, part, value_of) for part in parts), strict=True)
            if word == "and":
                return Truth(reduce(operator.and_, trues), reduce(operator.or_, falses))
            if word == "or":
                return Truth(reduce(operator.or_, trues), reduce(operator.and_, falses))
            assert_never(word)
        case IsMissing(quantity):
            missing = xp.isnan(value_of(quantity))
            return Truth(missing, ~missing)
        case Compare(quantity, comparison, constant, unseen):
            value = value_of(quantity)
            true = COMPARISONS[comparison](value, constant)
            unknown = xp.isnan(value) if unseen is None else xp.isnan(value) | (value == unseen)
            return Truth(true, ~true & ~unknown)
        case _:
            assert_never(condition)


def calculate(xp: Any, quantity: Quantity | float, column: Callable[[str], Array]) -> Array:
    if isinstance(quantity, Name):
        return column(quantity.column)
    if isinstance(quantity, int | float):
        return quantity
    if not isinstance(quantity, Arithmetic):
        assert_never(quantity)
    operands = [calculate(xp, operand, column) for operand in quantity.operands]
    with np.errstate(all="ignore"):  # 0 / 0 is unknown, as a missing value is
        if quantity.operator == "**" and quantity.operands[1] == 0.5:
            return xp.sqrt(operands[0])  # libraries disagree on the power of minus infinity
        result = ARITHMETIC[quantity.operator](*operands)
    if quantity.operator == "versus":
        return xp.where(operands[0] == operands[1], xp.zeros_like(result), result)
    if quantity.operator == "**":  # a power of floats makes 1 of NaN ** 0 and 1 ** NaN
        for operand in operands:
            result = result if isinstance(operand, float) else xp.where(xp.isnan(operand), operand, result)
    return result


def atoms(condition: Condition, positive: bool = True) -> Iterator[tuple[Compare | IsMissing, bool]]:
    """Each single test, and whether an even number of `not` stands over it."""
    match condition:
        case Not(part):
            yield from atoms(part, not positive)
        case Join(parts=parts):
            for part in parts:
                yield from atoms(part, positive)
        case Compare() | IsMissing():
            yield condition, positive
        case _:
            assert_never(condition)


def with_unseen(condition: Condition, codes: Mapping[str, float]) -> Condition:
    """Make comparisons of these columns unknown where they have these codes."""
    match condition:
        case Not(part):
            return Not(with_unseen(part, codes))
        case Join(word, parts):
            return Join(word, tuple(with_unseen(part, codes) for part in parts))
        case Compare(Name(column)):
            return replace(condition, unseen=codes.get(column))
        case Compare() | IsMissing():
            return condition
        case _:
            assert_never(condition)


def columns_of(quantity: Quantity | float) -> list[str]:
    match quantity:
        case Name(column):
            return [column]
        case Arithmetic(operands=operands):
            return [name for operand in operands for name in columns_of(operand)]
        case int() | float():
            return []
        case _:
            assert_never(quantity)


def columns_in(condition: Condition) -> list[str]:
    return list(dict.fromkeys(name for atom, _ in atoms(condition) for name in columns_of(atom.quantity)))
