"""A term's expression in SQL."""

from collections.abc import Callable

from typing_extensions import assert_never

from nidt.export.sql_dialects import Dialect, nested
from nidt.model.expression import Clamped, Constant, Expression, HasLevel, IsMissing, Product, Sum


def render(sql: Dialect, expression: Expression, value_of: Callable[[int], str]) -> str:
    """`value_of` gives the SQL for a column's encoded value, which is NULL where it is missing."""
    match expression:
        case Constant(value):
            return f"({sql.number(value)})"
        case Clamped(column, low, high, if_missing):
            cell = value_of(column)
            return (
                f"CASE WHEN {cell} IS NULL THEN {sql.number(if_missing)} ELSE {sql.clip(cell, low, high)} END"
            )
        case HasLevel(column, codes):
            return f"CASE WHEN {value_of(column)} BETWEEN {codes[0]} AND {codes[-1]} THEN 1 ELSE 0 END"
        case IsMissing(column):
            return f"CASE WHEN {value_of(column)} IS NULL THEN 1 ELSE 0 END"
        case Sum(parts):
            return nested((render(sql, part, value_of) for part in parts), " + ")
        case Product(parts):
            return nested((render(sql, part, value_of) for part in parts), " * ")
        case _:
            assert_never(expression)
