"""What each column of a table is, and its encoding as one float.

A number stays as it is, a date becomes days since 1970, and a category becomes the position of its
level, with `len(levels)` for any other value. A missing value is NaN in every kind.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
import pandas as pd
from msgspec.structs import replace
from typing_extensions import assert_never

from nidt.data.cells import Distinct
from nidt.data.dates import time_zone, to_days, zone_of
from nidt.data.errors import RowError, UnreadCell, warn
from nidt.data.kinds import Kind, kind_of
from nidt.data.labels import LevelFinder, label_key, label_of, usual_spellings, warn_of_merging
from nidt.data.missing import MISSING_WORDS, PRINTED_MISSING
from nidt.data.numbers import is_duration, to_numbers
from nidt.data.tables import Cells, Table, suggest

MAX_LEVELS = 5_000
MAX_COLUMNS = 5_000
FEW_LEVELS = 32  # up to this many, every level is kept however rare
MIN_LEVEL_ROWS = 3
MAX_DAYS = 2**63 / 86_400e6  # dates are read as 64-bit counts of microseconds


class Column(msgspec.Struct, frozen=True, dict=True, forbid_unknown_fields=True):
    name: str
    kind: Kind
    levels: tuple[str, ...] = ()  # the most frequent first
    edges: tuple[float, ...] = ()  # if any, the cells are numbers and the levels are ranges of them
    feature: bool = True  # if not, the column is read only for fitting and auditing
    exact: bool = False  # if so, labels that differ in case or spacing were kept apart in training
    zone: str | None = None  # of a date column: the zone in which a time without one is read; None is UTC
    duration: bool = False  # if so, this number column held lengths of time, which count in days
    missing_share: float = 0.0  # of the training rows, those with no value
    rare_share: float = 0.0  # of the training rows, those whose level was too rare to keep
    special: tuple[float, ...] = ()  # values of a number that are codes, not quantities
    offset: bool = False  # if so, the column is added to the score as it is, and nothing is fitted to it

    def __post_init__(self) -> None:
        if self.edges and (self.kind, self.levels) != ("category", bin_labels(self.edges)):
            raise ValueError(f"the bins of {self.name!r} do not match its levels")
        if not (0 <= self.missing_share <= 1 and 0 <= self.rare_share <= 1):
            raise ValueError(f"the shares of {self.name!r} are not between 0 and 1")
        if self.special and not (self.kind in ("number", "date") and self.can_hold(*self.special)):
            raise ValueError(f"the special codes of {self.name!r} do not fit it")
        if self.offset and self.kind != "number":
            raise ValueError(f"the offset {self.name!r} is not a number")
        time_zone(self.zone)

    def can_hold(self, *values: float) -> bool:
        """Whether these encoded values are ones that can be printed in the column's own terms."""
        match self.kind:
            case "category":
                return all(0 <= value <= len(self.levels) for value in values)
            case "date":
                return all(abs(value) <= MAX_DAYS for value in values)
            case "number" | "ignored":
                return all(map(math.isfinite, values))
            case _:
                assert_never(self.kind)

    @property
    def is_used(self) -> bool:
        return self.feature and self.kind != "ignored" and not self.offset

    def is_quantity(self, cells: np.ndarray) -> np.ndarray:
        """Where encoded cells are neither missing nor special."""
        return ~(np.isnan(cells) | np.isin(cells, self.special))

    def encode(self, cells: Cells, row_numbers: Any = None) -> np.ndarray:
        what = f"Column {self.name!r}"
        if self.edges:
            return bin_codes(self.edges, to_numbers(cells, what, row_numbers))
        match self.kind:
            case "number":
                return to_numbers(cells, what, row_numbers)
            case "date":
                return to_days(cells, what, row_numbers, self.zone)
            case "category" | "ignored":
                distinct = Distinct(cells, what)
                return distinct.spread(list(map(self.code, distinct.values)))
            case _:
                assert_never(self.kind)

    def code(self, value: Any) -> float:
        """The position of the value's level; NaN if it is missing, and `len(levels)` for any other value."""
        label = label_of(value)
        if (code := self._finder.find(label)) is not None:
            return code
        return np.nan if label.lower() in MISSING_WORDS else len(self.levels)

    @cached_property
    def _finder(self) -> LevelFinder:
        return LevelFinder(self.levels)


class Schema(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    columns: tuple[Column, ...]
    named: bool

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def offset(self) -> int | None:
        return next((j for j, column in enumerate(self.columns) if column.offset), None)

    def position(self, name: str) -> int:
        if name not in self.names:
            raise ValueError(f"The model has no column {name!r}.{suggest(name, self.names)}")
        return self.names.index(name)

    def encode(self, table: Table, *, audit: bool = False) -> np.ndarray:
        """The table as floats, shape (rows, columns). A column that is no feature is read only to audit."""
        values = np.zeros((table.n_rows, len(self.columns)), order="F")
        for position, source in self.sources(table, audit).items():
            values[:, position] = self.columns[position].encode(table.column(source), table.row_numbers)
        if (j := self.offset) is not None and not (is_usable := np.abs(values[:, j]) < 1e150).all():
            problem = f"The offset {self.names[j]!r} is missing or too large"
            raise RowError(problem, table.row_numbers[is_usable.argmin()])
        return values

    def sources(self, table: Table, audit: bool = False) -> dict[int, int]:
        """For each column that is read, its position in the table."""
        read = [(j, column) for j, column in enumerate(self.columns) if column.feature or audit]
        wanted = {j: column.name for j, column in read if column.kind != "ignored"}
        if self.named and table.named:
            found = {name: source for source, name in enumerate(table.names)}
            if absent := [name for name in wanted.values() if name not in found]:
                hint = suggest(absent[0], set(found) - set(self.names))
                if self.offset is not None and self.names[self.offset] in absent:
                    hint = " It was fitted with an offset: add that column, or pass offset=."
                raise ValueError(f"The model needs columns that X lacks: {absent}.{hint}")
            return {j: found[name] for j, name in wanted.items()}
        if len(table.names) == len(read):
            return {j: source for source, (j, _) in enumerate(read) if j in wanted}
        if len(table.names) != len(self.columns):
            raise ValueError(
                f"X has {len(table.names)} features, but nidt is expecting {len(self.columns)} "
                f"features as input.{'' if self.offset is None else ' The last is its offset: pass offset=.'}"
            )
        return {j: j for j in wanted}


def infer_schema(
    table: Table,
    weight: np.ndarray,
    categorical: Collection[str],
    declared: Mapping[str, Column],
    *,
    exact_labels: bool = False,
    unpooled: Collection[str] = (),
) -> Schema:
    """Decide each column's kind from its dtype and its values, unless it is already `declared`.

    A category named in `unpooled` keeps its levels however rare they are.
    """
    if len(table.names) > MAX_COLUMNS:
        raise ValueError(f"X has {len(table.names):,} columns; the limit is {MAX_COLUMNS:,}.")
    columns = []
    for position, name in enumerate(table.names):
        if name in declared:
            columns.append(declared[name])
            continue
        cells = table.column(position)
        kind: Kind = "category" if name in categorical else kind_of(cells, f"Column {name!r}")
        if kind == "category":
            columns.append(
                category_column(name, cells, weight, exact=exact_labels, pool=name not in unpooled)
            )
        elif kind == "ignored":
            columns.append(Column(name, kind))
        elif kind == "number" or kind == "date":
            columns.append(_measured_column(Column(name, kind), cells, weight, table.row_numbers))
        else:
            assert_never(kind)
    return Schema(tuple(columns), table.named)


def bin_codes(edges: Sequence[float], numbers: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(numbers), np.nan, np.searchsorted(edges, numbers, side="right"))


def bin_labels(edges: Sequence[float]) -> tuple[str, ...]:
    return range_labels([label_of(edge) for edge in edges])


def range_labels(texts: Sequence[str]) -> tuple[str, ...]:
    """From the texts of the edges. A range includes its lower edge."""
    inner = (f"{low} to under {high}" for low, high in itertools.pairwise(texts))
    return (f"under {texts[0]}", *inner, f"{texts[-1]} and over")


def count_levels(name: str, cells: Cells, weight: np.ndarray, *, exact: bool = False) -> dict[str, float]:
    """The weight of each level, the heaviest first. With `exact`, each spelling is a level."""
    distinct = Distinct(cells, f"Column {name!r}", {""} if exact else MISSING_WORDS)
    counts: defaultdict[str, float] = defaultdict(float)
    for value, count in zip(distinct.values, distinct.counts(weight).tolist(), strict=True):
        counts[label_of(value)] += count
    if not exact:
        spellings = usual_spellings(counts)
        warn_of_merging(distinct.what, spellings)
        for label, usual in spellings.items():
            if label != usual:
                counts[usual] += counts.pop(label)
    # Ties are broken by the key, so that the order does not depend on how a level is spelt.
    return dict(sorted(counts.items(), key=lambda item: (-item[1], label_key(item[0]), item[0])))


def category_column(name: str, cells: Cells, weight: np.ndarray, *, exact: bool, pool: bool) -> Column:
    """With `pool`, a column of many levels gives its rare ones the code of any other value."""
    counts = count_levels(name, cells, weight, exact=exact)
    levels, filled = list(counts)[:MAX_LEVELS], sum(counts.values())
    if pool and (len(levels) > FEW_LEVELS or len(levels) == len(weight) >= 10):
        levels = [level for level in levels if counts[level] >= MIN_LEVEL_ROWS]
        if sum(counts[level] for level in levels) < 0.1 * filled:
            warn(
                f"Column {name!r} is ignored: with {len(counts):,} different values in {len(weight):,} rows, "
                "it looks like an id or free text."
            )
            return Column(name, "ignored")
    rare = filled - sum(counts[level] for level in levels)
    missing_share, rare_share = _share(weight.sum() - filled, weight), _share(rare, weight)
    return Column(
        name, "category", tuple(levels), exact=exact, missing_share=missing_share, rare_share=rare_share
    )


def _measured_column(column: Column, cells: Cells, weight: np.ndarray, row_numbers: Any) -> Column:
    """A column of numbers or dates, completed with what its training cells show."""
    if column.kind == "date":
        column = replace(column, zone=zone_of(cells))
    if cells.dtype.kind in "iufmM":
        is_missing, duration = np.asarray(pd.isna(cells)), cells.dtype.kind == "m"
    else:
        try:
            is_missing = np.isnan(column.encode(cells, row_numbers))
        except UnreadCell as error:
            advice = "Correct it or make it missing; or, if the column holds labels, name it in categorical."
            raise RowError(error.before, error.row, f"{error.after} {advice}") from None
        duration = any(map(is_duration, Distinct(cells, column.name, PRINTED_MISSING).values[:1]))
    return replace(column, duration=duration, missing_share=_share(weight[is_missing].sum(), weight))


def _share(part: float, weight: np.ndarray) -> float:
    """Rounded up to a thousandth, so that it is 0 only if no row has it."""
    return math.ceil(round(1000 * float(part / weight.sum()), 6)) / 1000
