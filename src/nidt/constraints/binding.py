"""Checking a condition against a schema, and turning its levels and dates into encoded values."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
from typing_extensions import assert_never

from nidt.constraints.conditions import Compare, Comparison, Condition, IsMissing, Join, Name, Not, columns_of
from nidt.data.schema import Column, Schema


def bind(condition: Condition, schema: Schema) -> Condition:
    match condition:
        case Not(part):
            return Not(bind(part, schema))
        case Join(word, parts):
            return Join(word, tuple(bind(part, schema) for part in parts))
        case IsMissing(quantity):
            _feature(schema, quantity.column)
            return condition
        case Compare():
            return replace(condition, constant=_constant(condition, schema))
        case _:
            assert_never(condition)


def _feature(schema: Schema, name: str) -> Column:
    column = schema.columns[schema.position(name)]
    if not column.is_used:
        raise ValueError(f"{name!r} is not a feature, so no condition can use it.")
    return column


def _constant(test: Compare, schema: Schema) -> float:
    """The test's constant as an encoded value."""
    columns = [_feature(schema, name) for name in columns_of(test.quantity)]
    for column in columns:
        if column.edges:
            raise ValueError(
                f"{column.name!r} is cut into bins by a FlipGap, so no condition can compare it."
            )
    if isinstance(test.quantity, Name):
        return _encode(columns[0], test.operator, test.constant)
    for column in columns:
        if column.kind == "category":
            raise ValueError(
                f"{column.name!r} is a category, so it can only be compared with values. "
                "Put text in 'quotes'."
            )
    if isinstance(test.constant, str):
        raise ValueError(f"a calculation is compared with the text {test.constant!r}.")
    return float(test.constant)


def _encode(column: Column, operator: Comparison, constant: float | str) -> float:
    match column.kind:
        case "category":
            return _level_code(column, operator, constant)
        case "date":
            return _days(column, constant)
        case "number" | "ignored":
            return _number(column, constant)
        case _:
            assert_never(column.kind)


def _level_code(column: Column, operator: Comparison, constant: float | str) -> float:
    if operator != "==":
        raise ValueError(f"{column.name!r} is a category, so it takes ==, != and in, but not {operator}.")
    if np.isnan(code := column.code(constant)):
        raise ValueError(f"{constant!r} marks a missing value in {column.name!r}, so test with `is None`.")
    if code == len(column.levels):
        raise ValueError(f"{column.name!r} has no level {constant!r}.")
    return float(code)


def _days(column: Column, constant: float | str) -> float:
    if isinstance(constant, str):
        with suppress(ValueError):
            if np.isfinite(days := column.encode(np.array([constant], dtype=object))[0]):
                return float(days)
    raise ValueError(f"{column.name!r} holds dates, so compare it with one such as '2024-12-31'.")


def _number(column: Column, constant: float | str) -> float:
    if constant in ("True", "False"):
        return float(constant == "True")
    if isinstance(constant, str):
        raise ValueError(f"{column.name!r} holds numbers, but is compared with the text {constant!r}.")
    return float(constant)
