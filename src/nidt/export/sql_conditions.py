"""`when=` conditions in SQL, whose NULL is the unknown of their three-valued logic."""

import math
from collections.abc import Mapping

from typing_extensions import assert_never

from nidt.constraints.conditions import (
    Arithmetic,
    Compare,
    Condition,
    IsMissing,
    Join,
    Name,
    Not,
    Operation,
    Quantity,
)
from nidt.export.sql_dialects import MOST_NESTING, Dialect, case, nested
from nidt.export.sql_query import Query


def truth(query: Query, condition: Condition, values: Mapping[str, str], depth: int = 0) -> str:
    if depth == MOST_NESTING:
        return query.let("truth", truth(query, condition, values))
    match condition:
        case Not(part):
            return f"(NOT {truth(query, part, values, depth + 1)})"
        case Join(word, parts):
            return nested((truth(query, part, values, depth + 1) for part in parts), f" {word.upper()} ")
        case IsMissing(quantity):
            return f"({_calculate(query, quantity, values)} IS NULL)"
        case Compare(quantity, comparison, constant, unseen):
            value = _calculate(query, quantity, values)
            if unseen is not None:
                value = f"NULLIF({value}, {unseen:.0f})"
            sign = "=" if comparison == "==" else comparison
            return f"({value} {sign} {query.dialect.exact(float(constant))})"
        case _:
            assert_never(condition)


def _calculate(query: Query, quantity: Quantity | float, values: Mapping[str, str]) -> str:
    sql = query.dialect
    match quantity:
        case Name(column):
            return values[column]
        case int() | float():
            return f"({sql.exact(quantity)})"
        case Arithmetic(operator, operands):
            texts = [_calculate(query, operand, values) for operand in operands]
            return query.let("quantity", sql.without_nan(_operation(sql, operator, texts[0], texts[-1])))
        case _:
            assert_never(quantity)


def _operation(sql: Dialect, operator: Operation, a: str, b: str) -> str:
    """The operation as floats do it. Left alone, a database answers 1 / 0 with NULL or an error."""
    infinity = sql.number(math.inf)
    match operator:
        case "abs":
            return f"ABS({a})"
        case "versus":
            return case("", [(f"{a} = {b}", sql.number(0))], f"{a} - {b}")
        case "/":
            by_zero = f"{a} * {_sign_of_zero(b)} * {infinity}"
            return case("", [(f"{b} = 0", by_zero)], f"{a} / {b}")
        case "**":
            is_odd = f"{b} - 2 * FLOOR({b} / 2) = 1"
            special = [
                (f"{a} = 0 AND {b} < 0 AND {is_odd}", f"{_sign_of_zero(a)} * {infinity}"),
                (f"{a} = 0 AND {b} < 0", infinity),
                (f"{a} = {sql.number(-math.inf)} AND {b} <> FLOOR({b})", f"POWER(ABS({a}), {b})"),
                (f"{a} < 0 AND {b} <> FLOOR({b})", "NULL"),
            ]
            return case("", special, f"POWER({a}, {b})")
        case "+" | "-" | "*":
            return f"{a} {operator} {b}"
        case _:
            assert_never(operator)


def _sign_of_zero(zero: str) -> str:
    return f"SIGN(ATAN2({zero}, -1))"
