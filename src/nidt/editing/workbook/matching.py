"""Finding each block and each of its rows among the cells of a Page sheet that someone has edited."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from nidt.editing.workbook.cells import Cell, CellError, keys
from nidt.editing.workbook.layout import HISTORY, LABEL, LOCK, LOWEST, POSITION, ROWS, VALUE, Block, Row
from nidt.editing.workbook.units import is_same

Cells = list[Cell]  # of one row

STEP_LABELS = ("", "from", "at")
MOST_STEPS = 2_000
_ADDRESS = re.compile(r"\$[A-Z]+\$\d+")


class Found(NamedTuple):
    block: Block
    heading: Cell
    fixed: list[tuple[Row, Cells]]  # in the block's order
    steps: list[Cells]  # bands with an edge, or points


def find_blocks(
    blocks: Sequence[Block], counts: Sequence[Sequence[float | None]], page: Sequence[Cells]
) -> Iterator[Found]:
    rows = [cells for cells in page if not all(cell.is_empty for cell in cells[:ROWS])]
    starts: list[int] = []
    for block in blocks:
        start = next(
            (at for at in range(starts[-1] + 1 if starts else 0, len(rows)) if _heads(block, rows[at])), None
        )
        if start is None:
            raise _lost_heading(blocks, starts, rows)
        starts.append(start)
    for cells in rows[: starts[0]]:
        _require_empty(cells[POSITION:LOCK], "this stands above the first table, where nothing is read.")
    history = (at for at in range(starts[-1] + 1, len(rows)) if rows[at][LABEL].text == HISTORY)
    ends = [*starts[1:], next(history, len(rows))]
    for cells in rows[ends[-1] :]:
        _require_empty(cells[POSITION:LOCK], "this stands below the last table, where nothing is read.")
    for block, shown, start, end in zip(blocks, counts, starts, ends, strict=True):
        yield _match(block, shown, rows[start][LABEL], rows[start + 1 : end])


def _heads(block: Block, cells: Cells) -> bool:
    headings = tuple(cell.text for cell in cells[POSITION:ROWS])
    return headings == block.headings and cells[LABEL].key in keys(block.title)


def _lost_heading(blocks: Sequence[Block], starts: Sequence[int], rows: Sequence[Cells]) -> CellError:
    """It names the changed heading if one is left, and otherwise the place where the table belongs."""
    block, first = blocks[len(starts)], starts[-1] + 1 if starts else 0
    for cells in rows[first:]:
        if cells[LABEL].key in keys(block.title):
            for cell, heading in zip(cells[POSITION:ROWS], block.headings, strict=True):
                if cell.text != heading:
                    return CellError(
                        cell, f"the heading was {heading!r}. Headings and columns must stay as they were."
                    )
    later = (cells[LABEL] for cells in rows[first:] if cells[LOCK].text == block.headings[-1] != "")
    expected = rows[first:][len(blocks[len(starts) - 1].rows) :] if starts else []
    below = replace(rows[-1][LABEL], row=rows[-1][LABEL].row + 1) if rows else Cell(0, LABEL)
    cell = next(later, expected[0][LABEL] if expected else below)
    return CellError(
        cell, f"the table {block.title.text!r} belongs here. A table cannot be renamed, moved or deleted."
    )


def _match(block: Block, counts: Sequence[float | None], heading: Cell, rows: Sequence[Cells]) -> Found:
    fixed = [at for at, row in enumerate(block.rows) if not row.is_step]
    waiting: dict[str, list[int]] = {}
    for at in fixed:
        for key in keys(block.rows[at].label):
            waiting.setdefault(key, []).append(at)
    found: dict[int, Cells] = {}
    steps, order = [], []
    for cells in rows:
        label = cells[LABEL]
        if (free := next((at for at in waiting.get(label.key, ()) if at not in found), None)) is not None:
            found[free] = cells
            order.append(free)
            _require_unused_empty(block.rows[free], cells)
            _require_live_thresholds(block.rows[free], label)
        elif block.has_steps and label.text.lower() in STEP_LABELS:
            steps.append(cells)
        else:
            present = {each[LABEL].key for each in rows}
            absent = [block.rows[at] for at in fixed if present.isdisjoint(keys(block.rows[at].label))]
            raise CellError(label, _stray(block, label, label.key in waiting, absent))
    for at in fixed:
        if at not in found:
            before = max(
                (cells[LABEL].row for each, cells in found.items() if each < at), default=heading.row
            )
            advice = (
                " To widen that band, delete the one after it." if block.rows[at].label.text == LOWEST else ""
            )
            problem = f"{block.name} lacks its row {block.rows[at].label.text!r}. Put it back.{advice}"
            raise CellError(replace(heading, row=before + 1), problem)
    _require_whole_sort(block, counts, found, order)
    _require_steps_in_place(block, heading, found, steps)
    return Found(block, heading, [(block.rows[at], found[at]) for at in fixed], steps)


def _stray(block: Block, label: Cell, is_repeated: bool, absent: Sequence[Row]) -> str:
    if block.kind == "constraints":
        return (
            "constraints cannot be changed in a workbook. Put the text back, or fit with other constraints."
        )
    if is_repeated:
        return f"{block.name} has {label.text!r} twice."
    if block.has_steps:
        return f"{block.name} has no row {label.text!r}. In a new row, leave this cell empty."
    instead = f" Was it {absent[0].label.text!r}?" if absent else ""
    return f"{block.name} has no row {label.text!r}, and its rows cannot be added or renamed.{instead}"


def _require_unused_empty(row: Row, cells: Cells) -> None:
    inputs = {POSITION: row.position, VALUE: row.value, LOCK: row.entry}
    unused = [cells[column] for column, held in inputs.items() if held is None]
    _require_empty(unused, f"the row {row.label.text!r} takes nothing here. Only yellow cells can be edited.")


def _require_live_thresholds(row: Row, label: Cell) -> None:
    n_thresholds = sum(isinstance(part, int) for part in row.label.parts)
    if label.formula is not None and len(_ADDRESS.findall(label.formula)) < n_thresholds:
        raise CellError(label, "a threshold is changed in the table Splits. Put this formula back.")


def _require_empty(cells: Cells, problem: str) -> None:
    for cell in cells:
        if not cell.is_empty:
            raise CellError(cell, problem)


def _require_whole_sort(
    block: Block, counts: Sequence[float | None], found: dict[int, Cells], order: Sequence[int]
) -> None:
    """Levels and leaves may be sorted, if their numbers went with them."""
    moved = [at for at, expected in zip(order, sorted(order), strict=True) if at != expected]
    if block.kind not in ("levels", "leaves"):
        if moved:
            raise CellError(found[moved[0]][LABEL], f"the rows of {block.name} must stay in their order.")
        return
    known = set(counts) - {None}
    for at, cells in found.items():
        count, value = counts[at], block.rows[at].value
        if count is None:  # only its number can then show that a row moved whole
            is_torn = at in moved and value is not None and not _shows(cells[VALUE], value)
        else:
            is_torn = not _shows(cells[ROWS], count) and (at in moved or cells[ROWS].value in known)
        if is_torn:
            raise CellError(cells[LABEL], f"{block.name} was sorted in part. Undo that, and sort whole rows.")


def _shows(cell: Cell, number: float) -> bool:
    return isinstance(cell.value, int | float) and is_same(number, cell.value)


def _require_steps_in_place(
    block: Block, heading: Cell, found: dict[int, Cells], steps: Sequence[Cells]
) -> None:
    if block.kind == "points" and not steps:
        raise CellError(heading, f"{block.name} needs at least one point.")
    for cells in itertools.islice(steps, MOST_STEPS, None):
        raise CellError(cells[POSITION], f"{block.name} has more than {MOST_STEPS:,} rows.")
    if block.kind == "bands" and steps and steps[0][LABEL].row < found[0][LABEL].row:
        raise CellError(steps[0][POSITION], f"a band with an edge belongs under the row {LOWEST!r}.")
    following = [cells[LABEL] for at, cells in found.items() if block.rows[at].label.text != LOWEST]
    if steps and following and steps[-1][LABEL].row > following[0].row:
        raise CellError(steps[-1][POSITION], f"this row belongs above the row {following[0].text!r}.")
