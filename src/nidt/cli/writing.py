"""Writing results to files without harming the inputs or whoever opens them."""

import csv
import io
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

import pandas as pd

from nidt.files import atomic_path

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")
_SIGNED_NUMBER = re.compile(r"[-+][\d.,]+([eE][-+]?\d+)?")
_NOT_TEXT = (".gz", ".zip", ".parquet", ".pq", ".xlsx", ".xls", ".nidt")


def check_destination(out: Path, *inputs: Path | None) -> None:
    """Refuse, before any slow work, a destination that cannot or must not be replaced."""
    out = out.expanduser()  # as atomic_path does
    if out.is_dir():
        raise ValueError(f"--out {out} is a folder. Name a file.")
    if out.is_file() and any(source and source.exists() and out.samefile(source) for source in inputs):
        raise ValueError(f"--out {out} would overwrite an input. Choose another name.")
    if not out.parent.is_dir():
        raise ValueError(f"--out {out}: the folder {out.parent} does not exist.")
    if not out.exists() and not os.access(out.parent, os.W_OK):
        raise ValueError(f"--out {out}: the folder {out.parent} is not writable.")


def write_table(batches: Iterable[pd.DataFrame], out: Path | None) -> int:
    """Write batches as one table, to a file or else to standard output, and return the number of rows."""
    suffix = out.suffix.lower() if out else ""
    if suffix in _NOT_TEXT:
        raise ValueError(f"--out {out}: the output is plain text, so name it .csv or .tsv.")
    rows = 0
    with _opened(out) as stream:
        writer = csv.writer(stream, delimiter="\t" if suffix == ".tsv" else ",", lineterminator="\n")
        for number, batch in enumerate(batches):
            if number == 0:
                writer.writerow(map(_inert, batch.columns))
            writer.writerows(zip(*(_cells(batch[name]) for name in batch.columns), strict=True))
            rows += len(batch)
        stream.flush()
    return rows


@contextmanager
def _opened(out: Path | None) -> Iterator[TextIO]:
    if out is None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")  # a redirect gives the same text as --out, in any locale
        yield sys.stdout
    else:
        with atomic_path(out) as draft, draft.open("w", encoding="utf-8", newline="") as stream:
            yield stream


def _cells(column: pd.Series) -> list[object]:
    cells = column.astype(object).where(column.notna(), "")
    return [_inert(cell) if isinstance(cell, str) else cell for cell in cells]


def _inert(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{text}" if _FORMULA.match(text) and not _SIGNED_NUMBER.fullmatch(text) else text
