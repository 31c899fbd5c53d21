"""Weighted means with their sampling errors, as sums that add up over blocks of rows."""

import numpy as np

from nidt.model.arrays import Fitted, require

LARGEST = 1e50  # values are held within this, so that their squares add up to a float


class Moments(Fitted, frozen=True):
    sums: np.ndarray  # (2, 3, quantities): of the weights and their squares, times 1, x and x squared

    def _check(self) -> None:
        fits = self.sums.ndim == 3 and self.sums.shape[:2] == (2, 3) and self.sums.dtype.kind == "f"
        require(fits, f"some moments have shape {self.sums.shape}")

    @classmethod
    def of(cls, values: np.ndarray, weight: np.ndarray) -> "Moments":
        """`values` has shape (rows, quantities), with NaN where a row does not count."""
        is_counted = ~np.isnan(values)
        filled = np.where(is_counted, values, 0.0).clip(-LARGEST, LARGEST)
        weights = np.array([weight, weight**2])
        return cls(np.stack([weights @ power for power in (is_counted, filled, filled**2)], axis=1))

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(self.sums + other.sums)

    def with_copies(self, copies: float) -> "Moments":
        """As if each observation had been entered this many times."""
        return Moments(self.sums * np.array([1, copies])[:, None, None])

    @property
    def weight(self) -> np.ndarray:
        return self.sums[0, 0]

    @property
    def mean(self) -> np.ndarray:
        return ratio(self.sums[0, 1], self.weight)

    @property
    def variance(self) -> np.ndarray:
        return np.maximum(ratio(self.sums[0, 2], self.weight) - self.mean**2, 0)

    @property
    def effective_rows(self) -> np.ndarray:
        """How many independent rows of equal weight would give as precise a mean (Kish)."""
        return ratio(self.weight**2, self.sums[1, 0])

    @property
    def row_variance(self) -> np.ndarray:
        """The variance of the mean, times the effective rows."""
        squares, first, second = self.sums[1]
        return np.maximum(ratio(second - 2 * self.mean * first, squares) + self.mean**2, 0)


def ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """Zero where the whole is."""
    return part / np.where(whole > 0, whole, np.inf)
