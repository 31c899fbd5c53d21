"""A table's cells as the model's encoded values, with NULL for a missing one."""

import datetime
from collections.abc import Collection, Sequence

from typing_extensions import assert_never

from nidt.data.dates import time_zone
from nidt.data.labels import NO_WORDS, YES_WORDS
from nidt.data.schema import Column
from nidt.export.spellings import missing_words
from nidt.export.sql_dialects import Dialect, case
from nidt.export.sql_levels import level_code
from nidt.export.sql_query import Query

MICROSECONDS_A_DAY = 86_400e6


def encode(
    query: Query, columns: Sequence[Column], flags: Collection[str]
) -> tuple[dict[str, str], list[str]]:
    """Each column's encoded value, and the tests that a row must pass for those to mean anything.

    `flags` names the columns of numbers in which a word for yes or no is no stray mark.
    """
    sql, values, tests = query.dialect, {}, []
    for column in columns:
        if column.kind == "category" and not column.edges:
            values[column.name] = level_code(query, column)
            continue
        cell = query.cell(column.name)
        missing = missing_words("date" if column.kind == "date" else "number")
        quantity = _quantity(query, column, cell, missing)
        value = query.let("value", _flag(sql, cell, quantity) if column.name in flags else quantity)
        if column.kind == "date" or not sql.refuses_words:
            is_missing = sql.is_among(f"COALESCE({sql.as_word(cell)}, '')", missing)
            tests.append(query.let("readable", f"({value} IS NOT NULL OR {is_missing})"))
        values[column.name] = query.let("code", _bin(sql, column, value)) if column.edges else value
    return values, tests


def fixed_offset(zone: str | None) -> datetime.timedelta | None:
    """How far a zone is ahead of UTC, or None if that changes over time."""
    return time_zone(zone).utcoffset(None)


def _quantity(query: Query, column: Column, cell: str, missing: Sequence[str]) -> str:
    sql = query.dialect
    match column.kind:
        case "date":
            microseconds = _moment(query, column, cell)
        case "number" | "category" | "ignored":  # a category gets here if it is a number cut into bins
            if not column.duration:
                return sql.read_number(cell, missing)
            if not sql.has_durations:
                raise ValueError(
                    f"Column {column.name!r} holds durations, for which {sql.title} has no type. "
                    "Turn it into a number of days or seconds, both in the database and before fitting."
                )
            microseconds = sql.microseconds(cell)
        case _:
            assert_never(column.kind)
    return f"CAST({microseconds} AS {sql.double}) / {sql.number(MICROSECONDS_A_DAY)}"


def _moment(query: Query, column: Column, cell: str) -> str:
    """Microseconds since 1970. The zone that the database is set to plays no part."""
    sql = query.dialect
    text = query.let("text", sql.moment_text(cell))
    local = query.let("local", sql.local_moment(cell, text))
    if (offset := fixed_offset(column.zone)) is None:
        local = sql.microseconds(sql.in_zone(local, str(column.zone)))
    elif offset:
        local = f"{sql.microseconds(local)} - ({round(offset.total_seconds() * 1e6)})"
    else:
        local = sql.microseconds(local)
    return case("", [(sql.has_zone(cell, text), sql.microseconds(sql.zoned_moment(cell, text)))], local)


def _flag(sql: Dialect, cell: str, number: str) -> str:
    meanings = [
        (f"{sql.is_text(cell)} AND {sql.is_among(sql.as_word(cell), words)}", sql.number(value))
        for value, words in enumerate((NO_WORDS, YES_WORDS))
    ]
    return case("", meanings, number)


def _bin(sql: Dialect, column: Column, value: str) -> str:
    below = [(f"{value} < {sql.exact(edge)}", str(code)) for code, edge in enumerate(column.edges)]
    return case("", [*below, (f"{value} IS NOT NULL", str(len(column.edges)))])
