"""Shapley values for a composite, over every coalition of its columns.

The columns that are out of a coalition count only through their part of the weighted sum. A few means of
that part stand for all the rows, and make the coalition's worth another line through points.
"""

import math

import numpy as np

from nidt.model.curves import Line

MOST_COLUMNS = 8
N_MEANS = 32


class CompositeGame:
    def __init__(self, line: Line, background: np.ndarray) -> None:
        """`background` holds encoded rows, a multiple of `N_MEANS`."""
        self.line, self.columns = line, sorted(set(line.columns))
        size = len(self.columns)
        self._is_in = (np.arange(2**size)[:, None] >> np.arange(size)) & 1 == 1  # (coalitions, columns)
        self._inputs_in = self._is_in[:, [self.columns.index(j) for j in line.columns]].astype(float)
        before = np.array([1 / (size * math.comb(size - 1, count)) for count in range(size)])
        counts = self._is_in.sum(axis=1, keepdims=True)
        self._weights = np.where(self._is_in, before[counts - 1], -before[counts % size]).T

        rest = np.sort((1 - self._inputs_in) @ line.parts(background).T, axis=1)
        self._lines = [self._averaged(means) for means in rest.reshape(2**size, N_MEANS, -1).mean(axis=2)]

    def add_to(self, total: np.ndarray, values: np.ndarray) -> None:
        """Add each column's Shapley value to `total`, of shape (columns, outputs, rows)."""
        positions = self._inputs_in @ self.line.parts(values).T
        for output in range(total.shape[1]):
            worth = [
                np.interp(position, knots, heights[output])
                for position, (knots, heights) in zip(positions, self._lines, strict=True)
            ]
            total[self.columns, output] += self._weights @ np.array(worth)

    def mean(self) -> np.ndarray:
        knots, heights = self._lines[0]
        return np.array([np.interp(0.0, knots, each) for each in heights])

    def _averaged(self, shifts: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
        """The points of the line's mean over these shifts."""
        knots = np.unique(self.line.knots[:, None] - shifts)
        shifted = knots[:, None] + shifts
        return knots, [np.interp(shifted, self.line.knots, each).mean(axis=1) for each in self.line.heights.T]
