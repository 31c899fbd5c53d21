"""Deciding whether a column holds numbers, dates or labels.

Most of its cells decide, so that a stray one is reported when it is read and does not change the kind.
"""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Literal

import numpy as np
import pandas as pd

from nidt.data.cells import Distinct
from nidt.data.dates import DATE_LIKE, ISO_MONTH, is_date
from nidt.data.labels import label_of
from nidt.data.missing import MISSING_AMONG_NUMBERS, PRINTED_MISSING
from nidt.data.numbers import is_duration, is_number, plain_decimals
from nidt.data.numerals import NUMBER_LIKE, Notation, unread_unit
from nidt.data.tables import Cells

Kind = Literal["number", "date", "category", "ignored"]

ZERO_PADDED = re.compile(r"0\d+")
FEW_NUMBERS = 10
STRAY_SHARE = 0.02  # a label on fewer rows than this, among numbers, is a slip and not a level
_PLAIN = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_FRACTION = re.compile(r"[-+]?\d+[.,]\d+")
_MOST_VERSIONS = 32
_MOST_TERMS = 12  # so few texts such as "36 months" or "2010-11" may be the names of terms or seasons


def kind_of(
    cells: Cells, what: str, *, typed: bool = True, missing_words: frozenset[str] = MISSING_AMONG_NUMBERS
) -> Kind:
    """`typed` is false where every cell arrives as text, so that being text says nothing of a column."""
    if pd.isna(cells).all():  # an empty column has no known type, so no later value is an error
        return "ignored"
    if cells.dtype.kind in "iufmc":
        return "number"
    if cells.dtype.kind == "M" or isinstance(cells.dtype, pd.PeriodDtype):
        return "date"
    if cells.dtype.kind == "b" or _is_dictionary(cells.dtype):
        return "category"
    if not typed and _are_plain_amounts(cells):
        return "number"
    distinct = Distinct(cells, what, PRINTED_MISSING - {"none"})  # "none" may be a level
    is_filled = np.array(
        [not (isinstance(v, str) and v.lower() in missing_words) for v in distinct.values], bool
    )
    values = [value for value, filled in zip(distinct.values, is_filled, strict=True) if filled]
    if not values:
        return "category" if typed and distinct.values else "ignored"
    if all(map(is_number, values)):
        return "number"
    counts, texts = distinct.counts()[is_filled], list(map(label_of, values))

    def mostly(tests: Iterable[object]) -> bool:
        fits = np.array(list(map(bool, tests)))
        return bool(counts[fits].sum() > counts.sum() / 2 or fits.mean() > 1 / 2)

    if mostly(is_date(value) or DATE_LIKE.fullmatch(text) for value, text in zip(values, texts, strict=True)):
        return "date"
    if sum(bool(ISO_MONTH.fullmatch(text)) for text in texts) > max(_MOST_TERMS, len(texts) / 2):
        return "date"
    # A few texts such as "30 days" are more likely the names of terms than measurements.
    if mostly(map(is_duration, values)) and (len(values) >= FEW_NUMBERS or not isinstance(values[0], str)):
        return "number"
    is_numeric = np.array([bool(NUMBER_LIKE.fullmatch(text)) for text in texts])
    if not mostly(is_numeric):
        return "number" if _share_a_unit(texts) else "category"

    def are_strays(chosen: np.ndarray) -> bool:
        return bool(counts[chosen].sum() <= max(1, STRAY_SHARE * counts.sum()))

    is_padded = np.array([bool(ZERO_PADDED.fullmatch(text)) for text in texts])
    if is_padded.any() and not (are_strays(is_padded) and mostly(map(_FRACTION.fullmatch, texts))):
        return "category"
    typed = typed and not (isinstance(cells, np.ndarray) and cells.dtype.kind in "UST")
    numerals = [text for text, numeric in zip(texts, is_numeric, strict=True) if numeric]
    if not is_numeric.all():
        # Beside 1 and 2, "3+" and "1; 2" are levels. In a file, a word may as well mark a missing value.
        may_be_level = ~is_numeric & np.array([typed or any(map(str.isdigit, text)) for text in texts])
        return "category" if len(numerals) < FEW_NUMBERS and not are_strays(may_be_level) else "number"
    if not typed:
        return "number"
    unfilled = (distinct.values[position] for position in np.flatnonzero(~is_filled))
    has_marks = any(text.lower() not in PRINTED_MISSING for text in unfilled)
    is_clean_text = not has_marks and not any(map(is_number, values))
    return "category" if is_clean_text and _are_codes(numerals) else "number"


def _are_plain_amounts(cells: Cells) -> bool:
    """Whether every cell is a plain decimal. That is most columns of a file, and it is quick to tell."""
    plain = plain_decimals(cells, Notation(decimal="."))
    if plain is None or np.isnan(plain.values).all():
        return False
    return not any(isinstance(text, str) and ZERO_PADDED.fullmatch(text) for text in cells.tolist())


def _share_a_unit(texts: list[str]) -> bool:
    """Whether these are quantities such as "72.5 kg", which as labels would lose their order."""
    units = Counter(filter(None, map(unread_unit, texts)))
    return max(units.values(), default=0) > max(_MOST_TERMS, len(texts) / 2)


def _are_codes(numerals: list[str]) -> bool:
    """Whether numbers were made text to serve as labels: whole ones, a few, or both 1.1 and 1.10."""
    if not all(map(_PLAIN.fullmatch, numerals)):
        return False
    numbers = set(map(float, numerals))
    are_versions = len(numbers) < len(numerals) <= _MOST_VERSIONS
    return len(numerals) < FEW_NUMBERS or are_versions or all(map(float.is_integer, numbers))


def _is_dictionary(dtype: object) -> bool:
    return isinstance(dtype, pd.CategoricalDtype) or str(dtype).startswith("dictionary<")
