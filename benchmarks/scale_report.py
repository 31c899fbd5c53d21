"""The scale benchmark's tables and targets, from whichever cells have been measured."""

import pandas as pd

from benchmarks.datasets import PAPER
from benchmarks.report import Target
from benchmarks.scale_parts import EBM_LIMIT, MEGABYTE, PARTS, SMALLEST_PAPER_TABLES, THREAD_ROWS
from benchmarks.scale_tables import COLUMNS

NOTES = {
    "calls": "With few rows for each of its 5,000 levels, a wide table's category is ignored as an id.",
    "ebm": f"EBM is stopped at {EBM_LIMIT} times our time, so a ratio of {EBM_LIMIT} is a lower bound.",
    "memory": "Prediction's working memory is its peak allocation, less the predictions that it returns.",
    "predict": "The batch is the table's test rows.",
}
RATIOS = {
    "predict": {
        "batch speed-up": ("LightGBM, batch", "NIDT, batch"),
        "one-row speed-up": ("LightGBM, one row", "NIDT, one row"),
    },
    "ebm": {"ratio": ("EBM", "NIDT")},
}


def grid(results: pd.DataFrame, part: str) -> pd.DataFrame:
    """A row for each table and size, and a column for each call."""
    cells = results[results["part"] == part]
    values = cells.pivot_table("value", ["table", "rows"], "call", sort=False)
    for name, (above, below) in RATIOS.get(part, {}).items():
        if above in values and below in values:
            values[name] = values[above] / values[below]
    return values


def targets(results: pd.DataFrame) -> list[Target]:
    def by(key: str, part: str, call: str) -> pd.Series:
        cells = results[(results["part"] == part) & (results["call"] == call)]
        return cells.set_index(key)["value"].sort_index()

    def ratio(part: str, above: str, below: str, key: str = "rows") -> pd.Series:
        return (by(key, part, above) / by(key, part, below)).dropna()

    def growth(values: pd.Series) -> pd.Series:
        return values / values.rename(lambda rows: 10 * rows)

    def at(rows: int, claim: str, figures: pd.Series, **limit: float) -> Target:
        """A run at another size is shown in the tables, but does not judge the target."""
        return Target(
            claim, figures.dropna().rename("{:,} rows".format), [f"{rows:,} rows"], "highest", **limit
        )

    def starting(call: str) -> pd.Series:
        return by("table", "startup", call)

    compiling = starting("first fit, empty cache") - starting("first fit, cached")
    startup = {
        "`nidt --help` over importing NumPy": (starting("nidt --help") / starting("import numpy"), 2),
        "`nidt predict` over importing its dependencies": (
            starting("nidt predict") / starting("import predict's dependencies"),
            1.3,
        ),
        "Compiling over importing torch": (compiling / starting("import torch"), 2),
    }
    peak = by("rows", "memory", "fit, peak")
    table_megabytes = peak.index * COLUMNS["narrow"] * 8 / MEGABYTE
    working = growth(by("rows", "memory", "predict, working memory"))
    batch, one_row = (ratio("predict", *calls, key="table") for calls in RATIOS["predict"].values())
    ebm = ratio("ebm", "EBM", "NIDT", key="table")
    return [
        *(
            Target(claim, each.dropna(), ["narrow"], "mean", at_most=most)
            for claim, (each, most) in startup.items()
        ),
        Target("Batch prediction, speed-up over LightGBM", batch, PAPER, "geometric mean", at_least=2),
        Target("One row, speed-up over LightGBM", one_row, PAPER, "geometric mean", at_least=1),
        at(
            THREAD_ROWS,
            "Speed-up of two threads",
            ratio("threads", "one thread", "two threads"),
            at_least=1.5,
        ),
        at(10**6, "Fit time over LightGBM's", ratio("fit", "NIDT", "LightGBM"), at_most=1),
        at(10**6, "Fit time over that of a tenth of the rows", growth(by("rows", "fit", "NIDT")), at_most=11),
        Target("EBM's fit time over ours", ebm, SMALLEST_PAPER_TABLES, "lowest", at_least=20),
        at(10**6, "Prediction's working memory over that of a tenth of the rows", working, at_most=1.1),
        at(10**7, "Peak memory of a fit over the table's size", peak / table_megabytes, at_most=3),
    ]


def render(results: pd.DataFrame, machine: str) -> str:
    verdicts = pd.DataFrame(target.judge() for target in targets(results))
    sections = [verdicts.to_markdown(index=False, disable_numparse=True), machine]
    for part in (part for part in PARTS if part in set(results["part"])):
        values, unit = grid(results, part), results.loc[results["part"] == part, "unit"].iloc[0]
        values.index = [f"{table}, {rows:,} rows" for table, rows in values.index]
        shown = (values.T if part in ("startup", "calls") else values).map(
            "{:.4g}".format, na_action="ignore"
        )
        sections += [
            f"## {part} ({unit})",
            NOTES.get(part, ""),
            shown.fillna("").to_markdown(disable_numparse=True),
        ]
    return "\n\n".join(filter(None, sections)) + "\n"
