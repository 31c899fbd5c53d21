"""What constraints cost: R2 under Monotone, and fit time under Bounds and FlipGap at 100,000 rows."""

import pandas as pd

from benchmarks.datasets import make_small_wide
from benchmarks.measure import compare, mean_over_splits, timed_fit
from benchmarks.options import parse_options
from benchmarks.report import Target, publish
from nidt import Bounds, FlipGap, Monotone, NIDTRegressor

MONOTONE = {
    "kin8nm": Monotone("theta3", increasing=False),
    "california-housing": Monotone("median_income"),
    "cccp": Monotone("AT", increasing=False),
    "insurance": Monotone(["age", "bmi"]),
}


def relative_fit_times(repeats: int) -> pd.Series:
    X, y = make_small_wide(n_rows=100_000, n_text=4, n_numeric=12)
    X["sex"] = (X.pop("number_1") > 0).map({True: "f", False: "m"})
    limits = {
        "none": [],
        "Bounds": [Bounds(lower=y.quantile(0.05)), Bounds(when="number_2 > 1", upper=y.quantile(0.9))],
        "FlipGap": [FlipGap("sex", at_most=0.01 * y.std())],
    }
    runs = [
        {
            name: timed_fit(NIDTRegressor(constraints=each, random_state=seed), X, y)
            for name, each in limits.items()
        }
        for seed in range(repeats)
    ]
    seconds = pd.DataFrame(runs).mean()
    return seconds / seconds["none"]


def main() -> None:
    options = parse_options("constraint_costs", __doc__, list(MONOTONE), splits=5)
    runs = []
    for table in options.tables:
        models = {
            "free": lambda seed: NIDTRegressor(random_state=seed),
            "monotone": lambda seed, table=table: NIDTRegressor(
                constraints=[MONOTONE[table]], random_state=seed
            ),
        }
        runs.append(compare(models, [table], options.folder, options.splits))
    results = pd.concat(runs)
    r2 = mean_over_splits(results, "r2")
    cost, times = r2["free"] - r2["monotone"], relative_fit_times(min(options.splits, 2))
    targets = [
        Target(
            f"Monotone costs R2 on {table}",
            cost,
            [table],
            "mean",
            at_most=0.02 if table == "kin8nm" else 0.005,
        )
        for table in MONOTONE
    ]
    targets += [
        Target(f"Fit time with {name} over without", times, [name], "mean", at_most=1.3)
        for name in times.index[1:]
    ]
    publish(results, r2.add_suffix(" R2").assign(cost=cost), targets, [], options)


if __name__ == "__main__":
    main()
