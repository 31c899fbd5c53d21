"""Claim frequency under exposure, monotone in BonusMalus, against monotone LightGBM."""

import time

import numpy as np
import pandas as pd
from sklearn.metrics import mean_poisson_deviance
from threadpoolctl import threadpool_limits

from benchmarks.datasets import load
from benchmarks.measure import warm_up
from benchmarks.options import parse_options
from benchmarks.peers import ReferenceLightGBM
from benchmarks.report import Target, publish
from benchmarks.splits import split
from nidt import Monotone, NIDTRegressor

TABLE = "fremtpl2-freq"


def measure(X: pd.DataFrame, y: pd.Series, seed: int) -> list[dict]:
    X_train, X_test, y_train, y_test = split(X.drop(columns="Exposure"), y, seed)
    exposure, test_exposure = X["Exposure"][X_train.index], X["Exposure"][X_test.index]
    ours = NIDTRegressor(loss="poisson", constraints=[Monotone("BonusMalus")], random_state=seed)
    directions = [int(name == "BonusMalus") for name in X_train]
    peer = ReferenceLightGBM(seed, {"objective": "poisson", "monotone_constraints": directions})
    times = [time.perf_counter()]
    ours.fit(X_train, y_train, exposure=exposure)
    times.append(time.perf_counter())
    peer.fit(X_train, y_train / exposure, exposure)
    ours_seconds, peer_seconds = np.diff([*times, time.perf_counter()])
    runs = [
        ("nidt", ours.predict, ours_seconds),
        ("nidt, formulas alone", ours.predict_formula, ours_seconds),
        ("LightGBM", peer.predict, peer_seconds),
    ]
    return [
        {
            "seed": seed,
            "model": name,
            "deviance x 100": 100 * mean_poisson_deviance(y_test, predict(X_test) * test_exposure),
            "fit_seconds": seconds,
        }
        for name, predict, seconds in runs
    ]


def main() -> None:
    options = parse_options("claims", __doc__, [TABLE], splits=5)
    X, y = load(TABLE, options.folder)
    for model in (NIDTRegressor(loss="poisson"), ReferenceLightGBM()):
        warm_up(model)
    with threadpool_limits(1):
        results = pd.DataFrame(row for seed in range(options.splits) for row in measure(X, y, seed))
    means = results.drop(columns="seed").groupby("model", sort=False).mean()
    ratios = means.loc["nidt"] / means.loc["LightGBM"]
    targets = [
        Target("Deviance over LightGBM's", ratios, ["deviance x 100"], "mean", at_most=1.01),
        Target("Fit time over LightGBM's", ratios, ["fit_seconds"], "mean", at_most=5),
    ]
    publish(results, means, targets, ["lightgbm"], options)


if __name__ == "__main__":
    main()
