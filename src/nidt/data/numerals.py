"""Numbers as people write them: 1.234,5, $1,200 and 12%."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from nidt.data.missing import PRINTED_MISSING

MARKS = (".", ",")
PERCENT = "%"

_CURRENCY = "[$€£¥₹]"
_POINT_CURRENCIES = ("$", "£", "¥", "₹")  # before a number, these go with commas between thousands
_SPACES = " \u00a0\u202f\u2009"
_DRESSED = re.compile(
    rf"(?P<open>\()?(?P<sign>[-+\u2212])?\s*(?P<before>{_CURRENCY})?\s*(?P<late_sign>[-\u2212])?"
    rf"(?P<digits>[.,]?\d(?:[^\w%]?\d)*[.,]?)(?:[eE](?P<exponent>[-+]?\d{{1,4}}))?"
    rf"\s*(?P<after>{_CURRENCY}|%)?(?(open)\))"
)
# Looser than what can be read, so that a malformed number is reported and does not pass for a label.
NUMBER_LIKE = re.compile(r"[-+\u2212(' $€£¥₹]*[.,]?\d[\d.,'\u2019\s]*([eE][-+]?\d+)?[-)%$€£¥₹\s]*")
_AMOUNT = r"[-+\u2212]?\d[\d.,]*"
# Each leaves out what codes look like: 12A, 12th, R11, E849.0 and SKU 12.
_WITH_UNIT = re.compile(
    rf"{_AMOUNT}\s+([^\d\s]{{1,8}})|{_AMOUNT}[.,]\d+([^\d\s.,]{{1,5}})|{_AMOUNT}([*\u00b0\u200b]\D?|[kcm]?[gm]|k)"
    rf"|([A-Z]{{1,2}}\$|USD|EUR|GBP|CHF|JPY|INR|CAD|AUD|[~<>\u2013])\s*{_AMOUNT}"
    rf"|([^\W\d]{{1,3}}\.?)\s{_AMOUNT}[.,]\d\d"
)


@dataclass(frozen=True)
class Notation:
    """What is known of how a column's numbers are written, apart from its own cells."""

    decimal: str | None = None
    thousands: str | None = None
    missing_words: frozenset[str] = PRINTED_MISSING
    # The decimal marks that the rest of the table suggests; asked only if the column leaves it open.
    marks_nearby: Callable[[], set[str]] = set


class Numeral(NamedTuple):
    """A text's value if the decimal mark is a point, and if it is a comma; NaN where it has none."""

    with_point: float
    with_comma: float
    unit: str = ""  # a currency's sign or a percent sign

    def value(self, mark: str | None) -> float:
        return self.with_comma if mark == "," else self.with_point

    @property
    def proven_mark(self) -> str | None:
        if math.isnan(self.with_point) == math.isnan(self.with_comma):
            return None
        return "." if math.isnan(self.with_comma) else ","

    @property
    def is_ambiguous(self) -> bool:
        return abs(self.with_point - self.with_comma) > 0


NO_NUMBER = Numeral(math.nan, math.nan)


def read_numeral(text: str, thousands: str | None = None) -> Numeral:
    match = _DRESSED.fullmatch(text)
    if not match or (match["before"] and match["after"]):
        return NO_NUMBER
    digits, unit = match["digits"], match["before"] or match["after"] or ""
    signs = [sign for sign in match.group("open", "sign", "late_sign") if sign]
    if len(signs) > 1:
        return NO_NUMBER
    sign = "" if signs in ([], ["+"]) else "-"  # accountants put a loss in brackets
    # Shifting the exponent gives 12.3% the very float that 0.123 has, which dividing would not.
    exponent = int(match["exponent"] or 0) - (2 if unit == PERCENT else 0)

    def value(mark: str) -> float:
        if not (parts := _layout(mark, thousands).fullmatch(digits)):
            return math.nan
        whole = "".join(filter(str.isdigit, parts["whole"]))
        number = float(f"{sign}{whole}.{parts['fraction'] or 0}e{exponent}")
        return number if math.isfinite(number) else math.nan

    return Numeral(value("."), value(","), unit)


def unread_unit(text: str) -> str | None:
    """The unit or mark that keeps a quantity such as "12 kg" or "USD 5" from being read as a number."""
    match = _WITH_UNIT.fullmatch(text)
    return next(filter(None, match.groups())) if match else None


def pads_only_thousands(texts: Sequence[str]) -> bool:
    """Whether 2.020 stands beside 950. A format that kept three decimals would have written 950.000."""
    digits = [match["digits"] for text in texts if (match := _DRESSED.fullmatch(text))]
    is_padded = any("." in text and text.endswith("0") for text in digits)
    return is_padded and any(text.isdigit() and text != "0" and len(text) <= 3 for text in digits)


def proven_mark(numerals: Sequence[Numeral]) -> str | None:
    """The decimal mark that most numerals cannot do without, as 1,5 needs a comma."""
    marks = [numeral.proven_mark for numeral in numerals]
    return max(MARKS, key=marks.count) if any(marks) else None


def likely_mark(ambiguous: Sequence[Numeral], nearby: set[str]) -> str | None:
    """The mark for numerals such as 1,200 and 7.804 where no other settles it; None if it is in doubt."""
    with_comma = [numeral for numeral in ambiguous if abs(numeral.with_comma) < abs(numeral.with_point)]
    only_commas = len(with_comma) == len(ambiguous)
    if nearby == {"."}:
        return "."
    if only_commas and all(numeral.unit in _POINT_CURRENCIES for numeral in ambiguous):
        return None if nearby == {","} else "."
    if only_commas:
        return "," if nearby == {","} else None
    in_euros = any(numeral.unit == "€" for numeral in ambiguous)
    return None if with_comma or nearby or in_euros else "."


@cache
def _layout(mark: str, thousands: str | None) -> re.Pattern[str]:
    """The last group of a whole part has three digits, so that 1,5 is never taken for 15."""
    separators = thousands or ".,'\u2019" + _SPACES
    if separators.isspace():
        separators = _SPACES
    wholes = [r"\d*"]
    for separator in separators.replace(mark, ""):
        inner = "2,3" if separator == "," else "3"  # India writes 1,23,456
        between = re.escape(separator)
        wholes.append(rf"[1-9]\d{{0,2}}(?:{between}\d{{{inner}}})*{between}\d{{3}}")
    point = "(?!)" if mark == thousands else re.escape(mark)
    return re.compile(rf"(?P<whole>{'|'.join(wholes)})(?:{point}(?P<fraction>\d*))?")
