"""Other libraries behind scikit-learn's `fit` and `predict`, each on one thread and fed raw tables.

Encoding a table is part of a peer's fit, as it is part of ours. Each peer is imported on use, so a benchmark
needs only its own peers installed.

`count_numbers` is what it takes to write a fitted peer down: each threshold once, each
coefficient that is not zero, and an intercept for each leaf or rule.
"""

import re

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.compose import TransformedTargetRegressor, make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.validation import validate_data

from benchmarks.splits import split_rows


class ReferenceLightGBM(RegressorMixin, BaseEstimator):
    """Up to 2,000 trees of 31 leaves, stopped early on a tenth of the rows, with native categories."""

    def __init__(self, random_state: int = 0, settings: dict | None = None) -> None:
        self.random_state, self.settings = random_state, settings

    def fit(
        self, X: pd.DataFrame, y: pd.Series, sample_weight: pd.Series | None = None
    ) -> "ReferenceLightGBM":
        import lightgbm

        X = _text_as_categories(X)
        fit_rows, stop_rows = split_rows(X, self.random_state, test_size=0.1)

        def dataset(rows: np.ndarray) -> lightgbm.Dataset:
            weight = None if sample_weight is None else np.asarray(sample_weight)[rows]
            return lightgbm.Dataset(X.iloc[rows], np.asarray(y)[rows], weight=weight)

        self.booster_ = lightgbm.train(
            {
                "objective": "regression",
                "learning_rate": 0.04,
                "num_leaves": 31,
                "min_data_in_leaf": 10,
                "bagging_fraction": 0.8,
                "bagging_freq": 1,  # at its default of 0, LightGBM ignores bagging_fraction
                "feature_fraction": 0.7,
                "early_stopping_round": 100,
                "seed": self.random_state,
                "num_threads": 1,
                "verbosity": -1,
                **(self.settings or {}),
            },
            dataset(fit_rows),
            num_boost_round=2000,
            valid_sets=[dataset(stop_rows)],
        )
        return self

    def predict(self, X: pd.DataFrame, **options: bool) -> np.ndarray:
        # The booster remembers the training categories and recodes these to match.
        return np.asarray(self.booster_.predict(_text_as_categories(X), num_threads=1, **options))

    def count_numbers(self) -> int:
        """A split on categories counts as one."""
        return sum(2 * tree["num_leaves"] - 1 for tree in self.booster_.dump_model()["tree_info"])


class ReferenceLightGBMClassifier(ClassifierMixin, BaseEstimator):
    def __init__(self, random_state: int = 0) -> None:
        self.random_state = random_state

    def fit(self, X: pd.DataFrame, y: pd.Series) -> "ReferenceLightGBMClassifier":
        self.classes_, codes = np.unique(y, return_inverse=True)
        many = {"objective": "multiclass", "num_class": len(self.classes_)}
        self.model_ = ReferenceLightGBM(
            self.random_state, many if len(self.classes_) > 2 else {"objective": "binary"}
        )
        self.model_.fit(X, codes)
        return self

    def predict_proba(self, X: pd.DataFrame) -> np.ndarray:
        prediction = self.model_.predict(X)
        return prediction if prediction.ndim == 2 else np.column_stack([1 - prediction, prediction])


class FairLightGBM(ClassifierMixin, BaseEstimator):
    """fairlearn's ExponentiatedGradient around a default LightGBM. Its decisions are randomised."""

    def __init__(self, column: str, gap: float, random_state: int = 0) -> None:
        self.column, self.gap, self.random_state = column, gap, random_state

    def fit(self, X: pd.DataFrame, y: pd.Series) -> "FairLightGBM":
        from fairlearn.reductions import DemographicParity, ExponentiatedGradient
        from lightgbm import LGBMClassifier

        self.classes_, codes = np.unique(y, return_inverse=True)
        # Its bound is on each group against the whole, which the smaller group reaches first.
        bound = self.gap * X[self.column].value_counts(normalize=True).max()
        base = LGBMClassifier(n_jobs=1, verbosity=-1, random_state=self.random_state)
        self.model_ = ExponentiatedGradient(base, DemographicParity(difference_bound=bound))
        self.model_.fit(
            _text_as_categories(X.drop(columns=self.column)), codes, sensitive_features=X[self.column]
        )
        return self

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        features = _text_as_categories(X.drop(columns=self.column))
        return self.classes_[self.model_.predict(features, random_state=self.random_state).astype(int)]


def _text_as_categories(X: pd.DataFrame) -> pd.DataFrame:
    """Also number the columns, since LightGBM refuses some characters in names."""
    text_columns = X.select_dtypes(exclude="number").columns
    return X.astype(dict.fromkeys(text_columns, "category")).set_axis(range(X.shape[1]), axis="columns")


class ReducedEBM(RegressorMixin, BaseEstimator):
    """One bag, 10 interactions and 1,500 rounds. The library's defaults are more accurate and far slower."""

    def __init__(self, random_state: int = 0) -> None:
        self.random_state = random_state

    def fit(self, X: pd.DataFrame, y: pd.Series) -> "ReducedEBM":
        from interpret.glassbox import ExplainableBoostingRegressor

        self.model_ = ExplainableBoostingRegressor(
            outer_bags=1, interactions=10, max_rounds=1500, n_jobs=1, random_state=self.random_state
        ).fit(X, y)
        return self

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        return self.model_.predict(X)

    def count_numbers(self) -> int:
        """A lower bound: the distinct scores of each lookup table, without the edges of its bins."""
        return 1 + sum(np.count_nonzero(np.unique(scores)) for scores in self.model_.term_scores_)


def cubist(random_state: int = 0) -> Pipeline:
    """Cubist's defaults: one set of up to 500 rules."""
    return _on_numeric_matrix(_Cubist(random_state))


class _Cubist(RegressorMixin, BaseEstimator):
    def __init__(self, random_state: int) -> None:
        self.random_state = random_state

    def fit(self, X: np.ndarray, y: np.ndarray) -> "_Cubist":
        from cubist import Cubist

        self.model_ = Cubist(random_state=self.random_state).fit(pd.DataFrame(X).add_prefix("x"), y)
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.model_.predict(pd.DataFrame(X).add_prefix("x"))

    def count_numbers(self) -> int:
        """A threshold that several rules share counts once, as a tree's split does."""
        text = self.model_.model_
        return len(set(re.findall(r'att="\w+" cut="[^"]*"', text))) + text.count('coeff="')


def pilot() -> Pipeline:
    """PILOT's defaults, which grow the tree until its information criterion stops it."""
    return _on_numeric_matrix(_Pilot())


class _Pilot(RegressorMixin, BaseEstimator):
    def fit(self, X: np.ndarray, y: np.ndarray) -> "_Pilot":
        from pilot import PILOT

        self.tree_ = PILOT().train(X, y)
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.tree_.predict(X)

    def count_numbers(self) -> int:
        """MonotonePart count at the node that adds them. A path's intercepts add up to one, at its leaf."""
        by_type = {"con": 1, "lin": 1, "pcon": 1, "blin": 3, "plin": 3}
        return sum(by_type[kind] for kind in self.tree_.tree_summary()["node_type"])


def count_numbers(peer: BaseEstimator) -> int:
    return (peer[-1].regressor_ if isinstance(peer, Pipeline) else peer).count_numbers()


def claritree_greedy(depth: int) -> Pipeline:
    """CLARITree's greedy tree, with the penalties and 20 quantile thresholds of its own quick start."""
    return _on_numeric_matrix(_ClariTree(depth, lookahead=False))


def claritree_lookahead(depth: int) -> Pipeline:
    """CLARITree's own search, which completes a greedy tree below every candidate split."""
    return _on_numeric_matrix(_ClariTree(depth, lookahead=True))


class _ClariTree(RegressorMixin, BaseEstimator):
    def __init__(self, depth: int, lookahead: bool) -> None:
        self.depth, self.lookahead = depth, lookahead

    def fit(self, X: np.ndarray, y: np.ndarray) -> "_ClariTree":
        from clari_tree import CLARITree, Greedy

        search = CLARITree if self.lookahead else Greedy
        self.tree_ = search(depth=self.depth, lambda_=0.001, kappa=0.001, n_thresholds=20, verbose=False)
        self.tree_.fit(X, y)
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.tree_.predict(X)

    def count_numbers(self) -> int:
        slopes = re.findall(r"([\d.]+)\*x_", self.tree_.print_tree())
        return 2 * self.tree_.n_leaves() - 1 + sum(float(slope) != 0 for slope in slopes)


def linear_tree(depth: int) -> Pipeline:
    """linear-tree with ridge leaves and its default 25 bins.

    Its default of a tenth of the rows in each leaf would rule out a full tree, so a leaf needs 1% here.
    """
    from lineartree import LinearTreeRegressor

    class CurrentLinearTree(LinearTreeRegressor):
        """linear-tree 0.3.5 calls a private method that scikit-learn has since made a function."""

        def _validate_data(self, *arrays, force_all_finite=True, **checks):
            return validate_data(self, *arrays, ensure_all_finite=force_all_finite, **checks)

        def count_numbers(self) -> int:
            leaves = [leaf["models"] for leaf in self.summary(only_leaves=True).values()]
            return 2 * len(leaves) - 1 + sum(np.count_nonzero(leaf.coef_) for leaf in leaves)

    return _on_numeric_matrix(CurrentLinearTree(Ridge(), max_depth=depth, min_samples_leaf=0.01, n_jobs=1))


def _on_numeric_matrix(peer: BaseEstimator) -> Pipeline:
    """Give a peer standardised columns, median-filled gaps and 0/1 dummies.

    The target is standardised too: linear-tree and Cubist round, and so underfit a tiny target.
    """
    encoder = make_column_transformer(
        (
            make_pipeline(SimpleImputer(strategy="median"), StandardScaler()),
            make_column_selector(dtype_include="number"),
        ),
        remainder=OneHotEncoder(drop="first", handle_unknown="ignore", sparse_output=False),
    )
    return make_pipeline(encoder, TransformedTargetRegressor(peer, transformer=StandardScaler()))
