"""A sheet of an Excel workbook as rows of text, so that it follows the same rules as a CSV file."""

import datetime
import itertools
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import openpyxl

from nidt.cli.console import listing
from nidt.cli.headers import HEAD_ROWS, Records, from_header
from nidt.cli.options import FileFormat
from nidt.cli.workbook_layout import Layout, MergedRange, read_layout
from nidt.data.tables import suggest

_ZERO_PADDED = re.compile("00+")
_DAMAGED = (zipfile.BadZipFile, zlib.error, KeyError, SyntaxError)  # XML parsers raise SyntaxError


def workbook_records(path: Path, file_format: FileFormat) -> Records:
    """Yield the header and then each row, with the number that Excel shows beside it."""
    try:
        with path.open("rb") as for_values, path.open("rb") as for_formulas:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # openpyxl warns of styles, which do not affect values
                values = openpyxl.load_workbook(for_values, read_only=True, data_only=True)
                formulas = openpyxl.load_workbook(for_formulas, read_only=True)
            name = _choose_sheet(path, values, file_format.sheet)
            layout = read_layout(path, name)
            rows = _calculated_rows(path, values[name], formulas[name], layout)
            texts = ([_text(cell, file_format.decimal) for cell in row] for row in rows)
            yield from _table(path, enumerate(texts, start=1), layout, file_format)
    except _DAMAGED as error:
        raise ValueError(f"{path} is not a readable workbook: {error}.") from None


def _calculated_rows(path: Path, values: Any, formulas: Any, layout: Layout) -> Iterator[tuple[Any, ...]]:
    """A formula that was never calculated looks like an empty cell or a 0, unless formulas are read too."""
    for sheet in (values, formulas):
        sheet.reset_dimensions()  # some programs state too small a range, which would drop rows
    placeholders = (None, 0) if layout.awaits_calculation else (None,)
    for row, sources in zip(values.rows, formulas.rows, strict=True):
        for cell, source in zip(row, sources, strict=True):
            if source.data_type == "f" and _stored_result(cell) in placeholders:
                raise ValueError(
                    f"{path}, cell {source.coordinate} has a formula with no result: the workbook was never "
                    "calculated. Open it in a spreadsheet program, recalculate it (Ctrl+Alt+F9 in Excel, "
                    "Ctrl+Shift+F9 in LibreOffice) and save it."
                )
        yield row


def _stored_result(cell: Any) -> object:
    if cell.value == datetime.time() or cell.value == datetime.timedelta():  # 0, formatted as a date
        return 0
    return "" if cell.value is None and cell.data_type != "n" else cell.value


def _table(path: Path, rows: Records, layout: Layout, file_format: FileFormat) -> Records:
    """Merged cells repeat their value, but not across a title or a header, which would gain names."""
    rows = itertools.islice(_filled_down(rows, layout.merged), file_format.skip_lines, None)
    # A sheet's rows end at their last cell, whereas `from_header` compares the lengths of rows.
    head = list(itertools.islice(itertools.dropwhile(lambda row: not any(row[1]), rows), HEAD_ROWS))
    widest = max((len(fields) for _, fields in head), default=0)
    padded = ((number, _padded(fields, widest)) for number, fields in itertools.chain(head, rows))
    table = from_header(path, padded, "row", file_format)
    if (header := next(table, None)) is None:
        return
    # A header that is merged downwards as a whole repeats itself in the rows that it covers.
    header_end = max((cells.bottom for cells in layout.merged if cells.top <= header[0]), default=0)
    names = list(header[1])
    body = itertools.dropwhile(lambda row: row[0] <= header_end and row[1] == names, table)
    width = 0
    for number, fields in itertools.chain([header], _filled_across(body, layout.merged)):
        while fields and not fields[-1].strip():
            fields.pop()
        width = width or len(fields)
        yield number, _padded(fields, width)


def _filled_down(rows: Records, merged: list[MergedRange]) -> Records:
    values: dict[int, str] = {}
    for number, fields, ranges in _with_ranges(rows, merged):
        for cells in ranges:
            fields = _padded(fields, cells.left)
            if number == cells.top:
                values[cells.left] = fields[cells.left - 1]
            fields[cells.left - 1] = values[cells.left]
            covered = len(fields[cells.left : cells.right])  # LibreOffice keeps what a merge hides
            fields[cells.left : cells.right] = [""] * covered
        yield number, fields


def _filled_across(rows: Records, merged: list[MergedRange]) -> Records:
    for number, fields, ranges in _with_ranges(rows, merged):
        for cells in ranges:
            fields = _padded(fields, cells.right)
            fields[cells.left : cells.right] = [fields[cells.left - 1]] * (cells.right - cells.left)
        yield number, fields


def _with_ranges(
    rows: Records, merged: list[MergedRange]
) -> Iterator[tuple[int, list[str], list[MergedRange]]]:
    """Give each row the merged ranges that cross it."""
    waiting = sorted(merged, reverse=True)
    crossing: list[MergedRange] = []
    for number, fields in rows:
        while waiting and waiting[-1].top <= number:
            crossing.append(waiting.pop())
        crossing = [cells for cells in crossing if number <= cells.bottom]
        yield number, fields, crossing


def _padded(fields: list[str], width: int) -> list[str]:
    return fields + [""] * (width - len(fields))


def _choose_sheet(path: Path, book: Any, wanted: str | None) -> str:
    names = [sheet.title for sheet in book.worksheets if wanted or sheet.sheet_state == "visible"]
    if not names:
        raise ValueError(f"{path} has no visible sheet of cells.")
    if wanted and wanted not in names:
        hint = suggest(wanted, names) or f" Its sheets are {listing(names)}."
        raise ValueError(f"{path} has no sheet {wanted!r}.{hint}")
    if not wanted and len(names) > 1:
        warnings.warn(
            f"{path}: reading the first sheet, {names[0]!r}. For {listing(names[1:])}, pass --sheet.",
            stacklevel=1,
        )
    return wanted or names[0]


def _text(cell: Any, decimal: str) -> str:
    value = cell.value
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, float) and not value.is_integer():
        return repr(value).replace(".", decimal)
    if type(value) in (int, float):
        padded = _ZERO_PADDED.fullmatch(cell.number_format)  # how spreadsheets show ids and postcodes
        return str(int(value)).zfill(len(padded[0]) if padded else 0)
    return "" if value is None else str(value)
