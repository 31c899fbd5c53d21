"""Compressing a network's last layer into the embeddings that the leaves receive."""

import numpy as np
from scipy.linalg import eigh


def with_embeddings(
    units: np.ndarray, head: np.ndarray, bias: np.ndarray, size: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Extend a head on `units` by their leading principal components, or by themselves if `size` is None."""
    mean = units.mean(axis=0)
    centered = units - mean
    if size is None:
        projection = np.diag(1 / np.where(centered.std(axis=0) > 1e-9, centered.std(axis=0), np.inf))
    elif size == 0:
        projection = np.zeros((len(mean), 0))
    else:
        last = len(mean) - 1
        variance, axes = eigh(
            centered.T @ centered / len(units), subset_by_index=(max(last - size + 1, 0), last)
        )
        kept = np.flatnonzero(variance > max(1e-10 * variance[-1], 1e-300))[::-1]
        projection = axes[:, kept] / np.sqrt(variance[kept])
    return np.hstack([head, projection]), np.concatenate([bias, -mean @ projection])
