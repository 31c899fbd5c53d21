"""Figures about the training rows that a fitted model keeps. None is about an individual."""

import numpy as np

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


class ColumnSummary(Fitted, frozen=True):
    typical: np.ndarray  # the median, or the code of the most frequent level
    low: np.ndarray  # the least value or code
    high: np.ndarray
    had_gaps: np.ndarray  # if not, a missing value counts as the typical one, in splits as in formulas
    target_scale: float  # the size of a prediction, for telling rounding from a real difference
    mean: np.ndarray | None = None  # as `typical`, but the mean of a number; None if `typical` is that

    def check(self, schema: Schema) -> None:
        for name, kind in zip(self.__struct_fields__, "fffb", strict=False):
            require_array(f"columns.{name}", getattr(self, name), kind, len(schema.columns))
        require(0 <= self.target_scale < np.inf, "the target has no scale")
        if self.mean is not None:
            require_array("columns.mean", self.mean, "f", len(schema.columns))

    @property
    def baseline(self) -> np.ndarray:
        """The row from which explanations measure each column's part."""
        return self.typical if self.mean is None else self.mean
