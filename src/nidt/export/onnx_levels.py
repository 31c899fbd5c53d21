"""A category's text as the code of its level: `Column.code`, in ONNX.

ONNX cannot trim text, and it changes case only in a locale that many machines lack. So the spellings of
each level are matched by a regular expression.
"""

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

MOST_PATTERNS = 200  # in one expression, to stay within the memory that RE2 allows it
BLANK = f"[{BLANKS}]"


def level_codes(column: Column, cells: Array) -> Array:
    spellings, unseen = Spellings(column), len(column.levels)
    patterns = _patterns(spellings)
    # One expression for each binary digit of the code, so that 1,000 levels take 10 passes and not 1,000.
    found = ndx.zeros_like(cells, dtype=ndx.int64)
    for bit in range(unseen.bit_length()):
        having = [pattern for pattern, code in patterns.items() if (unseen - code) >> bit & 1]
        found = found + ndx.astype(_matches_any(cells, having), ndx.int64) * 2**bit
    exact = static_map(cells, spellings.exact, unseen)
    codes = ndx.where(exact < unseen, exact, unseen - found)
    is_gap = _matches_any(cells, [f"(?i:{_escaped(word)})" for word in spellings.gaps])
    return ndx.where(is_gap & (codes == unseen), np.nan, ndx.astype(codes, ndx.float64))


def _patterns(spellings: Spellings) -> dict[str, int]:
    """No text matches the patterns of two levels."""
    forms: dict[str, list[str]] = {}
    for character, folded in spellings.foldings.items():
        if folded != character.lower():  # RE2 itself knows the plain changes of case
            forms.setdefault(folded, [folded]).append(character)
    exact = {text: code for text, code in spellings.exact.items() if fold(text) not in spellings.folded}
    return (
        {_escaped(text): code for text, code in exact.items()}
        | {_any_case(text, forms): code for text, code in spellings.folded.items()}
        | {_any_zeros(digits): code for digits, code in spellings.numbers.items()}
    )


def _any_case(text: str, forms: Mapping[str, list[str]]) -> str:
    """`forms` gives the ways to write some pieces of text, such as ß for ss."""
    longest_first = sorted(forms, key=len, reverse=True)
    pieces = re.findall("|".join([*map(re.escape, longest_first), "."]), text)
    choices = (_either(map(_escaped, forms[each])) if each in forms else _escaped(each) for each in pieces)
    return f"(?i:{''.join(choices)})".replace(" ", f"{BLANK}+")


def _any_zeros(digits: str) -> str:
    if digits == "0":
        return r"[-+]?(?:0+\.?0*|\.0+)"
    sign = "-" if digits.startswith("-") else r"\+?"
    whole, _, fraction = digits.lstrip("-0").partition(".")
    return rf"{sign}0*{whole}\.{fraction}0*" if fraction else rf"{sign}0*{whole}(?:\.0*)?"


def _matches_any(cells: Array, patterns: list[str]) -> Array:
    matches = ndx.zeros_like(cells, dtype=ndx.bool)
    for start in range(0, len(patterns), MOST_PATTERNS):
        padded = f"{BLANK}*{_either(patterns[start : start + MOST_PATTERNS])}{BLANK}*"
        matches = matches | ndx.asarray(regex_full_match(cells.unwrap_spox(), pattern=padded))
    return matches


def _either(patterns: Iterable[str]) -> str:
    return f"(?:{'|'.join(patterns)})"


def _escaped(text: str) -> str:
    return "".join(each if each.isalnum() or each == " " else rf"\x{{{ord(each):x}}}" for each in text)
