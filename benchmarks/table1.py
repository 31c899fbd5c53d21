"""Table 1 of the NIDT paper: test R2 of nidt and ten tree baselines on 15 tables.

Finished cells are skipped, so run it again to resume. It works split by split, and reports only the splits
that every table has finished.
"""

import argparse
import re
import sys
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.metrics import r2_score
from threadpoolctl import threadpool_limits

from benchmarks.datasets import PAPER, load
from benchmarks.options import RESULTS
from benchmarks.paper_baselines import BASELINES, GRIDS, PUBLISHED, fit_baselines
from benchmarks.resumable import ResultFile
from benchmarks.splits import split
from nidt import NIDTRegressor
from nidt.files import atomic_path

DEFAULTS = "NIDT defaults"
MODELS = [*BASELINES, PUBLISHED, DEFAULTS]
KEPT_RESULTS = RESULTS / "table1.csv"
PAGE = Path(__file__).parents[1] / "docs" / "reproduction.md"
PROTOCOL = ["grid", "tuning_rows", "optimal_seconds"]
# The row "NIDT (ours)" of the paper's Table 1, in the order of PAPER.
PRINTED_R2 = pd.Series(
    [0.59, 0.82, 0.88, 0.95, 0.98, 0.98, 0.87, 0.85, 0.72, 0.95, 0.38, 0.43, 1.0, 0.95, 0.38], index=PAPER
)


def score(model: Any, X: pd.DataFrame, y: pd.Series) -> dict[str, float]:
    scores = {"r2": r2_score(y, model.predict(X))}
    if not isinstance(model, NIDTRegressor):
        model, X = model[-1], model[:-1].transform(X)
    if isinstance(model, NIDTRegressor):
        scores["network_r2"] = r2_score(y, model.predict_network(X))
        scores["formula_r2"] = r2_score(y, model.predict_formula(X))
    if hasattr(model, "proven_depth_"):
        return scores | {"proven_depth": model.proven_depth_}
    return scores | {"leaves": model.get_n_leaves()}


def measure(file: ResultFile, table: str, seed: int, options: argparse.Namespace) -> None:
    """Fit and record the models that the file lacks for one split of one table."""
    cell = {"table": table, "seed": seed}
    missing = [name for name in MODELS if not file.has(**cell, model=name)]
    if not missing:
        return
    print(f"{table}, split {seed}", file=sys.stderr)
    X_train, X_test, y_train, y_test = split(*load(table, options.folder), seed)
    if DEFAULTS in missing:
        model = NIDTRegressor(random_state=seed).fit(X_train, y_train)
        file.append(cell | {"model": DEFAULTS} | score(model, X_test, y_test))
    if names := [name for name in missing if name != DEFAULTS]:
        protocol = {setting: getattr(options, setting) for setting in PROTOCOL}
        models = fit_baselines(X_train, y_train, seed, names=names, **protocol)
        file.append(
            *(
                cell | {"model": name} | score(each, X_test, y_test) | protocol
                for name, each in models.items()
            )
        )


def summarise(results: pd.DataFrame, tables: list[str]) -> str:
    """The report in Markdown, over the splits that are finished for all of `tables`."""
    results = results[results["table"].isin(tables)]
    results = results[results.groupby("seed")["model"].transform("size") == len(tables) * len(MODELS)]
    if results.empty:
        return "No split is finished for every table."
    by_cell = results.groupby(["model", "table"])
    mean, spread, network, formula = (
        figure.unstack().loc[MODELS, tables]
        for figure in (
            by_cell["r2"].mean(),
            by_cell["r2"].std(),
            by_cell["network_r2"].mean(),
            by_cell["formula_r2"].mean(),
        )
    )
    cells = mean.map("{:.3f}".format) + spread.map(lambda each: "" if pd.isna(each) else f" ± {each:.3f}")
    cells = cells.mask(mean == mean.max(), "**" + cells + "**")
    cells.loc["NIDT defaults, formulas alone"] = formula.loc[DEFAULTS].map("{:.3f}".format)
    for name in (PUBLISHED, DEFAULTS):
        relative = mean.loc[name] / network.loc[name]
        cells.loc[name.replace("NIDT", "NIDT relative,")] = relative.map("{:.1%}".format)
    cells.loc["NIDT in the paper"] = PRINTED_R2.map("{:.2f}".format)
    depths = by_cell["proven_depth"].min().unstack().loc[["ORT", "ORT-L"]].map("{:.0f}".format)
    cells.loc["Depth searched in full, ORT / ORT-L"] = depths.loc["ORT"] + " / " + depths.loc["ORT-L"]

    overall = pd.DataFrame({"mean R2": mean.mean(axis="columns"), "median R2": mean.median(axis="columns")})
    blocks = [cells.iloc[:, start : start + 5] for start in range(0, len(tables), 5)]
    return "\n\n".join(
        [
            _describe_protocol(results),
            *(_verdict(name, mean) for name in (PUBLISHED, DEFAULTS)),
            *(block.rename_axis(None).to_markdown(disable_numparse=True) for block in blocks),
            overall.rename_axis(f"Over {len(tables)} tables").to_markdown(floatfmt=".3f"),
        ]
    )


def _describe_protocol(results: pd.DataFrame) -> str:
    protocols = results[PROTOCOL].dropna(subset="grid").drop_duplicates().itertuples(index=False)
    n_splits = results["seed"].nunique()
    splits = "on **one split**" if n_splits == 1 else f"as mean ± standard deviation of **{n_splits} splits**"
    return f"Test R2 {splits}. " + " ".join(
        f"Tuned on the `{grid}` grid with {'all' if pd.isna(rows) else f'at most {rows:,.0f}'} rows; "
        f"{seconds:g} s for each optimal tree."
        for grid, rows, seconds in protocols
    )


def _verdict(name: str, mean: pd.DataFrame) -> str:
    ours = mean.loc[name]
    beaten = ours.index[ours < mean.loc[BASELINES].max()]
    short = ours.index[ours.round(2) < PRINTED_R2[ours.index]]
    return (
        f"**{name}** is behind a baseline on {len(beaten)} of {len(ours)} tables "
        f"({', '.join(beaten) or 'none'}), and below the paper's figure at two decimals "
        f"on {len(short)} ({', '.join(short) or 'none'})."
    )


def _parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.table1", description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, help="the data folder, holding paper/")
    add("--tables", nargs="+", choices=PAPER, default=PAPER, metavar="NAME", help="any of %(choices)s")
    add("--splits", type=int, default=10, help="random 80/20 splits; 0 only reports (default: %(default)s)")
    add("--grid", choices=GRIDS, default="paper", help="the settings to tune over (default: %(default)s)")
    add("--tuning-rows", type=int, help="the most rows to cross-validate on (default: all)")
    add("--optimal-seconds", type=float, default=60, help="for each optimal tree (default: %(default)s)")
    add("--redo", choices=["defaults", "all"], help="first discard these results from the file")
    add("--out", type=Path, default=KEPT_RESULTS, help="the CSV file (default: results/table1.csv)")
    options = parser.parse_args()
    if not options.folder.is_dir():
        parser.error(f"{options.folder} is not a folder")
    return options


def _write(path: Path, text: str) -> None:
    with atomic_path(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def main() -> None:
    options = _parse_options()
    file = ResultFile(options.out)
    for table in options.tables if options.redo else ():
        file.discard(table=table, **({"model": DEFAULTS} if options.redo == "defaults" else {}))
    with threadpool_limits(1):
        for seed in range(options.splits):
            for table in options.tables:
                measure(file, table, seed, options)
    report = summarise(file.read(), options.tables)
    print(report)
    if options.tables == PAPER:
        _write(options.out.with_suffix(".md"), report + "\n")
        if options.out == KEPT_RESULTS:
            before, _, after = re.split(
                r"(?s)(?<=<!-- table1 -->)(.*)(?=<!-- /table1 -->)", PAGE.read_text("utf-8")
            )
            _write(PAGE, f"{before}\n\n{report}\n\n{after}")


if __name__ == "__main__":
    main()
