"""The ten baselines of the NIDT paper and its own method as published, tuned on its Table 2.

Born-again trees follow Breiman and Shang (1996), and model extraction Bastani, Kim and Bastani (2017).
docs/reproduction.md lists where these versions depart from them. Optimal trees need `pystreed`.
"""

import time
import warnings
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.metrics import mean_squared_error
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GroupKFold, ParameterGrid
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.splits import equal_rows
from nidt import NIDTRegressor, TreeRegressor

BASELINES = [family + leaves for family in ("CART", "BA", "ST", "ME", "ORT") for leaves in ("", "-L")]
PUBLISHED = "NIDT as published"
GRIDS: dict[str, dict[str, list]] = {
    "paper": {
        "max_depth": [3, 5, 7, 10, 100],
        "min_samples_split": [0.05, 0.1],
        "min_samples_leaf": [0.04, 0.06, 0.08],
    },
    "small": {"max_depth": [3, 5, 100], "min_samples_split": [0.05], "min_samples_leaf": [0.04]},
    "none": {"max_depth": [5], "min_samples_split": [0.05], "min_samples_leaf": [0.04]},
}
AS_PUBLISHED = {"algorithm": "published", "max_bins": 25}
SWAP_PROBABILITY = 0.25
MIXTURE_COMPONENTS = 50


def fit_baselines(
    X_train: pd.DataFrame,
    y_train: pd.Series,
    seed: int,
    *,
    names: Sequence[str] = BASELINES,
    grid: str = "paper",
    tuning_rows: int | None = None,
    optimal_seconds: float = 60,
) -> dict[str, Pipeline]:
    """Return each of `names` (any of BASELINES, and PUBLISHED) fitted, to predict from a raw table.

    All but the optimal trees are tuned on GRIDS[grid] by 3-fold cross-validation over at most `tuning_rows`
    rows, then refitted on all rows. They share one network for each fold and one for the refit.
    """
    encoder = make_column_transformer(
        (
            make_pipeline(SimpleImputer(strategy="median"), StandardScaler()),
            make_column_selector(dtype_include="number"),
        ),
        remainder=OneHotEncoder(drop="first", handle_unknown="ignore", sparse_output=False),
    )
    X, y = encoder.fit_transform(X_train), np.asarray(y_train, dtype=float)
    rows = np.random.default_rng(seed).permutation(len(y))[:tuning_rows]
    folds = [
        (_Training(X[rows[kept]], y[rows[kept]], seed), X[rows[held]], y[rows[held]])
        for kept, held in GroupKFold(3).split(rows, groups=equal_rows(X[rows]))
    ]
    everything, candidates = _Training(X, y, seed), distinct_settings(GRIDS[grid])

    def fit(name: str) -> Any:
        if name.startswith("ORT"):
            return OptimalTree(linear=name.endswith("-L"), seconds=optimal_seconds).fit(X, y)
        if len(candidates) == 1:
            return everything.fit(name, candidates[0])
        errors = np.mean([training.errors(name, candidates, *held) for training, *held in folds], axis=0)
        return everything.fit(name, candidates[errors.argmin()])

    return {name: make_pipeline(encoder, fit(name)) for name in names}


def distinct_settings(grid: dict[str, list]) -> list[dict]:
    """The grid's points, deepest first. A split needs two leaves' rows, so a lower limit on it is idle."""
    distinct: dict[tuple, dict] = {}
    for point in ParameterGrid(grid):
        leaf = point["min_samples_leaf"]
        distinct.setdefault((leaf, max(point["min_samples_split"], 2 * leaf), -point["max_depth"]), point)
    return [distinct[key] for key in sorted(distinct)]


class _Training:
    """Training rows, with the network and the relabelled rows that the methods share, each made on demand."""

    def __init__(self, X: np.ndarray, y: np.ndarray, seed: int) -> None:
        self.X, self.y, self.seed = X, y, seed

    def fit(self, name: str, settings: dict) -> Any:
        if name == PUBLISHED:
            model = NIDTRegressor(network=self.teacher.network_, **AS_PUBLISHED, **settings)
            return model.fit(self.X, self.y)
        leaf_model = "linear" if name.endswith("-L") else "constant"
        model = TreeRegressor(leaf_model=leaf_model, validation_fraction=0, **AS_PUBLISHED, **settings)
        return model.fit(*self._rows(name.removesuffix("-L")))

    def errors(self, name: str, candidates: list[dict], X_held: np.ndarray, y_held: np.ndarray) -> list:
        """Held-out errors. A depth limit that the last tree did not exceed would grow that tree again."""
        errors, tree, last_sizes = [], None, None
        for settings in candidates:
            sizes = settings["min_samples_leaf"], settings["min_samples_split"]
            if sizes != last_sizes or tree.get_depth() > settings["max_depth"]:
                tree, last_sizes = self.fit(name, settings), sizes
            errors.append(mean_squared_error(y_held, tree.predict(X_held)))
        return errors

    @cached_property
    def teacher(self) -> NIDTRegressor:
        """Only its network is used, so its tree is a stump."""
        return NIDTRegressor(max_depth=1, random_state=self.seed, **AS_PUBLISHED).fit(self.X, self.y)

    def _rows(self, family: str) -> tuple[np.ndarray, np.ndarray]:
        if family == "CART":
            return self.X, self.y
        if family == "ST":
            X = self.X
        else:
            X = np.vstack([self.X, self._swapped]) if family == "BA" else self._sampled
        return X, self.teacher.predict_network(X)

    @cached_property
    def _swapped(self) -> np.ndarray:
        """A copy of the rows in which some cells come from other rows."""
        random = np.random.default_rng(self.seed)
        donated = random.permuted(self.X, axis=0)
        return np.where(random.random(self.X.shape) < SWAP_PROBABILITY, donated, self.X)

    @cached_property
    def _sampled(self) -> np.ndarray:
        """Twice as many rows, drawn from a mixture of axis-aligned Gaussians."""
        mixture = GaussianMixture(
            min(MIXTURE_COMPONENTS, len(self.X)), covariance_type="diag", tol=0.1, random_state=self.seed
        )
        return mixture.fit(self.X).sample(2 * len(self.X))[0]


class OptimalTree(RegressorMixin, BaseEstimator):
    """STreeD at depths 1, 2, ... until time runs out, keeping the tree with the least training error.

    `proven_depth_` is the greatest depth whose search finished, and 0 if none did.
    """

    def __init__(self, linear: bool, seconds: float, max_depth: int = 5) -> None:
        self.linear, self.seconds, self.max_depth = linear, seconds, max_depth

    def fit(self, X: np.ndarray, y: np.ndarray) -> "OptimalTree":
        self.mean_, self.scale_ = y.mean(), y.std()
        target, trees, self.proven_depth_ = (y - self.mean_) / self.scale_, [], 0
        self.splits_ = [
            (column, threshold)
            for column, values in enumerate(X.T)
            for threshold in np.unique(np.quantile(values, np.arange(1, 10) / 10, method="lower"))
            if threshold < values.max()
        ]
        sides, continuous = self._inputs(X)
        deadline = time.perf_counter() + self.seconds
        for depth in range(1, self.max_depth + 1):
            if (seconds := deadline - time.perf_counter()) <= 0:
                break
            tree = self._solver(depth, seconds, len(y))
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "No feasible tree")
                tree.fit(sides, target, **continuous)
            if tree.is_fitted():
                trees.append(tree)
                self.proven_depth_ = depth if tree.fit_result.is_optimal() else self.proven_depth_
        if not trees:
            raise TimeoutError(f"STreeD found no tree in {self.seconds:g} s. Allow it more time.")
        self.tree_ = min(
            trees, key=lambda tree: mean_squared_error(target, tree.predict(sides, **continuous))
        )
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        sides, continuous = self._inputs(X)
        return self.mean_ + self.scale_ * self.tree_.predict(sides, **continuous)

    def _inputs(self, X: np.ndarray) -> tuple[np.ndarray, dict]:
        sides = np.column_stack([X[:, column] > threshold for column, threshold in self.splits_])
        return sides.astype(np.intc), {"continuous_columns": X} if self.linear else {}

    def _solver(self, depth: int, seconds: float, n_rows: int) -> Any:
        from pystreed import STreeDPiecewiseLinearRegressor, STreeDRegressor

        settings = {
            "max_depth": depth,
            "time_limit": seconds,
            "min_leaf_node_size": int(np.ceil(0.04 * n_rows)),
            "cost_complexity": 0.0,
        }
        if self.linear:
            return STreeDPiecewiseLinearRegressor(ridge_penalty=1e-3, **settings)
        return STreeDRegressor(**settings)
