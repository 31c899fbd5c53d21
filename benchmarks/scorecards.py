"""A scorecard's AUC and length against optbinning's, with the same monotone columns."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score

from benchmarks.datasets import UNSEEN_CLASSIFICATION
from benchmarks.measure import compare, mean_over_splits
from benchmarks.options import parse_options
from benchmarks.report import Target, publish
from nidt import Monotone, NIDTClassifier

# Whether the probability of the label that sorts last rises with the column.
RISES = {
    "education-num": True,
    "capital-gain": True,
    "hours-per-week": True,
    "duration": False,
    "installment_commitment": False,
    "lsat": True,
    "ugpa": True,
    "zgpa": True,
    "Income": True,
    "Seniority": True,
    "number_customer_service_calls": True,
    "pirat": True,
    "lvrat": True,
}
TABLES = ["adult", "german-credit", "law-school"]


class OurCard(ClassifierMixin, BaseEstimator):
    def __init__(self, random_state: int = 0) -> None:
        self.random_state = random_state

    def fit(self, X: pd.DataFrame, y: pd.Series) -> "OurCard":
        self.card_ = (
            NIDTClassifier(
                shape="bands",
                max_correction=0,
                positive_class=max(y),
                constraints=[Monotone(name, RISES[name]) for name in X if name in RISES],
                random_state=self.random_state,
            )
            .fit(X, y)
            .scorecard()
        )
        return self

    def probability(self, X: pd.DataFrame) -> np.ndarray:
        return self.card_.predict_proba(X)[:, 1]

    def count_rows(self) -> int:
        """Bands, groups of levels and leaves that hold training rows."""
        model = self.card_.model_
        *by_curve, by_leaf = (figures[:, 0] > 0 for figures in model.experience)
        groups = (
            np.unique(curve.entry[has_rows])
            for curve, has_rows in zip(model.page.curves, by_curve, strict=True)
        )
        return sum(map(len, groups)) + (len(by_leaf) if len(by_leaf) > 1 else 0)


class OptbinningCard(ClassifierMixin, BaseEstimator):
    """Its default binning of every column, and a logistic regression on the weights of evidence."""

    def __init__(self, random_state: int = 0) -> None:
        self.random_state = random_state

    def fit(self, X: pd.DataFrame, y: pd.Series) -> "OptbinningCard":
        from optbinning import BinningProcess, Scorecard

        labels = [name for name in X if not pd.api.types.is_numeric_dtype(X[name])]
        trends = {
            name: {"monotonic_trend": "ascending" if RISES[name] else "descending"}
            for name in X
            if name in RISES
        }
        binning = BinningProcess(list(X), categorical_variables=labels, binning_fit_params=trends)
        self.card_ = Scorecard(binning, LogisticRegression(max_iter=1000)).fit(
            _as_objects(X), (y == max(y)).astype(int), metric_missing="empirical"
        )
        return self

    def probability(self, X: pd.DataFrame) -> np.ndarray:
        return self.card_.predict_proba(_as_objects(X))[:, 1]

    def count_rows(self) -> int:
        """Bins that hold training rows, of the columns that have more than one."""
        bins = self.card_.table("detailed").query("Count > 0").groupby("Variable").size()
        return int(bins[bins > 1].sum())


def _as_objects(X: pd.DataFrame) -> pd.DataFrame:
    return X.astype({name: object for name in X if not pd.api.types.is_numeric_dtype(X[name])})


def score(model: Any, X: pd.DataFrame, y: pd.Series) -> dict[str, float]:
    probability, is_positive = model.probability(X), y == max(y)
    return {
        "AUC": roc_auc_score(is_positive, probability),
        "log loss": log_loss(is_positive, probability),
        "table rows": model.count_rows(),
    }


def main() -> None:
    options = parse_options("scorecards", __doc__, TABLES + UNSEEN_CLASSIFICATION, splits=5)
    models = {"nidt": OurCard, "optbinning": OptbinningCard}
    results = compare(models, options.tables, options.folder, options.splits, score)
    figures = {
        name: mean_over_splits(results, name) for name in ("AUC", "log loss", "table rows", "fit_seconds")
    }
    leads = {name: each["nidt"] - each["optbinning"] for name, each in figures.items()}
    targets = [
        target
        for name, tables in (("Named tables", TABLES), ("Unseen tables", UNSEEN_CLASSIFICATION))
        for target in (
            Target(f"{name}: AUC minus optbinning's", leads["AUC"], tables, "lowest", at_least=0),
            Target(
                f"{name}: table rows minus optbinning's", leads["table rows"], tables, "highest", at_most=0
            ),
        )
    ]
    summary = pd.concat([each.add_suffix(f" {name}") for name, each in figures.items()], axis=1)
    publish(results, summary, targets, ["optbinning"], options)


if __name__ == "__main__":
    main()
