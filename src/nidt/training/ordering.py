"""Orders of rows and columns that follow from their contents.

Random draws and ties go by these, so that a fit does not depend on how a table is sorted, on the order
and names of its columns, or on their units.
"""

from typing import NamedTuple

import numpy as np

from nidt.training.data import Data


class Ordering(NamedTuple):
    columns: list[int]
    row_keys: np.ndarray


def content_ordering(data: Data, targets: np.ndarray, columns: list[int]) -> Ordering:
    """Columns go by their correlation with the target, and rows by a weighted sum of all their cells."""
    share = data.weight[data.fit_rows] / data.weight[data.fit_rows].sum()
    target = _standardised(targets[data.fit_rows] @ np.arange(1.0, targets.shape[1] + 1), share)
    row_keys, strength, weighted_target = target.copy(), {}, share * target
    for j in columns:
        cells = _standardised(data.values[data.fit_rows, j], share)
        strength[j] = round(abs(float(weighted_target @ cells)), 9)
        row_keys += (0.5 + 1e3 * strength[j] % 1) * cells  # factors that differ keep unequal rows apart
    names = data.schema.names
    return Ordering(sorted(columns, key=lambda j: (-strength[j], names[j])), row_keys)


def _standardised(cells: np.ndarray, share: np.ndarray) -> np.ndarray:
    """A missing value counts as just below the least."""
    low, high = np.fmin.reduce(cells), np.fmax.reduce(cells)
    scaled = np.fmax((cells - low) / (high - low or 1.0), -0.1)
    scaled -= share @ scaled
    return scaled / (np.sqrt(share @ scaled**2) + 1e-12)
