"""Random splits that keep rows with equal features on one side, so that no model can remember a test row."""

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split


def split(X: pd.DataFrame, y: pd.Series, seed: int, test_size: float = 0.2) -> list:
    """Return X_train, X_test, y_train, y_test."""
    train, test = split_rows(X, seed, test_size)
    return [X.iloc[train], X.iloc[test], y.iloc[train], y.iloc[test]]


def split_rows(X: pd.DataFrame, seed: int, test_size: float = 0.2) -> tuple[np.ndarray, np.ndarray]:
    """Positions, in shuffled order. Where no row repeats, they are those of `train_test_split`."""
    group = equal_rows(X)
    train, test = train_test_split(np.arange(group.max() + 1), test_size=test_size, random_state=seed)
    place = np.argsort(np.concatenate([train, test]))[group]
    order, n_train = np.argsort(place, kind="stable"), np.count_nonzero(place < len(train))
    return order[:n_train], order[n_train:]


def equal_rows(X: pd.DataFrame | np.ndarray) -> np.ndarray:
    """A number for each row, shared by rows that are equal."""
    return pd.factorize(pd.util.hash_pandas_object(pd.DataFrame(X), index=False))[0]
