"""Predictions taken apart into amounts that add up.

score      = baseline + contributions.sum(axis=1)                    on the link's scale
unguarded  = inverse_link(score)
prediction = unguarded + flip_adjustment + bound_adjustment          in the user's units
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nidt.explain import causes, flags
from nidt.losses import ClassLoss
from nidt.model.fitted import Model
from nidt.shapley import explainer_of


@dataclass(frozen=True, repr=False, eq=False)
class Breakdown:
    """Amounts have shape (rows, outputs). Those that are costly are worked out on first use."""

    model: Model
    rows: np.ndarray  # positions in X, which indexing keeps
    values: np.ndarray  # the encoded rows
    leaf: np.ndarray
    formula: np.ndarray
    score: np.ndarray
    unguarded: np.ndarray
    evened: np.ndarray  # after FlipGap, before Bounds
    prediction: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def columns(self) -> list[str]:
        return self.model.schema.names

    @property
    def baseline(self) -> np.ndarray:
        """The mean score in training. It is the same for every row."""
        return np.broadcast_to(explainer_of(self.model).background.baseline, self.score.shape)

    @cached_property
    def contributions(self) -> np.ndarray:
        """Each column's Shapley value, shape (rows, columns, outputs)."""
        return explainer_of(self.model).amounts(self.values)

    @property
    def correction(self) -> np.ndarray:
        """What the network adds to `formula`. `contributions` hold it already, apart from `unshared`."""
        return self.score - self.formula

    @property
    def unshared(self) -> np.ndarray:
        """The correction if it rests on a user's own embeddings, which belong to no column; otherwise 0."""
        return self.correction if self.has_unshared else np.zeros_like(self.score)

    @property
    def has_unshared(self) -> bool:
        return self.model.has_correction and not explainer_of(self.model).shares_correction

    @property
    def capped(self) -> np.ndarray:
        """Where `max_correction` cut the correction short."""
        cap = self.model.max_correction or np.inf
        return (self.score >= self.formula + cap) | (self.score <= self.formula - cap)

    @property
    def flip_adjustment(self) -> np.ndarray:
        return self.evened - self.unguarded

    @property
    def bound_adjustment(self) -> np.ndarray:
        return self.prediction - self.evened

    @cached_property
    def flip_cause(self) -> np.ndarray:
        """For each row, the FlipGap behind its adjustment as text, or ""."""
        return causes.flip_causes(self.model, self.values, self.flip_adjustment)

    @cached_property
    def bound_cause(self) -> np.ndarray:
        """For each row, the Bounds behind its adjustment and any FlipGap that carried it, or ""."""
        return causes.bound_causes(self.model, self.values, self.bound_adjustment)

    @cached_property
    def clamped(self) -> np.ndarray:
        """Shape (rows, columns): numbers and dates outside the training range."""
        return flags.clamped(self.model, self._cells)

    @cached_property
    def missing(self) -> np.ndarray:
        """Shape (rows, columns): blanks, and codes that count as missing."""
        return flags.missing(self.model, self._cells)

    @cached_property
    def unseen(self) -> np.ndarray:
        """Shape (rows, columns): categories that were rare or absent in training."""
        return flags.unseen(self.model, self._cells)

    @property
    def decision(self) -> np.ndarray:
        """A classifier's class for each row."""
        if not isinstance(loss := self.model.loss, ClassLoss):
            raise ValueError("Only a classifier has decisions.")
        return np.array(loss.classes)[loss.decide(self.prediction)]

    @property
    def guard_moves(self) -> list[tuple[str, np.ndarray, np.ndarray]]:
        """Each kind of adjustment, with its amounts and its causes."""
        return [
            ("flip gap", self.flip_adjustment, self.flip_cause),
            ("bound", self.bound_adjustment, self.bound_cause),
        ]

    @cached_property
    def is_read(self) -> np.ndarray:
        """For each column, whether the model reads it, and so gives it an amount."""
        if explainer_of(self.model).shares_correction:
            return np.array([column.is_used for column in self.model.schema.columns])
        return np.isin(np.arange(len(self.columns)), list(self.model.printed_columns))

    def value_texts(self, values: np.ndarray, j: np.ndarray) -> np.ndarray:
        """Encoded values as they are printed. `j` has the column of each."""
        texts = np.empty(len(values), object)
        for column in np.unique(j).tolist():
            distinct, which = np.unique(values[j == column], return_inverse=True)
            shown = [flags.shown(self.model, column, value) for value in distinct.tolist()]
            texts[j == column] = np.array(shown, object)[which]
        return texts

    @property
    def _cells(self) -> np.ndarray:
        return self.values[:, : len(self.columns)]  # a user's own embeddings may follow
