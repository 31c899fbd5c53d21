"""Time of explaining 100,000 rows, as a multiple of the time of predicting them."""

import timeit
from functools import partial
from typing import Any

import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.datasets import load
from benchmarks.options import parse_options
from benchmarks.report import Target, publish
from nidt import Bounds, FlipGap, NIDTRegressor, TreeRegressor

TABLES = ["warfarin", "insurance", "life-exp"]
ROWS, REPEATS = 100_000, 3
LIMITS = {"insurance": [Bounds(when="smoker == 'yes'", lower=20_000), FlipGap("sex", at_most=50)]}
LAZY = ("clamped", "missing", "unseen", "flip_cause", "bound_cause")


def explain_fully(model: Any, X: pd.DataFrame) -> list:
    """Flags and causes are worked out on first use, so use them."""
    explanation = model.explain(X)
    return [getattr(explanation, name) for name in LAZY]


def time_table(model: Any, X: pd.DataFrame) -> dict[str, float]:
    calls = {
        "predict s": partial(model.predict, X),
        "explain s": partial(explain_fully, model, X),
        "to_frame s": model.explain(X).to_frame,
    }
    seconds = {name: min(timeit.repeat(call, number=1, repeat=REPEATS)) for name, call in calls.items()}
    return seconds | {"ratio": seconds["explain s"] / seconds["predict s"]}


def main() -> None:
    options, records = parse_options("explain_speed", __doc__, TABLES, splits=1), []
    with threadpool_limits(1):
        for table in options.tables:
            X, y = load(table, options.folder)
            for seed in range(options.splits):
                many = X.sample(ROWS, replace=True, random_state=seed)
                for kind in (NIDTRegressor, TreeRegressor):
                    model = kind(constraints=LIMITS.get(table), random_state=seed).fit(X, y)
                    records.append({"table": table, "model": kind.__name__} | time_table(model, many))
    results = pd.DataFrame(records)
    summary = results.groupby(["table", "model"], sort=False).mean()
    worst = summary["ratio"].groupby("table").max()
    target = Target("Time of explain over time of predict", worst, TABLES, "highest", at_most=3)
    publish(results, summary.reset_index("model"), [target], [], options)


if __name__ == "__main__":
    main()
