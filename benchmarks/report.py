"""Print a benchmark's figures and targets as Markdown, and keep them with a description of the machine."""

import math
import os
import platform
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
from cpuinfo import get_cpu_info

from benchmarks.options import Options
from nidt.files import atomic_path

OWN_PACKAGES = ("nidt", "numpy", "numba", "torch", "scikit-learn")


@dataclass(frozen=True)
class Target:
    """A claim about one summary of a figure that is measured on each of `tables`."""

    claim: str
    figures: pd.Series  # indexed by table
    tables: Sequence[str]
    summary: str  # a key of SUMMARIES
    at_least: float = -math.inf
    at_most: float = math.inf

    def judge(self) -> dict[str, str]:
        """Return a row of the report. A run on only some of the tables gets no verdict."""
        figures = self.figures[self.figures.index.isin(self.tables)]
        limit = f">= {self.at_least:g}" if math.isfinite(self.at_least) else f"<= {self.at_most:g}"
        row = {"target": f"{self.claim}, {self.summary}", "limit": limit}
        if figures.empty:
            return row | {"measured": "", "result": "not run"}
        values = figures.to_numpy()
        measured = SUMMARIES[self.summary](values)
        where = f" ({figures.index[(values == measured).argmax()]})" if self.summary.endswith("est") else ""
        if len(figures) < len(self.tables):
            result = f"only {len(figures)} of {len(self.tables)} tables"
        else:
            result = "met" if self.at_least <= measured <= self.at_most else "MISSED"
        return row | {"measured": f"{measured:.4f}{where}", "result": result}


SUMMARIES = {
    "mean": np.mean,
    "geometric mean": lambda values: np.exp(np.log(values).mean()),
    "lowest": np.min,
    "highest": np.max,
}


def describe_machine(peers: Sequence[str]) -> str:
    versions = ", ".join(f"{package} {version(package)}" for package in (*OWN_PACKAGES, *peers))
    return (
        f"One thread of {get_cpu_info().get('brand_raw', platform.machine())} ({os.cpu_count()} CPUs), "
        f"{platform.system()}, Python {platform.python_version()}, {versions}."
    )


def publish(
    results: pd.DataFrame,
    summary: pd.DataFrame | list[pd.DataFrame],
    targets: Sequence[Target],
    peers: Sequence[str],
    options: Options,
) -> None:
    """Print the report. With `options.out`, save the raw results there and the report beside them."""
    tables = [
        each.to_markdown(floatfmt=".3f") for each in (summary if isinstance(summary, list) else [summary])
    ]
    if targets:
        verdicts = pd.DataFrame(target.judge() for target in targets)
        tables.append(verdicts.to_markdown(index=False, disable_numparse=True))
    report = "\n\n".join([*tables, f"Means over {options.splits} split(s). {describe_machine(peers)}"])
    print(report)
    if options.out is not None:
        _write(options.out, results.to_csv(index=False, float_format="%.5g", lineterminator="\n"))
        _write(options.out.with_suffix(".md"), report + "\n")


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_path(path) as temporary:
        temporary.write_text(text, encoding="utf-8")
