"""Numbers for readers who do not program: thousands are grouped, and the minus sign is a true one."""

import math

import numpy as np

from nidt.explain.notation import TYPESET, Signs
from nidt.model.fitted import Model
from nidt.wording import cell, rounded

UNDEFINED = "undefined"
SMALLEST, LARGEST = 1e-9, 1e16  # beyond these, a number is written with a power of ten
FIRST_YEAR, LAST_YEAR = 1800, 2100


def exact(value: float) -> str:
    """Every digit, for a number that belongs to the model."""
    if not math.isfinite(value) or _needs_power(value):
        return _with_power(value, None)
    whole, point, fraction = np.format_float_positional(abs(value), trim="-").partition(".")
    return _signed(value, f"{int(whole):,}{point}{fraction}")


def fixed(value: float, decimals: int) -> str:
    if not math.isfinite(value) or abs(value) >= LARGEST:
        return _with_power(value, 2)
    return _signed(round(value, decimals), f"{abs(value):,.{decimals}f}")


def measured(value: float, spread: float = 0.0) -> str:
    """Three significant digits and all whole ones; more if a small `spread` among such values needs them."""
    if not math.isfinite(value) or _needs_power(value):
        return _with_power(value, 2)
    if not value:
        return "0"
    size = spread if 1e-6 * abs(value) < spread < abs(value) else float(f"{abs(value):.3g}")
    return fixed(value, decimals_for(size, 3))


def percentage(share: float) -> str:
    """One decimal, or what it takes to tell the share from none and from all."""
    if 0 < share < 1e-5:
        return "under 0.001%"
    if 0.999 < share < 1 - 1e-12:
        return "over 99.9%"
    return f"{fixed(100 * share, 3 if 0 < share < 0.001 else 1)}%" if math.isfinite(share) else UNDEFINED


def decimals_for(size: float, digits: int) -> int:
    """How many decimals give a number of this size that many significant digits."""
    return max(digits - 1 - math.floor(math.log10(size)), 0) if size else 0


class _Grouped(Signs):
    def number(self, value: float) -> str:
        return exact(value)


GROUPED = _Grouped(*TYPESET)


def value_text(model: Model, j: int, value: float, signs: Signs = GROUPED, tolerance: float = 0.0) -> str:
    """An encoded value in its column's own terms. A year is not grouped."""
    column, low, high = model.schema.columns[j], float(model.columns.low[j]), float(model.columns.high[j])
    holds_years = FIRST_YEAR <= low <= high <= LAST_YEAR and low.is_integer() and high.is_integer()
    if column.kind != "number" or math.isnan(value) or (holds_years and value > 0):
        return cell(column, value, tolerance)
    return signs.number(rounded(value, tolerance))


def _needs_power(value: float) -> bool:
    return bool(value) and not SMALLEST <= abs(value) < LARGEST


def _with_power(value: float, decimals: int | None) -> str:
    if not math.isfinite(value):
        return UNDEFINED
    digits, _, power = np.format_float_scientific(abs(value), decimals, trim="-").partition("e")
    return _signed(value, f"{digits} {TYPESET.times} 10^{exact(int(power))}")


def _signed(value: float, text: str) -> str:
    return TYPESET.minus + text if value < 0 else text
