"""Other libraries behind scikit-learn's `fit` and `predict`, each on one thread and fed raw tables.

Encoding a table is part of a peer's fit, as it is part of ours. Each peer is imported on use, so a benchmark
needs only its own peers installed.
"""

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.compose import TransformedTargetRegressor, make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.model_selection import train_test_split
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.validation import validate_data


class ReferenceLightGBM(RegressorMixin, BaseEstimator):
    """Up to 2,000 trees of 31 leaves, stopped early on a tenth of the rows, with native categories."""

    def __init__(self, random_state: int = 0, settings: dict | None = None) -> None:
        self.random_state, self.settings = random_state, settings

    def fit(
        self, X: pd.DataFrame, y: pd.Series, sample_weight: pd.Series | None = None
    ) -> "ReferenceLightGBM":
        import lightgbm

        X = _text_as_categories(X)
        weight = np.ones(len(X)) if sample_weight is None else sample_weight
        X_fit, X_stop, y_fit, y_stop, weight_fit, weight_stop = train_test_split(
            X, y, weight, test_size=0.1, random_state=self.random_state
        )
        if sample_weight is None:  # LightGBM is faster without weights
            weight_fit = weight_stop = None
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
            lightgbm.Dataset(X_fit, y_fit, weight=weight_fit),
            num_boost_round=2000,
            valid_sets=[lightgbm.Dataset(X_stop, y_stop, weight=weight_stop)],
        )
        return self

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        # The booster remembers the training categories and recodes these to match.
        return np.asarray(self.booster_.predict(_text_as_categories(X), num_threads=1))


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


def claritree_greedy(depth: int) -> Pipeline:
    """CLARITree's greedy tree, with the penalties and 20 quantile thresholds of its own quick start."""
    return _on_numeric_matrix(_Greedy(depth))


class _Greedy(RegressorMixin, BaseEstimator):
    def __init__(self, depth: int) -> None:
        self.depth = depth

    def fit(self, X: np.ndarray, y: np.ndarray) -> "_Greedy":
        from clari_tree import Greedy

        self.tree_ = Greedy(depth=self.depth, lambda_=0.001, kappa=0.001, n_thresholds=20, verbose=False)
        self.tree_.fit(X, y)
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.tree_.predict(X)


def linear_tree(depth: int) -> Pipeline:
    """linear-tree with ridge leaves and its default 25 bins.

    Its default of a tenth of the rows in each leaf would rule out a full tree, so a leaf needs 1% here.
    """
    from lineartree import LinearTreeRegressor

    class CurrentLinearTree(LinearTreeRegressor):
        """linear-tree 0.3.5 calls a private method that scikit-learn has since made a function."""

        def _validate_data(self, *arrays, force_all_finite=True, **checks):
            return validate_data(self, *arrays, ensure_all_finite=force_all_finite, **checks)

    return _on_numeric_matrix(CurrentLinearTree(Ridge(), max_depth=depth, min_samples_leaf=0.01, n_jobs=1))


def _on_numeric_matrix(peer: BaseEstimator) -> Pipeline:
    """Give a peer that takes only numbers standardised columns, median-filled gaps and 0/1 dummies.

    The target is standardised too: linear-tree rounds its losses, and never splits on a tiny target.
    """
    encoder = make_column_transformer(
        (
            make_pipeline(SimpleImputer(strategy="median"), StandardScaler()),
            make_column_selector(dtype_include="number"),
        ),
        remainder=OneHotEncoder(drop="first", handle_unknown="ignore", sparse_output=False),
    )
    return make_pipeline(encoder, TransformedTargetRegressor(peer, transformer=StandardScaler()))
