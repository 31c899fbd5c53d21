"""What the user has fixed about a page, checked against the columns and put in their encoded units."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nidt.data.schema import Column, Schema
from nidt.data.tables import suggest
from nidt.model.summaries import ColumnSummary
from nidt.training.roles import Roles
from nidt.training.settings import Settings

MOST_OWN_POINTS, MOST_CODES = 200, 50


@dataclass(frozen=True)
class Controls:
    """All go by the columns' positions."""

    points: dict[int, np.ndarray]  # of a line, or the edges of bands
    included: set[int]
    base: dict[int, float]  # the value whose amount is to be zero
    special: set[int]

    @property
    def required(self) -> set[int]:
        """The columns that have a curve for all rows, whatever it gains."""
        return {*self.points, *self.included, *self.special}


def read_controls(schema: Schema, settings: Settings, roles: Roles, summary: ColumnSummary) -> Controls:
    def position(name: str, argument: str) -> int:
        if (j := schema.position(name)) not in roles.features:
            raise ValueError(f"{argument} names {name!r}, which this model does not read.")
        is_flag = argument == "include" and (summary.had_missing[j] or schema.columns[j].special)
        if summary.low[j] == summary.high[j] and argument != "base_levels" and not is_flag:
            raise ValueError(f"{argument} names {name!r}, which has a single value in these rows.")
        return j

    points, base = {}, {}
    for name, given in settings.bands.items():
        j = position(name, "bands")
        points[j] = _own_points(schema.columns[j], given, fewest=1 if settings.is_banded else 2)
    for name, value in settings.base_levels.items():
        j = position(name, "base_levels")
        base[j] = _base_value(schema.columns[j], value, summary.high[j])
    special = {j for j in roles.features if schema.columns[j].special}
    return Controls(points, {position(name, "include") for name in settings.include}, base, special)


def read_codes(column: Column, given: Any) -> tuple[float, ...]:
    codes = np.unique(_encoded(column, given, what := f"special[{column.name!r}]"))
    if len(codes) > MOST_CODES or not np.isfinite(codes).all():
        raise ValueError(f"{what} needs at most {MOST_CODES} values, none of them missing or infinite.")
    return tuple(codes.tolist())


def _own_points(column: Column, given: Any, *, fewest: int) -> np.ndarray:
    what = f"bands[{column.name!r}]"
    if column.kind == "category":
        raise ValueError(f"{what} needs a column of numbers or dates, but this one is a category.")
    points = _encoded(column, given, what)
    if not fewest <= len(points) <= MOST_OWN_POINTS:
        raise ValueError(f"{what} needs from {fewest} to {MOST_OWN_POINTS} values, not {len(points):,}.")
    if not (np.isfinite(points).all() and (np.diff(points) > 0).all()):
        raise ValueError(f"{what} must be finite and rising, not {list(given)}. The ends are open anyway.")
    return points


def _base_value(column: Column, given: Any, highest: float) -> float:
    what = f"base_levels[{column.name!r}]"
    if given in column.levels:  # such as the label of a bin
        return float(column.levels.index(given))
    (value,) = _encoded(column, [given], what).tolist()
    is_unknown = column.kind == "category" and not value <= min(highest, len(column.levels) - 1)
    if is_unknown or not np.isfinite(value) or value in column.special:
        hint = suggest(str(given), column.levels)
        raise ValueError(f"{what} is {given!r}, which is not an ordinary value of that column.{hint}")
    return value


def _encoded(column: Column, values: Any, what: str) -> np.ndarray:
    try:
        return column.encode(np.array(list(values), object))
    except (TypeError, ValueError):
        raise ValueError(f"{what} has {values!r}, which does not suit a {column.kind} column.") from None
