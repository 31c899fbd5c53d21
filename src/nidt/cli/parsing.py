"""Cells to numbers, dates and categories. A cell that does not fit its column is an error, never a guess."""

import re
import warnings

import numpy as np
import pandas as pd
from pandas.api.types import is_bool_dtype, is_datetime64_any_dtype, is_numeric_dtype

from nidt.cli.options import FileFormat
from nidt.cli.reading import Sheet, fold

# Gaps in any column, compared in lower case.
GAPS = frozenset({"", "?", "n/a", "#n/a", "#na", "<na>", "nan", "nat", "null", r"\n"})
# Gaps among numbers and dates only: as categories they may mean Namibia, no insurance or a negative test.
GAPS_AMONG_NUMBERS = GAPS | {"na", "n.a.", "none", "missing", "-", "--", ".", "\u2013", "\u2014"}

_FLAGS = {"true": 1.0, "false": 0.0}
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d.*)?")
_DATE_LIKE = re.compile(
    r"(\d{1,4}([-/.])\d\d?\2\d{1,4}|\d\d?[- ][a-z]{3,9}\.?[- ]\d{2,4}|[a-z]{3,9}\.? \d\d?, \d{4})([T ,].*)?",
    re.IGNORECASE,
)
# Digits dressed as a spreadsheet shows them: separators, a currency, a percent sign, accounting brackets.
_NUMBER_LIKE = re.compile(r"[-+\u2212(' $€£¥₹]*[.,]?\d[\d.,'\u2019\s]*([eE][-+]?\d+)?[-)%$€£¥₹\s]*")
_CODE = re.compile(r"0\d+")
_MEASUREMENT = re.compile(r"[-+]?\d[\d.,]*\s?[^\d\s]{1,5}")
_FEW_LEVELS = 12
_SERIAL = "serial"
_SERIAL_ORIGIN = pd.Timestamp("1899-12-30")
_SERIAL_RANGE = (61, 109_574)  # from March 1900, after Excel's false leap day, to 2199
_RECENT_SERIALS = (32_874, 51_136)  # 1990 to 2040


def infer_kind(sheet: Sheet, name: str) -> str:
    """Say what most of a column holds, so that a stray cell is reported and does not change the kind."""
    cells = sheet.cells[name]
    if is_datetime64_any_dtype(cells):
        return "date"
    if is_bool_dtype(cells) or isinstance(cells.dtype, pd.CategoricalDtype):
        return "category"
    if is_numeric_dtype(cells):
        return "number"
    counts = _text(cells, sheet.format, GAPS_AMONG_NUMBERS).value_counts()
    values = counts.index.to_series()

    def mostly(fits: pd.Series) -> bool:
        return counts[fits].sum() > counts.sum() / 2 or fits.mean() > 1 / 2

    if counts.empty:
        return "number"
    if mostly(_matches(values, _DATE_LIKE) | _to_dates(values, sheet.format).notna()):
        return "date"
    if mostly(_matches(values, _NUMBER_LIKE)):
        codes = values[_matches(values, _CODE)]
        if codes.empty:
            _warn_of_serial_dates(name, values, sheet.format)
            return "number"
        warnings.warn(
            f"Column {name!r} has leading zeros, as in {codes.iloc[0]!r}, so it is read as codes, "
            "not as quantities.",
            stacklevel=1,
        )
    elif len(values) > _FEW_LEVELS and mostly(_matches(values, _MEASUREMENT)):
        warnings.warn(
            f"Column {name!r} is read as categories. If {values.iloc[0]!r} is a quantity, remove the unit.",
            stacklevel=1,
        )
    else:
        _warn_of_near_twins(name, values)
    return "category"


def parse(sheet: Sheet, name: str, kind: str, advice: str = "") -> pd.Series:
    """Return a column as a "number", "date" or "category". `advice` ends the message about a bad cell."""
    cells = sheet.cells[name]
    if kind == "category":
        return cells if is_bool_dtype(cells) else _text(cells, sheet.format, GAPS)
    if kind == "date" and is_datetime64_any_dtype(cells):
        return cells
    if kind == "number" and is_numeric_dtype(cells):
        return cells.astype(float)
    if kind == "number" and (plain := _plain_numbers(cells, sheet.format)) is not None:
        return plain

    text = _text(cells, sheet.format, GAPS_AMONG_NUMBERS)
    values = _to_dates(text, sheet.format) if kind == "date" else _to_numbers(text, sheet.format)
    if kind == "date" and sheet.format.date_format == _SERIAL:
        days = _to_numbers(text, sheet.format)
        elapsed = pd.to_timedelta((days.where(days.between(*_SERIAL_RANGE)) * 86_400).round(), unit="s")
        values = (_SERIAL_ORIGIN + elapsed).fillna(values)
    bad = text[text.notna() & values.isna()]
    if not bad.empty:
        others = f" (the first of {len(bad):,})" if len(bad) > 1 else ""
        remedy = _date_remedy(bad.iloc[0]) if kind == "date" else _number_remedy(bad.iloc[0], sheet.format)
        raise ValueError(
            f"{sheet.where(bad.index[0])}: {bad.iloc[0][:60]!r} in column {name!r} is not a {kind}{others}. "
            f"{remedy} {advice}".rstrip()
        )
    return values


def _warn_of_serial_dates(name: str, values: pd.Series, file_format: FileFormat) -> None:
    if len(values) > _FEW_LEVELS and _to_numbers(values, file_format).between(*_RECENT_SERIALS).all():
        warnings.warn(
            f"Column {name!r} is read as numbers. If {values.iloc[0]} is a spreadsheet's date, "
            f"pass --date {name!r} --date-format {_SERIAL}.",
            stacklevel=1,
        )


def _warn_of_near_twins(name: str, values: pd.Series) -> None:
    spellings = {fold(value): value for value in values}
    for key, value in spellings.items():
        if key.endswith(".") and (twin := spellings.get(key.rstrip("."))):
            warnings.warn(
                f"Column {name!r} has both {twin!r} and {value!r}, which count as different categories.",
                stacklevel=1,
            )
            return


def _text(cells: pd.Series, file_format: FileFormat, gaps: frozenset[str]) -> pd.Series:
    """Trim each cell, and put None for a gap."""
    gaps = gaps | {spelling.strip().lower() for spelling in file_format.missing or ()}
    codes, distinct = pd.factorize(cells)
    trimmed = (str(cell).strip() for cell in distinct)
    # A null has the code -1, which picks the last entry.
    lookup = np.array([*(None if cell.lower() in gaps else cell for cell in trimmed), None], dtype=object)
    return pd.Series(lookup[codes], index=cells.index, name=cells.name, dtype=object)


def _matches(text: pd.Series, pattern: re.Pattern[str]) -> pd.Series:
    return pd.Series([bool(cell and pattern.fullmatch(cell)) for cell in text], index=text.index, dtype=bool)


def _plain_numbers(cells: pd.Series, file_format: FileFormat) -> pd.Series | None:
    """A whole column at once, if it holds only plain decimals and empty cells; else None."""
    if file_format.decimal != "." or file_format.thousands or file_format.missing:
        return None
    texts = cells.tolist()
    try:
        if "".join(texts).encode().translate(None, b"0123456789.eE+-"):
            return None
        numbers = np.array([text or "nan" for text in texts], dtype=float)
    except (TypeError, ValueError):
        return None
    return None if np.isinf(numbers).any() else pd.Series(numbers, index=cells.index, name=cells.name)


def _to_numbers(text: pd.Series, file_format: FileFormat) -> pd.Series:
    """Convert the cells that are finite numbers in the file's notation; the others become NaN."""
    point = re.escape(file_format.decimal)
    whole = r"\d+"
    plain: dict[str, str | None] = {file_format.decimal: ".", "\u2212": "-"}
    if file_format.thousands:
        marks = " \u00a0\u202f" if file_format.thousands.isspace() else file_format.thousands
        # The last group has three digits, so a decimal such as 1,5 is never taken for 15.
        mark = f"[{re.escape(marks)}]"
        whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{mark}\d{{2,3}})*{mark}\d{{3}})"
        plain |= dict.fromkeys(marks)
    number = re.compile(rf"[-+\u2212]?(?:{whole}(?:{point}\d*)?|{point}\d+)(?:[eE][-+]?\d+)?")
    to_plain = str.maketrans(plain)

    codes, distinct = pd.factorize(text)
    converted = (
        float(cell.translate(to_plain)) if number.fullmatch(cell) else _FLAGS.get(cell.lower(), np.nan)
        for cell in distinct
    )
    lookup = np.array([*converted, np.nan])
    lookup[np.isinf(lookup)] = np.nan
    return pd.Series(lookup[codes], index=text.index, name=text.name)


def _to_dates(text: pd.Series, file_format: FileFormat) -> pd.Series:
    """Convert the cells that are dates, to UTC where they have a zone; the others become NaT."""
    dates = pd.to_datetime(text.where(_matches(text, _ISO_DATE)), format="ISO8601", errors="coerce", utc=True)
    if file_format.date_format and file_format.date_format != _SERIAL:
        stated = pd.to_datetime(text, format=file_format.date_format, errors="coerce", utc=True)
        dates = stated.fillna(dates)
    return dates.dt.tz_localize(None)


def _number_remedy(cell: str, file_format: FileFormat) -> str:
    if not _NUMBER_LIKE.fullmatch(cell):
        return f"Correct it, or pass --missing {cell[:60]!r} if it marks a gap."
    notations = [(".", None), (",", None), (".", ","), (",", "."), (".", " "), (",", " "), (".", "'")]
    readings: dict[float, str] = {}
    for decimal, thousands in notations:
        value = _to_numbers(pd.Series([cell]), FileFormat(decimal=decimal, thousands=thousands)).iloc[0]
        if not np.isnan(value):
            flags = [f"--decimal {decimal!r}"] * (decimal == "," or decimal != file_format.decimal)
            flags += [f"--thousands {thousands!r}"] * (thousands is not None)
            readings.setdefault(value, " ".join(flags))
    if not readings:
        return "Save the column as plain numbers, without units or signs such as $ and %."
    choices = ", or ".join(f"{flags} if it means {value:.15g}" for value, flags in readings.items())
    return f"It has a decimal mark or thousands separator that was not expected: pass {choices}."


def _date_remedy(cell: str) -> str:
    if re.fullmatch(r"\d{5}([.,]\d+)?", cell):
        return f"If it is a spreadsheet's count of days since 1900, pass --date-format {_SERIAL}."
    if cell.isdigit() or (_DATE_LIKE.fullmatch(cell) and not _ISO_DATE.fullmatch(cell)):
        return "Write dates as 2024-01-31, or give their layout, as in --date-format %d/%m/%Y."
    return f"Correct it, or pass --missing {cell[:60]!r} if it marks a gap."
