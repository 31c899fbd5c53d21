"""Choosing the pieces that formulas and networks are built from."""

import itertools
from collections.abc import Iterable

import numpy as np

from nidt.data.sampling import subsample
from nidt.data.schema import Schema
from nidt.model.basis import BLANK, LEVEL, MISSING, RAMP, Basis
from nidt.model.summaries import ColumnSummary
from nidt.training.data import Data, Settings
from nidt.training.roles import Roles
from nidt.training.tree.search import between, even_edges

LOOKUP_LEVELS = 16  # a longer table does not fit in a formula
PUBLISHED_LEVELS = 256
MEDIAN_ROWS = 100_000
FORMULA_RAMPS, NETWORK_RAMPS = 3, 16  # of a Monotone column


def summarize_columns(data: Data) -> ColumnSummary:
    values, weight, target = (
        data.values[data.fit_rows],
        data.weight[data.fit_rows],
        data.target[data.fit_rows],
    )
    typical, mean, low, high = np.zeros((4, len(data.schema.columns)))
    had_gaps = np.zeros(len(typical), bool)
    for j, column in enumerate(data.schema.columns):
        cells, present_weight = _present(values[:, j], weight)
        had_gaps[j] = len(cells) < len(values)
        if len(cells):
            low[j], high[j] = cells.min(), cells.max()
            if column.kind != "category":
                typical[j] = _median(cells, present_weight)
                mean[j] = cells[0] + present_weight @ (cells - cells[0]) / present_weight.sum()
    target_scale = float(target.std() + 1e-4 * np.abs(target).max())
    return ColumnSummary(typical, low, high, had_gaps, target_scale, mean)


def _median(cells: np.ndarray, weight: np.ndarray) -> float:
    if (weight == weight[0]).all():
        return float(np.partition(cells, middle := (len(cells) - 1) // 2)[middle])
    rows = subsample(len(cells), MEDIAN_ROWS)
    return float(np.quantile(cells[rows], 0.5, weights=weight[rows], method="inverted_cdf"))


def formula_basis(
    schema: Schema,
    values: np.ndarray,
    weight: np.ndarray,
    summary: ColumnSummary,
    roles: Roles,
    settings: Settings,
) -> Basis:
    """Numbers standardised; a category's most frequent level is its reference, and rare ones are pooled."""
    pieces: list[tuple[float, ...]] = []
    # No program limits a FlipGap among many classes, so their formulas must do without its columns.
    barred = roles.flipped if settings.loss.n_outputs > 1 and settings.guard else []
    for j in (j for j in roles.terms if settings.max_terms != 0 and j not in barred):
        cells, present_weight = _present(values[:, j], weight)
        if len(cells) and schema.columns[j].kind == "category":
            n_levels = len(schema.columns[j].levels)
            counts = np.bincount(cells.astype(int), present_weight, n_levels + 1)
            kept = min(
                n_levels, PUBLISHED_LEVELS if settings.published or j in roles.flipped else LOOKUP_LEVELS
            )
            pieces += [(j, LEVEL, code, code, 0, 0.5) for code in range(1, kept) if counts[code]]
            if counts[kept:].any():
                pieces.append((j, LEVEL, kept, n_levels, 0, 0.5))
        elif summary.low[j] < summary.high[j]:
            # A Monotone column cannot be split on, so its term bends instead.
            knots = _round_knots(cells) if j in roles.directions else [summary.low[j], summary.high[j]]
            for low, high in itertools.pairwise(knots):
                center = min(max(summary.typical[j], low), high)
                offset = ((cells if len(knots) == 2 else cells.clip(low, high)) - center) / (high - low)
                offset -= present_weight @ offset / present_weight.sum()
                spread = max(np.sqrt(present_weight @ offset**2 / present_weight.sum()), 1e-6)
                pieces.append((j, RAMP, low, high, center, spread * (high - low)))
        if 0 < len(cells) < len(values):
            pieces.append((j, MISSING, 0, 0, 0, 0.5))
    return _basis(pieces)


def monotone_ramps(values: np.ndarray, summary: ColumnSummary, columns: Iterable[int]) -> Basis:
    """For the network: a ramp of height one over each quantile band of each Monotone column."""
    pieces = []
    for j in columns:
        cells = values[~np.isnan(values[:, j]), j]
        knots = np.unique(cells)
        if len(knots) > NETWORK_RAMPS + 1:
            knots = np.unique(np.quantile(cells, np.linspace(0, 1, NETWORK_RAMPS + 1)))
        for low, high in itertools.pairwise(knots):
            pieces.append((j, RAMP, low, high, np.clip(summary.typical[j], low, high), high - low))
    return _basis(pieces)


def _round_knots(cells: np.ndarray) -> list[float]:
    marks = even_edges(np.sort(cells), 6 * FORMULA_RAMPS)
    if len(marks) < 6 * FORMULA_RAMPS:
        return (
            [cells.min(), marks[-1]] if len(marks) < 5 else [cells.min(), marks[len(marks) // 2], marks[-1]]
        )
    inner = (between(marks[6 * knot - 2], marks[6 * knot], short=True) for knot in range(1, FORMULA_RAMPS))
    return [cells.min(), *inner, marks[-1]]


def network_basis(
    schema: Schema, values: np.ndarray, summary: ColumnSummary, roles: Roles, *, max_levels: int
) -> Basis:
    """Numbers scaled by their quartiles, and an indicator for each frequent level.

    As in the formulas, a missing value counts as its column's typical one, and also has a flag.
    """
    pieces = []
    for j in roles.terms:
        cells = np.sort(values[~np.isnan(values[:, j]), j])
        if len(cells) and schema.columns[j].kind == "category":
            shares = np.bincount(np.nan_to_num(values[:, j]).astype(int))[:max_levels] / len(values)
            pieces += [
                (j, LEVEL, code or BLANK, code, share, 1)
                for code, share in enumerate(shares)
                if 0 < share < 1
            ]
        elif len(cells) and cells[0] < cells[-1] and j not in roles.directions:
            lower, upper = cells[(np.array([0.25, 0.75]) * len(cells)).astype(int)]
            center = np.clip(summary.typical[j], cells[0], cells[-1])
            pieces.append((j, RAMP, cells[0], cells[-1], center, upper - lower or (cells[-1] - cells[0]) / 2))
        if 0 < len(cells) < len(values):
            pieces.append((j, MISSING, 0, 0, 1 - len(cells) / len(values), 1))
    return _basis(pieces or [(0, RAMP, 0, 0, 0, 1)])  # a network needs an input, even if nothing varies


def _present(cells: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    missing = np.isnan(cells)
    return (cells[~missing], weight[~missing]) if missing.any() else (cells, weight)


def _basis(pieces: list) -> Basis:
    column, kind, *rest = np.array(sorted(pieces, key=lambda piece: piece[1]), float).reshape(-1, 6).T.copy()
    return Basis(column.astype(np.int64), kind.astype(np.int64), *rest)
