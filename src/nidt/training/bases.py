"""Choosing the pieces that formulas and networks are built from."""

from collections.abc import Iterable

import numpy as np

from nidt.model.basis import LEVEL, MISSING, RAMP, Basis
from nidt.model.fitted import ColumnSummary
from nidt.schema import Schema

LOOKUP_LEVELS = 16  # a longer table does not fit in a formula


def summarize_columns(schema: Schema, values: np.ndarray, weight: np.ndarray) -> ColumnSummary:
    typical, had_gaps = np.zeros(len(schema.columns)), np.zeros(len(schema.columns), bool)
    for j, column in enumerate(schema.columns):
        cells, present_weight = _present(values[:, j], weight)
        had_gaps[j] = len(cells) < len(values)
        if len(cells) and column.kind != "category":
            typical[j] = cells[0] + present_weight @ (cells - cells[0]) / present_weight.sum()
    return ColumnSummary(typical, had_gaps)


def formula_basis(
    schema: Schema,
    values: np.ndarray,
    weight: np.ndarray,
    typical: np.ndarray,
    columns: Iterable[int],
    *,
    max_levels: int,
) -> Basis:
    """Numbers standardised; a category's most frequent level is its reference, and rare ones are pooled."""
    pieces = []
    for j in columns:
        cells, present_weight = _present(values[:, j], weight)
        if len(cells) and schema.columns[j].kind == "category":
            n_levels = len(schema.columns[j].levels)
            counts = np.bincount(cells.astype(int), present_weight, n_levels + 1)
            kept = min(n_levels, max_levels)
            pieces += [(j, LEVEL, code, code, 0, 0.5) for code in range(1, kept) if counts[code]]
            if counts[kept:].any():
                pieces.append((j, LEVEL, kept, n_levels, 0, 0.5))
        elif len(cells) and (low := cells.min()) < (high := cells.max()):
            offset = (cells - typical[j]) / (high - low)  # squares of the raw values could underflow
            spread = max(np.sqrt(present_weight @ offset**2 / present_weight.sum()), 1e-6)
            pieces.append((j, RAMP, low, high, typical[j], spread * (high - low)))
        if 0 < len(cells) < len(values):
            pieces.append((j, MISSING, 0, 0, 0, 0.5))
    return _basis(pieces)


def network_basis(schema: Schema, values: np.ndarray, columns: Iterable[int], *, max_levels: int) -> Basis:
    """Numbers scaled by their quartiles, and an indicator for each frequent level."""
    pieces = []
    for j in columns:
        cells = np.sort(values[~np.isnan(values[:, j]), j])
        if len(cells) and schema.columns[j].kind == "category":
            shares = np.bincount(cells.astype(int))[:max_levels] / len(values)
            pieces += [(j, LEVEL, code, code, share, 1) for code, share in enumerate(shares) if 0 < share < 1]
        elif len(cells) and cells[0] < cells[-1]:
            lower, median, upper = cells[(np.array([0.25, 0.5, 0.75]) * len(cells)).astype(int)]
            pieces.append((j, RAMP, cells[0], cells[-1], median, upper - lower or (cells[-1] - cells[0]) / 2))
        if 0 < len(cells) < len(values):
            pieces.append((j, MISSING, 0, 0, 1 - len(cells) / len(values), 1))
    return _basis(pieces or [(0, RAMP, 0, 0, 0, 1)])  # a network needs an input, even if nothing varies


def _present(cells: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    missing = np.isnan(cells)
    return (cells[~missing], weight[~missing]) if missing.any() else (cells, weight)


def _basis(pieces: list) -> Basis:
    column, kind, *rest = np.array(sorted(pieces, key=lambda piece: piece[1]), float).reshape(-1, 6).T.copy()
    return Basis(column.astype(np.int64), kind.astype(np.int64), *rest)
