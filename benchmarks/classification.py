"""NIDTClassifier's defaults against the reference LightGBM, and a decision gap against fairlearn."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, roc_auc_score

from benchmarks.datasets import CLASSIFICATION, TWO_CLASSES, UNSEEN_CLASSIFICATION, load
from benchmarks.measure import compare, describe_page, mean_over_splits, timed_fit
from benchmarks.options import Options, parse_options
from benchmarks.peers import FairLightGBM, ReferenceLightGBMClassifier
from benchmarks.report import Target, publish
from benchmarks.splits import split
from nidt import GroupGap, NIDTClassifier, NIDTRegressor

GAP = 0.02
MODELS = {
    "nidt": lambda seed: NIDTClassifier(random_state=seed),
    "LightGBM": lambda seed: ReferenceLightGBMClassifier(random_state=seed),
}
FAIR_MODELS = {
    "nidt, gap limit": lambda seed: NIDTClassifier(
        constraints=[GroupGap("sex", at_most=GAP, on="decisions", feature=False)], random_state=seed
    ),
    "fairlearn": lambda seed: FairLightGBM("sex", GAP, random_state=seed),
}


def score(model: Any, X: pd.DataFrame, y: pd.Series) -> dict[str, float]:
    """The headline is AUC for two classes, and accuracy for more."""
    sources = {"": model.predict_proba(X)}
    if isinstance(model, NIDTClassifier):
        sources["page_"] = model.predict_proba(X, formula_only=True)
    scores = describe_page(model) if isinstance(model, NIDTClassifier) else {}
    for prefix, probabilities in sources.items():
        accuracy = np.mean(model.classes_[probabilities.argmax(axis=1)] == y)
        scores[f"{prefix}headline"] = roc_auc_score(y, probabilities[:, 1]) if y.nunique() == 2 else accuracy
        scores[f"{prefix}log_loss"] = log_loss(y, probabilities, labels=model.classes_)
    return scores


def score_fairness(model: Any, X: pd.DataFrame, y: pd.Series) -> dict[str, float]:
    decisions = pd.Series(model.predict(X), index=X.index)
    rates = (decisions == y.max()).groupby(X["sex"]).mean()
    return {"accuracy": (decisions == y).mean(), "gap": rates.max() - rates.min()}


def time_over_regression(options: Options, table: str) -> float:
    """A binary fit against a regression on the same rows, with the class as 0 or 1."""
    X, _, y, _ = split(*load(table, options.folder), 0)
    return timed_fit(NIDTClassifier(), X, y) / timed_fit(NIDTRegressor(), X, (y == y.max()).astype(float))


def main() -> None:
    options = parse_options("classification", __doc__, CLASSIFICATION + UNSEEN_CLASSIFICATION)
    results = compare(MODELS, options.tables, options.folder, options.splits, score)
    headline, loss = (mean_over_splits(results, figure) for figure in ("headline", "log_loss"))
    ours = results[results["model"] == "nidt"].groupby("table", sort=False)
    page_headline, page_loss, lines = (
        ours["page_headline"].mean(),
        ours["page_log_loss"].mean(),
        ours["lines"].max(),
    )
    summary = pd.concat(
        [
            headline.assign(page=page_headline).add_suffix(" score"),
            loss.assign(page=page_loss).add_suffix(" log loss"),
            lines.map("{:.0f}".format).rename("most lines"),
            mean_over_splits(results, "fit_seconds").add_suffix(" s"),
        ],
        axis="columns",
    )
    goals = {"adult": 0.92, "compas": 0.735, "german-credit": 0.775, "pendigits": 0.993}
    targets = [
        Target(f"Score on {name}", headline["nidt"], [name], "mean", at_least=goal)
        for name, goal in goals.items()
    ]
    ratio = loss["nidt"] / loss["LightGBM"]
    targets.append(Target("Log loss over LightGBM's", ratio, CLASSIFICATION, "geometric mean", at_most=1.03))
    page_ratio = page_loss / loss["LightGBM"]
    times = pd.Series(
        {name: time_over_regression(options, name) for name in TWO_CLASSES if name in options.tables}
    )
    targets += [
        Target(
            "Two classes: the page's log loss over LightGBM's",
            page_ratio,
            TWO_CLASSES,
            "geometric mean",
            at_most=1,
        ),
        Target(
            "Unseen tables: the page's log loss over LightGBM's",
            page_ratio,
            UNSEEN_CLASSIFICATION,
            "geometric mean",
            at_most=1,
        ),
        Target("The page's AUC on adult", page_headline, ["adult"], "mean", at_least=0.922),
        Target("Two classes: lines", lines, TWO_CLASSES, "highest", at_most=66),
        Target("Binary fit time over a regression's", times, TWO_CLASSES, "highest", at_most=1.5),
    ]
    if "adult" in options.tables:
        fair = compare(FAIR_MODELS, ["adult"], options.folder, options.splits, score_fairness, warm=False)
        results, means = (
            pd.concat([results, fair]),
            fair.groupby("model")[["accuracy", "gap", "fit_seconds"]].mean(),
        )
        targets += [
            Target(
                "Adult under a gap limit: accuracy",
                means["accuracy"],
                ["nidt, gap limit"],
                "mean",
                at_least=0.855,
            ),
            Target(
                "Adult under a gap limit: held-out gap",
                means["gap"],
                ["nidt, gap limit"],
                "mean",
                at_most=0.03,
            ),
        ]
        summary = [summary, means]
    publish(results, summary, targets, ["lightgbm", "fairlearn"], options)


if __name__ == "__main__":
    main()
