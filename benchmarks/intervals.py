"""Coverage and width of 90% intervals straight after fit, against constant-width conformal intervals.

The constant width comes from the same model and the same validation rows, which are passed as `X_val`.
"""

import math

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from benchmarks.datasets import PAPER
from benchmarks.measure import compare, mean_over_splits
from benchmarks.options import parse_options
from benchmarks.report import Target, publish
from benchmarks.splits import split
from nidt import NIDTRegressor

LEVEL = 0.9


class BothWidths(BaseEstimator):
    def __init__(self, random_state: int) -> None:
        self.random_state = random_state

    def fit(self, X: pd.DataFrame, y: pd.Series) -> "BothWidths":
        X_fit, X_val, y_fit, y_val = split(X, y, self.random_state, test_size=0.1)
        self.paired_ = NIDTRegressor(random_state=self.random_state).fit(
            X_fit, y_fit, X_val=X_val, y_val=y_val
        )
        errors = np.sort(np.abs(y_val - self.paired_.predict(X_val)))
        self.constant_ = errors[math.ceil(LEVEL * (len(errors) + 1)) - 1]
        self.default_ = NIDTRegressor(random_state=self.random_state).fit(X, y)
        return self


def score(model: BothWidths, X: pd.DataFrame, y: pd.Series) -> dict[str, float]:
    default, paired = (each.predict_interval(X, LEVEL) for each in (model.default_, model.paired_))
    return {
        "coverage": y.between(*default.T).mean(),
        "paired coverage": y.between(*paired.T).mean(),
        "constant coverage": (np.abs(y - model.paired_.predict(X)) <= model.constant_).mean(),
        "width over constant": np.ptp(paired, axis=1).mean() / (2 * model.constant_),
    }


def main() -> None:
    options = parse_options("intervals", __doc__, PAPER, splits=5)
    results = compare({"nidt": BothWidths}, options.tables, options.folder, options.splits, score)
    results = results.drop(columns="fit_seconds")
    summary = pd.DataFrame({name: mean_over_splits(results, name)["nidt"] for name in results.columns[3:]})
    targets = [
        Target("Coverage of a default fit", summary["coverage"], PAPER, "lowest", at_least=0.88),
        Target("Coverage of a default fit", summary["coverage"], PAPER, "highest", at_most=0.93),
        Target("Width over the constant width", summary["width over constant"], PAPER, "mean", at_most=1),
    ]
    publish(results, summary, targets, [], options)


if __name__ == "__main__":
    main()
