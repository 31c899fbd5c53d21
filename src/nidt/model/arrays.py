"""What the fitted structures share: their base class, their checks and their array namespace."""

from typing import Any

import array_api_compat
import msgspec
import numpy as np
from msgspec.structs import force_setattr

Array = Any


class Fitted(msgspec.Struct, frozen=True, eq=False, dict=True, forbid_unknown_fields=True):
    """Its arrays are read-only, and it checks itself on creation, so a damaged file cannot become a model."""

    def __post_init__(self) -> None:
        for name in self.__struct_fields__:
            force_setattr(self, name, read_only(getattr(self, name)))
        self._check()

    def _check(self) -> None:
        """Raise ValueError if the fields do not fit each other."""


def read_only(value: Any) -> Any:
    if isinstance(value, tuple) and value and isinstance(value[0], np.ndarray):
        return tuple(map(read_only, value))
    if isinstance(value, np.ndarray) and value.flags.writeable:
        value = value.view()
        value.flags.writeable = False
    return value


def namespace(array: Array) -> Any:
    # NumPy 2 follows the standard itself, and its `clip` is much faster than the wrapper's.
    return np if isinstance(array, np.ndarray) else array_api_compat.array_namespace(array)


def pick_per_row(stacked: Array, choice: Array) -> Array:
    """From shape (rows, choices, width), each row's `choice`: shape (rows, width)."""
    xp, index = namespace(stacked), choice[:, None, None]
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
