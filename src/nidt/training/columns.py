"""Summarising each column of the training rows."""

import numpy as np

from nidt.data.sampling import subsample
from nidt.data.schema import Column
from nidt.model.summaries import ColumnSummary
from nidt.training.data import Data

MEDIAN_ROWS = 100_000


def summarize_columns(data: Data) -> ColumnSummary:
    values, weight, target = (
        data.values[data.fit_rows],
        data.weight[data.fit_rows],
        data.target[data.fit_rows],
    )
    typical, mean, low, high = np.zeros((4, len(data.schema.columns)))
    had_missing = np.zeros(len(typical), bool)
    for j, column in enumerate(data.schema.columns):
        cells, present_weight = present(values[:, j], weight)
        had_missing[j] = len(cells) < len(values)
        if len(cells):
            low[j], high[j] = cells.min(), cells.max()
            typical[j] = typical_value(column, cells, present_weight)
            if column.kind != "category":
                mean[j] = cells[0] + present_weight @ (cells - cells[0]) / present_weight.sum()
    target_scale = float(target.std() + 1e-4 * np.abs(target).max())
    return ColumnSummary(typical, low, high, had_missing, target_scale, mean)


def typical_value(column: Column, cells: np.ndarray, weight: np.ndarray) -> float:
    """The median, which one wild cell cannot move, or the code of the most frequent level."""
    if column.kind == "category":
        return 0.0
    if (weight == weight[0]).all():
        return float(np.partition(cells, middle := (len(cells) - 1) // 2)[middle])
    rows = subsample(len(cells), MEDIAN_ROWS)
    return float(np.quantile(cells[rows], 0.5, weights=weight[rows], method="inverted_cdf"))


def present(cells: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The cells that are not missing, and their weights."""
    missing = np.isnan(cells)
    return (cells[~missing], weight[~missing]) if missing.any() else (cells, weight)
