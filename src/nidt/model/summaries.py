"""Figures about the training rows that a fitted model keeps. None is about an individual."""

import numpy as np

from nidt.data.schema import Schema
from nidt.model.arrays import Array, Fitted, namespace, require, require_array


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
    filled: np.ndarray | None = None  # the columns in which `fill` replaces a missing value; None for none

    def check(self, schema: Schema) -> None:
        for name, kind in zip(self.__struct_fields__, "fffb", strict=False):
            require_array(f"columns.{name}", getattr(self, name), kind, len(schema.columns))
        require(0 <= self.target_scale < np.inf, "the target has no scale")
        if self.filled is not None:
            require_array("columns.filled", self.filled, "b", len(schema.columns))

    def fill(self, values: Array) -> Array:
        """Give a missing value its column's typical one, where training met none to learn from."""
        if self.filled is None:
            return values
        xp = namespace(values)
        stand_ins = np.full(values.shape[1], np.nan)  # a user's own embeddings may follow the columns
        stand_ins[: len(self.filled)][self.filled] = self.typical[self.filled]
        return xp.where(xp.isnan(values), xp.asarray(stand_ins), values)
