"""Claim frequency under exposure, against a GLM and LightGBM, with and without a monotone BonusMalus."""

import time
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.linear_model import PoissonRegressor
from sklearn.metrics import mean_poisson_deviance
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from threadpoolctl import threadpool_limits

from benchmarks.datasets import load
from benchmarks.measure import describe_page, warm_up
from benchmarks.options import parse_options
from benchmarks.peers import ReferenceLightGBM
from benchmarks.report import Target, publish
from benchmarks.splits import split
from nidt import Monotone, NIDTRegressor

TABLE, DEVIANCE = "fremtpl2-freq", "deviance x 100"


def customary_bands(X: pd.DataFrame) -> pd.DataFrame:
    """The bands and caps of Noll, Salzmann and Wuthrich (2018), with the area as a category."""
    return X.assign(
        VehPower=X["VehPower"].clip(upper=9),
        VehAge=np.digitize(X["VehAge"], [1, 11]),
        DrivAge=np.digitize(X["DrivAge"], [21, 26, 31, 41, 51, 71]),
        BonusMalus=X["BonusMalus"].clip(upper=150) / 100,
        Density=np.log(X["Density"]),
    )


def customary_glm() -> Pipeline:
    numbers = ("passthrough", ["BonusMalus", "Density"])
    columns = make_column_transformer(numbers, remainder=OneHotEncoder(drop="first"))
    return make_pipeline(
        FunctionTransformer(customary_bands), columns, PoissonRegressor(alpha=1e-9, solver="newton-cholesky")
    )


def measure(X: pd.DataFrame, y: pd.Series, seed: int) -> Iterator[dict]:
    X_train, X_test, y_train, y_test = split(X.drop(columns="Exposure"), y, seed)
    exposure, test_exposure = X["Exposure"][X_train.index], X["Exposure"][X_test.index]
    rate, directions = y_train / exposure, [int(name == "BonusMalus") for name in X_train]

    def ours(*constraints: Monotone) -> NIDTRegressor:
        model = NIDTRegressor(loss="poisson", constraints=list(constraints), random_state=seed)
        return model.fit(X_train, y_train, exposure=exposure)

    def lightgbm(**settings: object) -> ReferenceLightGBM:
        return ReferenceLightGBM(seed, {"objective": "poisson", **settings}).fit(X_train, rate, exposure)

    def deviance(predict: Callable) -> float:
        return 100 * mean_poisson_deviance(y_test, predict(X_test) * test_exposure)

    fits = {
        "GLM": lambda: customary_glm().fit(X_train, rate, poissonregressor__sample_weight=exposure),
        "nidt": ours,
        "LightGBM": lightgbm,
        "nidt, monotone": lambda: ours(Monotone("BonusMalus")),
        "LightGBM, monotone": lambda: lightgbm(monotone_constraints=directions),
    }
    for name, fit in fits.items():
        start = time.perf_counter()
        model = fit()
        row = {"seed": seed, "model": name, "fit_seconds": time.perf_counter() - start}
        yield row | {DEVIANCE: deviance(model.predict)}
        if isinstance(model, NIDTRegressor):
            yield (
                row
                | {"model": f"{name}, page", DEVIANCE: deviance(model.predict_formula)}
                | describe_page(model)
            )


def main() -> None:
    options = parse_options("claims", __doc__, [TABLE])
    X, y = load(TABLE, options.folder)
    for model in (NIDTRegressor(loss="poisson"), ReferenceLightGBM()):
        warm_up(model)
    with threadpool_limits(1):
        results = pd.DataFrame(row for seed in range(options.splits) for row in measure(X, y, seed))
    by_model = results.groupby("model", sort=False)
    means = by_model[[DEVIANCE, "fit_seconds"]].mean()
    gains = means.loc["GLM", DEVIANCE] - means[DEVIANCE]
    ratios, pages = means.loc["nidt, monotone"] / means.loc["LightGBM, monotone"], ["nidt, page"]
    targets = [
        Target(
            "The page's gain over the GLM, as a share of LightGBM's",
            gains / gains["LightGBM"],
            pages,
            "mean",
            at_least=0.8,
        ),
        Target("Lines", by_model["lines"].max(), pages, "highest", at_most=66),
        Target("Monotone: deviance over LightGBM's", ratios, [DEVIANCE], "mean", at_most=1.01),
        Target("Monotone: fit time over LightGBM's", ratios, ["fit_seconds"], "mean", at_most=3),
    ]
    publish(results, means, targets, ["lightgbm"], options)


if __name__ == "__main__":
    main()
