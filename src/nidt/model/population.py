"""The training rows in outline: a histogram of each column, and how the columns move together.

It holds no row. Explanations draw made-up rows from it, and new rows are compared with it.
"""

from typing import NamedTuple

import numpy as np

from nidt.data.schema import Schema
from nidt.model.arrays import Fitted, require, require_array

FEWEST_ROWS = 5  # behind a stored average, which would otherwise give a row away
FEWEST_BINS_OF_MANY_VALUES = 20  # a column with fewer bins is taken to have one value in each


class Histogram(NamedTuple):
    """One column's bins in rising order, then a bin for missing values. A category has one for each code."""

    upper: np.ndarray  # a bin holds the values up to this; the last two entries are unused
    value: np.ndarray  # stands for the bin's cells; NaN for the missing ones
    rows: np.ndarray
    weight: np.ndarray

    def bin_of(self, cells: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(cells), len(self.upper) - 1, np.searchsorted(self.upper[:-2], cells))

    def spread(self, cells: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Numbers moved at random within their bins. A bin far fuller than most holds a single value."""
        edges, values, weight = self.upper[:-2], self.value[:-1], self.weight[:-1]
        if len(values) < FEWEST_BINS_OF_MANY_VALUES:
            return cells
        ends = np.r_[2 * values[0] - edges[0], edges, 2 * values[-1] - edges[-1]]
        at = np.searchsorted(edges, cells)
        moved = rng.uniform(ends[at], ends[at + 1])
        if (values == values.round()).all():
            moved = moved.round()
        return np.where(np.isnan(cells) | (weight[at] > 3 * np.median(weight)), cells, moved)


class Population(Fitted, frozen=True):
    start: np.ndarray  # (columns + 1,): each column's first bin in the next four arrays
    upper: np.ndarray
    value: np.ndarray
    rows: np.ndarray
    weight: np.ndarray
    loadings: np.ndarray  # (columns, factors) of a Gaussian copula
    n_rows: int  # that were measured, which can be a sample; 0 if only a typical row is known

    def _check(self) -> None:
        require_array("population.start", self.start, "i", None)
        require(len(self.start) > 1 and self.start[0] == 0, "the population has no columns")
        require((np.diff(self.start) > 1).all(), "a column of the population has no bins")
        for name in ("upper", "value", "rows", "weight"):
            require_array(f"population.{name}", getattr(self, name), "f", int(self.start[-1]))
        require_array("population.loadings", self.loadings, "f", len(self.start) - 1, None)
        require((np.abs(self.loadings) <= 1).all(), "the population's columns are more than fully related")
        is_counted = self.n_rows >= 0 and (self.rows >= 0).all() and (self.weight >= 0).all()
        require(is_counted and np.maximum.reduceat(self.weight, self.start[:-1]).all(), "a bin has no rows")

    def check_against(self, schema: Schema) -> None:
        require(len(self.start) == 1 + len(schema.columns), "the population does not fit the columns")
        for j, column in enumerate(schema.columns):
            values = self.value[self.start[j] : self.start[j + 1] - 1].tolist()
            is_ordered = (np.diff(self.histogram(j).upper[:-2]) > 0).all()
            require(
                is_ordered and column.can_hold(*values),
                f"the population does not fit the column {column.name!r}",
            )

    def histogram(self, column: int) -> Histogram:
        bins = slice(self.start[column], self.start[column + 1])
        value = np.append(self.value[bins][:-1], np.nan)
        return Histogram(self.upper[bins], value, self.rows[bins], self.weight[bins])

    def made_up_rows(self, count: int, seed: int = 0) -> np.ndarray:
        """Encoded rows whose columns follow their histograms as closely as so few rows can."""
        from scipy.special import ndtri  # predicting does without scipy
        from scipy.stats import qmc

        rng, (n_columns, n_factors) = np.random.default_rng(seed), self.loadings.shape
        own = np.sqrt(np.clip(1 - (self.loadings**2).sum(axis=1), 0, None))
        # Sobol points fill pairs of columns evenly too, which steadies every interaction.
        uniform = qmc.Sobol(n_columns + n_factors, seed=rng).random_base2((count - 1).bit_length())[:count]
        noise, factors = np.split(ndtri(uniform.clip(1e-9)), [n_columns], axis=1)
        normal = own * noise + factors @ self.loadings.T
        rows, shuffled = np.full((count, n_columns), np.nan), rng.permutation(count)
        for j, order in enumerate(np.argsort(normal.T, axis=1)):
            histogram = self.histogram(j)
            n_missing = round(count * histogram.weight[-1] / histogram.weight.sum())
            # Missing cells have no rank, so they fall on rows at random.
            order = order[(shuffled[order] + rng.integers(count)) % count >= n_missing]
            reach, quantiles = (
                histogram.weight[:-1].cumsum(),
                (np.arange(len(order)) + 0.5) / max(len(order), 1),
            )
            rows[order, j] = histogram.value[np.searchsorted(reach, quantiles * reach[-1])]
        return rows
