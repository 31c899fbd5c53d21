"""Telling a table's header from the title above it."""

import itertools
import re
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from nidt.cli.options import FileFormat
from nidt.data.missing import MISSING_AMONG_NUMBERS

HEAD_ROWS = 100

Records = Iterator[tuple[int, list[str]]]  # rows of text, each with its place in the file

_LETTER = re.compile(r"[^\W\d_]")


def from_header(path: Path, records: Records, unit: str, file_format: FileFormat) -> Records:
    """Yield the header and the rows below it. With --skip-lines, the header is the first filled row."""
    records = itertools.dropwhile(lambda record: not _filled(record[1]), records)
    head = list(itertools.islice(records, HEAD_ROWS))
    position = 0 if file_format.skip_lines else header_position([fields for _, fields in head])
    if position:
        title, place = " ".join(" ".join(head[0][1]).split()), head[position][0]
        warnings.warn(
            f"{path}: the header is on {unit} {place}; left out the title above it, {title[:60]!r}.",
            stacklevel=1,
        )
    return itertools.chain(head[position:], records)


def header_position(rows: Sequence[list[str]]) -> int:
    """Where the header is among a file's first rows: at the first filled one, unless that is a title.

    A title cannot name the table's columns, and the first row below it that can must look like names.
    """
    filled = {position: columns for position, row in enumerate(rows) if (columns := _filled(row))}
    if not filled:
        return 0
    first = min(filled)
    lower_half = list(filled)[len(filled) // 2 :]  # these rows are taken to be data
    width = Counter(len(rows[position]) for position in reversed(lower_half)).most_common(1)[0][0]
    uses = Counter(column for position in lower_half for column in filled[position])
    used = {column for column, times in uses.items() if times > len(lower_half) / 4}

    def names_the_columns(position: int) -> bool:
        unnamed = used - filled[position]
        row_labels = {min(used, default=0)}  # pandas and R leave them without a name
        return len(rows[position]) == width and unnamed <= row_labels and len(filled[position]) > 1

    header = next(filter(names_the_columns, filled), first)
    if header in (first, max(filled)) or not any(map(_is_word, rows[header])):
        return first
    title_width = max(len(filled[position]) for position in filled if position < header)
    if title_width == 1 and (len(used) > 2 or len(rows[first]) < width):
        return header
    # These rows could be a header that lacks some names, so the row below them must be unlike the data.
    body = [rows[position] for position in filled if position > header and len(rows[position]) == width]
    is_set_apart = header - 1 not in filled and header + 1 in filled
    return header if is_set_apart or _names_numbers(rows[header], body) else first


def _names_numbers(row: list[str], body: list[list[str]]) -> bool:
    """Whether some columns hold only numbers or dates, and the row has a word above each of them."""
    above_numbers = [
        cell
        for cell, *column in zip(row, *body, strict=True)
        if cell.strip() and not any(map(_is_word, column)) and any(map(str.isdigit, "".join(column)))
    ]
    return bool(above_numbers) and all(map(_is_word, above_numbers))


def _is_word(cell: str) -> bool:
    return bool(_LETTER.search(cell)) and cell.strip().lower() not in MISSING_AMONG_NUMBERS


def _filled(row: list[str]) -> set[int]:
    return {column for column, cell in enumerate(row) if cell.strip()}
