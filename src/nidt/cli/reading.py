"""Files to cells. Text stays text here, and each row remembers where in the file it came from."""

import csv
import gzip
import io
import itertools
import json
import re
import unicodedata
import warnings
import zlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from nidt.cli.console import count, listing
from nidt.cli.options import FileFormat
from nidt.tables import suggest

BATCH_CELLS = 1_000_000
_DELIMITERS = ",;\t|"
_LONGEST_FIELD = 2**30
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_TOTAL = re.compile(r"\s*((grand )?totals?|sum|average)[:\s]*", re.IGNORECASE)
_HEADER_HINT = "If the header is further down, pass --skip-lines."


@dataclass(frozen=True)
class Sheet:
    """Rows of a file, indexed by line number (by row number for Parquet, whose columns keep their types)."""

    path: Path
    cells: pd.DataFrame
    format: FileFormat

    @property
    def names(self) -> list[str]:
        return list(self.cells.columns)

    def where(self, position: int) -> str:
        return f"{self.path}, {self.cells.index.name} {position}"

    def rows(self, chosen: pd.Series) -> "Sheet":
        return replace(self, cells=self.cells[chosen])

    def find(self, name: str, wanted_by: str) -> str:
        """Return the file's spelling of a column's name, which may differ in case and spacing."""
        if name in self.cells.columns:
            return name
        alike = [own for own in self.names if fold(own) == fold(name)]
        if len(alike) == 1:
            return alike[0]
        hint = suggest(name, self.names) or f" Its columns are {listing(self.names)}."
        raise ValueError(f"{self.path} has no column {name!r} (needed by {wanted_by}).{hint}")


def read_sheet(path: Path, file_format: FileFormat) -> Sheet:
    """Read a whole file."""
    return Sheet(path, pd.concat([batch.cells for batch in read_batches(path, file_format)]), file_format)


def read_batches(path: Path, file_format: FileFormat) -> Iterator[Sheet]:
    """Read a file in order, in batches of bounded size. There is always at least one."""
    suffix = path.suffix.lower()
    if suffix in _WORKBOOKS:
        raise ValueError(f"{path} is a workbook. Save the sheet as CSV and pass that.")
    batches = _parquet_batches(path) if suffix in (".parquet", ".pq") else _text_batches(path, file_format)
    sheet = None
    for cells in batches:
        sheet = Sheet(path, _with_clean_names(path, cells), file_format)
        yield sheet
    if sheet is None:
        raise ValueError(f"{path} has no rows of data.")
    _warn_of_total(sheet)


def _warn_of_total(sheet: Sheet) -> None:
    last = [cell for cell in sheet.cells.iloc[-1] if not isinstance(cell, str) or cell.strip()]
    if last and _TOTAL.fullmatch(str(last[0])):
        warnings.warn(
            f"{sheet.where(sheet.cells.index[-1])} looks like a total, but is read as a row. "
            "Remove it if it is not one.",
            stacklevel=1,
        )


def _parquet_batches(path: Path) -> Iterator[pd.DataFrame]:
    try:
        import pyarrow.parquet
    except ImportError:
        raise ImportError(f"Reading {path} needs pyarrow: pip install pyarrow") from None

    first = 1
    with path.open("rb") as stream:
        try:
            file = pyarrow.parquet.ParquetFile(stream)
        except pyarrow.ArrowException as error:
            raise ValueError(f"{path} is not a readable Parquet file: {error}") from None
        names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
        for batch in file.iter_batches(batch_size=_batch_rows(len(names)), columns=names):
            # Long integer ids would lose digits as floats.
            cells = batch.to_pandas(integer_object_nulls=True, ignore_metadata=True)
            yield cells.set_axis(pd.RangeIndex(first, first + len(cells), name="row"))
            first += len(cells)


def _text_batches(path: Path, file_format: FileFormat) -> Iterator[pd.DataFrame]:
    records = _records(path, _lines(path, file_format.encoding), file_format)
    _, header = next(records, (0, []))
    while batch := dict(itertools.islice(records, _batch_rows(len(header)))):
        lines = pd.Index(list(batch), name="line")
        yield pd.DataFrame(list(batch.values()), index=lines, columns=header, dtype=object)


def _lines(path: Path, encoding: str | None) -> Iterator[str]:
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as stream:
            # Despite its home, this only tells UTF-8, -16 and -32 apart by their first bytes.
            encoding = encoding or json.detect_encoding(stream.peek(4)[:4])
            with io.TextIOWrapper(stream, encoding=encoding, newline="") as text:
                yield text.readline().removeprefix("\ufeff")
                yield from text
    except UnicodeError:
        raise ValueError(
            f"{path} is not {encoding} text. Name its encoding, as in --encoding cp1252 (Excel on Windows)."
        ) from None
    except LookupError:
        raise ValueError(f"--encoding {encoding!r} is not a known text encoding.") from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"{path} is not a complete gzip file: {error}") from None


def _records(path: Path, lines: Iterator[str], file_format: FileFormat) -> Iterator[tuple[int, list[str]]]:
    """Yield the header and then each row, with the line on which it starts.

    The csv module does this rather than pandas, which pads short lines and cannot say where a row was.
    """
    numbered = itertools.islice(enumerate(lines, start=1), file_format.skip_lines, None)
    header_line, first = next(((n, line) for n, line in numbered if line.strip()), (0, ""))
    if not first:
        return
    delimiter = file_format.separator or max(_DELIMITERS, key=lambda mark: _width(first, mark))
    csv.field_size_limit(_LONGEST_FIELD)
    reader = csv.reader(
        itertools.chain([first], lines), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    line, width = header_line, 0
    try:
        for fields in reader:
            width = width or len(fields)
            # In a file of one column a blank line is a row with a gap; elsewhere it is no row at all.
            if len(fields) == width or (width == 1 and not fields):
                yield line, fields or [""]
            elif len(fields) > 1 or "".join(fields).strip():
                hint = f"Look for a stray or missing {delimiter!r} or quote."
                if width == 1 or line == header_line + 1:
                    hint += f" {_HEADER_HINT}"
                raise ValueError(
                    f"{path}, line {line} has {count(len(fields), 'field')}, but the header on line "
                    f"{header_line} has {width}. {hint}"
                )
            line = header_line + reader.line_num
    except csv.Error as error:
        raise ValueError(f"{path}, line {line} has a quote that is not closed properly: {error}.") from None


def _with_clean_names(path: Path, cells: pd.DataFrame) -> pd.DataFrame:
    """Trim the names, and leave out unnamed columns: row labels, or a spreadsheet's empty margin."""
    names = [name.strip() for name in cells.columns]
    filled = [i + 1 for i, name in enumerate(names) if not name and (cells.iloc[:, i] != "").any()]
    if len(filled) > 1:
        raise ValueError(f"{path}: columns {filled[0]} and {filled[1]} have no name. {_HEADER_HINT}")
    if filled:
        warnings.warn(f"{path}: column {filled[0]} has no name and is left out.", stacklevel=1)
    repeated = [name for name, times in Counter(names).items() if name and times > 1]
    if repeated:
        raise ValueError(f"{path} has more than one column named {listing(repeated)}.")
    return cells.set_axis(names, axis=1).loc[:, [bool(name) for name in names]]


def _width(line: str, delimiter: str) -> int:
    return len(next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)))


def _batch_rows(width: int) -> int:
    return max(1, BATCH_CELLS // max(1, width))


def fold(name: str) -> str:
    """A key that is equal for spellings that differ in case, spacing or Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", name).split()).casefold()
