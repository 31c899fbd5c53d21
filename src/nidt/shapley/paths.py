"""Sampled Shapley values, for a part of the score that has no formula to exploit.

A path starts at a made-up row and gives its columns the row's values one by one, in a random order. Each
column is credited with the change at its step. Every row takes the same paths, so its amounts do not
depend on the other rows, and they add up exactly.
"""

from collections.abc import Callable

import numpy as np

from nidt.model.fitted import CHUNK_ROWS, in_chunks


class SampledGame:
    def __init__(
        self, function: Callable[[np.ndarray], np.ndarray], columns: list[int], starts: np.ndarray
    ) -> None:
        """Two paths in opposite orders leave each start, which makes pairwise interactions exact."""
        self.function, self.columns = function, columns
        forward = np.argsort(np.random.default_rng(0).random((len(starts), len(columns))), axis=1)
        self._starts = np.vstack([starts, starts])
        self._step = np.vstack([forward, len(columns) - 1 - forward])  # (paths, columns)
        self._at_start = function(self._starts)

    @property
    def n_evaluations(self) -> int:
        """For one row."""
        return self._step.size

    def mean(self) -> np.ndarray:
        return self._at_start.mean(axis=0)

    def add_to(self, total: np.ndarray, values: np.ndarray) -> None:
        """Add each column's amount to `total`, of shape (columns, outputs, rows)."""
        n_rows, n_steps = len(values), len(self.columns)
        at_end, size = in_chunks(self.function, values), max(CHUNK_ROWS // n_steps, 1)
        for start, step, at_start in zip(self._starts, self._step, self._at_start, strict=True):
            is_taken = np.zeros((n_steps - 1, len(start)), bool)
            is_taken[:, self.columns] = step < np.arange(1, n_steps)[:, None]
            along = np.empty((n_rows, n_steps + 1, len(at_start)))
            along[:, 0], along[:, -1] = at_start, at_end
            for first in range(0, n_rows if n_steps > 1 else 0, size):
                mixed = np.where(is_taken, values[first : first + size, None, :], start)
                scores = in_chunks(self.function, mixed.reshape(-1, len(start)))
                along[first : first + size, 1:-1] = scores.reshape(len(mixed), n_steps - 1, -1)
            total[self.columns] += np.diff(along, axis=1)[:, step].transpose(1, 2, 0) / len(self._starts)
