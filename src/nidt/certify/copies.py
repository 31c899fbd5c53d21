"""Telling copies of a row, which add no evidence, from rows that are alike by chance."""

import numpy as np
import pandas as pd

FEWEST_DISTINCT = 20  # with fewer kinds of row, any pattern in their counts can be chance


def count_copies(table: np.ndarray) -> np.ndarray:
    """For each row, how many rows are the same observation as it, counting itself."""
    frame = pd.DataFrame(table)
    hashes = pd.util.hash_pandas_object(frame, index=False).to_numpy()
    _, first, kind, counts = np.unique(hashes, return_index=True, return_inverse=True, return_counts=True)
    if len(counts) == len(table) or len(counts) < FEWEST_DISTINCT:
        return np.ones(len(table))
    if _pairs_alike_by_chance(frame.iloc[first]) < 1:
        return counts[kind].astype(float)
    # Coarse rows recur naturally, but only a repeated table makes every count a multiple of one number.
    return np.full(len(table), float(np.gcd.reduce(counts)))


def _pairs_alike_by_chance(rows: pd.DataFrame) -> float:
    """How many pairs of rows would agree in every column, if the columns were independent."""
    agree = [(rows[name].value_counts(normalize=True, dropna=False) ** 2).sum() for name in rows]
    return float(len(rows) ** 2 / 2 * np.prod(agree))
