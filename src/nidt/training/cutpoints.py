"""Where to cut a column of numbers, for splits and for bends alike."""

import numpy as np


def even_edges(ordered: np.ndarray, n_groups: int) -> np.ndarray:
    """The upper ends of at most `n_groups` groups with about as many distinct values each."""
    is_last = np.ones(len(ordered), bool)
    np.greater(ordered[1:], ordered[:-1], out=is_last[:-1])
    distinct = ordered[is_last]
    if len(distinct) <= n_groups:
        return distinct
    return distinct[np.arange(1, n_groups + 1) * len(distinct) // n_groups - 1]


def between(low: float, high: float, *, short: bool) -> float:
    """A threshold in [low, high): their midpoint, with as few digits as keep it near the middle."""
    middle, slack = low / 2 + high / 2, high / 2 - low / 2
    for digits in range(1 if short else 15, 18):
        threshold = float(f"{middle:.{digits}g}")
        if low <= threshold < high and abs(threshold - middle) <= 0.7 * slack:
            return threshold
    return float(low)
