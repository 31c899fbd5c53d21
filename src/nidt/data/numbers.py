"""A column of any type as numbers. A cell that is no number, or could be two, is an error."""

import datetime
import decimal
import numbers
import re
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nidt.data.cells import Distinct
from nidt.data.dates import DAY
from nidt.data.labels import NO_WORDS, YES_WORDS, label_of
from nidt.data.numerals import (
    MARKS,
    NO_NUMBER,
    PERCENT,
    Notation,
    Numeral,
    likely_mark,
    pads_only_thousands,
    proven_mark,
    read_numeral,
)
from nidt.data.tables import Cells

NOT_A_NUMBER = "is not a number"

_NO_NOTATION = Notation()
_FLAGS = dict.fromkeys(YES_WORDS, 1.0) | dict.fromkeys(NO_WORDS, 0.0)
_PRINTED_DURATION = re.compile(r"-?\d+ days?,?( \+?\d\d?:\d\d:\d\d(\.\d+)?)?")
_FEW_CELLS = 32
_BLOCK_CELLS = 16_384  # the temporary arrays of such a block stay in the processor's cache
_POWERS = np.array([float(10**exponent) for exponent in range(23)])  # a float holds no higher power exactly


class Numbers(NamedTuple):
    values: np.ndarray
    mark: str | None = None  # the decimal mark that they were read with, if any cell depended on it


def to_numbers(cells: Cells, what: str, row_numbers: Any = None) -> np.ndarray:
    return read_numbers(cells, what, row_numbers).values


def read_numbers(
    cells: Cells, what: str, row_numbers: Any = None, notation: Notation = _NO_NOTATION
) -> Numbers:
    if isinstance(cells.dtype, pd.CategoricalDtype) and cells.dtype.categories.dtype.kind == "f":
        cells = cells.astype(cells.dtype.categories.dtype)  # as Python floats, a float32 would gain digits
    if isinstance(cells.dtype, pd.SparseDtype) and cells.dtype.kind == "f":
        cells = np.asarray(cells, cells.dtype.subtype)
    kind = cells.dtype.kind
    if kind == "c":
        raise ValueError(f"Complex data not supported. {what} holds complex numbers.")
    if kind == "M":
        raise ValueError(f"{what} holds dates where numbers are expected.")
    if kind == "m":
        return Numbers(np.asarray(cells) / DAY)
    if kind in "biuf":
        if not isinstance(cells.dtype, np.dtype):
            dtype = getattr(cells.dtype, "numpy_dtype", float) if kind == "f" else float
            cells = pd.Series(cells).to_numpy(dtype, na_value=np.nan)
        return Numbers(widened(np.asarray(cells)))
    return plain_decimals(cells, notation) or _written(
        Distinct(cells, what, notation.missing_words), row_numbers, notation
    )


def column_mark(cells: Cells, notation: Notation) -> str | None:
    """The decimal mark that a column of text proves, if it holds nothing but numbers."""
    numerals = []
    for text in Distinct(cells, "A column", notation.missing_words).values:
        if not isinstance(text, str) or (numeral := read_numeral(text, notation.thousands)) is NO_NUMBER:
            return None
        numerals.append(numeral)
    return proven_mark(numerals)


def is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real | decimal.Decimal) and not isinstance(value, bool | np.timedelta64)


def is_duration(value: Any) -> bool:
    if isinstance(value, str):
        return bool(_PRINTED_DURATION.fullmatch(value))
    return isinstance(value, datetime.timedelta | np.timedelta64)


def widened(array: np.ndarray) -> np.ndarray:
    """As float64. A narrower float becomes the decimal that it prints as: 27.9, not 27.899999618."""
    if array.dtype.kind != "f" or array.itemsize >= 8:
        return np.asarray(array, dtype=np.float64)
    if len(array) <= _FEW_CELLS or array.itemsize < 4:
        return _as_printed(array)
    starts = range(0, len(array), _BLOCK_CELLS)
    return np.concatenate([_shortest_decimals(array[start : start + _BLOCK_CELLS]) for start in starts])


def _as_printed(array: np.ndarray) -> np.ndarray:
    return np.array([float(np.format_float_scientific(value)) for value in array])


def _shortest_decimals(single: np.ndarray) -> np.ndarray:
    """Round to 9, 8, 7 and 6 digits, and keep the last that is the same float32.

    A float32 tells all decimals of 6 digits apart, so a shorter one is found as one with trailing zeros.
    """
    single = np.ascontiguousarray(single)
    exact = single.astype(np.float64)
    size = np.abs(exact)
    usual = (size >= 1e-13) & (size < 1e6)
    decimals = 5 - np.floor(np.log10(np.where(usual, size, 1.0))).astype(np.intp)
    result = exact
    for more in (3, 2, 1, 0):
        scale = _POWERS[decimals + more]
        rounded = np.rint(exact * scale) / scale
        result = np.where(rounded.astype(np.float32) == single, rounded, result)
    # Below 2**24 a whole number is its own shortest decimal.
    rest = ~usual & np.isfinite(exact) & ((size >= 2**24) | (exact != np.rint(exact)))
    if rest.any():
        result[rest] = single[rest].astype(str).astype(np.float64)
    return result


def plain_decimals(cells: Cells, notation: Notation) -> Numbers | None:
    """A whole column at once, if it holds only floats, or only plain decimals and empty text."""
    texts = cells.tolist()
    types = set(map(type, texts))
    if types <= {float, int, type(None)}:
        return Numbers(np.array(texts, dtype=float))
    if types != {str} or any(any(map(str.isdigit, word)) for word in notation.missing_words):
        return None
    joined = "".join(texts)
    if not joined.isascii() or joined.encode().translate(None, b"0123456789.eE+-"):
        return None
    mark = "." if "." in joined else None
    if mark and notation.decimal != mark:
        proofs = (read_numeral(text, notation.thousands).proven_mark for text in texts if mark in text)
        if notation.decimal or mark not in proofs:
            return None
    try:
        values = np.array([text or "nan" for text in texts], dtype=float)
    except ValueError:
        return None
    return None if np.isinf(values).any() else Numbers(values, mark)


def _written(distinct: Distinct, row_numbers: Any, notation: Notation) -> Numbers:
    flags = [_FLAGS.get(label_of(value).lower()) for value in distinct.values]
    if None not in flags:  # a lone "no" among amounts is a stray word, not 0
        return Numbers(distinct.spread(np.array(flags, float)))
    numerals = [_numeral(value, notation) for value in distinct.values]
    mark = notation.decimal or proven_mark(numerals)
    ambiguous = [numeral for numeral in numerals if numeral.is_ambiguous]
    if ambiguous and not (mark := mark or likely_mark(ambiguous, _suggested_marks(distinct, notation))):
        # A comma is the likelier cause of the doubt, so such a cell is named first.
        doubtful = max(ambiguous, key=lambda numeral: abs(numeral.with_comma) < abs(numeral.with_point))
        small, large = sorted(doubtful[:2], key=abs)
        distinct.refuse(
            np.array([numeral is doubtful for numeral in numerals]),
            f"may mean {small:.15g} or {large:.15g}, as its mark may be a decimal or a thousands separator",
            row_numbers,
        )
    values = np.array([numeral.value(mark) for numeral in numerals], float)
    distinct.refuse(np.isnan(values), NOT_A_NUMBER, row_numbers)
    _refuse_mixed_units(distinct, [numeral.unit for numeral in numerals], values, row_numbers)
    return Numbers(distinct.spread(values), mark)


def _suggested_marks(distinct: Distinct, notation: Notation) -> set[str]:
    if nearby := notation.marks_nearby():
        return nearby
    texts = [value for value in distinct.values if isinstance(value, str)]
    return set(MARKS) if pads_only_thousands(texts) else set()


def _numeral(value: Any, notation: Notation) -> Numeral:
    if is_duration(value):
        number = pd.Timedelta(value) / pd.Timedelta(days=1)
    elif isinstance(value, str):
        return read_numeral(value, notation.thousands)
    elif isinstance(value, np.floating):
        number = float(str(value))
    elif isinstance(value, bool | np.bool_) or is_number(value):
        number = float(value)
    else:
        return NO_NUMBER
    return Numeral(number, number)


def _refuse_mixed_units(distinct: Distinct, units: list[str], values: np.ndarray, row_numbers: Any) -> None:
    """A bare amount may stand beside $5, but beside 5% a bare 12 may mean either 12 or 0.12."""
    if not any(units):
        return
    usual = Counter(filter(None, units)).most_common(1)[0][0]
    allowed = (usual,) if usual == PERCENT else (usual, "")
    odd = np.array([unit not in allowed for unit in units]) & (values != 0)
    distinct.refuse(odd, f"lacks the {usual} sign that other cells of its column have", row_numbers)
