"""Neural-Informed Decision Trees: models that a person can read, explain and defend."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from nidt.version import __version__ as __version__

if TYPE_CHECKING:
    from nidt.constraints import Bounds, FlipGap, GroupGap, Monotone
    from nidt.estimators import NIDTClassifier, NIDTRegressor, TreeClassifier, TreeRegressor, load
    from nidt.estimators.comparing import compare
    from nidt.evaluation.certify import Certificate
    from nidt.evaluation.compare import Comparison
    from nidt.evaluation.monitor import Monitoring
    from nidt.explain.explanation import Explanation
    from nidt.explain.rules import Rules
    from nidt.model.drift import DriftWarning
    from nidt.networks import MLP, Embedder, Ensemble

__all__ = [
    "MLP",
    "Bounds",
    "Certificate",
    "Comparison",
    "DriftWarning",
    "Embedder",
    "Ensemble",
    "Explanation",
    "FlipGap",
    "GroupGap",
    "Monitoring",
    "Monotone",
    "NIDTClassifier",
    "NIDTRegressor",
    "Rules",
    "TreeClassifier",
    "TreeRegressor",
    "compare",
    "load",
]

# Each name is imported on first use, so `import nidt` and `nidt --help` load nothing heavy.
_NAMES_BY_MODULE = {
    "nidt.constraints": ("Bounds", "FlipGap", "GroupGap", "Monotone"),
    "nidt.estimators": ("NIDTClassifier", "NIDTRegressor", "TreeClassifier", "TreeRegressor", "load"),
    "nidt.estimators.comparing": ("compare",),
    "nidt.evaluation.certify": ("Certificate",),
    "nidt.evaluation.compare": ("Comparison",),
    "nidt.evaluation.monitor": ("Monitoring",),
    "nidt.explain.explanation": ("Explanation",),
    "nidt.explain.rules": ("Rules",),
    "nidt.model.drift": ("DriftWarning",),
    "nidt.networks": ("MLP", "Embedder", "Ensemble"),
}


def __getattr__(name: str) -> Any:
    for module, names in _NAMES_BY_MODULE.items():
        if name in names:
            return getattr(import_module(module), name)
    raise AttributeError(f"module 'nidt' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
