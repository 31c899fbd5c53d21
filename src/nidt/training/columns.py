"""Summarising each column of the training rows."""

import re

import numpy as np

from nidt.data.sampling import subsample
from nidt.data.schema import Column
from nidt.model.summaries import ColumnSummary
from nidt.training.data import Data

MEDIAN_ROWS = 100_000
_NINES = re.compile(r"(-9+|9{3,})(\.9+)?")


def summarize_columns(data: Data) -> ColumnSummary:
    values, weight, target = (
        data.values[data.fit_rows],
        data.weight[data.fit_rows],
        data.target[data.fit_rows],
    )
    typical, low, high = np.zeros((3, len(data.schema.columns)))
    had_missing = np.zeros(len(typical), bool)
    for j, column in enumerate(data.schema.columns):
        cells, present_weight = quantities(column, values[:, j], weight)
        had_missing[j] = len(cells) < len(values) and np.isnan(values[:, j]).any()
        if len(cells):
            low[j], high[j] = cells.min(), cells.max()
            typical[j] = typical_value(column, cells, present_weight)
    target_scale = float(target.std() + 1e-4 * np.abs(target).max())
    return ColumnSummary(typical, low, high, had_missing, target_scale)


def typical_value(column: Column, cells: np.ndarray, weight: np.ndarray) -> float:
    """The median, which one wild cell cannot move, or the code of the most frequent level."""
    if column.kind == "category":
        return 0.0
    if (weight == weight[0]).all():
        return float(np.partition(cells, middle := (len(cells) - 1) // 2)[middle])
    rows = subsample(len(cells), MEDIAN_ROWS)
    return float(np.quantile(cells[rows], 0.5, weights=weight[rows], method="inverted_cdf"))


def quantities(column: Column, cells: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The cells that are neither missing nor special, and their weights."""
    is_kept = column.is_quantity(cells)
    return (cells, weight) if is_kept.all() else (cells[is_kept], weight[is_kept])


def missing_codes(ordered: np.ndarray) -> tuple[float, ...]:
    """Ends of a column such as -999 or 9999 that recur, and that lie apart from all its other values."""
    ends = [float(end) for end in ordered[[0, -1]] if _NINES.fullmatch(f"{end:.15g}")]
    rest = ordered[~np.isin(ordered, ends)]
    if not len(rest) or rest[0] == rest[-1]:
        return ()
    width = rest[-1] - rest[0]

    def is_code(end: float) -> bool:
        is_apart = end < 0 <= rest[0] or end < rest[0] - width or end > rest[-1] + 3 * width
        return bool(is_apart and np.count_nonzero(ordered == end) > 1)

    return tuple(filter(is_code, ends))
