"""A CSV or TSV file as rows of text."""

import codecs
import csv
import gzip
import io
import itertools
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from nidt.cli.headers import HEAD_ROWS, Records, from_header, header_position
from nidt.cli.options import FileFormat

BLOCK_BYTES = 2**16
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_DELIMITERS = ",;\t|"
_DELIMITER_LINE = re.compile(r'"?sep=(.)"?[,;\s]*', re.IGNORECASE)  # Excel's way to state the delimiter
_LONGEST_FIELD = 2**30


def delimited_records(path: Path, file_format: FileFormat) -> tuple[Records, str]:
    """Return the header and the rows, each with the line on which it starts, and the delimiter."""
    csv.field_size_limit(_LONGEST_FIELD)
    lines = _lines(path, file_format.encoding)
    numbered = itertools.islice(enumerate(lines, start=1), file_format.skip_lines, None)
    start, first = next(((n, line) for n, line in numbered if line.strip()), (0, ""))
    head = [first, *itertools.islice(lines, HEAD_ROWS)]
    delimiter = file_format.separator
    if stated := _DELIMITER_LINE.fullmatch(first):
        head[0], delimiter = "\n", delimiter or stated[1]
    delimiter = delimiter or max(_DELIMITERS, key=lambda mark: _table_size(head, mark))
    records = _records(path, itertools.chain(head, lines), start, delimiter)
    return _without_blank_lines(from_header(path, records, "line", file_format)), delimiter


def _lines(path: Path, encoding: str | None) -> Iterator[str]:
    unfinished = ""
    for number, text in enumerate(_text_blocks(path, encoding)):
        if number == 0:
            text = text.removeprefix("\ufeff")
        # The last line may go on in the next block, if only with the "\n" of a "\r\n".
        *lines, unfinished = io.StringIO(unfinished + text, newline="").readlines() or [""]
        yield from lines
    if unfinished:
        yield unfinished


def _text_blocks(path: Path, encoding: str | None) -> Iterator[str]:
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as stream:
            blocks = iter(lambda: stream.read(BLOCK_BYTES) + stream.readline(BLOCK_BYTES), b"")
            for block in blocks:
                if encoding is None and block.isascii() and b"\0" not in block:
                    yield block.decode()  # plain ASCII says nothing of the encoding, however long it lasts
                else:
                    encoding = encoding or _encoding_of(block)
                    "".encode(encoding)  # raises LookupError for codecs that are not for text, such as hex
                    yield from codecs.iterdecode(itertools.chain([block], blocks), encoding)
    except UnicodeError:
        raise ValueError(
            f"{path} is not {encoding} text throughout. Name its encoding, as in --encoding cp1250."
        ) from None
    except LookupError:
        raise ValueError(f"--encoding {encoding!r} is not a known text encoding.") from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"{path} is not a complete gzip file: {error}") from None


def _encoding_of(block: bytes) -> str:
    import chardet

    found = chardet.detect(block, include_encodings=_ENCODINGS)
    return found["encoding"] or "utf-8"  # chardet names no encoding for control characters


def _table_size(head: list[str], delimiter: str) -> tuple[int, int]:
    """How well a delimiter suits the first lines: the rows as wide as the header, and that width."""
    rows: list[list[str]] = []
    with suppress(csv.Error):  # `_records` reports the error, with its line
        rows.extend(csv.reader(head, delimiter=delimiter, skipinitialspace=True))
    widths = [len(fields) for fields in rows[header_position(rows) :]]
    return (widths.count(widths[0]), widths[0]) if widths and widths[0] > 1 else (0, 0)


def _records(path: Path, lines: Iterable[str], start: int, delimiter: str) -> Records:
    """The csv module does this rather than pandas, which pads short lines and cannot say where a row was."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = start
    try:
        for fields in reader:
            yield line, fields
            line = start + reader.line_num
    except csv.Error as error:
        raise ValueError(f"{path}, line {line} has a quote that is not closed properly: {error}.") from None


def _without_blank_lines(records: Records) -> Records:
    """In a file of one column a blank line is a missing value; elsewhere it is no row at all."""
    width = 0
    for line, fields in records:
        width = width or len(fields)
        if width == 1 or len(fields) > 1 or "".join(fields).strip():
            yield line, fields or [""]
