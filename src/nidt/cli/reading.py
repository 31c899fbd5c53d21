"""Files to cells. Text stays text here, and each row remembers where in the file it came from."""

import itertools
import warnings
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from nidt.cli.console import count, listing
from nidt.cli.delimited import delimited_records
from nidt.cli.headers import Records
from nidt.cli.options import FileFormat
from nidt.cli.totals import ColumnSums, has_total_label
from nidt.data.labels import fold
from nidt.data.tables import suggest

BATCH_CELLS = 1_000_000
_WORKBOOKS = (".xlsx", ".xlsm")
_OTHER_WORKBOOKS = (".xls", ".xlsb", ".ods", ".numbers")
_PARQUET = (".parquet", ".pq")
_FOOTER_ROWS = 5  # a total may have averages or notes below it
_ROWS_ABOVE_FOOTER = 10  # each row searched is another chance of a coincidence, which short tables have often
_HEADER_HINT = "If the header is further down, pass --skip-lines with the number of lines above it."


@dataclass(frozen=True)
class Sheet:
    """Rows of a file, indexed by line number (by row for workbooks, and for Parquet, which has types)."""

    path: Path
    cells: pd.DataFrame
    format: FileFormat
    delimiter: str | None = None  # None for workbooks and Parquet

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
        alike = [spelling for spelling in self.names if fold(spelling) == fold(name)]
        if len(alike) == 1:
            return alike[0]
        hint = suggest(name, self.names) or f" Its columns are {listing(self.names)}."
        if len(self.names) == 1:
            hint += f" {_HEADER_HINT} For an unusual separator, pass --delimiter."
        raise ValueError(f"{self.path} has no column {name!r} (needed by {wanted_by}).{hint}")


def read_sheet(path: Path, file_format: FileFormat) -> Sheet:
    """Read a whole file."""
    batches = list(read_batches(path, file_format))
    return replace(batches[0], cells=pd.concat([batch.cells for batch in batches]))


def read_batches(path: Path, file_format: FileFormat) -> Iterator[Sheet]:
    """Read a file in order, in batches of bounded size. There is always at least one."""
    frames, delimiter = _batches(path, file_format)
    batches = (Sheet(path, _with_clean_names(path, cells), file_format, delimiter) for cells in frames)
    sheet = next(batches, None)
    if sheet is None:
        raise ValueError(f"{path} has no rows of data.")
    sums, checks_total = ColumnSums(), file_format.skip_footer != 0
    for following in batches:
        if checks_total:
            sums.add(sheet.cells)
        yield sheet
        sheet = following
    if checks_total:
        _check_footer(sheet, sums)
    yield sheet


def _batches(path: Path, file_format: FileFormat) -> tuple[Iterator[pd.DataFrame], str | None]:
    suffix = path.suffix.lower()
    if suffix in _OTHER_WORKBOOKS:
        raise ValueError(f"{path}: {suffix} workbooks cannot be read. Save it as .xlsx or CSV.")
    if suffix in _WORKBOOKS:
        with _needing_extra("excel", path):
            from nidt.cli.workbooks import workbook_records
        return _record_batches(path, workbook_records(path, file_format), "row", file_format), None
    if suffix in _PARQUET:
        return _parquet_batches(path), None
    records, delimiter = delimited_records(path, file_format)
    return _record_batches(path, records, "line", file_format), delimiter


@contextmanager
def _needing_extra(extra: str, path: Path) -> Iterator[None]:
    try:
        yield
    except ImportError:
        raise ImportError(
            f'Reading {path} needs the {extra} extra. In a clone of nidt, run: pip install ".[{extra}]"'
        ) from None


def _check_footer(sheet: Sheet, sums_above: ColumnSums) -> None:
    """Look for a total among the last rows of the last batch."""
    cells, last = sheet.cells, len(sheet.cells) - 1
    first = min(last, max(0, len(cells) - _FOOTER_ROWS, _ROWS_ABOVE_FOOTER - sums_above.n_rows))
    sums_above.add(cells.iloc[:first])
    for position in range(first, len(cells)):
        row = cells.iloc[position : position + 1]
        if summed := sums_above.summed_in(row):
            _report_total(sheet, position, f": it holds the sum of {listing(summed)}")
            return
        sums_above.add(row)
    if sheet.path.suffix.lower() not in _PARQUET and has_total_label(cells):
        _report_total(sheet, last, "")


def _report_total(sheet: Sheet, position: int, cause: str) -> None:
    finding = f"{sheet.where(sheet.cells.index[position])} looks like a total{cause}."
    if sheet.path.suffix.lower() in _PARQUET:
        raise ValueError(f"{finding} Remove it, or pass --skip-footer 0 if it is data.")
    skipped = sheet.format.skip_footer or 0
    filled = sum(any(map(str.strip, fields)) for fields in sheet.cells.iloc[position:].to_numpy())
    remedy = f"Pass --skip-footer {skipped + filled} to leave it out"
    if not skipped:
        raise ValueError(f"{finding} {remedy}, or --skip-footer 0 if it is data.")
    # After an error, no value of --skip-footer could drop a note and keep this row.
    warnings.warn(f"{finding} {remedy}.", stacklevel=1)


def _parquet_batches(path: Path) -> Iterator[pd.DataFrame]:
    with _needing_extra("parquet", path):
        import pyarrow.parquet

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


def _record_batches(
    path: Path, records: Records, unit: str, file_format: FileFormat
) -> Iterator[pd.DataFrame]:
    header_place, header = next(records, (0, []))
    rows = _body(path, records, len(header), file_format)
    while batch := dict(itertools.islice(rows, _batch_rows(len(header)))):
        for place, fields in batch.items():
            if len(fields) != len(header):
                remedy = (
                    f"If it is the real header, pass --skip-lines {place - 1}."
                    if len(fields) > len(header)
                    else "If it is a note below the table, pass --skip-footer."
                )
                raise ValueError(
                    f"{path}, {unit} {place} has {count(len(fields), 'field')}, but the header on {unit} "
                    f"{header_place} has {len(header)}. {remedy} Otherwise look for a stray or missing "
                    + ("separator or quote." if unit == "line" else "cell.")
                )
        places = pd.Index(list(batch), name=unit)
        yield pd.DataFrame(list(batch.values()), index=places, columns=header, dtype=object)


def _body(path: Path, records: Records, width: int, file_format: FileFormat) -> Records:
    """Hold rows back until it is clear that they are neither the footer nor empty rows below the table."""

    def is_filled(fields: list[str]) -> bool:
        return width == 1 or any(map(str.strip, fields))  # in a lone column, an empty row is a missing value

    held: deque[tuple[int, list[str]]] = deque()
    filled, footer = 0, file_format.skip_footer or 0
    for record in records:
        if is_filled(record[1]):
            filled += 1
        elif file_format.skip_empty_rows:
            continue
        held.append(record)
        while filled > footer:
            filled -= is_filled(held[0][1])
            yield held.popleft()
    if len(held) > filled:
        warnings.warn(f"{path}: left out {count(len(held) - filled, 'empty row')} at the end.", stacklevel=1)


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
        raise ValueError(f"{path} has more than one column named {listing(repeated)}. {_HEADER_HINT}")
    return cells.set_axis(names, axis=1).loc[:, [bool(name) for name in names]]


def _batch_rows(width: int) -> int:
    return max(1, BATCH_CELLS // max(1, width))
