"""Fit models on the same splits and one thread, and record their scores and fit times."""

import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.base import is_classifier
from sklearn.metrics import r2_score
from threadpoolctl import threadpool_limits

from benchmarks.datasets import load, make_small_wide
from benchmarks.splits import split

ModelFactory = Callable[[int], Any]  # seed -> unfitted model
Scorer = Callable[[Any, pd.DataFrame, pd.Series], dict[str, float]]


def score_r2(model: Any, X: pd.DataFrame, y: pd.Series) -> dict[str, float]:
    return {"r2": r2_score(y, model.predict(X))}


def describe_page(model: Any) -> dict[str, float]:
    rules = model.rules()
    lines = str(rules).splitlines()
    return {
        "numbers": rules.n_numbers,
        "lines": len(lines),
        "width": max(map(len, lines)),
        "corrected": float(model.has_correction_),
    }


def warm_up(model: Any) -> None:
    """Pay for imports and compilation on a table with every kind of column, before anything is timed."""
    if getattr(model, "constraints", None):  # they name another table's columns
        model.set_params(constraints=None)
    X, y = make_small_wide(n_rows=200, n_text=1, n_numeric=4)
    model.fit(X, y > y.median() if is_classifier(model) else y)


def timed_fit(model: Any, X: pd.DataFrame, y: pd.Series) -> float:
    """Fit the model and return the wall-clock seconds that it took."""
    start = time.perf_counter()
    model.fit(X, y)
    return time.perf_counter() - start


def compare(
    models: Mapping[str, ModelFactory],
    tables: Sequence[str],
    folder: Path,
    n_splits: int,
    score: Scorer = score_r2,
    *,
    warm: bool = True,
) -> pd.DataFrame:
    """Return one row for each table, split and model, with its test scores and `fit_seconds`."""
    for make_model in models.values() if warm else ():
        warm_up(make_model(0))
    rows = []
    # The limit reaches only libraries that are already loaded, so it comes after the warm-up.
    with threadpool_limits(1):
        for table in tables:
            X, y = load(table, folder)
            for seed in range(n_splits):
                X_train, X_test, y_train, y_test = split(X, y, seed)
                for name, make_model in models.items():
                    print(f"{table}, split {seed}: {name}", file=sys.stderr)
                    model = make_model(seed)
                    seconds = timed_fit(model, X_train, y_train)
                    scores = score(model, X_test, y_test)
                    rows.append(
                        {"table": table, "seed": seed, "model": name, **scores, "fit_seconds": seconds}
                    )
    return pd.DataFrame(rows)


def mean_over_splits(results: pd.DataFrame, figure: str) -> pd.DataFrame:
    """Return one figure with a row for each table and a column for each model; a failed score stays NaN."""
    by_cell = results.groupby(["table", "model"], sort=False)[figure]
    return by_cell.agg(lambda splits: splits.mean(skipna=False)).unstack("model", sort=False)
