"""Compiling inner loops with numba.

Kernels are serial and release the GIL. Callers pass C-ordered float64, int32 codes and int64 indices, so
that each compiles once. A kernel calls no kernel of another file, because numba's cache misses edits there.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "reassoc"}}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # no folder is writable
        return numba.njit(**options)(function)


def is_ready(compiled: Any) -> bool:
    """Whether a kernel is compiled, in this process or in numba's cache."""
    folder, module = compiled.stats.cache_path, compiled.__module__.rpartition(".")[2]
    return bool(
        compiled.signatures or (folder and any(Path(folder).glob(f"{module}.{compiled.__name__}-*.nbi")))
    )
