"""What the fitted structures share: their base class, their checks and their array namespace."""

from typing import Any

import array_api_compat
import msgspec
import numpy as np

Array = Any


class Fitted(msgspec.Struct, frozen=True, eq=False, dict=True, forbid_unknown_fields=True):
    """Subclasses check themselves on creation, so a damaged file cannot become a model."""


def namespace(array: Array) -> Any:
    # NumPy 2 follows the standard itself, and its `clip` is much faster than the wrapper's.
    return np if isinstance(array, np.ndarray) else array_api_compat.array_namespace(array)


def pick_per_row(stacked: Array, own: Array) -> Array:
    """From shape (rows, choices, width), each row's `own` choice: shape (rows, width)."""
    xp, index = namespace(stacked), own[:, None, None]
    if xp is not np:  # ONNX does not broadcast an index
        index = index + xp.zeros_like(stacked[:, :1, :], dtype=xp.int64)
    return xp.take_along_axis(stacked, index, axis=1)[:, 0, :]


def require(condition: Any, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def require_array(name: str, array: np.ndarray, kind: str, *shape: int | None) -> None:
    """`kind` is a NumPy dtype kind; None in `shape` stands for any size."""
    fits = array.ndim == len(shape) and all(n in (None, m) for n, m in zip(shape, array.shape, strict=True))
    if not (fits and array.dtype.kind == kind):
        raise ValueError(f"{name} has shape {array.shape} and type {array.dtype}")
    require(kind != "f" or np.isfinite(array).all(), f"{name} is not finite")


def require_indices(name: str, array: np.ndarray, size: int) -> None:
    require(((array >= 0) & (array < size)).all(), f"{name} has an index out of range")
