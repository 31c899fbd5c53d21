"""Telling the user of columns that are unlike those that a model trained on."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from typing_extensions import assert_never

from nidt.data.errors import warn
from nidt.data.labels import label_of
from nidt.data.schema import Schema
from nidt.data.tables import Table
from nidt.model.arrays import read_only
from nidt.model.curves import Page
from nidt.model.summaries import ColumnSummary
from nidt.wording import cell

ENOUGH_ROWS = 5  # among fewer, a blank or a value just out of range is no sign of a faulty column
FAR = 0.25  # of the training range, beyond either end of it
UNKNOWN_SHARE = 0.5  # for a model file that says only that training had missing or rare values


class DriftWarning(UserWarning):
    """New rows differ from the training rows in a way that may make their predictions wrong."""


class Ranges:
    """The values of each column that give no cause for a warning."""

    def __init__(self, schema: Schema, summary: ColumnSummary, page: Page | None = None) -> None:
        self.schema, self.summary, self.page = schema, summary, page
        self.low, self.high = summary.low.copy(), summary.high.copy()
        self.margin = FAR * (self.high - self.low)
        for j, column in enumerate(schema.columns):
            if column.kind == "ignored" or not column.feature or column.edges:
                self.low[j], self.high[j] = -np.inf, np.inf
            elif column.kind == "category":
                self.low[j], self.high[j] = 0, len(column.levels) - 1
            elif column.kind == "date":  # new rows are later as a matter of course
                self.high[j] += self.high[j] - self.low[j]
            elif column.kind != "number":
                assert_never(column.kind)
        self.low, self.high, self.margin = map(read_only, (self.low, self.high, self.margin))

    def is_usual(self, values: np.ndarray) -> np.ndarray:
        """Which encoded cells are filled and within range. A known code is not out of range."""
        usual = (values >= self.low) & (values <= self.high)
        if self.page is not None and self.page.missing_codes:
            usual |= self.page.is_coded(values)
        return usual

    def span(self, j: int) -> str:
        """A column's training range in words."""
        low, high = self.summary.low[j], self.summary.high[j]
        return " to ".join(cell(self.schema.columns[j], end, 1e-4 * (high - low)) for end in (low, high))


class Drift:
    """Counts odd cells over any number of batches, so that a column gets one warning for all of them."""

    def __init__(self, ranges: Ranges) -> None:
        self._ranges, self._n_rows, self._by_position = ranges, 0, False
        self._counts: dict[int, np.ndarray] = {}  # of a column's blank, outside and far outside cells
        self._first_unseen: dict[int, tuple[str, Any]] = {}
        self._first_thousandth: dict[int, float] = {}

    def add(self, table: Table, values: np.ndarray) -> None:
        ranges, schema = self._ranges, self._ranges.schema
        self._n_rows += len(values)
        self._by_position |= schema.named and not table.named
        values = values[:, : len(schema.columns)]  # a user's own embeddings may follow the columns
        usual = ranges.is_usual(values)
        for j in np.flatnonzero(~usual.all(axis=0)).tolist():
            if not schema.columns[j].is_used:
                continue
            rows = (~usual[:, j]).nonzero()[0]
            excess = np.maximum(ranges.low[j] - values[rows, j], values[rows, j] - ranges.high[j])
            outside = rows[excess > 0]
            counts = np.array([len(rows) - len(outside), len(outside), (excess > ranges.margin[j]).sum()])
            self._counts[j] = self._counts.get(j, 0) + counts
            if len(outside) and schema.columns[j].kind == "category" and j not in self._first_unseen:
                cells = table.take(outside[:1]).column(schema.sources(table)[j])
                self._first_unseen[j] = label_of(next(iter(cells))), table.row_numbers[outside[0]]
            if len(outside) and schema.columns[j].kind == "number":
                self._note_thousandth(j, values[outside, j])

    def warn(self, place: Callable[[Any], str] | None = None) -> None:
        for _, message in self.findings(place):
            warn(message, DriftWarning)

    def findings(self, place: Callable[[Any], str] | None = None) -> Iterator[tuple[str | None, str]]:
        """Each affected column's name with a message. `place` says where a row number is."""
        columns = self._ranges.schema.columns
        if self._by_position:
            yield (
                None,
                (
                    "X has no column names, but the model was fitted with them. Its columns are taken in the "
                    f"order of training, starting with {columns[0].name!r}."
                ),
            )
        for j, counts in sorted(self._counts.items()):
            n_blank, n_outside, n_far = counts.tolist()
            if columns[j].kind == "category":
                odd_values = self._unseen(j, n_outside, place)
            else:
                out_of_range = self._out_of_range(j, n_outside, n_far, self._n_rows - n_blank)
                odd_values = self._with_thousandth(j, out_of_range)
            if sentences := [text for text in (odd_values, self._blank(j, n_blank)) if text]:
                yield columns[j].name, f"Column {columns[j].name!r} {' It also '.join(sentences)}"

    def _note_thousandth(self, j: int, outside: np.ndarray) -> None:
        """Look for a 7.804 that is far too small for its column, while 7804 would fit."""
        low, high = self._ranges.low[j], self._ranges.high[j]
        small = outside[(outside >= 1) & (outside < min(1000, low / 10)) & (outside <= high / 1000)]
        fitting = small[(1000 * small >= low) & (small == small.round(3)) & (small != small.round())]
        if len(fitting):
            self._first_thousandth.setdefault(j, float(fitting[0]))

    def _with_thousandth(self, j: int, out_of_range: str | None) -> str | None:
        if (value := self._first_thousandth.get(j)) is None:
            return out_of_range
        cause = f"The point in {value:.3f} may be a thousands separator, as {1000 * value:.0f} would fit."
        return f"{out_of_range or 'has a value far below its training range.'} {cause}"

    def _unseen(self, j: int, count: int, place: Callable[[Any], str] | None) -> str | None:
        if not count:
            return None
        column, (label, row) = self._ranges.schema.columns[j], self._first_unseen[j]
        example = f"such as {label[:60]!r}" + (f" ({place(row)})" if place else "")
        if self._ranges.summary.high[j] < len(column.levels):
            return (
                f"has values that training never saw {self._among(count)}, {example}. "
                "They count as the column's average."
            )
        if self._is_beyond_chance(count, column.rare_share or UNKNOWN_SHARE):
            return (
                f"has values that were rare or absent in training {self._among(count)}, {example}. "
                "They count as one level, together with training's rare values."
            )
        return None

    def _out_of_range(self, j: int, n_outside: int, n_far: int, n_filled: int) -> str | None:
        count = n_outside if n_filled >= ENOUGH_ROWS else n_far
        if count <= n_filled / 2:
            return None
        return (
            f"is outside its training range of {self._ranges.span(j)} {self._among(count)}. "
            "Such values count as the nearer end of the range; check the column's units."
        )

    def _blank(self, j: int, count: int) -> str | None:
        if self._n_rows < ENOUGH_ROWS or count <= self._n_rows / 2:
            return None
        if not self._ranges.summary.had_missing[j]:
            return f"is missing {self._among(count)}, which it never was in training."
        if self._is_beyond_chance(count, self._ranges.schema.columns[j].missing_share or UNKNOWN_SHARE):
            return f"is missing {self._among(count)}, far more often than in training."
        return None

    def _is_beyond_chance(self, count: int, training_share: float) -> bool:
        """Whether the count is clearly above twice training's share, or halfway from it to all rows."""
        share = min(2 * training_share, (1 + training_share) / 2)
        return count > 1 + self._n_rows * share + 3 * math.sqrt(self._n_rows * share * (1 - share))

    def _among(self, count: int) -> str:
        return "in the one row" if self._n_rows == 1 else f"in {count:,} of {self._n_rows:,} rows"
