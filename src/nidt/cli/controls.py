"""The options of `nidt fit` that fix parts of a page, as parameters."""

from collections.abc import Sequence
from typing import Any

from nidt.cli.reading import Sheet

Entries = Sequence[str] | None


def controls(
    sheet: Sheet, *, bands: Entries, special: Entries, include: Entries, base_level: Entries
) -> dict[str, Any]:
    given = {
        "bands": _lists(sheet, bands, "--bands"),
        "special": _lists(sheet, special, "--special"),
        "include": [sheet.find(name, "--include") for name in include or ()],
        "base_levels": _by_column(sheet, base_level, "--base-level"),
    }
    return {name: value for name, value in given.items() if value}


def _lists(sheet: Sheet, entries: Entries, option: str) -> dict[str, list[str]]:
    texts = _by_column(sheet, entries, option).items()
    return {name: [value.strip() for value in text.split(",")] for name, text in texts}


def _by_column(sheet: Sheet, entries: Entries, option: str) -> dict[str, str]:
    texts: dict[str, str] = {}
    for entry in entries or ():
        # A name or a level, such as "<=50K", can hold the sign too.
        known = [name for name in sheet.names if entry.startswith(f"{name}=")]
        name = max(known, key=len) if known else entry.partition("=")[0]
        if not (text := entry[len(name) + 1 :].strip()):
            raise ValueError(
                f"{option} {entry!r} must be a column, an equals sign, and then what it is to have."
            )
        if texts.setdefault(found := sheet.find(name, option), text) != text:
            raise ValueError(f"{option} is given twice for {found!r}. Put it all in one.")
    return texts
