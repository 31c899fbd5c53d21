"""Paragraphs and tables in plain text."""

import textwrap
from collections.abc import Iterable, Sequence

from nidt.wording import printable

WIDTH = 100


def paragraph(text: str, *, bullet: bool = False) -> str:
    first, later = ("- ", "  ") if bullet else ("", "")
    return textwrap.fill(
        printable(text), WIDTH, initial_indent=first, subsequent_indent=later, break_on_hyphens=False
    )


def aligned(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """The first column is aligned to the left, and the figures after it to the right."""
    lines = [list(map(printable, line)) for line in (header, *rows)]
    first, *widths = (max(map(len, cells)) for cells in zip(*lines, strict=True))
    return "\n".join(
        "  ".join([name.ljust(first), *map(str.rjust, figures, widths)]).rstrip() for name, *figures in lines
    )
