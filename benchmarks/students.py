"""The paper's Figure 3: test R2 and the real flip gap on the student tables, as the allowed gap varies."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.metrics import r2_score
from threadpoolctl import threadpool_limits

from benchmarks.cases import STUDENTS
from benchmarks.datasets import load
from benchmarks.options import parse_options
from benchmarks.report import Target, publish
from benchmarks.splits import split
from nidt import FlipGap, NIDTRegressor

GAPS = [0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0]
NETWORK, DROPPED = "unconstrained network", "drop the column"


def measure(X: pd.DataFrame, y: pd.Series, seed: int) -> list[dict]:
    X_train, X_test, y_train, y_test = split(X, y, seed)
    free = NIDTRegressor(random_state=seed).fit(X_train, y_train)
    dropped = NIDTRegressor(random_state=seed).fit(X_train.drop(columns="sex"), y_train)
    predictors = {NETWORK: free.predict_network, DROPPED: dropped.predict}
    for gap in GAPS:
        fair = NIDTRegressor(constraints=[FlipGap("sex", at_most=gap)], network=free.network_)
        predictors[f"gap {gap:g}"] = fair.fit(X_train, y_train).predict
    return [
        {
            "seed": seed,
            "model": name,
            "r2": r2_score(y_test, predict(X_test)),
            "flip_gap": np.abs(predict(X_test.assign(sex="F")) - predict(X_test.assign(sex="M"))).mean(),
        }
        for name, predict in predictors.items()
    ]


def plot(means: pd.DataFrame) -> Figure:
    tables = means.index.unique("table")
    figure = Figure(figsize=(4.5 * len(tables), 6), layout="constrained")
    grid = figure.subplots(2, len(tables), sharex=True, squeeze=False)
    for table, (top, bottom) in zip(tables, grid.T, strict=True):
        figures = means.loc[table].assign(unexplained=lambda rows: 1 - rows["r2"])
        for axes, name, label in ((top, "unexplained", "1 - R2"), (bottom, "flip_gap", "mean flip gap")):
            axes.plot(GAPS, figures.loc[[f"gap {gap:g}" for gap in GAPS], name], "o-", label="with FlipGap")
            axes.axhline(figures.loc[NETWORK, name], color="C1", linestyle="--", label=NETWORK)
            axes.set(xscale="log", ylabel=label)
        top.axhline(figures.loc[DROPPED, "unexplained"], color="C2", linestyle=":", label=DROPPED)
        top.set_title(table)
        bottom.set(yscale="log", xlabel="allowed gap, in grade points")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


def main() -> None:
    options = parse_options("students", __doc__, STUDENTS, splits=10)
    with threadpool_limits(1):
        results = pd.DataFrame(
            {"table": table, **row}
            for table in options.tables
            for seed in range(options.splits)
            for row in measure(*load(table, options.folder), seed)
        )
    means = results.groupby(["table", "model"], sort=False)[["r2", "flip_gap"]].mean()
    r2 = means["r2"].unstack("table", sort=False)
    lead = r2.filter(like="gap ", axis="index").min() - r2.loc[NETWORK]
    summary = r2.add_suffix(" R2").join(means["flip_gap"].unstack("table").add_suffix(" flip gap"))
    target = Target("R2 minus the network's at the worst gap", lead, STUDENTS, "lowest", at_least=0)
    publish(results, summary, [target], [], options)
    if options.out is not None:
        plot(means).savefig(options.out.with_suffix(".png"), dpi=90)


if __name__ == "__main__":
    main()
