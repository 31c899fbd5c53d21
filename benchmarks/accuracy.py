"""Test R2 and fit time of NIDTRegressor's defaults against the reference LightGBM."""

from typing import Any

import pandas as pd
from sklearn.metrics import r2_score

from benchmarks.datasets import EXTRA, PAPER, SMALL_WIDE
from benchmarks.measure import compare, mean_over_splits, score_r2
from benchmarks.options import parse_options
from benchmarks.peers import ReferenceLightGBM
from benchmarks.report import Target, publish
from nidt import NIDTRegressor

MODELS = {
    "nidt": lambda seed: NIDTRegressor(random_state=seed, n_jobs=1),
    "LightGBM": lambda seed: ReferenceLightGBM(random_state=seed),
}


def score_parts(model: Any, X: pd.DataFrame, y: pd.Series) -> dict[str, float]:
    scores = score_r2(model, X, y)
    if isinstance(model, NIDTRegressor):
        scores["r2_formula"] = r2_score(y, model.predict_formula(X))
        scores["r2_network"] = r2_score(y, model.predict_network(X))
    return scores


def main() -> None:
    options = parse_options("accuracy", __doc__, PAPER + EXTRA + SMALL_WIDE)
    results = compare(MODELS, options.tables, options.folder, options.splits, score_parts)

    r2 = mean_over_splits(results, "r2")
    seconds = mean_over_splits(results, "fit_seconds")
    formula_r2 = mean_over_splits(results, "r2_formula")["nidt"]
    network_r2 = mean_over_splits(results, "r2_network")["nidt"]
    summary = r2.add_suffix(" R2").assign(**{"formulas R2": formula_r2, "network R2": network_r2})

    lead = r2["nidt"] - r2["LightGBM"]
    slowdown = seconds["nidt"] / seconds["LightGBM"]
    targets = [
        Target("Paper tables: R2", r2["nidt"], PAPER, "mean", at_least=0.81),
        Target(
            "Paper tables: R2 minus the network's", r2["nidt"] - network_r2, PAPER, "lowest", at_least=-0.005
        ),
        Target("Extra tables: R2 minus LightGBM's", lead, EXTRA, "lowest", at_least=-0.02),
        Target("Small wide tables: R2 minus LightGBM's", lead, SMALL_WIDE, "lowest", at_least=-0.02),
        Target("Paper tables: fit time over LightGBM's", slowdown, PAPER, "geometric mean", at_most=5),
    ]
    publish(results, summary.join(seconds.add_suffix(" s")), targets, ["lightgbm"], options)


if __name__ == "__main__":
    main()
