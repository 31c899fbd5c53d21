"""A fitted model, and the one path by which it predicts."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from nidt.losses import Loss
from nidt.model.arrays import Array, Fitted, namespace, require, require_array, require_indices
from nidt.model.basis import Basis
from nidt.model.network import Network
from nidt.model.tree import Tree
from nidt.schema import Schema
from nidt.tables import read_table

CHUNK_ROWS = 512  # the network's layers for this many rows stay in the processor's cache
ENCODE_ROWS = 65_536


class Parts(NamedTuple):
    """A prediction and all that it is made of. Scores have shape (rows, outputs)."""

    leaf: Array
    design: Array  # (rows, 1 + pieces): a one, then the basis
    formula: Array
    correction: Array  # after the cap
    prediction: Array


class LeafSummary(Fitted, frozen=True):
    """Figures about the training rows of each leaf."""

    weight: np.ndarray
    mean_target: np.ndarray  # (leaves, outputs)
    typical_correction: np.ndarray  # root mean square


class ColumnSummary(Fitted, frozen=True):
    """Figures about each column of the training table."""

    typical: np.ndarray  # the mean, or the code of the most frequent level
    had_gaps: np.ndarray  # if not, a missing value counts as the typical one, in splits as in formulas


class Model(Fitted, frozen=True):
    """prediction = inverse_link(formula + clip(correction, -max_correction, max_correction))"""

    schema: Schema
    target: str
    loss: Loss
    scale: float  # the spread of the scores, which sets what counts as negligible
    tree: Tree
    basis: Basis
    formulas: np.ndarray  # (leaves, 1 + pieces, outputs)
    corrections: np.ndarray | None  # (leaves, 1 + pieces + network columns, outputs)
    network: Network | None
    max_correction: float | None
    summary: LeafSummary
    columns: ColumnSummary
    embedder: Any = None  # the user's own code, from X to embeddings; never saved

    def __post_init__(self) -> None:
        n_columns, n_leaves = len(self.schema.columns), self.tree.n_leaves
        self.tree.check_against(self.schema)
        require_indices("basis.column", self.basis.column, n_columns)
        require_array("formulas", self.formulas, "f", n_leaves, 1 + len(self.basis), None)
        require(self.n_outputs > 0 and 0 < self.scale < np.inf, "the model has no outputs or no scale")
        require(self.max_correction is None or self.max_correction >= 0, "max_correction is negative")
        require_array("summary.weight", self.summary.weight, "f", n_leaves)
        require_array("summary.mean_target", self.summary.mean_target, "f", n_leaves, self.n_outputs)
        require_array("summary.typical_correction", self.summary.typical_correction, "f", n_leaves)
        require_array("columns.typical", self.columns.typical, "f", n_columns)
        require_array("columns.had_gaps", self.columns.had_gaps, "b", n_columns)
        require(self.embedder is None or callable(self.embedder), "the embedder cannot be called")
        require((self.summary.weight > 0).all(), "a leaf has no rows")
        require((self.network is None) == (self.corrections is None), "network and corrections do not match")
        if self.network is not None and self.corrections is not None:
            width = 1 + len(self.basis) + len(self.network.bias)
            require_array("corrections", self.corrections, "f", n_leaves, width, self.n_outputs)
            require(len(self.network.bias) >= self.n_outputs, "the network lacks outputs")
            require((self.network.inputs is None) == callable(self.embedder), "the network lacks inputs")
            if inputs := self.network.inputs:
                require_indices("inputs.basis.column", inputs.basis.column, n_columns)
                require_indices("inputs.scored", inputs.scored, n_columns)
                for column in (self.schema.columns[j] for j in inputs.scored):
                    fits = (
                        column.kind == "category" and len(column.levels) + 2 <= inputs.level_scores.shape[1]
                    )
                    require(fits, "inputs.level_scores does not fit its column")

    @property
    def n_outputs(self) -> int:
        return int(self.formulas.shape[2])

    @property
    def has_correction(self) -> bool:
        return self.network is not None and self.max_correction != 0

    def parts(self, values: Array, *, formula_only: bool = False) -> Parts:
        xp = namespace(values)
        leaf = self.tree.route(values)
        design = xp.concat([xp.ones_like(values[:, :1]), self.basis.expand(values)], axis=1)
        formula = _per_leaf(xp, design, self.formulas, leaf)
        correction = xp.zeros_like(formula)
        if self.network is not None and self.has_correction and not formula_only:
            full = xp.concat([design, self.network.forward(values)], axis=1)
            correction = _per_leaf(xp, full, self.corrections, leaf)
            if self.max_correction is not None:
                correction = xp.clip(correction, -self.max_correction, self.max_correction)
        return Parts(leaf, design, formula, correction, self.loss.inverse_link(xp, formula + correction))

    def encode(self, X: Any) -> np.ndarray:
        return encode(self.schema, self.embedder, X)

    def evaluate(self, X: Any, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Apply `function` to the encoded rows of X, in working memory that does not grow with them."""
        table = X if self.embedder else read_table(X)
        if self.embedder or table.n_rows <= ENCODE_ROWS:
            return in_chunks(function, self.encode(table))
        blocks = (
            table.take(slice(start, start + ENCODE_ROWS)) for start in range(0, table.n_rows, ENCODE_ROWS)
        )
        return np.concatenate([in_chunks(function, self.encode(block)) for block in blocks])


def encode(schema: Schema, embedder: Callable[[Any], np.ndarray] | None, X: Any) -> np.ndarray:
    values = schema.encode(read_table(X))
    return values if embedder is None else np.hstack([values, embedder(X)])


def in_chunks(function: Callable[[np.ndarray], np.ndarray], values: np.ndarray) -> np.ndarray:
    starts = range(0, max(len(values), 1), CHUNK_ROWS)
    return np.concatenate([function(values[start : start + CHUNK_ROWS]) for start in starts])


def _per_leaf(xp: Any, design: Array, coefficients: Array, leaf: Array) -> Array:
    return (design[:, None, :] @ xp.take(xp.asarray(coefficients), leaf, axis=0))[:, 0, :]
