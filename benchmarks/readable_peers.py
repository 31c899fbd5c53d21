"""Test R2 against CPU time and against the count of printed numbers, for nidt and the readable peers."""

import math
import multiprocessing
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.metrics import r2_score
from threadpoolctl import threadpool_limits

from benchmarks import peers
from benchmarks.datasets import PAPER, load
from benchmarks.measure import ModelFactory, mean_over_splits, warm_up
from benchmarks.options import Options, parse_options
from benchmarks.report import SUMMARIES, publish
from benchmarks.resumable import ResultFile
from benchmarks.splits import split
from nidt import NIDTRegressor, TreeRegressor
from nidt.explain.branches import branches

DEPTH = 4
PAGES = {f"Page of {budget}": budget for budget in (20, 40, 80, 150)}
MODELS = {
    "NIDT": lambda seed: NIDTRegressor(random_state=seed, n_jobs=1),
    **{
        name: lambda seed, budget=budget: NIDTRegressor(
            max_numbers=budget, max_correction=0, random_state=seed
        )
        for name, budget in PAGES.items()
    },
    "TreeRegressor": lambda seed: TreeRegressor(random_state=seed, n_jobs=1),
    "LightGBM": peers.ReferenceLightGBM,
    "EBM": peers.ReducedEBM,
    "Cubist": peers.cubist,
    "PILOT": lambda seed: peers.pilot(),
    "linear-tree": lambda seed: peers.linear_tree(DEPTH),
    "CLARITree Greedy": lambda seed: peers.claritree_greedy(DEPTH),
    "CLARITree": lambda seed: peers.claritree_lookahead(DEPTH),
}
CPU_LIMITS = {"CLARITree": 25, "linear-tree": 60, "EBM": 60}  # seconds for one fit
PACKAGES = ["lightgbm", "interpret-core", "cubist", "fast-model-trees", "linear-tree", "claritree"]


def count_numbers(model: Any) -> int:
    """A page counts its own. A tree has thresholds, the levels on a split's shorter side and coefficients."""
    if isinstance(model, NIDTRegressor):
        return model.rules().n_numbers
    if not isinstance(model, TreeRegressor):
        return peers.count_numbers(model)
    inner_nodes = np.flatnonzero(~model.model_.tree.is_leaf)
    splits = sum(
        min(1 if side.codes is None else len(side.codes) for side in branches(model.model_, node))
        for node in inner_nodes
    )
    return splits + len(model.rules().to_frame())


def measure(model: Any, X: pd.DataFrame, y: pd.Series, seed: int, limit: float | None = None) -> dict:
    """Fit and score on one split. A fit that is stopped at `limit` has that time and no scores."""
    X_train, X_test, y_train, y_test = split(X, y, seed)

    def fit_and_score() -> dict:
        start = time.process_time()
        model.fit(X_train, y_train)
        seconds = time.process_time() - start
        signal.setitimer(signal.ITIMER_PROF, 0)  # only the fit is limited
        return {
            "r2": r2_score(y_test, model.predict(X_test)),
            "numbers": count_numbers(model),
            "cpu_seconds": seconds,
        }

    if limit is None:
        return fit_and_score()
    stopped = {"r2": math.nan, "numbers": math.nan, "cpu_seconds": limit}
    return within_cpu_limit(fit_and_score, limit) or stopped


def within_cpu_limit(work: Callable[[], dict], seconds: float) -> dict | None:
    """Run in a child process, since compiled code cannot be interrupted. None means that time ran out."""
    context = multiprocessing.get_context("fork")  # the child keeps the warm-up
    results = context.SimpleQueue()

    def run() -> None:
        signal.setitimer(signal.ITIMER_PROF, seconds)
        results.put(work())

    child = context.Process(target=run)
    child.start()
    child.join()
    if child.exitcode == -signal.SIGPROF:
        return None
    if child.exitcode:
        raise RuntimeError(f"The fit failed with exit code {child.exitcode}.")
    return results.get()


def run(models: Mapping[str, ModelFactory], options: Options) -> pd.DataFrame:
    """Measure, split by split, whatever `options.out` lacks. A model that ran out of time is not retried."""
    for make_model in models.values():
        warm_up(make_model(0))
    with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):
        kept = ResultFile(options.out or Path(scratch, "results.csv"))
        for seed in range(options.splits):
            for table in options.tables:
                X, y = load(table, options.folder)
                for name, make_model in models.items():
                    cell = {"table": table, "seed": seed, "model": name}
                    if kept.has(**cell) or (seed and kept.has(table=table, model=name, finished=False)):
                        continue
                    print(f"{table}, split {seed}: {name}", file=sys.stderr)
                    figures = measure(make_model(seed), X, y, seed, CPU_LIMITS.get(name))
                    kept.append(cell | figures | {"finished": not math.isnan(figures["r2"])})
        return kept.read()


def means(results: pd.DataFrame, figure: str, models: Mapping, options: Options) -> pd.DataFrame:
    """A table of one figure. The file may hold more tables and splits than were asked for."""
    asked = results[results["seed"] < options.splits]
    return mean_over_splits(asked, figure).loc[options.tables, list(models)]


def summarise(figures: Mapping[str, pd.DataFrame], tables: pd.Index) -> pd.DataFrame:
    """One row for each model that finished all of `tables`. Times and counts are geometric means."""
    typical = SUMMARIES["geometric mean"]
    return pd.DataFrame(
        {
            "R2": figures["r2"].loc[tables].mean(skipna=False),
            "CPU seconds": figures["cpu_seconds"].loc[tables].apply(typical),
            "numbers": figures["numbers"].loc[tables].apply(typical).round(),
        }
    ).dropna()


def plot(panels: Mapping[str, pd.DataFrame], across: str, label: str, leave_out: Sequence[str]) -> Figure:
    figure, handles = Figure(figsize=(5.5 * len(panels), 4.6), layout="constrained"), {}
    others = [name for name in MODELS if name not in PAGES]
    grid = figure.subplots(1, len(panels), squeeze=False)[0]
    for axes, (title, summary) in zip(grid, panels.items(), strict=True):
        shown = summary.drop(index=list(leave_out))
        if len(pages := shown[shown.index.isin(PAGES)]):
            (handles["NIDT's page, at four budgets"],) = axes.plot(
                pages[across], pages["R2"], "o-", color="black"
            )
        for name in shown.index.difference(PAGES, sort=False):
            place, point = others.index(name), (shown.loc[name, across], shown.loc[name, "R2"])
            handles[name] = axes.scatter(*point, s=70, color=f"C{place}", marker="ooPXDs^v<"[place])
        axes.set(title=title, xscale="log", xlabel=f"{label} (geometric mean)", ylabel="mean test R2")
        axes.grid(alpha=0.3)
    figure.legend(handles.values(), handles.keys(), loc="outside lower center", ncols=5)
    return figure


def main() -> None:
    options = parse_options("readable_peers", __doc__, PAPER, splits=10)
    results = run(MODELS, options)
    figures = {name: means(results, name, MODELS, options) for name in ("r2", "cpu_seconds", "numbers")}
    r2 = figures["r2"]

    panels = {f"All {len(r2)} tables": summarise(figures, r2.index)}
    if 0 < len(common := r2.dropna().index) < len(r2):
        panels[f"The {len(common)} that every model finished"] = summarise(figures, common)
    panels = {title: each.loc[r2.columns.intersection(each.index)] for title, each in panels.items()}
    tables = []
    for title, summary in panels.items():
        # The whole NIDT cannot be printed, since it includes a network.
        printed = summary["numbers"].map("{:,.0f}".format).where(summary.index != "NIDT", "")
        tables.append(summary.assign(numbers=printed).rename_axis(title))
    tables.append(r2.astype(object).where(r2.notna(), None).rename_axis("R2 (blank: out of time)"))

    publish(results, tables, [], PACKAGES, options)
    if options.out is not None:
        for suffix, figure in {
            "time": plot(panels, "CPU seconds", "CPU seconds to fit", leave_out=list(PAGES)),
            "size": plot(panels, "numbers", "printed numbers", leave_out=["NIDT"]),
        }.items():
            figure.savefig(options.out.with_name(f"{options.out.stem}_{suffix}.png"), dpi=90)


if __name__ == "__main__":
    main()
