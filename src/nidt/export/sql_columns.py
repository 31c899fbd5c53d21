"""A table's cells as the model's encoded values, with NULL for a missing one."""

import contextlib
from collections.abc import Sequence

from nidt.data.schema import Column
from nidt.export.sql_dialects import Dialect, case, nested
from nidt.export.sql_query import Query


def encode(query: Query, columns: Sequence[Column]) -> tuple[dict[str, str], list[str]]:
    """Each column's encoded value, and the tests that a row must pass for those to mean anything."""
    sql, values, tests = query.dialect, {}, []
    for column in columns:
        cell = query.cell(column.name)
        if column.kind == "category" and not column.edges:
            values[column.name] = query.let("value", sql.read_label(cell))
            continue
        value = sql.read_days(cell) if column.kind == "date" else sql.read_number(cell)
        values[column.name] = query.let("value", value)
        if test := sql.is_readable(cell, value):
            tests.append(query.let("value", test))
    for column in columns:
        if column.kind == "category":
            code = _bin if column.edges else _level
            values[column.name] = query.let("code", code(sql, column, values[column.name]))
    return values, tests


def _bin(sql: Dialect, column: Column, value: str) -> str:
    below = [(f"{value} < {sql.exact(edge)}", str(code)) for code, edge in enumerate(column.edges)]
    return case("", [*below, (f"{value} IS NOT NULL", str(len(column.edges)))])


def _level(sql: Dialect, column: Column, label: str) -> str:
    """Match exactly, then in lower case, then as a number. `Column.code` says what each spelling is."""
    other = len(column.levels)
    words, numbers = ["true", "false"], [0.0, 1.0]
    for level in column.levels:
        words += [level.lower(), level.casefold(), level.encode(errors="replace").lower().decode()]
        with contextlib.suppress(ValueError):
            if abs(number := float(level)) < 1e15:  # longer ones are told apart only as text
                numbers.append(number)
    attempts: dict[str, dict[str, float]] = {
        label: {sql.text(level): code for code, level in enumerate(column.levels)},
        f"LOWER({label})": {sql.text(word): column.code(word) for word in words},
        sql.try_number(label): {sql.exact(number): column.code(number) for number in numbers},
    }
    matches = []
    for subject, codes in attempts.items():
        if known := [(key, str(code)) for key, code in codes.items() if code < other]:
            matches.append(case(subject, known))
    return nested([*matches, f"CASE WHEN {label} IS NOT NULL THEN {other} END"], ", ", "COALESCE")
