"""Checking the parameters by which a user fixes parts of a page."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nidt.data.schema import Schema
from nidt.data.tables import Table, read_table, suggest
from nidt.estimators.outcomes import finite_numbers, require_rows

OFFSET = "offset"  # the name of the column that an array of offsets becomes


def column_names(given: Any, known: Sequence[str], argument: str) -> list[str]:
    """From a name, a position, or a list of them."""
    items: list[Any] = [given] if np.isscalar(given) else [] if given is None else list(given)
    names = []
    for item in items:
        if isinstance(item, int | np.integer) and not isinstance(item, bool) and 0 <= item < len(known):
            item = known[int(item)]
        if item not in known:
            raise ValueError(f"{argument} names {item!r}, which is not a column of X.{suggest(item, known)}")
        names.append(item)
    return names


def by_column(given: Any, table: Table, argument: str) -> dict[str, Any]:
    if not isinstance(given, Mapping | None):
        raise TypeError(f"{argument} must be a dict whose keys are columns, not {given!r}.")
    return dict(zip(column_names(given, table.names, argument), (given or {}).values(), strict=True))


def lists_by_column(given: Any, table: Table, argument: str) -> dict[str, list[Any]]:
    """A single value stands for a list of one."""
    lists = by_column(given, table, argument).items()
    return {
        name: list(each) if np.iterable(each) and not isinstance(each, str) else [each]
        for name, each in lists
    }


def with_offset(X: Any, offset: Any, name: str) -> Table:
    """X with the offsets under `name`. They are numbers, one number, or the name of a column of X."""
    table = read_table(X)
    if isinstance(offset, str):
        return table.with_column(
            name, table.column(table.names.index(column_names(offset, table.names, "offset")[0]))
        )
    cells = finite_numbers(np.full(table.n_rows, offset) if np.isscalar(offset) else offset, "offset")
    require_rows("offset", cells, table.n_rows)
    return table.with_column(name, cells)


def with_model_offset(schema: Schema, X: Any, offset: Any) -> Any:
    """X with any offsets in the place where a fitted model looks for them."""
    if offset is None:
        return X
    if (j := schema.offset) is None:
        raise ValueError("This model was fitted without an offset.")
    table = read_table(X)
    is_in_place = not (schema.named and table.named) and len(table.names) == len(schema.columns)
    return with_offset(table, offset, table.names[j] if is_in_place else schema.names[j])


def offset_name(table: Table, offset: Any) -> str:
    if isinstance(offset, str):
        return column_names(offset, table.names, "offset")[0]
    if OFFSET in table.names:
        raise ValueError(
            f"X already has a column named {OFFSET!r}. If that is the offset, pass offset={OFFSET!r}; "
            "if not, rename it."
        )
    return OFFSET
