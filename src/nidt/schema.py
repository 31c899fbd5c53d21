"""What each column of a table is, and its encoding as one float.

A number stays as it is, a date becomes days since 1970, and a category becomes the position of its
level, with `len(levels)` for any other value. A missing value is NaN in every kind.
"""

import datetime
import decimal
import numbers
import unicodedata
import warnings
from collections.abc import Collection
from functools import cached_property
from typing import Any, Literal

import msgspec
import numpy as np
import pandas as pd

from nidt.tables import Cells, Table, suggest

Kind = Literal["number", "date", "category", "ignored"]

MAX_LEVELS = 5_000
MAX_COLUMNS = 5_000
FEW_LEVELS = 32  # up to this many, every level is kept however rare
MIN_LEVEL_ROWS = 3
EPOCH = np.datetime64("1970-01-01", "D")
DAY = np.timedelta64(1, "D")


class Column(msgspec.Struct, frozen=True, dict=True, forbid_unknown_fields=True):
    name: str
    kind: Kind
    levels: tuple[str, ...] = ()  # the most frequent first

    def encode(self, cells: Cells, row_numbers: Any = None) -> np.ndarray:
        if self.kind == "number":
            return to_numbers(cells, f"Column {self.name!r}", row_numbers)
        if self.kind == "date":
            return to_days(cells, f"Column {self.name!r}", row_numbers)
        positions, values = _factorize(cells, self.name)
        return np.array([*map(self.code, values), np.nan])[positions]

    def code(self, value: Any) -> float:
        """Match exactly if possible, and otherwise whatever the type, case or stray spaces."""
        label = label_of(value)
        if not label:
            return np.nan
        exact, loose = self._lookups
        return exact[label] if label in exact else loose.get(_loose(label), len(self.levels))

    @cached_property
    def _lookups(self) -> tuple[dict[str, int], dict[str, int]]:
        exact = {level: code for code, level in enumerate(self.levels)}
        return exact, {_loose(level): code for level, code in reversed(exact.items())}


class Schema(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    columns: tuple[Column, ...]
    named: bool

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def encode(self, table: Table) -> np.ndarray:
        """The table as floats, shape (rows, columns). Ignored columns are not read."""
        values = np.zeros((table.n_rows, len(self.columns)), order="F")
        for position, source in self._sources(table).items():
            values[:, position] = self.columns[position].encode(table.column(source), table.row_numbers)
        return values

    def _sources(self, table: Table) -> dict[int, int]:
        wanted = {j: column.name for j, column in enumerate(self.columns) if column.kind != "ignored"}
        if self.named and table.named:
            found = {name: source for source, name in enumerate(table.names)}
            if absent := [name for name in wanted.values() if name not in found]:
                hint = suggest(absent[0], set(found) - set(self.names))
                raise ValueError(f"The model needs columns that X lacks: {absent}.{hint}")
            return {j: found[name] for j, name in wanted.items()}
        if len(table.names) != len(self.columns):
            raise ValueError(
                f"X has {len(table.names)} features, but nidt is expecting {len(self.columns)} "
                "features as input."
            )
        return {j: j for j in wanted}


def infer_schema(table: Table, weight: np.ndarray, categorical: Collection[str] = ()) -> Schema:
    """Decide each column's kind from its dtype and its values."""
    if len(table.names) > MAX_COLUMNS:
        raise ValueError(f"X has {len(table.names):,} columns; the limit is {MAX_COLUMNS:,}.")
    columns = []
    for position, name in enumerate(table.names):
        cells = table.column(position)
        kind = "category" if name in categorical else _kind(cells, name)
        columns.append(_category(name, cells, weight) if kind == "category" else Column(name, kind))
    return Schema(tuple(columns), table.named)


def label_of(value: Any) -> str:
    """A level's text: 1, 1.0 and " 1" are all "1"."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    return unicodedata.normalize("NFC", text.strip())


def to_numbers(cells: Cells, what: str, row_numbers: Any = None) -> np.ndarray:
    kind = cells.dtype.kind
    if kind == "c":
        raise ValueError(f"Complex data not supported. {what} holds complex numbers.")
    if kind == "M":
        raise ValueError(f"{what} holds dates where numbers are expected.")
    if kind == "m":
        return np.asarray(cells) / DAY
    if kind in "biuf" and isinstance(cells.dtype, np.dtype):
        return np.asarray(cells, dtype=np.float64)
    series = pd.Series(cells)
    parsed = pd.to_numeric(series if kind in "biuf" else series.astype(object), errors="coerce")
    result = parsed.to_numpy(np.float64, na_value=np.nan)
    _refuse_unread(series, result, what, "a number", row_numbers)
    return result


def to_days(cells: Cells, what: str, row_numbers: Any = None) -> np.ndarray:
    series = pd.Series(cells)
    if isinstance(series.dtype, pd.PeriodDtype):
        series = series.dt.start_time
    if series.dtype.kind in "biuf" and series.notna().any():
        raise ValueError(f"{what} holds numbers where dates are expected.")
    moments = pd.to_datetime(series, utc=True, errors="coerce", format="ISO8601", cache=False)
    result = (moments.dt.tz_localize(None).to_numpy("datetime64[us]") - EPOCH) / DAY
    _refuse_unread(series, result, what, "a date such as 2024-12-31", row_numbers)
    return result


def _refuse_unread(series: pd.Series, result: np.ndarray, what: str, expected: str, row_numbers: Any) -> None:
    for row in np.flatnonzero(np.isnan(result) & series.notna().to_numpy()):
        value = series.iloc[row]
        if label_of(value).lower() not in ("", "nan"):
            number = row if row_numbers is None else row_numbers[row]
            raise ValueError(
                f"{what} has {value!r} in row {number} (counting from 0), which is not {expected}."
            )


def _loose(label: str) -> str:
    try:
        number = decimal.Decimal(label)
        return str(number.normalize()) if number.is_finite() else label.casefold()
    except decimal.DecimalException:
        return {"false": "0", "true": "1"}.get(label.casefold(), label.casefold())


def _factorize(cells: Cells, name: str) -> tuple[np.ndarray, list[Any]]:
    try:
        positions, values = pd.factorize(cells)
    except TypeError as error:
        raise TypeError(
            f"Column {name!r} holds lists or other containers ({error}). "
            "Each cell of the argument must be a string, a number, a boolean or a date."
        ) from None
    return positions, list(values)


def _kind(cells: Cells, name: str) -> Kind:
    if pd.isna(cells).all():  # its type is unknown, so nothing that it holds later can be an error
        return "ignored"
    if cells.dtype.kind in "iufmc":
        return "number"
    if cells.dtype.kind == "M" or isinstance(cells.dtype, pd.PeriodDtype):
        return "date"
    if cells.dtype.kind == "b" or isinstance(cells.dtype, pd.CategoricalDtype):
        return "category"
    values = _factorize(cells, name)[1]
    if values and all(isinstance(value, datetime.date | np.datetime64) for value in values):
        return "date"
    real = [isinstance(v, numbers.Real | decimal.Decimal) and not isinstance(v, bool) for v in values]
    if all(real):
        return "number"
    # Measurements that arrived as text are numbers, so that a stray "n/a?" is reported, not absorbed.
    parsed = pd.to_numeric(pd.Series(values, dtype=object), errors="coerce").dropna()
    measured = any(real) or cells.dtype.kind == "U" or (parsed % 1 != 0).any()
    return "number" if measured and len(parsed) >= max(0.9 * len(values), 10) else "category"


def _category(name: str, cells: Cells, weight: np.ndarray) -> Column:
    positions, values = _factorize(cells, name)
    counts: dict[str, float] = {}
    for value, count in zip(values, np.bincount(positions + 1, weight)[1:], strict=True):
        if label := label_of(value):
            counts[label] = counts.get(label, 0) + count
    levels = sorted(counts, key=lambda level: (-counts[level], level))
    if len(levels) > FEW_LEVELS or len(levels) == len(weight) >= 10:
        levels = [level for level in levels[:MAX_LEVELS] if counts[level] >= MIN_LEVEL_ROWS]
        if sum(counts[level] for level in levels) < 0.1 * sum(counts.values()):
            warnings.warn(
                f"Column {name!r} is ignored: with {len(counts):,} different values in {len(weight):,} rows, "
                "it looks like an id or free text.",
                stacklevel=2,
            )
            return Column(name, "ignored")
    return Column(name, "category", tuple(levels))
