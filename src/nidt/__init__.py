"""Neural-Informed Decision Trees: models that a person can read, explain and defend."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nidt.constraints import Bounds, FlipGap, GroupGap, Monotone
    from nidt.estimators import NIDTClassifier, NIDTRegressor, TreeClassifier, TreeRegressor, load
    from nidt.model.drift import DriftWarning
    from nidt.networks import MLP, Embedder, Ensemble

__version__ = "0.1.0"
__all__ = [
    "MLP",
    "Bounds",
    "DriftWarning",
    "Embedder",
    "Ensemble",
    "FlipGap",
    "GroupGap",
    "Monotone",
    "NIDTClassifier",
    "NIDTRegressor",
    "TreeClassifier",
    "TreeRegressor",
    "load",
]

# Searched in order, lightest first. Names resolve on first use, so `nidt --help` imports nothing heavy.
_HOMES = ("nidt.networks", "nidt.constraints", "nidt.model.drift", "nidt.estimators")


def __getattr__(name: str) -> Any:
    if name in __all__:
        for home in map(import_module, _HOMES):
            if hasattr(home, name):
                return getattr(home, name)
    raise AttributeError(f"module 'nidt' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
