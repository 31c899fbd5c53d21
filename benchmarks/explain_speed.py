"""Time and error of `explain`, against LightGBM's `pred_contrib` and shap's permutation explainer."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.datasets import load
from benchmarks.measure import warm_up
from benchmarks.options import parse_options
from benchmarks.peers import ReferenceLightGBM
from benchmarks.report import Target, publish
from benchmarks.splits import split
from nidt import NIDTRegressor
from nidt.model.fitted import in_chunks
from nidt.shapley import explainer_of

TABLES = [
    "insurance",
    "warfarin",
    "california-housing",
    "bike-sharing",
    "kin8nm",
    "airfoil",
    "concrete",
    "computers",
]
TIMED_ROWS, CORRECTED_ROWS, CHECKED_ROWS, REFERENCE_PATHS = 10_000, 1_000, 16, 4_000
# Background rows and pairs of permutations, the cheapest first.
SHAP_EFFORTS = [(25, 1), (100, 1), (100, 2), (400, 1), (400, 2), (1600, 1), (1600, 2), (1600, 4)]


def timed(call: Callable[[], Any]) -> tuple[Any, float]:
    start = time.process_time()
    return call(), time.process_time() - start


def explained(model: Any, X: pd.DataFrame) -> np.ndarray:
    explainer_of.cache_clear()  # so that each timing includes the set-up
    return model.explain(X).contributions[:, :, 0]


def score_of(model: Any) -> Callable[[np.ndarray], np.ndarray]:
    """On encoded rows, so that shap pays for no reading of tables."""
    return lambda values: in_chunks(lambda rows: model.model_.unguarded_scores(rows)[1][:, 0], values)


def reference_values(model: Any, rows: np.ndarray, training: np.ndarray) -> np.ndarray:
    """Shapley values against the real training rows, from so many permutations that they are near exact."""
    rng, n_columns, values = np.random.default_rng(0), rows.shape[1], []
    for row in rows:
        starts = training[np.resize(rng.permutation(len(training)), REFERENCE_PATHS // 2)]
        step = np.argsort(rng.random(starts.shape), axis=1)
        starts, step = np.vstack([starts, starts]), np.vstack([step, n_columns - 1 - step])
        scores = [score_of(model)(np.where(step < count, row, starts)) for count in range(n_columns + 1)]
        values.append(np.take_along_axis(np.diff(scores, axis=0).T, step, axis=1).mean(axis=0))
    return np.array(values)


def measure(X_train: pd.DataFrame, X_test: pd.DataFrame, y_train: pd.Series, seed: int) -> dict[str, float]:
    import shap

    page = NIDTRegressor(max_correction=0, random_state=seed).fit(X_train, y_train)
    corrected = NIDTRegressor(max_correction=None, network=page.network_).fit(X_train, y_train)
    many, few = X_test.sample(TIMED_ROWS, replace=True, random_state=seed), X_test[:CHECKED_ROWS]
    training, rows = page.model_.encode(X_train), page.model_.encode(few)
    truths = {model: reference_values(model, rows, training) for model in (page, corrected)}

    def error(values: np.ndarray, model: Any) -> float:
        return float(np.sqrt(np.mean((values - truths[model]) ** 2)) / score_of(model)(training).std())

    peer = ReferenceLightGBM(seed).fit(X_train, y_train)
    figures = {
        "page s": timed(lambda: explained(page, many))[1],
        # Its time is in proportion to the rows, and for all of them it would take minutes.
        "LightGBM s": 10 * timed(lambda: peer.predict(many[: TIMED_ROWS // 10], pred_contrib=True))[1],
        "page error": error(explained(page, few), page),
        "corrected ms": 1e3 * timed(lambda: explained(corrected, many[:CORRECTED_ROWS]))[1] / CORRECTED_ROWS,
        "corrected error": error(explained(corrected, few), corrected),
    }
    for size, pairs in SHAP_EFFORTS:
        masker = shap.maskers.Independent(training, max_samples=size)
        explainer = shap.PermutationExplainer(score_of(corrected), masker, seed=seed)
        options = {"max_evals": pairs * (2 * rows.shape[1] + 1), "silent": True}
        explainer(rows[:1], **options)  # it compiles on first use
        found, seconds = timed(lambda: explainer(rows, **options))  # noqa: B023
        figures |= {"shap ms": 1e3 * seconds / len(rows), "shap error": error(found.values, corrected)}
        if figures["shap error"] <= figures["corrected error"]:
            break
    return figures


def main() -> None:
    options, records = parse_options("explain_speed", __doc__, TABLES, splits=1), []
    warm_up(NIDTRegressor())
    warm_up(ReferenceLightGBM())
    with threadpool_limits(1):
        for table in options.tables:
            X, y = load(table, options.folder)
            for seed in range(options.splits):
                X_train, X_test, y_train, _ = split(X, y, seed)
                records.append({"table": table} | measure(X_train, X_test, y_train, seed))
    results = pd.DataFrame(records)
    summary = results.groupby("table", sort=False).mean()
    claims = {
        "Without a correction: LightGBM's time over ours": summary["LightGBM s"] / summary["page s"],
        "With one: shap's time at our error, over ours": summary["shap ms"] / summary["corrected ms"],
    }
    targets = [
        Target(claim, ratios, TABLES, kind, at_least=10)
        for claim, ratios in claims.items()
        for kind in ("geometric mean", "lowest")
    ]
    publish(results, summary, targets, ["lightgbm", "shap"], options)


if __name__ == "__main__":
    main()
