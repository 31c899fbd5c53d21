"""Losses. Scores and targets have the outputs on their last axis; `xp` is NumPy or torch."""

from typing import Any

import msgspec
import numpy as np

Array = Any


class Squared(msgspec.Struct, frozen=True, tag="squared", forbid_unknown_fields=True):
    def standardize(self, target: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, float]:
        """The shift and scale that training removes from the target."""
        center = np.average(target, axis=0, weights=weight)
        spread = float(np.sqrt(np.average(np.sum((target - center) ** 2, axis=1), weights=weight)))
        size = float(np.abs(center).max())
        return center, spread if spread > 1e-14 * size else size or 1.0

    def value(self, xp: Any, score: Array, target: Array) -> Array:
        return xp.sum((target - score) ** 2, axis=-1)

    def error(self, prediction: np.ndarray, target: np.ndarray) -> np.ndarray:
        """The loss of finished predictions, in the user's units."""
        return self.value(np, prediction, target)

    def descent(self, xp: Any, score: Array, target: Array) -> Array:
        """Half the negative gradient of `value`."""
        return target - score

    def inverse_link(self, xp: Any, score: Array) -> Array:
        return score


Loss = Squared
