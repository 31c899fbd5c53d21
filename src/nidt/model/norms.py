"""What was usual in the training rows, beyond each column's histogram. `monitor` holds new rows to it."""

import numpy as np

from nidt.losses import ClassLoss, Loss, Tweedie
from nidt.model.arrays import Fitted, require, require_array
from nidt.model.drift import Ranges
from nidt.model.moments import Moments

N_BANDS = 10


class CellMoments(Fitted, frozen=True):
    """Each has a quantity for each column. The last two are of numbers that are neither zero nor a code."""

    blank: Moments
    outside: Moments  # beyond the training range, or not among a category's levels
    fractional: Moments
    log_size: Moments

    def __add__(self, other: "CellMoments") -> "CellMoments":
        return CellMoments(*(mine + theirs for mine, theirs in zip(self.parts, other.parts, strict=True)))

    @property
    def parts(self) -> tuple[Moments, ...]:
        return self.blank, self.outside, self.fractional, self.log_size


class Norms(Fitted, frozen=True):
    """Under one weighting of the training rows."""

    effective_rows: float
    center: np.ndarray  # (outputs,): the mean outcome by weight
    cells: CellMoments
    unseen: np.ndarray  # (columns,): the share of new rows that should have none of a category's levels
    edges: tuple[np.ndarray, ...]  # for each output, between about ten equal bands of its predictions
    bands: tuple[np.ndarray, ...]  # each band's share
    leaves: np.ndarray  # each leaf's share
    slack: float  # the stability index by which those shares can be off, through overfitting or an edit
    residual: Moments  # of each output, on the model's `outcome_scale`
    least_skill: float  # the share of `rough_error` that the model should save over a constant; 0 if unknown

    def check(self, n_columns: int, n_leaves: int, n_outputs: int) -> None:
        for moments in self.cells.parts:
            require_array("norms.cells", moments.sums, "f", 2, 3, n_columns)
        require_array("norms.residual", self.residual.sums, "f", 2, 3, n_outputs)
        require_array("norms.center", self.center, "f", n_outputs)
        require_array("norms.unseen", self.unseen, "f", n_columns)
        require_array("norms.leaves", self.leaves, "f", n_leaves)
        require(len(self.edges) == len(self.bands) == n_outputs, "the norms do not fit the outputs")
        for edges, shares in zip(self.edges, self.bands, strict=True):
            require_array("norms.edges", edges, "f", None)
            require_array("norms.bands", shares, "f", len(edges) + 1)
            require(len(edges) < N_BANDS and (np.diff(edges) >= 0).all(), "the norms have faulty bands")
        are_shares = all((each >= 0).all() and each.any() for each in (*self.bands, self.leaves))
        are_sizes = 0 < self.effective_rows < np.inf and 0 <= self.slack < np.inf
        require(are_shares and are_sizes and 0 <= self.least_skill <= 1, "the norms are out of range")


def measure_cells(ranges: Ranges, values: np.ndarray, weight: np.ndarray) -> CellMoments:
    columns = ranges.schema.columns
    values = values[:, : len(columns)]
    is_blank, is_usual = np.isnan(values), ranges.is_usual(values)
    is_sized = np.isfinite(values) & (values != 0) & np.array([each.kind == "number" for each in columns])
    for j, column in enumerate(columns):
        if column.special:
            is_code = np.isin(values[:, j], column.special)
            is_usual[:, j] |= is_code
            is_sized[:, j] &= ~is_code
    sizes = np.where(is_sized, np.abs(values), np.nan)
    is_fractional = np.where(is_sized, sizes != np.floor(sizes), np.nan)
    quantities = (is_blank, ~(is_usual | is_blank), is_fractional, np.log(sizes))
    return CellMoments(*(Moments.of(each, weight) for each in quantities))


def band_numbers(weights: np.ndarray, n_bands: int = N_BANDS) -> np.ndarray:
    """Join neighbours into about `n_bands` of equal weight, and give each one's band, counting from 0."""
    middles = (weights.cumsum() - weights / 2) / (weights.sum() or 1.0)
    return np.unique(np.minimum(middles * n_bands, n_bands - 1).astype(int), return_inverse=True)[1]


def band_edges(predictions: np.ndarray, weight: np.ndarray, tolerance: float) -> tuple[np.ndarray, ...]:
    """An edge lies midway between two predictions, and never between those that only rounding parts."""
    edges = []
    for output in predictions.T:
        order = np.argsort(output)
        ordered = output[order]
        first = np.flatnonzero(np.r_[True, np.diff(ordered) > tolerance])
        starts = first[1:][np.diff(band_numbers(np.add.reduceat(weight[order], first))) > 0]
        edges.append(ordered[starts - 1] / 2 + ordered[starts] / 2)
    return tuple(edges)


def band_shares(
    edges: tuple[np.ndarray, ...], predictions: np.ndarray, weight: np.ndarray
) -> tuple[np.ndarray, ...]:
    return tuple(
        np.bincount(np.searchsorted(each, output), weight / weight.sum(), len(each) + 1)
        for each, output in zip(edges, predictions.T, strict=True)
    )


def stability_index(expected: np.ndarray, observed: np.ndarray, rows: tuple[float, float]) -> float:
    """The PSI of two sets of shares. An empty bin counts as half a row, of each side's effective `rows`."""
    expected = np.where(expected > 0, expected, np.minimum(observed, 0.5 / rows[0]))
    observed = np.where(observed > 0, observed, np.minimum(expected, 0.5 / rows[1]))
    is_held = expected > 0
    return float((observed - expected)[is_held] @ np.log(observed[is_held] / expected[is_held]))


def rough_error(loss: Loss, prediction: np.ndarray, target: np.ndarray, unit: float) -> np.ndarray:
    """Each row's error, in a measure that a few rows cannot dominate."""
    if isinstance(loss, Tweedie):
        return loss.error(prediction / unit, target / unit)
    misses = np.abs(target - prediction) / unit
    return (misses**2 if isinstance(loss, ClassLoss) else misses).sum(axis=1)
