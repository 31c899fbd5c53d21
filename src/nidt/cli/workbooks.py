"""A sheet of an Excel workbook as rows of text, so that it follows the same rules as a CSV file."""

import datetime
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import openpyxl

from nidt.cli.console import listing
from nidt.cli.options import FileFormat
from nidt.data.tables import suggest

_ZERO_PADDED = re.compile("00+")
_DAMAGED = (zipfile.BadZipFile, zlib.error, KeyError, SyntaxError)  # XML parsers raise the last


def workbook_records(path: Path, file_format: FileFormat) -> Iterator[tuple[int, list[str]]]:
    """Yield the header and then each row, with the number that Excel shows beside it."""
    width = 0
    try:
        for number, cells in enumerate(_rows(path, file_format.sheet), start=1):
            fields = [_text(cell, file_format.decimal) for cell in cells]
            while fields and not fields[-1].strip():
                fields.pop()
            if number > file_format.skip_lines and (width := width or len(fields)):
                yield number, fields + [""] * (width - len(fields))
    except _DAMAGED as error:
        raise ValueError(f"{path} is not a readable workbook: {error}.") from None


def _rows(path: Path, wanted: str | None) -> Iterator[tuple[Any, ...]]:
    # A formula that was never calculated looks like an empty cell, unless the formulas are read too.
    with path.open("rb") as for_values, path.open("rb") as for_formulas:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about styles and extensions, which do not affect values
            values = openpyxl.load_workbook(for_values, read_only=True, data_only=True)
            formulas = openpyxl.load_workbook(for_formulas, read_only=True)
        name = _choose_sheet(path, values, wanted)
        for book in (values, formulas):
            book[name].reset_dimensions()  # some programs state too small a range, which would drop rows
        for row, sources in zip(values[name].rows, formulas[name].rows, strict=True):
            for cell, source in zip(row, sources, strict=True):
                if source.data_type == "f" and cell.value is None and cell.data_type == "n":
                    raise ValueError(
                        f"{path}, cell {source.coordinate} has a formula with no result. "
                        "Open the workbook in a spreadsheet program and save it."
                    )
            yield row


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
