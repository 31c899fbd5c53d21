"""A term's expression in SQL."""

from collections.abc import Callable, Sequence

from typing_extensions import assert_never

from nidt.export.sql_dialects import Dialect, nested
from nidt.model.expression import Clamped, Constant, Expression, HasLevel, IsMissing, Logarithm, Product, Sum


def render(sql: Dialect, expression: Expression, value_of: Callable[[int], str]) -> str:
    """`value_of` gives the SQL for a column's encoded value, which is NULL where it is missing."""
    match expression:
        case Constant(value):
            return f"({sql.number(value)})"
        case Clamped(column, low, high, if_missing, codes):
            cell = value_of(column)
            is_blank, clamped = is_missing(sql, cell, codes), sql.clip(cell, low, high)
            return f"CASE WHEN {is_blank} THEN {sql.number(if_missing)} ELSE {clamped} END"
        case Logarithm(number):
            return f"LN({render(sql, number, value_of)})"
        case HasLevel(column, levels):
            return f"CASE WHEN {value_of(column)} BETWEEN {levels[0]} AND {levels[-1]} THEN 1 ELSE 0 END"
        case IsMissing(column, codes):
            return f"CASE WHEN {is_missing(sql, value_of(column), codes)} THEN 1 ELSE 0 END"
        case Sum(parts):
            return nested((render(sql, part, value_of) for part in parts), " + ")
        case Product(parts):
            return nested((render(sql, part, value_of) for part in parts), " * ")
        case _:
            assert_never(expression)


def is_missing(sql: Dialect, cell: str, codes: Sequence[float]) -> str:
    return " OR ".join([f"{cell} IS NULL", *(f"{cell} = {sql.exact(code)}" for code in codes)])
