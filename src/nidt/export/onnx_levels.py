"""A category's text as the code of its level: `Column.code`, in ONNX.

ONNX cannot trim text, and it changes case only in a locale that many machines lack. So the spellings of
each level are matched by a regular expression.
"""

import itertools
import operator
import re
from collections.abc import Iterable, Mapping

import ndonnx as ndx
import numpy as np
from ndonnx.extensions import static_map
from spox.opset.ai.onnx.v21 import regex_full_match

from nidt.data.labels import fold
from nidt.data.schema import Column
from nidt.export.spellings import BLANKS, Spellings
from nidt.model.arrays import Array

LONGEST_EXPRESSION = 8_000  # far longer ones exhaust RE2's memory, and it then logs an error for each row
BLANK = f"[{BLANKS}]"


def level_codes(column: Column, cells: Array) -> Array:
    spellings, unseen = Spellings(column), len(column.levels)
    exact = ndx.astype(static_map(cells, spellings.exact, unseen), ndx.float64)
    is_respelt = exact == unseen
    respelt = _respelt_codes(spellings, cells[is_respelt])
    running_count = ndx.cumulative_sum(ndx.astype(is_respelt, ndx.int64))
    by_row = ndx.take(ndx.concat([ndx.asarray([np.nan]), respelt]), running_count)
    return ndx.where(is_respelt, by_row, exact)


def _respelt_codes(spellings: Spellings, cells: Array) -> Array:
    patterns, unseen = _patterns(spellings), len(spellings.column.levels)
    # One expression for each binary digit of the code, so that 1,000 levels take 10 passes and not 1,000.
    found = ndx.zeros_like(cells, dtype=ndx.int64)
    for bit in range(unseen.bit_length()):
        having = [pattern for pattern, code in patterns.items() if (unseen - code) >> bit & 1]
        found = found + ndx.astype(_matches_any(cells, having), ndx.int64) * 2**bit
    is_missing = _matches_any(cells, [f"(?i:{_escaped(word)})" for word in spellings.missing])
    return ndx.where(is_missing & (found == 0), np.nan, ndx.astype(unseen - found, ndx.float64))


def _patterns(spellings: Spellings) -> dict[str, int]:
    """No text matches the patterns of two levels."""
    forms: dict[str, list[str]] = {}
    for character, folded in spellings.foldings.items():
        if len(folded) > 1 or folded != character.lower():  # RE2 itself knows plain changes of case
            forms.setdefault(folded, [folded]).append(character)
    exact = {text: code for text, code in spellings.exact.items() if fold(text) not in spellings.folded}
    return (
        {_escaped(text): code for text, code in exact.items()}
        | {_any_case(text, forms): code for text, code in spellings.folded.items()}
        | {_any_zeros(digits): code for digits, code in spellings.numbers.items()}
    )


def _any_case(text: str, forms: Mapping[str, list[str]]) -> str:
    """`forms` gives the ways to write some fragments of text, such as ß for ss."""
    longest_first = sorted(forms, key=len, reverse=True)
    fragments = re.findall("|".join([*map(re.escape, longest_first), "."]), text)
    choices = (_either(map(_escaped, forms[each])) if each in forms else _escaped(each) for each in fragments)
    return f"(?i:{''.join(choices)})".replace(" ", f"{BLANK}+")


def _any_zeros(digits: str) -> str:
    if digits == "0":
        return r"[-+]?(?:0+\.?0*|\.0+)"
    sign = "-" if digits.startswith("-") else r"\+?"
    whole, _, fraction = digits.lstrip("-0").partition(".")
    return rf"{sign}0*{whole}\.{fraction}0*" if fraction else rf"{sign}0*{whole}(?:\.0*)?"


def _matches_any(cells: Array, patterns: list[str]) -> Array:
    matches = ndx.zeros_like(cells, dtype=ndx.bool)
    ends = np.cumsum([len(pattern) for pattern in patterns]) // LONGEST_EXPRESSION
    for _, group in itertools.groupby(zip(ends, patterns, strict=True), operator.itemgetter(0)):
        padded = f"{BLANK}*{_either(pattern for _, pattern in group)}{BLANK}*"
        matches = matches | ndx.asarray(regex_full_match(cells.unwrap_spox(), pattern=padded))
    return matches


def _either(patterns: Iterable[str]) -> str:
    return f"(?:{'|'.join(patterns)})"


def _escaped(text: str) -> str:
    return "".join(each if each.isalnum() or each == " " else rf"\x{{{ord(each):x}}}" for each in text)
