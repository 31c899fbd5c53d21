"""Numbers as cells hold them: amounts as printed, dates as serial numbers, and 15 digits at most."""

import math

from msgspec.structs import replace

from nidt.data.schema import Column
from nidt.model.fitted import Model
from nidt.wording import cell, number

SERIAL_OF_1970 = 25_569
FIRST_SERIAL, LAST_SERIAL = 61, 2_958_465  # spreadsheets agree on the dates from March 1900 to 9999
DIGITS = 15


def is_same(first: float, second: float) -> bool:
    """Whether two numbers differ only as saving a workbook can make them."""
    return math.isclose(first, second, rel_tol=2e-14)


def multiplies(model: Model) -> bool:
    return model.loss.link == "log"


def amount_noun(model: Model) -> str:
    if model.points is not None:
        return "points"
    return "factor" if multiplies(model) else "amount"


def to_amount(model: Model, value: float, *, is_base: bool = False) -> float:
    """The inverse of `printed_value`, or for the base of `printed_total`."""
    if model.points is not None:
        return float(model.points.to_score(value)) if is_base else value / model.points.per_log_odds + 0.0
    return math.log(value) if multiplies(model) else value


def holds_dates(column: Column | None) -> bool:
    return column is not None and column.kind == "date"


def to_position(column: Column | None, value: float) -> float:
    """An encoded value as a cell holds it. Dates stay in UTC, where no hour is skipped or repeated."""
    return value + SERIAL_OF_1970 if holds_dates(column) else value


def from_position(column: Column | None, position: float) -> float:
    return position - SERIAL_OF_1970 if holds_dates(column) else position


def is_same_position(column: Column | None, first: float, second: float) -> bool:
    """A cell's date is read to the nearest millisecond."""
    return abs(first - second) < 1e-8 if holds_dates(column) else is_same(first, second)


def position_text(column: Column | None, position: float) -> str:
    if column is None or column.kind != "date":
        return value_text(position)
    return cell(replace(column, zone=None), from_position(column, position))


def value_text(value: float) -> str:
    return number(float(f"{value:.{DIGITS}g}"))
