"""Numbers, dates and names as people read them."""

import math
import re
from collections.abc import Sequence

import numpy as np
from typing_extensions import assert_never

from nidt.data.dates import EPOCH, wall_clock
from nidt.data.schema import Column

# Levels that would read as the words or signs of a rule are printed in quotes.
_AMBIGUOUS = re.compile(r"[,;{}]|: | (or|nor|and|[-+*^]) |^not |^neither |^(missing|rare|other)$")


def rounded(value: float, tolerance: float) -> float:
    """The shortest decimal within `tolerance` of the value."""
    shortest = (float(f"{value:.{digits}g}") for digits in range(1, 18))
    value = next((near for near in shortest if abs(near - value) <= tolerance), value)
    return 0.0 if abs(value) <= tolerance else float(value)


def number(value: float, tolerance: float = 0.0) -> str:
    """The text of `rounded`; exact by default."""
    if not (value := rounded(value, tolerance)):
        return "0"
    if not 1e-5 <= abs(value) < 1e16:
        return np.format_float_scientific(value, trim="-")
    whole, point, fraction = np.format_float_positional(value, trim="-").partition(".")
    return (f"{int(whole):,}" if abs(value) >= 10_000 else whole) + point + fraction


def rough(value: float, digits: int = 3) -> str:
    """For figures that inform but are not calculated with."""
    return number(float(f"{value:.{digits}g}")) if math.isfinite(value) else str(value)


def percent(share: float) -> str:
    """A share that reads as none or all only if it is."""
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "under 0.1%" if share < 0.5 else "over 99.9%"
    return f"{share:.1%}".replace(".0%", "%") if abs(share - 0.5) > 0.4 else f"{share:.0%}"


def probability(value: float, threshold: float | None = None) -> str:
    """Three decimals, or as many as tell it from 0, from 1 and from the threshold."""
    edges = (0, 1) if threshold is None else (0, 1, threshold)
    for decimals in range(3, 16):
        if all(np.sign(round(value, decimals) - edge) == np.sign(value - edge) for edge in edges):
            return f"{value:.{decimals}f}" if value >= 1e-6 or not value else f"{value:.1e}"
    return f"{value:.1e}" if value < 1e-6 else repr(float(value))


def level_names(column: Column) -> tuple[str, ...]:
    """A column of booleans reads as yes and no."""
    words = [name.lower() for name in column.levels]
    if sorted(words) in (["false"], ["true"], ["false", "true"]):
        return tuple("yes" if word == "true" else "no" for word in words)
    return column.levels


def cell(column: Column, value: float, tolerance: float = 0.0) -> str:
    """An encoded value in the column's own terms."""
    if math.isnan(value):
        return "missing"
    match column.kind:
        case "category":
            return level(level_names(column)[int(value)]) if value < len(column.levels) else "another value"
        case "date":
            moment = wall_clock(EPOCH + np.timedelta64(round(value * 86_400e3), "ms"), column.zone)
            return str(np.datetime_as_string(moment, unit="auto")).replace("T", " ")
        case "number" | "ignored":
            return number(value, tolerance)
        case _:
            assert_never(column.kind)


def printable(text: str) -> str:
    """Keep line breaks and terminal codes in a name from acting."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def level(text: str) -> str:
    return printable(f'"{text}"' if _AMBIGUOUS.search(text) else text)


def one_of(levels: Sequence[str], most: int | None = None, *, missing: bool = False) -> str:
    names = [level(text) for text in levels]
    if most is not None and len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1} others"]
    if missing:
        names.append("missing")
    return " or ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
