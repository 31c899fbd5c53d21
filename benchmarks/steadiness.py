"""How far a page moves under a new seed or fewer rows, and what bad cells and Monotone cost it."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import r2_score
from threadpoolctl import threadpool_limits

from benchmarks.datasets import EXTRA, TWO_CLASSES, load
from benchmarks.options import parse_options
from benchmarks.report import Target, publish
from benchmarks.splits import split
from nidt import Monotone, NIDTClassifier, NIDTRegressor

LEFT_OUT, CODE, CODED, WILD = 0.05, -999, 0.005, 10_000
# Only in the generated table is the effect known to be monotone.
MONOTONE = {
    "insurance": Monotone(["age", "bmi"]),
    "california-housing": Monotone("median_income"),
    "product": Monotone(["a", "b"]),
}


def load_table(name: str, folder: Path) -> tuple[pd.DataFrame, pd.Series]:
    if name != "product":
        return load(name, folder)
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.random((5_000, 5)), columns=list("abcde"))
    return X, 5 * X["a"] * X["b"] + X["c"] + rng.normal(0, 0.35, len(X))


def movements(table: str, X: pd.DataFrame, y: pd.Series, seed: int) -> dict[str, float]:
    """For classes, the share of decisions that flip; otherwise the root mean square change, in deviations."""
    X_train, X_test, y_train, y_test = split(X, y, seed)
    estimator, rng = NIDTClassifier if table in TWO_CLASSES else NIDTRegressor, np.random.default_rng(seed)
    first, is_kept = estimator(random_state=seed).fit(X_train, y_train), rng.random(len(X_train)) >= LEFT_OUT
    others = {
        "new seed": estimator(random_state=seed + 100).fit(X_train, y_train),
        "fewer rows": estimator(random_state=seed).fit(X_train[is_kept], y_train[is_kept]),
    }

    def distance(own: np.ndarray, other: np.ndarray) -> float:
        return (
            np.mean(own != other) if table in TWO_CLASSES else np.sqrt(np.mean((own - other) ** 2)) / y.std()
        )

    figures = {
        name: distance(first.predict_formula(X_test), each.predict_formula(X_test))
        for name, each in others.items()
    }
    figures["network, new seed"] = distance(
        first.predict_network(X_test), others["new seed"].predict_network(X_test)
    )
    if table in TWO_CLASSES:
        return figures

    def cost(X_train: pd.DataFrame, X_test: pd.DataFrame, *constraints: Monotone) -> float:
        model = NIDTRegressor(constraints=list(constraints), random_state=seed).fit(X_train, y_train)
        return clean - r2_score(y_test, model.predict_formula(X_test))

    def with_codes(X: pd.DataFrame) -> pd.DataFrame:
        return X.assign(**{name: X[name].mask(rng.random(len(X)) < CODED, CODE) for name in strongest})

    clean = r2_score(y_test, first.predict_formula(X_test))
    strongest = (
        X_train.select_dtypes("number").dropna(axis="columns").corrwith(y_train).abs().nlargest(3).index
    )
    wild = X_train.astype({strongest[0]: float})
    wild.loc[wild.index[0], strongest[0]] = WILD * wild[strongest[0]].max()
    figures |= {"wild cell": cost(wild, X_test), "codes": cost(with_codes(X_train), with_codes(X_test))}
    return figures | ({"monotone": cost(X_train, X_test, MONOTONE[table])} if table in MONOTONE else {})


def main() -> None:
    options, rows = parse_options("steadiness", __doc__, [*EXTRA, "product", *TWO_CLASSES]), []
    with threadpool_limits(1):
        for table in options.tables:
            X, y = load_table(table, options.folder)
            for seed in range(options.splits):
                print(f"{table}, split {seed}", file=sys.stderr)
                rows.append({"table": table, "seed": seed} | movements(table, X, y, seed))
    names = ["new seed", "fewer rows", "network, new seed", "wild cell", "codes", "monotone"]
    results = pd.DataFrame(rows, columns=["table", "seed", *names])
    means = results.groupby("table", sort=False)[names].mean()
    targets = [
        Target("Decisions that a new seed flips", means["new seed"], TWO_CLASSES, "highest", at_most=0.02),
        Target("Decisions that fewer rows flip", means["fewer rows"], TWO_CLASSES, "highest", at_most=0.03),
        Target("Deviations that a new seed moves", means["new seed"], EXTRA, "highest", at_most=0.05),
        Target("Deviations that fewer rows move", means["fewer rows"], EXTRA, "highest", at_most=0.075),
        Target("R2 that one wild cell costs", means["wild cell"], EXTRA, "highest", at_most=0.01),
        Target("R2 that -999 in three columns costs", means["codes"], EXTRA, "highest", at_most=0.01),
        Target("R2 that Monotone costs", means["monotone"], list(MONOTONE), "highest", at_most=0.005),
    ]
    publish(results, means.astype(object).where(means.notna(), None), targets, [], options)


if __name__ == "__main__":
    main()
