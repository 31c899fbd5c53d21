"""Conditions as trees, and their evaluation in a logic where a missing value makes a test unknown."""

import operator
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

Array = Any

ARITHMETIC: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "**": operator.pow,
    "abs": abs,
    "versus": operator.sub,  # but 0 for equal infinities
}
COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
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
    operator: str
    operands: "tuple[Quantity | float, ...]"


Quantity = Name | Arithmetic


@dataclass(frozen=True)
class Compare:
    """`a < b` between two quantities is held as `(a versus b) < 0`."""

    quantity: Quantity
    operator: str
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
    operator: str  # "and" or "or"
    parts: "tuple[Condition, ...]"


Condition = Compare | IsMissing | Not | Join


class Truth(NamedTuple):
    """Where neither holds, the condition is unknown."""

    true: Array
    false: Array


def evaluate(xp: Any, condition: Condition, value_of: Callable[[Quantity], Array]) -> Truth:
    if isinstance(condition, Not):
        return Truth(*reversed(evaluate(xp, condition.part, value_of)))
    if isinstance(condition, Join):
        trues, falses = zip(*(evaluate(xp, part, value_of) for part in condition.parts), strict=True)
        if condition.operator == "and":
            return Truth(reduce(operator.and_, trues), reduce(operator.or_, falses))
        return Truth(reduce(operator.or_, trues), reduce(operator.and_, falses))
    value = value_of(condition.quantity)
    missing = xp.isnan(value)
    if isinstance(condition, IsMissing):
        return Truth(missing, ~missing)
    true = COMPARISONS[condition.operator](value, condition.constant)
    unknown = missing if condition.unseen is None else missing | (value == condition.unseen)
    return Truth(true, ~true & ~unknown)


def calculate(xp: Any, quantity: Quantity | float, column: Callable[[str], Array]) -> Array:
    if isinstance(quantity, Name):
        return column(quantity.column)
    if not isinstance(quantity, Arithmetic):
        return quantity
    operands = [calculate(xp, operand, column) for operand in quantity.operands]
    with np.errstate(all="ignore"):  # 0 / 0 is unknown, as a missing value is
        if quantity.operator == "**" and quantity.operands[1] == 0.5:
            return xp.sqrt(operands[0])  # libraries disagree on the power of minus infinity
        result = ARITHMETIC[quantity.operator](*operands)
    if quantity.operator == "versus":
        return xp.where(operands[0] == operands[1], xp.zeros_like(result), result)
    if quantity.operator == "**":  # which makes 1 of NaN ** 0 and 1 ** NaN
        for operand in operands:
            result = result if isinstance(operand, float) else xp.where(xp.isnan(operand), operand, result)
    return result


def atoms(condition: Condition, positive: bool = True) -> Iterator[tuple[Compare | IsMissing, bool]]:
    """Each single test, and whether an even number of `not` stands over it."""
    if isinstance(condition, Not):
        yield from atoms(condition.part, not positive)
    elif isinstance(condition, Join):
        for part in condition.parts:
            yield from atoms(part, positive)
    else:
        yield condition, positive


def with_unseen(condition: Condition, codes: Mapping[str, float]) -> Condition:
    """Make comparisons of these columns unknown where they have these codes."""
    if isinstance(condition, Not):
        return Not(with_unseen(condition.part, codes))
    if isinstance(condition, Join):
        return Join(condition.operator, tuple(with_unseen(part, codes) for part in condition.parts))
    if isinstance(condition, Compare) and isinstance(condition.quantity, Name):
        return replace(condition, unseen=codes.get(condition.quantity.column))
    return condition


def columns_of(quantity: Quantity | float) -> list[str]:
    if isinstance(quantity, Arithmetic):
        return [name for operand in quantity.operands for name in columns_of(operand)]
    return [quantity.column] if isinstance(quantity, Name) else []


def columns_in(condition: Condition) -> list[str]:
    return list(dict.fromkeys(name for atom, _ in atoms(condition) for name in columns_of(atom.quantity)))
