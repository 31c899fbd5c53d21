"""Time of everything that a user calls, and memory, from start-up to millions of rows.

Each figure is saved as it comes. A run skips those that --out already holds.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks.measure import warm_up
from benchmarks.options import RESULTS
from benchmarks.peers import ReferenceLightGBM
from benchmarks.report import describe_machine
from benchmarks.resumable import ResultFile
from benchmarks.scale_parts import PARTS, Plan
from benchmarks.scale_report import render
from nidt import NIDTClassifier, NIDTRegressor
from nidt.files import atomic_path

ROW_OPTIONS = {
    "--variants-up-to": (1_000, "most rows for a fit of each task and constraint"),
    "--commands-up-to": (100_000, "most rows for the command line"),
    "--wide-up-to": (100_000, "most rows for a wide table"),
    "--memory-rows": (10_000_000, "rows of the fit whose peak memory is measured"),
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.scale",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    parser.add_argument("folder", type=Path, nargs="?", help="the data folder, for the parts predict and ebm")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS), help="run in this order")
    parser.add_argument(
        "--rows",
        nargs="+",
        type=int,
        default=[1_000, 100_000, 1_000_000],
        help="sizes for calls; fit and prediction's memory use the largest and a tenth of it",
    )
    for option, (default, meaning) in ROW_OPTIONS.items():
        parser.add_argument(option, type=int, default=default, metavar="N", help=meaning)
    parser.add_argument("--again", action="store_true", help="forget these parts' earlier figures")
    parser.add_argument("--out", type=Path, default=RESULTS / "scale.csv", help="the report goes beside it")
    given = parser.parse_args()
    if {"predict", "ebm"} & set(given.parts) and not (given.folder and given.folder.is_dir()):
        parser.error("the parts predict and ebm need the data folder")
    if min(*given.rows, given.memory_rows) < 1_000:
        parser.error("--rows and --memory-rows must be at least 1000")
    return given


def main() -> None:
    given = parse_arguments()
    kept = ResultFile(given.out, keys=("part", "table", "rows", "call"))
    report, machine = given.out.with_suffix(".md"), describe_machine(["lightgbm", "interpret-core"])
    for part in given.parts if given.again else ():
        kept.discard(part=part)
    for model in (NIDTRegressor(), NIDTClassifier(), ReferenceLightGBM()):
        warm_up(model)
    with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):
        sizes = given.variants_up_to, given.wide_up_to, given.commands_up_to, given.memory_rows
        plan = Plan(given.folder, given.rows, *sizes, Path(scratch))
        for part in given.parts:
            for cell in PARTS[part](plan):
                name = {"part": part, "table": cell.table, "rows": cell.rows, "call": cell.call}
                if kept.has(**name):
                    continue
                print(*name.values(), sep=", ", end=": ", file=sys.stderr, flush=True)
                value = cell.measure()
                print(f"{value:.4g} {cell.unit}", file=sys.stderr)
                kept.append(name | {"value": value, "unit": cell.unit})
                with atomic_path(report) as temporary:
                    temporary.write_text(render(kept.read(), machine), encoding="utf-8")
    if not kept.read().empty:
        print(render(kept.read(), machine))


if __name__ == "__main__":
    main()
