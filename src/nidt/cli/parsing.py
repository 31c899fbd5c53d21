"""A sheet's columns as numbers, dates and labels, under the file's options and with its line numbers."""

import re
import warnings
from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
from pandas.api.types import is_bool_dtype

from nidt.cli.options import FileFormat
from nidt.cli.reading import Sheet
from nidt.data.cells import Distinct
from nidt.data.dates import DATE_LIKE, ISO_DATE, read_moments, time_zone, zone_of
from nidt.data.errors import UnreadCell
from nidt.data.kinds import ZERO_PADDED, Kind, kind_of
from nidt.data.labels import fold, label_of
from nidt.data.missing import MISSING_AMONG_NUMBERS, MISSING_WORDS
from nidt.data.numbers import NOT_A_NUMBER, column_mark, read_numbers
from nidt.data.numerals import MARKS, NUMBER_LIKE, Notation, read_numeral, unread_unit
from nidt.data.schema import Column

_MEASUREMENT = re.compile(r"[-+]?\d[\d.,]*\s?[^\d\s]{1,5}")
_FEW_LEVELS = 12
_TYPED_SUFFIXES = (".parquet", ".pq")
_SERIAL = "serial"
_SERIAL_ORIGIN = datetime(1899, 12, 30)
_SERIAL_RANGE = (61, 109_574)  # from March 1900, after Excel's false leap day, to 2199
_RECENT_SERIALS = (32_874, 51_136)  # 1990 to 2040


def infer_kind(sheet: Sheet, name: str) -> Kind:
    """Say what most of a column holds, and warn where the user may have meant another kind."""
    cells, missing = sheet.cells[name], _missing_words(sheet.format, MISSING_AMONG_NUMBERS)
    kind = kind_of(cells, f"Column {name!r}", typed=_is_typed(sheet), missing_words=missing)
    if kind == "ignored":
        return "number"
    if kind == "date" or cells.dtype.kind != "O" or isinstance(cells.dtype, pd.CategoricalDtype):
        return kind
    if kind == "number" and sheet.format.date_format in (None, _SERIAL):
        _warn_of_serial_dates(name, cells, missing)
        return kind
    labels = list(map(label_of, Distinct(cells, f"Column {name!r}", missing).values))
    if _are_in_layout(labels, sheet.format.date_format):
        return "date"
    if kind == "number":
        _warn_of_serial_dates(name, cells, missing)
    elif code := next(filter(ZERO_PADDED.fullmatch, labels), None):
        warnings.warn(
            f"Column {name!r} has leading zeros, as in {code!r}, so it is read as codes, not as quantities.",
            stacklevel=1,
        )
    elif len(labels) > _FEW_LEVELS and len(list(filter(_MEASUREMENT.fullmatch, labels))) > len(labels) / 2:
        warnings.warn(
            f"Column {name!r} is read as categories. If {labels[0]!r} is a quantity, remove the unit.",
            stacklevel=1,
        )
    else:
        _warn_of_near_twins(name, labels)
    return kind


def infer_column(sheet: Sheet, name: str, kind: Kind | None = None) -> Column:
    """How to read a column that no model describes yet."""
    kind = kind or infer_kind(sheet, name)
    zone = (
        zone_of(sheet.cells[name], _missing_words(sheet.format, MISSING_AMONG_NUMBERS))
        if kind == "date"
        else None
    )
    return Column(name, kind, zone=zone)


def parse(sheet: Sheet, name: str, kind: Kind, advice: str = "") -> pd.Series:
    """Return a column as a "number", "date" or "category". `advice` ends the message about a bad cell."""
    return parse_as(sheet, name, Column(name, kind), advice)


def parse_as(
    sheet: Sheet, name: str, column: Column, advice: str = "", marks: dict[str, str] | None = None
) -> pd.Series:
    """`marks` carries each column's decimal mark from one batch of a file to the next."""
    try:
        if column.kind == "date":
            return _dates(sheet, name, column.zone)
        if column.kind == "number" or column.edges:
            return _numbers(sheet, name, {} if marks is None else marks)
    except UnreadCell as error:
        cell, is_date = label_of(error.cell)[:60], column.kind == "date"
        problem = "is not a date" if is_date else error.problem
        others = f" (the first of {error.count:,})" if error.count > 1 else ""
        remedy = _date_remedy(cell) if is_date else _number_remedy(cell, error.problem)
        message = f"{sheet.where(error.row)}: {cell!r} in column {name!r} {problem}{others}."
        raise ValueError(f"{message} {remedy} {advice}".rstrip()) from None
    return _labels(sheet, name, column.levels)


def note_marks(sheet: Sheet, names: list[str], marks: dict[str, str]) -> None:
    """Learn the decimal marks of these columns from rows that will not all be read."""
    for name in names:
        if name not in marks and (mark := column_mark(sheet.cells[name], _notation(sheet.format))):
            marks[name] = mark


def _is_typed(sheet: Sheet) -> bool:
    return sheet.path.suffix.lower() in _TYPED_SUFFIXES


def _missing_words(file_format: FileFormat, usual: frozenset[str]) -> frozenset[str]:
    return usual | {spelling.strip().lower() for spelling in file_format.missing or ()}


def _notation(file_format: FileFormat) -> Notation:
    return Notation(
        file_format.stated_decimal, file_format.thousands, _missing_words(file_format, MISSING_AMONG_NUMBERS)
    )


def _labels(sheet: Sheet, name: str, levels: tuple[str, ...]) -> pd.Series:
    cells = sheet.cells[name]
    if is_bool_dtype(cells):
        return cells
    missing = _missing_words(sheet.format, MISSING_WORDS - {level.lower() for level in levels})
    distinct = Distinct(cells, f"Column {name!r}")
    labels = [None if label.lower() in missing else label for label in map(label_of, distinct.values)]
    return pd.Series(distinct.spread(np.array(labels, object), None), cells.index, object, name)


def _numbers(sheet: Sheet, name: str, marks: dict[str, str]) -> pd.Series:
    cells, stated = sheet.cells[name], _notation(sheet.format)
    if cells.dtype.kind == "m":
        return cells

    def marks_nearby() -> set[str]:
        if sheet.delimiter is None:
            # A workbook's true numbers have a point in any country, which says nothing of its text.
            return set()
        shown = {column_mark(sheet.cells[other], stated) for other in sheet.names}
        # Without semicolons, a point that an earlier column was read with may have been only the default.
        shown |= {mark for mark in marks.values() if mark == "," or sheet.delimiter == ";"}
        # Spreadsheets separate fields with semicolons where the comma is the decimal mark.
        return set(filter(None, shown)) or (set(MARKS) if sheet.delimiter == ";" else set())

    notation = replace(stated, decimal=stated.decimal or marks.get(name), marks_nearby=marks_nearby)
    values, mark = read_numbers(cells, f"Column {name!r}", cells.index, notation)
    if mark == "," and not stated.decimal and sheet.delimiter is None and not _is_typed(sheet):
        _refuse_true_numbers_among_text(cells, stated)
    if mark:
        marks[name] = mark
    return pd.Series(values, index=cells.index, name=name)


def _refuse_true_numbers_among_text(cells: pd.Series, notation: Notation) -> None:
    """Beside the text 1,5 in a workbook, the true number 7.804 must not be read as 7804."""
    distinct = Distinct(cells, f"Column {cells.name!r}", notation.missing_words)
    texts = (value if isinstance(value, str) else "" for value in distinct.values)
    has_point = np.array([bool(re.fullmatch(r"-?\d+\.\d+", text)) for text in texts], bool)
    distinct.refuse(has_point, "has a point, while text in its column has a decimal comma", cells.index)


def _dates(sheet: Sheet, name: str, zone: str | None) -> pd.Series:
    cells, layout = sheet.cells[name], sheet.format.date_format
    if layout == _SERIAL:
        cells, layout = _serials_as_dates(cells, sheet.format), None
    elif cells.dtype.kind in "iuf":  # such as 20240131 in Parquet
        cells = _labels(sheet, name, ())
    missing = _missing_words(sheet.format, MISSING_AMONG_NUMBERS)
    moments = read_moments(cells, f"Column {name!r}", cells.index, zone, missing_words=missing, layout=layout)
    dates = pd.Series(moments, index=cells.index, name=name)
    return dates if zone is None else dates.dt.tz_localize("UTC").dt.tz_convert(time_zone(zone))


def _serials_as_dates(cells: pd.Series, file_format: FileFormat) -> pd.Series:
    """Replace a spreadsheet's day numbers, and leave any other cell as it is."""

    def converted(value: object) -> object:
        days = read_numeral(label_of(value), file_format.thousands).value(file_format.decimal)
        is_serial = _SERIAL_RANGE[0] <= days <= _SERIAL_RANGE[1]
        return _SERIAL_ORIGIN + timedelta(seconds=round(days * 86_400)) if is_serial else value

    distinct = Distinct(cells, f"Column {cells.name!r}", _missing_words(file_format, MISSING_AMONG_NUMBERS))
    values = np.array(list(map(converted, distinct.values)), object)
    return pd.Series(distinct.spread(values, None), cells.index, object)


def _are_in_layout(labels: list[str], layout: str | None) -> bool:
    if not labels or layout in (None, _SERIAL):
        return False
    return bool(pd.to_datetime(labels, format=layout, errors="coerce", utc=True).notna().mean() > 1 / 2)


def _warn_of_serial_dates(name: str, cells: pd.Series, missing: frozenset[str]) -> None:
    labels: dict[str, None] = {}
    for label in (label_of(cell) for cell in cells.dropna()):
        if label not in labels and label.lower() not in missing:
            numeral, labels[label] = read_numeral(label), None
            if numeral.unit or not any(
                _RECENT_SERIALS[0] <= day <= _RECENT_SERIALS[1] for day in numeral[:2]
            ):
                return
    if len(labels) > _FEW_LEVELS:
        warnings.warn(
            f"Column {name!r} is read as numbers. If {next(iter(labels))} is a spreadsheet's date, "
            f"pass --date {name!r} --date-format {_SERIAL}.",
            stacklevel=1,
        )


def _warn_of_near_twins(name: str, values: list[str]) -> None:
    spellings = {fold(value): value for value in values}
    for key, value in spellings.items():
        if key.endswith(".") and (twin := spellings.get(key.rstrip("."))):
            warnings.warn(
                f"Column {name!r} has both {twin!r} and {value!r}, which count as different categories.",
                stacklevel=1,
            )
            return


def _number_remedy(cell: str, problem: str) -> str:
    if unit := unread_unit(cell):
        return f"Write the column's numbers without {unit!r}."
    if not NUMBER_LIKE.fullmatch(cell):
        return f"Correct it, or pass --missing {cell!r} if it marks a missing value."
    numeral = read_numeral(cell)
    if numeral.is_ambiguous:
        mark = "," if "," in cell else "."
        small, large = sorted((numeral.with_point, numeral.with_comma), key=abs)
        return (
            f"Pass --decimal {mark!r} if it means {small:.15g}, "
            f"or --thousands {mark!r} if it means {large:.15g}."
        )
    if (needed := numeral.proven_mark) and problem == NOT_A_NUMBER:
        return (
            "It has a decimal mark or thousands separator that was not expected: correct it, "
            f"or pass --decimal {needed!r} if it means {numeral.value(needed):.15g}."
        )
    return "Write the column's numbers in one way."


def _date_remedy(cell: str) -> str:
    if re.fullmatch(r"\d{5}([.,]\d+)?", cell):
        return f"If it is a spreadsheet's count of days since 1900, pass --date-format {_SERIAL}."
    if cell.isdigit() or (DATE_LIKE.fullmatch(cell) and not ISO_DATE.fullmatch(cell)):
        return "Write dates as 2024-01-31, or give their layout, as in --date-format %d/%m/%Y."
    return f"Correct it, or pass --missing {cell!r} if it marks a missing value."
