"""The cells of a saved workbook, and what each can be read as."""

import datetime
import os
import re
import warnings
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nidt.data.dates import to_days
from nidt.data.labels import NO_WORDS, YES_WORDS, label_of
from nidt.data.numbers import is_number, to_numbers
from nidt.data.schema import Column
from nidt.editing.workbook import NEEDS_EXTRA, PAGE, SCORE, SCORED_SHEET, STORED
from nidt.editing.workbook.labels import Label, literal_pieces
from nidt.editing.workbook.layout import ROWS
from nidt.editing.workbook.units import DIGITS, LAST_SERIAL, holds_dates, to_position

try:
    import openpyxl
except ModuleNotFoundError as error:
    raise ImportError(NEEDS_EXTRA) from error

MOST_BYTES, MOST_GROWTH = 200 * 2**20, 100  # once unzipped; real workbooks grow some twentyfold
SHEET_ROWS = 2**20
LARGEST = 1e100

_FIRST_LITERAL = re.compile(r'="((?:[^"]|"")+)"\s*&')
_DAMAGED = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    OSError,
    LookupError,
    SyntaxError,
    TypeError,
    ValueError,
)


class CellError(ValueError):
    def __init__(self, cells: "Cell | list[Cell]", problem: str) -> None:
        names = [cell.name for cell in cells] if isinstance(cells, list) else [cells.name]
        more = f" and {len(names) - 5} more" if len(names) > 5 else ""
        super().__init__(f"{', '.join(names[:5])}{more}: {problem}")


@dataclass(frozen=True)
class Cell:
    """Of the Page sheet. Rows and columns count from 0."""

    row: int
    column: int
    value: Any = None  # of a formula, its saved result
    formula: str | None = None
    sheet: str = PAGE

    @property
    def name(self) -> str:
        return f"{self.sheet}!{chr(ord('A') + self.column)}{self.row + 1}"

    @property
    def text(self) -> str:
        return "" if self.value is None else label_of(self.value)

    @property
    def is_empty(self) -> bool:
        return not self.text and self.formula is None

    @property
    def key(self) -> str:
        """Equal to one of a label's `keys` if the cell still holds that label."""
        start = _FIRST_LITERAL.match(self.formula or "")
        return "\0" + start[1].replace('""', '"') if start else self.text

    def number(self) -> float:
        self._require_result()
        value = self.value
        if isinstance(value, str) and any(map(str.isdigit, value)):
            try:
                value = to_numbers(np.array([value], object), self.name)[0]
            except ValueError:
                raise CellError(self, f"{self.text!r} is not plainly one number. Type it again.") from None
        if not is_number(value):
            held = f"holds {self.text!r}" if self.text else "is empty"
            raise CellError(self, f"a number is needed, and the cell {held}.")
        if not abs(value) < LARGEST:
            raise CellError(self, f"a number must be smaller in size than {LARGEST:g}.")
        return float(f"{value:.{DIGITS}g}") + 0.0

    def position(self, column: Column | None) -> float:
        if not holds_dates(column):
            return self.number()
        self._require_result()
        if is_number(self.value) and abs(self.value) <= LAST_SERIAL:
            return float(self.value)
        try:
            days = to_days(np.array([self.value], object), self.name)[0]
        except ValueError:
            days = np.nan
        if np.isnan(days) or not isinstance(self.value, str | datetime.date):
            raise CellError(self, "a date such as 2024-12-31 is needed.")
        return to_position(column, float(days))

    def lock(self) -> bool | None:
        """None if the cell does not say."""
        if not (word := self.text.lower()):
            return None
        if word not in YES_WORDS + NO_WORDS:
            raise CellError(self, f"Lock takes yes, no or nothing, not {self.text!r}.")
        return word in YES_WORDS

    def _require_result(self) -> None:
        if self.formula is not None and self.value is None:
            raise CellError(
                self, "its formula has no result. Open the workbook in a spreadsheet and save it."
            )


def keys(label: Label) -> set[str]:
    """A label that is a formula is known by how it starts."""
    return {label_of(label.text), *("\0" + literal_pieces(str(start))[0] for start in label.parts[:1])}


def read_sheets(path: str | os.PathLike[str]) -> tuple[list[list[Cell]], list[tuple[Any, ...]]]:
    """The first columns of the Page sheet's rows that hold anything, and the hidden sheet's values."""
    file = Path(path).expanduser()
    try:
        with zipfile.ZipFile(file) as archive:  # which never unzips more than an entry declares
            size = sum(entry.file_size for entry in archive.infolist())
        if not (is_too_large := size > min(MOST_BYTES, MOST_GROWTH * file.stat().st_size)):
            sheet, values, counts_from_1904 = _read(file, data_only=True)
            formulas = _read(file, data_only=False).rows
    except _DAMAGED as error:
        raise ValueError(f"{path} is damaged or is not a nidt model or an .xlsx workbook: {error}.") from None
    if is_too_large:
        raise ValueError(
            f"{path} unzips to more than {MOST_BYTES >> 20} MiB or {MOST_GROWTH} times its size, "
            "the limits for a workbook."
        )
    if counts_from_1904:
        raise ValueError(f"{path} uses the 1904 date system, which shifts every date. Turn that option off.")
    if STORED not in values:
        raise ValueError(f"{path} is not a nidt model: it lacks the hidden sheet that to_workbook writes.")
    if sheet not in values:
        raise ValueError(f"{path} has no sheet named {PAGE}. If it was renamed, name it so again.")
    if sheet != PAGE and PAGE in values:
        raise ValueError(
            f"{path} has two pages: the {SCORE} sheet reads {sheet!r}, not {PAGE!r}. "
            f"Make the edits on {sheet!r}, and rename or delete {PAGE!r}."
        )
    page = [
        [
            Cell(at, column, cell.value, _formula(source), sheet)
            for column, (cell, source) in enumerate(zip(values[sheet][at], row, strict=True))
        ]
        for at, row in formulas[sheet].items()
        if at in values[sheet]
    ]
    return page, [tuple(cell.value for cell in row) for row in values[STORED].values()]


class _Contents(NamedTuple):
    page: str  # the present name of the sheet that was written as Page
    rows: dict[str, dict[int, tuple[Any, ...]]]  # of the sheets that matter
    counts_from_1904: bool


def _read(file: Path, *, data_only: bool) -> _Contents:
    with file.open("rb") as stream, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # openpyxl warns of styles, which do not affect values
        book, sheets = openpyxl.load_workbook(stream, read_only=True, data_only=data_only), {}
        scored = _scored_sheet(book)
        for name in {PAGE, scored, STORED}.intersection(book.sheetnames):
            rows = book[name].iter_rows(min_row=1, max_row=SHEET_ROWS, min_col=1, max_col=ROWS + 1)
            sheets[name] = {at: row for at, row in enumerate(rows) if any(map(_is_stored, row))}
        return _Contents(scored, sheets, book.epoch.year == 1904)


def _scored_sheet(book: Any) -> str:
    name = book.defined_names.get(SCORED_SHEET)
    sheets = (sheet.replace("''", "'") for sheet, _ in (name.destinations if name else ()) if sheet)
    return next((sheet for sheet in sheets if sheet in book.sheetnames), PAGE)


def _is_stored(cell: Any) -> bool:
    return hasattr(cell, "coordinate")


def _formula(cell: Any) -> str | None:
    return str(cell.value) if cell.data_type == "f" else None
