"""What differs between a block as it was written and as it was found, checked and put into sentences."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from nidt.data.schema import Column
from nidt.editing.workbook.cells import Cell, CellError
from nidt.editing.workbook.layout import LOCK, POSITION, VALUE, Row, curve_column
from nidt.editing.workbook.matching import Cells, Found
from nidt.editing.workbook.units import (
    amount_noun,
    holds_dates,
    is_same,
    is_same_position,
    multiplies,
    position_text,
    value_text,
)
from nidt.model.fitted import Model

FIRST_YEAR, LAST_YEAR = 1900, 2100  # typed into a cell of dates, these become days of 1905
SERIAL_OF_1910 = 3_654
FEWEST_SORTED = 4  # fewer numbers may well trade places on purpose


@dataclass(frozen=True)
class Typed:
    """A row as it was found."""

    was: Row | None  # None for a new band or point
    cells: Cells
    name: str
    position: float | None
    value: float | None
    same_entry: int | None  # of the amount that its table showed as this value, its own first

    @property
    def is_changed(self) -> bool:
        """Whether its value is new."""
        return self.value is not None and (self.was is None or not is_same(self.value, self.was.value or 0.0))

    @property
    def is_moved(self) -> bool:
        if self.position is None or self.was is None:
            return self.position is not None
        return not is_same_position(self.was.column, self.position, self.was.position or 0.0)


class Changes:
    def __init__(self, model: Model, found: Found) -> None:
        self.model, self.block, self.heading = model, found.block, found.heading
        self.column = None if self.block.curve is None else curve_column(model, self.block.curve)
        self.fixed = [self._fixed(row, cells) for row, cells in found.fixed]
        self.steps = self._steps(found.steps)
        kept = {typed.was.slot for typed in self.steps if typed.was}
        self.removed = [row for row in self.block.steps if row.slot not in kept]
        if self.block.kind in ("levels", "leaves"):
            self._require_unsorted_values()

    @property
    def edited_cells(self) -> list[Cell]:
        """For a deleted row, the table's title."""
        rows = [*self.steps, *self.fixed]
        values = [typed.cells[VALUE] for typed in rows if typed.is_changed]
        positions = [typed.cells[POSITION] for typed in rows if typed.is_moved]
        return [*values, *positions, *([self.heading] if self.removed else [])]

    def sentences(self) -> Iterator[str]:
        noun = "weight" if self.block.kind == "weights" else amount_noun(self.model)
        for row in self.removed:
            name = self._step_name(row.position or 0.0)
            yield f"Removed {name}, with the {noun} {value_text(row.value or 0.0)}."
        for typed in sorted([*self.steps, *self.fixed], key=lambda typed: typed.cells[VALUE].row):
            was, value = typed.was, value_text(typed.value or 0.0)
            if was is None:
                yield f"Added {typed.name}, with the {noun} {value}."
                continue
            if typed.is_moved:
                old, new = (position_text(was.column, each or 0.0) for each in (was.position, typed.position))
                what = {"bands": "an edge", "points": "a point", "splits": "the threshold"}[self.block.kind]
                whose = self.block.name if self.block.has_steps else typed.name
                yield f"Moved {what} of {whose} from {old} to {new}."
            if typed.is_changed:
                yield f"Changed the {noun} of {typed.name} from {value_text(was.value or 0.0)} to {value}."

    def _fixed(self, row: Row, cells: Cells) -> Typed:
        position = None if row.position is None else self._position(cells[POSITION], row.column)
        value = None if row.value is None else self._value(cells[VALUE], row.value)
        match self.block.kind:
            case "base":
                name = "the base"
            case "leaves":
                name = row.label.text.partition(":")[0]
            case "splits":
                name = f"{row.label.text.partition(':')[0]} ({row.column.name if row.column else 'fixed'})"
            case _:
                name = f"{self.block.name} ({row.label.text.partition(', held within')[0]})"
        return self._typed(row, cells, name, position, value)

    def _typed(
        self, was: Row | None, cells: Cells, name: str, position: float | None, value: float | None
    ) -> Typed:
        shown = (row for row in itertools.chain([was], self.block.rows) if row and row.value is not None)
        same = (row.entry for row in shown if value is not None and is_same(value, row.value or 0.0))
        return Typed(was, cells, name, position, value, next(same, None))

    def _position(self, cell: Cell, column: Column | None) -> float:
        position = cell.position(column)
        if holds_dates(column) and FIRST_YEAR <= position <= LAST_YEAR:
            old = (row.position for row in self.block.rows if row.column == column)
            if all(each is None or each >= SERIAL_OF_1910 for each in old):
                day = position_text(column, position)
                problem = (
                    f"a spreadsheet reads {position:g} as {day}. Type a date such as {position:.0f}-01-01."
                )
                raise CellError(cell, problem)
        return position

    def _require_unsorted_values(self) -> None:
        """Sorting the column of numbers alone deals them out to the wrong labels."""
        rows = [typed for typed in self.fixed if typed.value is not None]
        rows.sort(key=lambda typed: typed.cells[VALUE].row)
        changed = [at for at, typed in enumerate(rows) if typed.is_changed]
        if len(changed) < FEWEST_SORTED:
            return
        rows = rows[changed[0] : changed[-1] + 1]
        new = [typed.value or 0.0 for typed in rows]
        old = sorted(typed.was.value or 0.0 for typed in rows if typed.was)
        if any(all(map(is_same, new, order)) for order in (old, old[::-1])):
            problem = f"{self.block.name} was sorted in part. Undo that, and sort whole rows."
            raise CellError(self.edited_cells, problem)

    def _value(self, cell: Cell, was: float | None = None) -> float:
        value = cell.number()
        if self.block.kind == "weights" or (was is not None and is_same(value, was)):
            return value
        if self.model.points is not None and not value.is_integer():
            raise CellError(cell, f"a scorecard's points are whole numbers, not {value_text(value)}.")
        if multiplies(self.model) and value <= 0:
            raise CellError(cell, f"a factor must be above zero, not {value_text(value)}.")
        return value

    def _steps(self, rows: Sequence[Cells]) -> list[Typed]:
        positions = [self._position(cells[POSITION], self.column) for cells in rows]
        for cells, before, position in zip(rows[1:], positions, positions[1:], strict=False):
            if position < before or is_same_position(self.column, position, before):
                first, second = (position_text(self.column, each) for each in (before, position))
                earlier = rows[rows.index(cells) - 1][POSITION]
                problem = f"the rows of {self.block.name} must rise, but {second} follows {first}."
                raise CellError([earlier, cells[POSITION]], problem)
        values = [self._value(cells[VALUE]) for cells in rows]
        originals = _aligned(self.block.steps, positions, values)
        return [
            self._typed(was, cells, self._step_name(position), position, value)
            for was, cells, position, value in zip(originals, rows, positions, values, strict=True)
        ]

    def _step_name(self, position: float) -> str:
        where = "band from" if self.block.kind == "bands" else "point at"
        return f"{self.block.name} ({where} {position_text(self.column, position)})"


def is_locked(group: Sequence[Typed]) -> bool:
    """Rows that share an amount share its lock."""
    said = {typed.cells[LOCK].lock(): typed.cells[LOCK] for typed in group}
    if True in said and False in said:
        problem = "these rows share one number, so they are locked together. Give them the same Lock."
        raise CellError([said[True], said[False]], problem)
    return True in said or (False not in said and any(typed.is_changed for typed in group))


def _aligned(old: Sequence[Row], positions: Sequence[float], values: Sequence[float]) -> list[Row | None]:
    """The old row that each new one was, by the pairing in order that leaves the most numbers unchanged."""
    likeness = np.zeros((len(old), len(values)), int)
    for at, row in enumerate(old):
        likeness[at] = [
            1
            + 3 * is_same_position(row.column, position, row.position or 0.0)
            + 2 * is_same(value, row.value or 0.0)
            for position, value in zip(positions, values, strict=True)
        ]
    best = np.zeros((len(old) + 1, len(values) + 1), int)
    for i, j in np.ndindex(likeness.shape):
        best[i + 1, j + 1] = max(best[i, j] + likeness[i, j], best[i, j + 1], best[i + 1, j])
    originals: list[Row | None] = [None] * len(values)
    i, j = likeness.shape
    while i and j:
        if best[i, j] == best[i - 1, j]:
            i -= 1
        elif best[i, j] == best[i, j - 1]:
            j -= 1
        else:
            i, j = i - 1, j - 1
            originals[j] = old[i]
    return originals
