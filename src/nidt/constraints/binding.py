"""Checking a condition against a schema, and turning its levels and dates into encoded values."""

from dataclasses import replace

import numpy as np

from nidt.constraints.conditions import Compare, Condition, Join, Name, Not, columns_of
from nidt.data.schema import Column, Schema


def bind(condition: Condition, schema: Schema) -> Condition:
    if isinstance(condition, Not):
        return Not(bind(condition.part, schema))
    if isinstance(condition, Join):
        return Join(condition.operator, tuple(bind(part, schema) for part in condition.parts))
    columns = [schema.columns[schema.position(name)] for name in columns_of(condition.quantity)]
    for column in columns:
        if column.kind == "ignored" or not column.feature:
            raise ValueError(f"{column.name!r} is not a feature, so no condition can use it")
        if column.edges and isinstance(condition, Compare):
            raise ValueError(f"{column.name!r} is cut into bins by a FlipGap, so no condition can compare it")
    if not isinstance(condition, Compare):
        return condition
    if isinstance(condition.quantity, Name):
        return replace(condition, constant=_encode(columns[0], condition.operator, condition.constant))
    for column in columns:
        if column.kind == "category":
            raise ValueError(
                f"{column.name!r} is a category, so it can only be compared with values. Put text in 'quotes'"
            )
    if isinstance(condition.constant, str):
        raise ValueError(f"a calculation is compared with the text {condition.constant!r}")
    return replace(condition, constant=float(condition.constant))


def _encode(column: Column, operator: str, constant: float | str) -> float:
    if column.kind == "category":
        if operator != "==":
            raise ValueError(f"{column.name!r} is a category, so it takes ==, != and in, but not {operator}")
        if np.isnan(code := column.code(constant)):
            raise ValueError(f"{constant!r} marks a missing value in {column.name!r}, so test with `is None`")
        if code == len(column.levels):
            raise ValueError(f"{column.name!r} has no level {constant!r}")
        return float(code)
    if column.kind == "date":
        try:
            if isinstance(constant, str) and np.isfinite(
                days := column.encode(np.array([constant], dtype=object))[0]
            ):
                return float(days)
        except ValueError:
            pass
        raise ValueError(f"{column.name!r} holds dates, so compare it with one such as '2024-12-31'")
    if constant in ("True", "False"):
        return float(constant == "True")
    if isinstance(constant, str):
        raise ValueError(f"{column.name!r} holds numbers, but is compared with the text {constant!r}")
    return float(constant)
