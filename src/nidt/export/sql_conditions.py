"""`when=` conditions in SQL, whose NULL is the unknown of their three-valued logic."""

import math
from collections.abc import Mapping

from nidt.constraints.conditions import Arithmetic, Condition, IsMissing, Join, Name, Not, Quantity
from nidt.export.sql_dialects import MOST_NESTING, Dialect, case, nested
from nidt.export.sql_query import Query


def truth(query: Query, condition: Condition, values: Mapping[str, str], depth: int = 0) -> str:
    if depth == MOST_NESTING:
        return query.let("truth", truth(query, condition, values))
    if isinstance(condition, Not):
        return f"(NOT {truth(query, condition.part, values, depth + 1)})"
    if isinstance(condition, Join):
        parts = (truth(query, part, values, depth + 1) for part in condition.parts)
        return nested(parts, f" {condition.operator.upper()} ")
    value = _calculate(query, condition.quantity, values)
    if isinstance(condition, IsMissing):
        return f"({value} IS NULL)"
    if condition.unseen is not None:
        value = f"NULLIF({value}, {condition.unseen:.0f})"
    operator = "=" if condition.operator == "==" else condition.operator
    return f"({value} {operator} {query.dialect.exact(float(condition.constant))})"


def _calculate(query: Query, quantity: Quantity | float, values: Mapping[str, str]) -> str:
    sql = query.dialect
    if isinstance(quantity, Name):
        return values[quantity.column]
    if not isinstance(quantity, Arithmetic):
        return f"({sql.exact(quantity)})"
    operands = [_calculate(query, operand, values) for operand in quantity.operands]
    return query.let(
        "quantity", sql.without_nan(_operation(sql, quantity.operator, operands[0], operands[-1]))
    )


def _operation(sql: Dialect, operator: str, a: str, b: str) -> str:
    """As floats do it. Left alone, a database answers 1 / 0 with NULL or an error."""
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
    return f"{a} {operator} {b}"


def _sign_of_zero(zero: str) -> str:
    return f"SIGN(ATAN2({zero}, -1))"
