"""Writing for people: results go to standard output, remarks to standard error."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Sequence

import typer

# Names and categories come from files, and must not be able to move the cursor or reorder a line.
_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_UNWRAPPED_WIDTH = 10_000


def say(text: str = "") -> None:
    encoding = sys.stdout.encoding or "utf-8"
    typer.echo(_printable(text).encode(encoding, "backslashreplace").decode(encoding))


def say_json(text: str) -> None:
    """As ASCII, so that it is the same JSON in any terminal or locale."""
    typer.echo(json.dumps(json.loads(text), indent=2))


def note(text: str) -> None:
    typer.echo(_printable(" ".join(text.splitlines())), err=True)


def table(header: Sequence[str], rows: Iterable[Sequence[str]], *, figures: Iterable[str] = ()) -> None:
    """Print aligned columns. Those named in `figures` are aligned to the right."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    grid = Table(box=None, pad_edge=False)
    right = set(figures)
    for name in header:
        grid.add_column(Text(_printable(name)), justify="right" if name in right else "left", overflow="fold")
    for row in rows:
        grid.add_row(*(Text(_printable(cell)) for cell in row))
    screen = Console(color_system=None, width=None if sys.stdout.isatty() else _UNWRAPPED_WIDTH)
    with screen.capture() as drawn:
        screen.print(grid)
    say("\n".join(line.rstrip() for line in drawn.get().splitlines()))


def warning_printer() -> Callable[..., None]:
    """Return a `warnings.showwarning` that prints each distinct warning once, as one plain line."""
    shown: set[str] = set()

    def show(message: Warning | str, *_: object, **__: object) -> None:
        if str(message) not in shown:
            shown.add(str(message))
            note(f"warning: {message}")

    return show


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listing(names: Sequence[str], most_shown: int = 8) -> str:
    shown = ", ".join(map(repr, names[:most_shown]))
    return shown if len(names) <= most_shown else f"{shown} and {len(names) - most_shown:,} more"


def _printable(text: str) -> str:
    return _CONTROL.sub(lambda match: match.group().encode("unicode_escape").decode(), text)
