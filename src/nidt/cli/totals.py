"""Recognising a last row that sums the rows above it, whatever its label."""

import itertools
import math
import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
from pandas.api.types import is_bool_dtype, is_numeric_dtype

from nidt.data.numerals import MARKS, NO_NUMBER, read_numeral

_LABEL = re.compile(r"\s*((grand )?totals?|sum|average)[:\s]*", re.IGNORECASE)
_SAMPLED_CELLS = 50
# A row is refused if ordinary data would match the sums less often than this.
_COINCIDENCE = 1e-3
_COINCIDENCE_WITHOUT_LABEL = 0.15


def has_total_label(cells: pd.DataFrame) -> bool:
    """A label such as "average" is data if other rows have it too."""
    last = cells.iloc[-1]
    name = next((name for name, cell in last.items() if str(cell).strip()), None)
    if name is None or len(cells) == 1 or not _LABEL.fullmatch(str(last[name])):
        return False
    return (cells[name] == last[name]).sum() == 1


@dataclass
class _Sum:
    total: float = 0.0
    largest: float = 0.0
    terms: int = 0  # how many amounts were not zero

    def add(self, amounts: np.ndarray) -> None:
        amounts = amounts[np.isfinite(amounts) & (amounts != 0)]
        with np.errstate(over="ignore", invalid="ignore"):
            self.total += float(amounts.sum())
        self.largest = max(self.largest, float(np.abs(amounts).max(initial=0)))
        self.terms += len(amounts)

    def chance_of(self, amount: float) -> float:
        """Roughly how often an ordinary value would come this close to the sum. 1 if it is not the sum."""
        digits, _, exponent = f"{amount:.11e}".partition("e")
        last_digit = 10.0 ** (int(exponent) - len(digits.partition(".")[2].rstrip("0")))
        error = abs(amount - self.total)
        # The terms may be rounded too, and their errors add up like a random walk.
        rounding = min(last_digit, 1) * (0.5 + math.sqrt(self.terms)) + 1e-6 * abs(amount)
        if abs(amount) <= 10 * last_digit:
            rounding = 1e-6 * abs(amount)  # a figure of one digit is near too many sums
        if amount == 0 or not error <= rounding:
            return 1.0
        closeness = max(last_digit, 2 * error) / max(abs(amount), self.largest)
        if error > last_digit / 2 and abs(amount) <= 2 * self.largest:
            closeness = max(closeness, 0.01)  # in a series that doubles, each value is nearly the sum so far
        tail = min(1.0, self.largest / abs(amount)) ** min(3, self.terms - 1)
        return max(min(1.0, closeness) * tail, 1e-300)


class ColumnSums:
    """Running sums of a table's columns, so that the rows need not be held."""

    def __init__(self) -> None:
        self._sums: dict[str, dict[str, _Sum]] = {}  # by column, then by decimal mark
        self._labels: set[str] = set()  # the columns of text that have no empty cell
        self.n_rows = 0

    def add(self, cells: pd.DataFrame) -> None:
        if cells.empty:
            return
        if not self.n_rows:
            for name, column in cells.items():
                if _may_hold_amounts(column):
                    self._sums[name] = {mark: _Sum() for mark in MARKS}
                else:
                    self._labels.add(name)
        self.n_rows += len(cells)
        self._labels = {name for name in self._labels if not _is_empty(cells[name]).any()}
        for name, sums in self._sums.items():
            for mark, amounts in _amounts(cells[name]).items():
                sums[mark].add(amounts)

    def summed_in(self, row: pd.DataFrame) -> list[str]:
        """The columns whose sums a frame of one row holds; none if chance could explain that."""
        lacks_label = any(_is_empty(row[name]).all() for name in self._labels)
        fewest_terms = 2 if lacks_label else 3
        chances = {}
        for name, sums in self._sums.items():
            readings = [
                sums[mark].chance_of(float(amounts[0]))
                for mark, amounts in _amounts(row[name]).items()
                if np.isfinite(amounts[0]) and sums[mark].terms >= fewest_terms
            ]
            if readings:
                chances[name] = min(readings)
        summed = {name: chance for name, chance in chances.items() if chance < 0.5}
        # The more columns there are, the more ways there are for some of them to match.
        log_chance = sum(map(math.log, summed.values())) + math.log(math.comb(len(chances), len(summed)))
        largest_chance = _COINCIDENCE_WITHOUT_LABEL if lacks_label else _COINCIDENCE
        return list(summed) if log_chance < math.log(largest_chance) else []


def _is_empty(column: pd.Series) -> np.ndarray:
    return column.isin(["", None, np.nan]).to_numpy()


def _may_hold_amounts(column: pd.Series) -> bool:
    if is_numeric_dtype(column):
        return not is_bool_dtype(column)
    sample = list(itertools.islice(filter(None, map(str, column.to_numpy())), _SAMPLED_CELLS))
    return not sample or any(read_numeral(text.strip()) is not NO_NUMBER for text in sample)


def _amounts(column: pd.Series) -> dict[str, np.ndarray]:
    """The column's numbers under each decimal mark, with NaN for other cells.

    A total is in its column's notation, so trying both marks spares knowing which one that is.
    """
    try:
        plain = np.array([cell or "nan" for cell in column.tolist()], dtype=float)
        pointed = [text for text in map(str, column.iloc[:_SAMPLED_CELLS]) if "." in text]
        may_group_thousands = pointed and all(text[-4:-3] == "." for text in pointed)  # as in 7.804
        if not may_group_thousands:
            return dict.fromkeys(MARKS, plain)
    except (TypeError, ValueError):
        pass
    codes, distinct = pd.factorize(column.astype(str), use_na_sentinel=False)
    numerals = [read_numeral(str(cell).strip()) for cell in distinct]
    return {mark: np.array([numeral.value(mark) for numeral in numerals])[codes] for mark in MARKS}
