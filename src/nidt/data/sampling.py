"""The one way to take a sample of rows."""

import numpy as np


def subsample(rows: np.ndarray | int, size: int, seed: int = 0) -> np.ndarray:
    """At most `size` of `rows`, or of `range(rows)`, in their order.

    They are drawn at random, because every n-th row of a table with a repeating layout is one kind of row.
    """
    pool = np.arange(rows) if isinstance(rows, int) else rows
    if len(pool) <= size:
        return pool
    return pool[np.sort(np.random.default_rng(seed).choice(len(pool), size, replace=False, shuffle=False))]
