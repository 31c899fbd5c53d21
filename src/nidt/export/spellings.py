"""The ways to spell a column's values, listed for engines that cannot call `Column.encode`.

Nothing here decides what a spelling means: each candidate is put to the column itself.
"""

import contextlib
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from nidt.data.labels import NO_WORDS, YES_WORDS, fold, label_key
from nidt.data.missing import MISSING_AMONG_NUMBERS, MISSING_WORDS, PRINTED_MISSING
from nidt.data.schema import Column, Kind

BLANKS = "".join(filter(str.isspace, map(chr, range(0x3001))))  # Unicode has none beyond

_PLAIN_NUMBER = re.compile(r"-?\d+(\.\d+)?", re.ASCII)
_PLAIN_MOMENT = re.compile(r"(\d{4}-\d\d-\d\d) ?(.*)", re.ASCII)


@dataclass(frozen=True)
class Spellings:
    """Lookups from a cell's trimmed text to its level's code. The first that has the cell counts."""

    column: Column

    @cached_property
    def exact(self) -> dict[str, int]:
        levels = enumerate(self.column.levels)
        return {text: code for code, level in levels for text in _accent_forms(level)}

    @cached_property
    def folded(self) -> dict[str, int]:
        """By `fold` of the text. Spellings that fit several levels equally are left out."""
        times = Counter(map(fold, self.column.levels))
        moments = (text for level in self.column.levels for text in _moment_forms(level))
        words = (word for word in (*times, *moments, *YES_WORDS, *NO_WORDS) if times[word] < 2)
        return self._seen({text: self.column.code(word) for word in words for text in _accent_forms(word)})

    @cached_property
    def numbers(self) -> dict[str, int]:
        """By the number's digits, without needless zeros."""
        # Padding makes the column compare numbers, where the bare digits might be one level's own text.
        padded = {digits: f"{digits}{'' if '.' in digits else '.'}{'0' * 20}" for digits in self._digits}
        return self._seen({digits: self.column.code(text) for digits, text in padded.items()})

    @cached_property
    def typed_numbers(self) -> dict[str, int]:
        """Further numbers that match only in a cell of a numeric type, as 1.00 matches "yes"."""
        return self._seen({text: self.column.code(text) for text in self._digits if text not in self.numbers})

    @cached_property
    def missing(self) -> list[str]:
        """In lower case. A cell that matches no level and is one of these is missing."""
        return sorted(MISSING_WORDS)

    @cached_property
    def foldings(self) -> dict[str, str]:
        """What `fold` makes of the characters beyond ASCII that the levels can be spelt with."""
        characters = set("".join([*self.exact, *self.folded]))
        if any("ss" in word for word in self.folded):
            characters |= set("ßẞ")
        cased = {other for each in characters for other in (each, each.lower(), each.upper(), each.title())}
        single = sorted(each for each in cased if len(each) == 1 and not each.isascii())
        return {each: fold(each) for each in single if fold(each) not in (each, "")}

    @cached_property
    def _digits(self) -> list[str]:
        keys = ["0", "1", *map(label_key, self.column.levels)]
        return list(filter(_PLAIN_NUMBER.fullmatch, dict.fromkeys(keys)))

    def _seen(self, codes: dict[str, float]) -> dict[str, int]:
        return {text: int(code) for text, code in codes.items() if code < len(self.column.levels)}


@cache
def missing_words(kind: Kind) -> tuple[str, ...]:
    """The words, in lower case, that a column of numbers or dates reads as missing."""
    words = []
    for word in sorted(MISSING_AMONG_NUMBERS | PRINTED_MISSING):
        with contextlib.suppress(ValueError):
            if np.isnan(Column("", kind).encode(np.array([word], object))[0]):
                words.append(word)
    return tuple(words)


def _accent_forms(text: str) -> list[str]:
    """The text, and the same with each accent as a character of its own."""
    return [text, unicodedata.normalize("NFD", text)]


def _moment_forms(level: str) -> list[str]:
    """How databases and ISO 8601 write a level that is a date or a time, in lower case."""
    if not (match := _PLAIN_MOMENT.fullmatch(label_key(level))):
        return []
    day, time = match[1], match[2] or "00:00:00"
    return [match[0], *(f"{day}{mark}{time}{zone}" for mark in " t" for zone in ("", "z", "+00", "+00:00"))]
