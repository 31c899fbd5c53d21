"""The text of a category's values, and which spellings are one level."""

import datetime
import decimal
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from nidt.data.errors import warn

YES_WORDS = ("true", "yes", "y", "1", "1.0")
NO_WORDS = ("false", "no", "n", "0", "0.0")

_FLAG_KEYS = dict.fromkeys(YES_WORDS, "1") | dict.fromkeys(NO_WORDS, "0")
_NUMBER = re.compile(r"([-+]?)(?=\.?\d)(\d*)\.?(\d*)(?:e([-+]?\d{1,3}))?", re.ASCII)
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d([t ]\d\d:\d\d.*)?", re.ASCII)


def label_of(value: Any) -> str:
    """A value's text, whatever its type: 1, 1.0 and " 1" are all "1"."""
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value.strip())
    if isinstance(value, float | np.floating):
        number = float(str(value))  # the shortest decimal of a float32, not its binary expansion
        return str(int(number)) if number.is_integer() else repr(number)
    if isinstance(value, decimal.Decimal):
        return _plain_number(str(value).lower()) or str(value)
    if isinstance(value, datetime.date | np.datetime64):
        return str(pd.Timestamp(value)).removesuffix(" 00:00:00")
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return str(pd.Timedelta(value))
    return unicodedata.normalize("NFC", str(value).strip())


def fold(text: str) -> str:
    """A key that is equal for spellings that differ in case, spacing or Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).split()).casefold()


def label_key(text: str) -> str:
    """A key that is equal for all spellings that can be one level; "1" for yes and "0" for no.

    Whether they are one level depends on the column's other labels: see `LevelFinder`.
    """
    key = _value_key(text)
    return _FLAG_KEYS.get(key, key)


class LevelFinder:
    """Finds a label among a column's levels: as it is, in another case or spacing, as an equal number
    or moment, or as another word for yes or no. A label that fits several levels equally has none."""

    def __init__(self, levels: Sequence[str]) -> None:
        flags = _flags_among(levels)
        flag_keys = (_flag_key(level) if level in flags else None for level in levels)
        self._searches = [(key, _sole_codes(map(key, levels))) for key in (_unchanged, fold, _value_key)]
        self._searches.append((_flag_key, _sole_codes(flag_keys)))

    def find(self, label: str) -> int | None:
        for key_of, codes in self._searches:
            if (key := key_of(label)) in codes:
                return codes[key]
        return None


def usual_spellings(counts: Mapping[str, float]) -> dict[str, str]:
    """For each of a column's labels, the commonest spelling of its level.

    Equal numbers stay apart, since a column that has both "1.1" and "1.10" holds codes.
    """
    flags = _flags_among(counts)
    usual: dict[tuple[bool, str], str] = {}
    spellings = {}
    for label in sorted(counts, key=lambda label: (-counts[label], label)):
        folded = fold(label)
        key = _FLAG_KEYS[folded] if label in flags else _moment_key(folded) or folded
        spellings[label] = usual.setdefault((label in flags, key), label)
    return spellings


def merge_spellings(labels: np.ndarray, what: str) -> np.ndarray:
    """Spell each text label as most rows of its level do, and warn if that changes any."""
    if labels.dtype.kind not in "OU":
        return labels
    counts = Counter(label for label in labels.tolist() if isinstance(label, str))
    usual = usual_spellings(counts)
    if len(set(usual.values())) == len(usual):
        return labels
    warn_of_merging(what, usual)
    return np.array([usual.get(label, label) for label in labels.tolist()], dtype=labels.dtype)


def warn_of_merging(what: str, usual: Mapping[str, str]) -> None:
    if label := next((label for label in usual if usual[label] != label), None):
        warn(
            f"{what}: spellings of one label are merged, such as {label!r} with {usual[label]!r}. "
            "To keep them apart, pass exact_labels=True (--exact-labels on the command line)."
        )


def _flags_among(labels: Iterable[str]) -> set[str]:
    """The labels that mean yes or no. Beside S, E and W, N does not; nor do 0 and 1 beside 2."""
    folded = {label: fold(label) for label in labels}
    words = {text for text in folded.values() if text in _FLAG_KEYS}
    others = set(folded.values()) - words
    if sum(len(text) == 1 and text.isalpha() for text in others) > 1:  # one may be U for unknown
        words -= {"y", "n"}
    if any(map(_NUMBER.fullmatch, others)):
        words = set(filter(str.isalpha, words))
    if others and len({_FLAG_KEYS[word] for word in words}) < 2:  # NO without a yes may be Norway
        return set()
    return {label for label, text in folded.items() if text in words}


def _sole_codes(keys: Iterable[str | None]) -> dict[str | None, int | None]:
    """The position of each key, or None where several levels share it."""
    keys = list(keys)
    times = Counter(keys)
    return {key: code if times[key] == 1 else None for code, key in enumerate(keys) if key is not None}


def _unchanged(text: str) -> str | None:
    return text


def _flag_key(text: str) -> str | None:
    return _FLAG_KEYS.get(fold(text))


def _value_key(text: str) -> str:
    folded = fold(text)
    return _plain_number(folded) or _moment_key(folded) or folded


def _plain_number(text: str) -> str | None:
    """A number with no exponent and no needless zero. Only text is moved, so no digit is rounded."""
    if not (match := _NUMBER.fullmatch(text)):
        return None
    sign, whole, fraction, exponent = match.groups()
    point = len(whole) + int(exponent or 0)
    digits = ("0" * max(-point, 0) + whole + fraction).ljust(point, "0")
    whole, fraction = digits[: max(point, 0)].lstrip("0") or "0", digits[max(point, 0) :].rstrip("0")
    size = f"{whole}.{fraction}" if fraction else whole
    return f"-{size}" if sign == "-" and size != "0" else size


def _moment_key(text: str) -> str | None:
    if not _MOMENT.fullmatch(text):
        return None
    try:
        moment = pd.Timestamp(text.upper())
    except ValueError:
        return None
    return label_of(moment if moment.tz is None else moment.tz_convert(None))
