"""Test R2 and speed of NIDTRegressor's defaults, and of its page alone, against the reference LightGBM."""

import time
from typing import Any

import pandas as pd
from sklearn.metrics import r2_score

from benchmarks.datasets import EXTRA, PAPER, SMALL_WIDE, UNSEEN
from benchmarks.measure import compare, describe_page, mean_over_splits, score_r2
from benchmarks.options import parse_options
from benchmarks.peers import ReferenceLightGBM
from benchmarks.report import Target, publish
from nidt import NIDTRegressor

TIMED_ROWS = 20_000
MODELS = {
    "nidt": lambda seed: NIDTRegressor(random_state=seed, n_jobs=1),
    "LightGBM": lambda seed: ReferenceLightGBM(random_state=seed),
}


def score_parts(model: Any, X: pd.DataFrame, y: pd.Series) -> dict[str, float]:
    scores, batch = score_r2(model, X, y), X.sample(TIMED_ROWS, replace=True, random_state=0)
    start = time.perf_counter()
    getattr(model, "predict_formula", model.predict)(batch)
    scores["predict_seconds"] = time.perf_counter() - start
    if isinstance(model, NIDTRegressor):
        scores["r2_page"] = r2_score(y, model.predict_formula(X))
        scores["r2_network"] = r2_score(y, model.predict_network(X))
        scores |= describe_page(model)
    return scores


def main() -> None:
    options = parse_options("accuracy", __doc__, PAPER + EXTRA + SMALL_WIDE + UNSEEN)
    results = compare(MODELS, options.tables, options.folder, options.splits, score_parts)

    r2, seconds, predicting = (
        mean_over_splits(results, name) for name in ("r2", "fit_seconds", "predict_seconds")
    )
    ours = results[results["model"] == "nidt"].groupby("table", sort=False)
    page, largest = ours["r2_page"].mean(), ours[["numbers", "lines", "width"]].max()
    summary = pd.DataFrame(
        {
            "page R2": page,
            "whole R2": r2["nidt"],
            "network R2": ours["r2_network"].mean(),
            "LightGBM R2": r2["LightGBM"],
            "corrected fits": ours["corrected"].sum().map("{:.0f}".format),
            "most numbers": largest["numbers"].map("{:.0f}".format),
            "most lines": largest["lines"].map("{:.0f}".format),
        }
    ).join(seconds.add_suffix(" s"))

    lead, page_lead = r2["nidt"] - r2["LightGBM"], page - r2["LightGBM"]
    slowdown, speedup = seconds["nidt"] / seconds["LightGBM"], predicting["LightGBM"] / predicting["nidt"]
    targets = [
        Target("Paper tables: the page's R2 minus LightGBM's", page_lead, PAPER, "mean", at_least=0),
        Target("Extra tables: the page's R2 minus LightGBM's", page_lead, EXTRA, "mean", at_least=-0.01),
        Target("Unseen tables: the page's R2 minus LightGBM's", page_lead, UNSEEN, "mean", at_least=-0.01),
        Target("The page's R2 on bike-sharing", page, ["bike-sharing"], "mean", at_least=0.93),
        Target("Paper tables: R2 minus LightGBM's", lead, PAPER, "mean", at_least=0.03),
        Target("Extra tables: R2 minus LightGBM's", lead, EXTRA, "lowest", at_least=-0.02),
        Target("Small wide tables: R2 minus LightGBM's", lead, SMALL_WIDE, "lowest", at_least=-0.02),
        Target("Paper and extra tables: lines", largest["lines"], PAPER + EXTRA, "highest", at_most=66),
        Target(
            "Paper and extra tables: characters in a line",
            largest["width"],
            PAPER + EXTRA,
            "highest",
            at_most=100,
        ),
        Target("Paper tables: fit time over LightGBM's", slowdown, PAPER, "geometric mean", at_most=3),
        Target(
            "Paper tables: LightGBM's time to predict over the page's",
            speedup,
            PAPER,
            "geometric mean",
            at_least=20,
        ),
    ]
    publish(results, summary, targets, ["lightgbm"], options)


if __name__ == "__main__":
    main()
