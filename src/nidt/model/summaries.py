"""Figures about the training rows that a fitted model keeps.

Some can be one person's: a column's least, greatest and median value, and the mean target of a tiny leaf.
"""

import numpy as np
from msgspec.structs import replace

from nidt.data.schema import Schema
from nidt.model.arrays import Fitted, require, require_array


class LeafSummary(Fitted, frozen=True):
    weight: np.ndarray
    mean_target: np.ndarray  # (leaves, outputs)
    typical_correction: np.ndarray  # root mean square
    importance: np.ndarray  # (columns,)

    def check(self, n_leaves: int, n_outputs: int, n_columns: int) -> None:
        require_array("summary.weight", self.weight, "f", n_leaves)
        require_array("summary.mean_target", self.mean_target, "f", n_leaves, n_outputs)
        require_array("summary.typical_correction", self.typical_correction, "f", n_leaves)
        require_array("summary.importance", self.importance, "f", n_columns)
        require((self.weight > 0).all(), "a leaf has no rows")

    def measured(self, leaf: np.ndarray, weight: np.ndarray, target: np.ndarray) -> "LeafSummary":
        """With the weights and mean targets of these rows. A leaf without any keeps a trace of its own."""
        trace = 1e-12 * weight.sum()
        weights = np.bincount(leaf, weight, len(self.weight))
        totals = np.column_stack([np.bincount(leaf, weight * each, len(weights)) for each in target.T])
        totals[weights == 0], weights[weights == 0] = trace * self.mean_target[weights == 0], trace
        return replace(self, weight=weights, mean_target=totals / weights[:, None])

    def rerouted(self, old_leaf: np.ndarray, new_leaf: np.ndarray) -> "LeafSummary":
        """Each leaf hands on its weight and its mean target as these rows, a sample of it, move."""
        if (old_leaf == new_leaf).all():
            return self
        unsampled = np.setdiff1d(np.arange(len(self.weight)), old_leaf)
        old_leaf, new_leaf = np.r_[old_leaf, unsampled], np.r_[new_leaf, unsampled]
        weight = (self.weight / np.bincount(old_leaf))[old_leaf]
        return self.measured(new_leaf, weight, self.mean_target[old_leaf])


class CorrectionSummary(Fitted, frozen=True):
    """What adding the network's correction to a page does."""

    gain: float  # in R2 or D2, on rows that neither the page nor the network had seen
    standard_error: float
    n_rows: int  # of those rows; if 0, the gain is unknown
    typical: float  # the median distance from `predict_formula` to `predict` in the training rows
    largest: float

    def _check(self) -> None:
        sizes = np.array([self.standard_error, self.n_rows, self.typical, self.largest])
        require(np.isfinite([self.gain, *sizes]).all() and (sizes >= 0).all(), "the correction has no size")


class ColumnSummary(Fitted, frozen=True):
    typical: np.ndarray  # the median, or the code of the most frequent level
    low: np.ndarray  # the least value or code
    high: np.ndarray
    had_missing: np.ndarray  # if not, a missing value counts as the typical one, in splits as in formulas
    target_scale: float  # the size of a prediction, for telling rounding from a real difference

    def check(self, schema: Schema) -> None:
        for name in ("typical", "low", "high"):
            require_array(f"columns.{name}", getattr(self, name), "f", len(schema.columns))
        require_array("columns.had_missing", self.had_missing, "b", len(schema.columns))
        require(0 <= self.target_scale < np.inf, "the target has no scale")
        figures = np.column_stack([self.typical, self.low, self.high]).tolist()
        for column, values in zip(schema.columns, figures, strict=True):
            require(
                column.can_hold(*values), f"its values for {column.name!r} do not fit a {column.kind} column"
            )
