"""What is needed to reproduce a report."""

import hashlib
import platform
from importlib.metadata import version
from typing import Any

import msgspec
import numpy as np

from nidt.version import __version__

LIBRARIES = ("numpy", "scipy", "scikit-learn", "pandas", "numba", "torch", "piqp")


def versions() -> dict[str, str]:
    core = {"nidt": __version__, "Python": platform.python_version()}
    return core | {name: version(name) for name in LIBRARIES}


def fingerprint(value: Any) -> str:
    """A SHA-256 of structs and arrays that depends on their contents, not on their layout in memory."""
    return hashlib.sha256(msgspec.msgpack.encode(value, enc_hook=_plain)).hexdigest()


def setting_text(value: Any) -> str:
    """Live objects, such as a trained network or a user's module, are named and not described."""
    if isinstance(value, list | tuple | np.ndarray):
        return f"[{', '.join(map(setting_text, value))}]"
    plain = value is None or np.isscalar(value) or type(value).__module__ == "nidt.networks"
    return str(value) if plain and type(value).__name__ != "Embedder" else type(value).__name__


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        numbers = np.where(np.isnan(value), np.nan, value)  # NaN has many bit patterns
        return value.shape, numbers.astype("<f8").tobytes()
    return value.item() if isinstance(value, np.generic) else type(value).__name__
