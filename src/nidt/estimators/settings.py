"""Checking an estimator's parameters, and turning them into the settings of a fit."""

import inspect
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import joblib
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state, check_scalar

from nidt.constraints import Constraint
from nidt.training.settings import Settings


def shared_settings(tree: Any) -> Settings:
    """From the parameters that all four estimators have."""
    for name, low in (("max_leaves", 1), ("max_terms", 0), ("max_depth", 0), ("max_bins", 2)):
        if getattr(tree, name) is not None:
            check_scalar(getattr(tree, name), name, Integral, min_val=low)
    if tree.validation_fraction is not None:
        require_number("validation_fraction", tree.validation_fraction, max_val=0.9)
    require_number("alpha", tree.alpha, max_val=np.inf, include_boundaries="left")
    if tree.n_jobs is not None:
        check_scalar(tree.n_jobs, "n_jobs", Integral)
    for name in ("guard", "exact_labels"):
        if not isinstance(flag := getattr(tree, name), bool | np.bool_):
            raise ValueError(f"{name} must be True or False, not {flag!r}.")
    require_choice("algorithm", tree.algorithm, ("default", "published"))
    seed = tree.random_state
    if not isinstance(seed, Integral):  # None must not draw from NumPy's global state
        seed = (np.random.RandomState() if seed is None else check_random_state(seed)).randint(2**31)
    check_scalar(seed, "random_state", Integral, min_val=0)
    return Settings(
        algorithm=tree.algorithm,
        max_leaves=tree.max_leaves,
        max_depth=tree.max_depth,
        max_bins=tree.max_bins and min(int(tree.max_bins), 255),
        lookahead=int(check_scalar(tree.lookahead, "lookahead", Integral, min_val=0, max_val=3)),
        max_terms=None if tree.max_terms is None or tree.algorithm == "published" else int(tree.max_terms),
        min_samples_split=_rows_or_share("min_samples_split", tree.min_samples_split, 2),
        min_samples_leaf=_rows_or_share("min_samples_leaf", tree.min_samples_leaf, 1),
        constraints=constraints_of(tree.constraints),
        guard=bool(tree.guard),
        alpha=float(tree.alpha),
        l1_ratio=require_number("l1_ratio", tree.l1_ratio, max_val=1),
        validation_fraction=tree.validation_fraction,
        seed=int(seed),
        threads=min(joblib.effective_n_jobs(tree.n_jobs or 1), joblib.cpu_count()) if tree.n_jobs else 1,
    )


def refuse_ignored_settings(estimator: BaseEstimator, reasons: Mapping[str, str], settings: Settings) -> None:
    """`reasons` says, by name, why the chosen algorithm would ignore a setting."""
    for name, reason in reasons.items():
        refuse_ignored(estimator, name, reason, also=0 if name == "lookahead" else ...)
    if settings.has_constant_leaves:
        refuse_ignored(estimator, "l1_ratio", "has no effect on constant leaves")


def refuse_ignored(estimator: BaseEstimator, name: str, reason: str, also: Any = ...) -> None:
    """Refuse any value but the default, and `also` one that describes what happens anyway."""
    default = inspect.signature(type(estimator).__init__).parameters.get(name)
    if default is not None and (value := getattr(estimator, name)) not in (default.default, also):
        raise ValueError(f"{name}={value!r} {reason}. Leave it out.")


def require_choice(name: str, value: Any, choices: tuple[Any, ...]) -> None:
    if not any(value is choice or (isinstance(value, str) and value == choice) for choice in choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def require_number(name: str, value: Any, **limits: Any) -> float:
    """A number that is not negative. NaN passes every comparison in `check_scalar`."""
    if np.isnan(number := float(check_scalar(value, name, Real, min_val=0, **limits))):
        raise ValueError(f"{name} must be a number, not NaN.")
    return number


def constraints_of(given: Any) -> tuple[Constraint, ...]:
    constraints = () if given is None else tuple(given) if isinstance(given, list | tuple) else (given,)
    for constraint in constraints:
        if not isinstance(constraint, Constraint):
            raise TypeError(
                f"constraints must be a list of Bounds, Monotone, FlipGap and GroupGap, not {constraint!r}."
            )
    return constraints


def _rows_or_share(name: str, value: Any, fewest: int) -> float | None:
    if value is None:
        return None
    if isinstance(value, Integral):
        return int(check_scalar(value, name, Integral, min_val=fewest))
    return require_number(name, value, max_val=1, include_boundaries="right")
