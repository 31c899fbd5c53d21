"""A banded tariff's deviance and size, against a GLM on customary bands and an EBM, on claim frequency."""

import time
from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from sklearn.metrics import mean_poisson_deviance
from threadpoolctl import threadpool_limits

from benchmarks.claims import DEVIANCE, TABLE, customary_bands
from benchmarks.datasets import load
from benchmarks.measure import warm_up
from benchmarks.options import parse_options
from benchmarks.report import Target, publish
from benchmarks.splits import split
from nidt import NIDTRegressor

DEFAULT, LARGE = "nidt", "nidt, 32 leaves"


def tariff(X: pd.DataFrame, y: pd.Series, exposure: pd.Series, seed: int, **size: int) -> tuple:
    """Each of these returns a function that predicts rates, and a count of fitted numbers."""
    model = NIDTRegressor(loss="poisson", shape="bands", max_correction=0, random_state=seed, **size)
    return model.fit(X, y, exposure=exposure).predict, model.rules().n_numbers


def glm(X: pd.DataFrame, y: pd.Series, exposure: pd.Series, seed: int) -> tuple:
    from glum import GeneralizedLinearRegressor

    def design(X: pd.DataFrame) -> pd.DataFrame:
        return customary_bands(X).astype(
            {name: "category" for name in X if name not in ("BonusMalus", "Density")}
        )

    model = GeneralizedLinearRegressor(family="poisson", alpha=0, drop_first=True)
    model.fit(design(X), y / exposure, sample_weight=exposure)
    return lambda X: model.predict(design(X)), 1 + len(model.coef_)


def ebm(X: pd.DataFrame, y: pd.Series, exposure: pd.Series, seed: int) -> tuple:
    """The library's defaults, but one bag in place of 14. It counts the distinct scores in its tables."""
    from interpret.glassbox import ExplainableBoostingRegressor

    model = ExplainableBoostingRegressor(
        objective="poisson_deviance", outer_bags=1, n_jobs=1, random_state=seed
    )
    model.fit(X, y / exposure, sample_weight=exposure)
    return model.predict, 1 + sum(np.count_nonzero(np.unique(scores)) for scores in model.term_scores_)


def measure(X: pd.DataFrame, y: pd.Series, seed: int) -> Iterator[dict]:
    X_train, X_test, y_train, y_test = split(X.drop(columns="Exposure"), y, seed)
    exposure, test_exposure = X["Exposure"][X_train.index], X["Exposure"][X_test.index]
    fits = {DEFAULT: tariff, LARGE: partial(tariff, max_leaves=32, max_numbers=300), "glum": glm, "EBM": ebm}
    for name, fit in fits.items():
        start = time.process_time()
        predict, n_numbers = fit(X_train, y_train, exposure, seed)
        row = {"seed": seed, "model": name, "numbers": n_numbers, "CPU seconds": time.process_time() - start}
        yield row | {DEVIANCE: 100 * mean_poisson_deviance(y_test, predict(X_test) * test_exposure)}


def main() -> None:
    options = parse_options("tariffs", __doc__, [TABLE])
    X, y = load(TABLE, options.folder)
    warm_up(NIDTRegressor(loss="poisson", shape="bands"))
    with threadpool_limits(1):
        results = pd.DataFrame(row for seed in range(options.splits) for row in measure(X, y, seed))
    means = results.drop(columns="seed").groupby("model", sort=False).mean()
    targets = []
    for name in (DEFAULT, LARGE):
        over_glm, over_ebm = (means.loc[name] / means.loc[peer] for peer in ("glum", "EBM"))
        targets += [
            Target(f"{name}: deviance over the GLM's", over_glm, [DEVIANCE], "mean", at_most=1),
            Target(f"{name}: deviance over EBM's", over_ebm, [DEVIANCE], "mean", at_most=1.003),
            Target(f"{name}: numbers over EBM's", over_ebm, ["numbers"], "mean", at_most=0.1),
        ]
    publish(results, means, targets, ["glum", "interpret-core"], options)


if __name__ == "__main__":
    main()
