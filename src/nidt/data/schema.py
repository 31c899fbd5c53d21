"""What each column of a table is, and its encoding as one float.

A number stays as it is, a date becomes days since 1970, and a category becomes the position of its
level, with `len(levels)` for any other value. A missing value is NaN in every kind.
"""

import datetime
import decimal
import itertools
import numbers
import warnings
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import Any, Literal

import msgspec
import numpy as np
import pandas as pd

from nidt.data.gaps import GAPS
from nidt.data.labels import LevelFinder, label_key, label_of, usual_spellings
from nidt.data.tables import Cells, Table, suggest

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
    edges: tuple[float, ...] = ()  # if any, the cells are numbers and the levels are ranges of them
    feature: bool = True  # if not, the column is read only for fitting and auditing
    exact: bool = False  # if so, labels that differ in case or spacing were kept apart in training
    zone: str | None = None  # of a date column: the zone in which a time without one is read; None is UTC
    duration: bool = False  # if so, this number column held lengths of time, which count in days

    def __post_init__(self) -> None:
        if self.edges and (self.kind, self.levels) != ("category", bin_labels(self.edges)):
            raise ValueError(f"the bins of {self.name!r} do not match its levels")

    @property
    def is_used(self) -> bool:
        return self.feature and self.kind != "ignored"

    def encode(self, cells: Cells, row_numbers: Any = None) -> np.ndarray:
        if self.edges:
            return bin_codes(self.edges, to_numbers(cells, f"Column {self.name!r}", row_numbers))
        if self.kind == "number":
            return to_numbers(cells, f"Column {self.name!r}", row_numbers)
        if self.kind == "date":
            return to_days(cells, f"Column {self.name!r}", row_numbers)
        positions, values = _factorize(cells, self.name)
        return np.array([*map(self.code, values), np.nan])[positions]

    def code(self, value: Any) -> float:
        """The position of the value's level; NaN for a gap, and `len(levels)` for any other value."""
        label = label_of(value)
        if (code := self._finder.find(label)) is not None:
            return code
        return np.nan if label.lower() in GAPS else len(self.levels)

    @cached_property
    def _finder(self) -> LevelFinder:
        return LevelFinder(self.levels)


class Schema(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    columns: tuple[Column, ...]
    named: bool

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def position(self, name: str) -> int:
        if name not in self.names:
            raise ValueError(f"The model has no column {name!r}.{suggest(name, self.names)}")
        return self.names.index(name)

    def encode(self, table: Table, *, audit: bool = False) -> np.ndarray:
        """The table as floats, shape (rows, columns). A column that is no feature is read only to audit."""
        values = np.zeros((table.n_rows, len(self.columns)), order="F")
        for position, source in self._sources(table, audit).items():
            values[:, position] = self.columns[position].encode(table.column(source), table.row_numbers)
        return values

    def _sources(self, table: Table, audit: bool) -> dict[int, int]:
        read = [(j, column) for j, column in enumerate(self.columns) if column.feature or audit]
        wanted = {j: column.name for j, column in read if column.kind != "ignored"}
        if self.named and table.named:
            found = {name: source for source, name in enumerate(table.names)}
            if absent := [name for name in wanted.values() if name not in found]:
                hint = suggest(absent[0], set(found) - set(self.names))
                raise ValueError(f"The model needs columns that X lacks: {absent}.{hint}")
            return {j: found[name] for j, name in wanted.items()}
        if len(table.names) == len(read):
            return {j: source for source, (j, _) in enumerate(read) if j in wanted}
        if len(table.names) != len(self.columns):
            raise ValueError(
                f"X has {len(table.names)} features, but nidt is expecting {len(self.columns)} "
                "features as input."
            )
        return {j: j for j in wanted}


def infer_schema(
    table: Table,
    weight: np.ndarray,
    categorical: Collection[str],
    declared: Mapping[str, Column],
    *,
    exact_labels: bool = False,
) -> Schema:
    """Decide each column's kind from its dtype and its values, unless it is already `declared`."""
    if len(table.names) > MAX_COLUMNS:
        raise ValueError(f"X has {len(table.names):,} columns; the limit is {MAX_COLUMNS:,}.")
    columns = []
    for position, name in enumerate(table.names):
        if name in declared:
            columns.append(declared[name])
            continue
        cells = table.column(position)
        kind = "category" if name in categorical else _kind(cells, name)
        columns.append(
            _category(name, cells, weight, exact_labels) if kind == "category" else Column(name, kind)
        )
    return Schema(tuple(columns), table.named)


def bin_codes(edges: Sequence[float], numbers: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(numbers), np.nan, np.searchsorted(edges, numbers, side="right"))


def bin_labels(edges: Sequence[float]) -> tuple[str, ...]:
    """A bin includes its lower edge."""
    texts = [label_of(edge) for edge in edges]
    inner = (f"{low} to under {high}" for low, high in itertools.pairwise(texts))
    return (f"under {texts[0]}", *inner, f"{texts[-1]} and over")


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


def count_levels(name: str, cells: Cells, weight: np.ndarray, *, exact: bool = False) -> dict[str, float]:
    """The weight of each level, the heaviest first. With `exact`, each spelling is a level."""
    positions, values = _factorize(cells, name)
    counts: Counter[str] = Counter()
    for value, count in zip(values, np.bincount(positions + 1, weight)[1:], strict=True):
        if (label := label_of(value)) and (exact or label.lower() not in GAPS):
            counts[label] += count
    if not exact:
        for label, usual in usual_spellings(counts).items():
            if label != usual:
                counts[usual] += counts.pop(label)
    return dict(sorted(counts.items(), key=lambda item: (-item[1], label_key(item[0]), item[0])))


def _category(name: str, cells: Cells, weight: np.ndarray, exact: bool) -> Column:
    counts = count_levels(name, cells, weight, exact=exact)
    levels = list(counts)
    if len(levels) > FEW_LEVELS or len(levels) == len(weight) >= 10:
        levels = [level for level in levels[:MAX_LEVELS] if counts[level] >= MIN_LEVEL_ROWS]
        if sum(counts[level] for level in levels) < 0.1 * sum(counts.values()):
            warnings.warn(
                f"Column {name!r} is ignored: with {len(counts):,} different values in {len(weight):,} rows, "
                "it looks like an id or free text.",
                stacklevel=2,
            )
            return Column(name, "ignored")
    return Column(name, "category", tuple(levels), exact=exact)
