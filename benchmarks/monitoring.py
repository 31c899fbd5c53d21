"""False alarms of `monitor` by batch size, the wrong units that it catches, and its memory. No time is taken.

A table stands for a population. The training rows and every batch are drawn from it at random with
replacement, so any alert on an unchanged batch is false. Batches come with their outcomes.
"""

import sys
import tracemalloc
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.datasets import load, make_small_wide
from benchmarks.options import parse_options
from benchmarks.report import Target, publish
from benchmarks.scale_tables import make_table
from nidt import Ensemble, NIDTClassifier, NIDTRegressor, TreeRegressor

BATCHES = {200: 12, 2_000: 6, 20_000: 2, 100_000: 1}  # of each size, for each fit
WRONG_UNITS: dict[str, Callable[[pd.Series], pd.Series]] = {
    "x1000": lambda cells: cells * 1000.0,
    "/100": lambda cells: cells / 100,
    "x12": lambda cells: cells * 12.0,
    "x2.2": lambda cells: cells * 2.2,
    "Fahrenheit": lambda cells: cells * 1.8 + 32,
    "days for years": lambda cells: cells * 365.25,
}
UNIT_ROWS, UNIT_COLUMNS, MEMORY_ROWS = 200, 6, 1_000_000
QUICK: dict[str, Any] = {"network": Ensemble(effort=0.2), "max_numbers": 60}


class Case(NamedTuple):
    table: str
    trained_rows: int
    estimator: Any
    is_scorecard: bool = False


CASES = {
    "insurance": Case("insurance", 300, NIDTRegressor(**QUICK)),
    "housing, corrected": Case("california-housing", 1000, NIDTRegressor(max_correction=None, **QUICK)),
    "adult, scorecard": Case(
        "adult", 3000, NIDTClassifier(shape="bands", max_correction=0, positive_class=">50K", **QUICK), True
    ),
    "claims, exposure": Case("fremtpl2-freq", 5000, TreeRegressor(loss="poisson")),
    "small and wide": Case("wide", 150, TreeRegressor()),
    "weighted, many levels": Case("levels", 1500, TreeRegressor()),
}


def population(table: str, folder: Any) -> tuple[pd.DataFrame, pd.Series, dict[str, np.ndarray]]:
    """Features, outcomes, and any weights or exposure by their argument's name."""
    if table == "wide":
        return *make_small_wide(100_000), {}
    if table == "levels":
        rng, size = np.random.default_rng(0), 200_000
        town, age, is_paid = rng.zipf(1.2, size) % 2000, rng.uniform(18, 80, size), rng.random(size) < 0.05
        X = pd.DataFrame({"town": town.astype(str), "shop": rng.integers(400, size=size).astype(str)})
        X = X.assign(age=age, bonus=is_paid * rng.lognormal(7, 1, size).round(), noise=rng.normal(size=size))
        y = age / 20 + np.sin(town) + is_paid + rng.normal(size=size)
        return X, pd.Series(y), {"sample_weight": age * rng.lognormal(0, 0.7, size)}
    X, y = load(table, folder)
    if table == "fremtpl2-freq":
        claims = X.assign(**{str(y.name): y})
        features = claims.drop(columns=["ClaimNb", "Exposure", "IDpol"], errors="ignore")
        return features, claims["ClaimNb"], {"exposure": claims["Exposure"].to_numpy()}
    return X, y, {}


def trials(case: Case, rows: tuple[pd.DataFrame, pd.Series, dict], seed: int) -> Iterator[tuple[str, bool]]:
    """Each batch's label, and whether it raised an alert; with wrong units, one for that column."""
    rng, (X, y, sizes) = np.random.default_rng(seed), rows

    def draw(count: int) -> tuple[pd.DataFrame, pd.Series, dict[str, np.ndarray]]:
        drawn = rng.integers(len(X), size=count)
        return X.iloc[drawn], y.iloc[drawn], {name: each[drawn] for name, each in sizes.items()}

    features, outcomes, keywords = draw(case.trained_rows)
    model = case.estimator.fit(features, outcomes, **keywords)
    model = model.scorecard() if case.is_scorecard else model
    for size, count in BATCHES.items():
        for features, outcomes, keywords in map(draw, [size] * count):
            found = model.monitor(features, outcomes, **keywords)
            print(*found.alerts, sep="\n", end="\n" if found.alerts else "", file=sys.stderr)
            yield f"{size:,} rows", not found.passed
    numbers = [each.name for each in model.model_.schema.columns if each.kind == "number"]
    for name in rng.permutation(numbers)[:UNIT_COLUMNS]:
        for label, convert in WRONG_UNITS.items():
            features, _, keywords = draw(UNIT_ROWS)
            frame = model.monitor(features.assign(**{name: convert(features[name])}), **keywords).to_frame()
            if not (is_caught := name in frame.loc[frame["alert"], "name"].tolist()):
                print(f"Missed {label} in {name}.", file=sys.stderr)
            yield label, is_caught


def peak_megabytes(n_rows: int) -> float:
    """What one call allocates, beyond the table of 20 columns and its outcomes."""
    model, (X, y) = TreeRegressor().fit(*make_table("narrow", 2000)), make_table("narrow", n_rows, seed=1)
    tracemalloc.start()
    model.monitor(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def main() -> None:
    options, records = parse_options("monitoring", __doc__, list(CASES), splits=3), []
    warnings.simplefilter("ignore", UserWarning)
    with threadpool_limits(1):
        for name in options.tables:
            print(name, file=sys.stderr)
            rows = population(CASES[name].table, options.folder)
            for seed in range(options.splits):
                records += [(name, seed, *trial) for trial in trials(CASES[name], rows, seed)]
        peaks = {f"{count:,} rows": peak_megabytes(count) for count in (MEMORY_ROWS // 10, MEMORY_ROWS)}
    batches = pd.DataFrame(records, columns=["table", "seed", "batch", "alerts"])
    results = batches.groupby(["table", "seed", "batch"], sort=False)["alerts"].agg(alerts="sum", of="size")
    totals = results.groupby(["table", "batch"], sort=False).sum()
    counts = (totals["alerts"].astype(str) + " of " + totals["of"].astype(str)).unstack(sort=False)
    is_wrong = batches["batch"].isin([*WRONG_UNITS])
    false, caught = (batches[rows].groupby("table")["alerts"].mean() for rows in (~is_wrong, is_wrong))
    summary = [
        counts.drop(columns=[*WRONG_UNITS]).rename_axis("False alarms"),
        counts[[*WRONG_UNITS]].rename_axis(f"Wrong units caught in {UNIT_ROWS} rows"),
        pd.Series(peaks, name="Peak MB").to_frame(),
    ]
    targets = [
        Target("False alarms", false, list(CASES), "highest", at_most=0.05),
        Target("Wrong units caught", caught, list(CASES), "lowest", at_least=1),
    ]
    publish(results.reset_index(), summary, targets, [], options)


if __name__ == "__main__":
    main()
