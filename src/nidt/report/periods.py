"""Dividing rows into periods, from dates or from labels."""

import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nidt.data.cells import Distinct
from nidt.data.dates import read_moments, time_zone, zone_of
from nidt.data.kinds import kind_of
from nidt.data.labels import label_of
from nidt.data.missing import PRINTED_MISSING
from nidt.data.tables import Cells, Table, suggest

MOST_PERIODS = 120
MOST_CHOSEN, FEWEST_ROWS = 12, 30  # dates are pooled into so many periods, of so many rows on average
LABELS = {"D": "%Y-%m-%d", "W": "week to %Y-%m-%d", "M": "%Y-%m", "Q": "%Y Q%q", "Y": "%Y"}
MONTHS = (
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
)
PART_OF_YEAR = re.compile(r"(?<![a-z])(?:[qh]|w|wk|week) ?(\d\d?)(?!\d)")  # as in "Q4-23" or "week 52"
PART_FIRST = re.compile(r"(?<!\d)([1-4])([qh])(?=\W?\d\d)")  # as in "4Q23"


class Periods(NamedTuple):
    name: str | None  # of the column
    codes: np.ndarray  # each row's place in `labels`, or -1 for a missing value
    labels: list[str]  # the earliest first


def read_periods(period: Any, table: Table) -> Periods:
    """`period` is a column's name or position, or has a value for each row."""
    name = None
    if isinstance(period, str | int | np.integer):
        is_position = not isinstance(period, str) and 0 <= period < len(table.names)
        name = table.names[int(period)] if is_position else str(period)
        if name not in table.names:
            raise ValueError(
                f"period names {name!r}, which is not a column of X.{suggest(name, table.names)}"
            )
        cells = pd.Series(table.column(table.names.index(name)))
    elif np.shape(period) == (table.n_rows,):
        cells = pd.Series(
            period if isinstance(period, pd.Series | pd.Index | pd.Categorical) else list(period)
        )
    else:
        raise ValueError(
            f"period must be the name of a column of X, or have one value for each of its {table.n_rows:,} "
            f"rows, but has shape {np.shape(period)}."
        )
    what = "period" if name is None else f"The period column {name!r}"
    is_dated = not isinstance(cells.dtype, pd.PeriodDtype) and kind_of(cells, what) == "date"
    codes, labels = _from_dates(cells, what) if is_dated else _from_labels(cells, what)
    if not labels:
        raise ValueError(f"{what} is missing in every row.")
    if len(labels) > MOST_PERIODS:
        raise ValueError(
            f"{what} has {len(labels):,} different values. Give dates, or at most {MOST_PERIODS} labels."
        )
    return Periods(name, codes, labels)


def _from_dates(cells: Cells, what: str) -> tuple[np.ndarray, list[str]]:
    zone = zone_of(cells)
    in_utc = pd.DatetimeIndex(read_moments(cells, what, zone=zone), tz="UTC")
    days = in_utc.tz_convert(time_zone(zone)).tz_localize(None).normalize()
    unit = _unit(days.dropna().unique(), len(days))
    codes, periods = pd.factorize(days.to_period(unit), sort=True)
    return codes, periods.strftime(LABELS[unit]).tolist()


def _unit(days: pd.DatetimeIndex, n_rows: int) -> str:
    """Dates that stand for months, quarters or years keep that unit. Others get the finest that fits."""
    counts = {unit: days.to_period(unit).nunique() for unit in LABELS}
    if (days.is_month_start.all() or days.is_month_end.all()) and 1 < len(days) <= MOST_PERIODS:
        # December and January are two months, not two years, unless all dates are alike within their unit.
        is_alike = {"Y": days.month.nunique() == 1, "Q": (days.month % 3).nunique() == 1, "M": True}
        return next(unit for unit in "YQM" if is_alike[unit] and counts[unit] == len(days))
    dividing = [unit for unit, count in counts.items() if count > 1] or ["D"]
    most = min(MOST_CHOSEN, n_rows // FEWEST_ROWS)
    return next((unit for unit in dividing if counts[unit] <= most), dividing[-1])


def _from_labels(cells: Cells, what: str) -> tuple[np.ndarray, list[str]]:
    distinct = Distinct(cells, what, PRINTED_MISSING)
    is_ordered = isinstance(cells.dtype, pd.CategoricalDtype) and cells.dtype.ordered
    if is_ordered or cells.dtype.kind in "iuf" or isinstance(cells.dtype, pd.PeriodDtype):
        in_order = map(label_of, cells.dropna().drop_duplicates().sort_values())
    else:
        in_order = map(label_of, sorted(distinct.values, key=lambda value: _calendar_order(label_of(value))))
    found = list(map(label_of, distinct.values))
    labels = pd.Index(list(in_order)).intersection(found, sort=False)
    return distinct.spread(labels.get_indexer(found), -1).astype(int), labels.tolist()


def _calendar_order(label: str) -> tuple[int, int, list[int]]:
    """By any year, then any month's name, then other numbers, then any half, quarter or week.

    Labels with none of these keep the table's order.
    """
    text = PART_FIRST.sub(r"\2\1 ", label.lower())
    numbers = [int(digits) for digits in re.findall(r"\d+", PART_OF_YEAR.sub(" ", text))]
    words = re.findall(r"[a-z]+", text)
    year = next((number for number in numbers if 1900 <= number <= 2100), 0)
    named = (
        at for word in words for at, name in enumerate(MONTHS) if len(word) > 2 and name.startswith(word)
    )
    month = next(named, -1)
    if month >= 0 and numbers and not year:  # as in "Jan-24"
        year = numbers[-1]
    return year, month, numbers + [int(digits) for digits in PART_OF_YEAR.findall(text)]
