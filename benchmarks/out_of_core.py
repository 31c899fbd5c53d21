"""Fitting and monitoring Parquet files on two workers that may each use a quarter of the table's size.

One worker is killed during the refit, whose amounts are then held against those of a refit in memory.
The folder that is given takes the generated files, about 2 GB, for as long as this runs. No time is taken.
"""

import copy
import os
import signal
import tempfile
import threading
from pathlib import Path

import numpy as np
import pandas as pd
from distributed import Client, LocalCluster

import nidt
import nidt.distributed
from benchmarks.options import parse_options
from benchmarks.report import Target, publish
from benchmarks.scale_tables import make_table
from nidt.model.linear import LinearForm

TABLE, N_FILES, FILE_ROWS, FIRST_ROWS = "narrow", 240, 50_000, 20_000
KILLED_AFTER_SECONDS = 45
GAP = nidt.GroupGap("x0", 0.3)


def write_files(folder: Path) -> int:
    """Returns the table's size in memory."""
    size = 0
    for number in range(N_FILES):
        X, y = make_table(TABLE, FILE_ROWS, seed=number + 1)
        (rows := X.assign(y=y)).to_parquet(folder / f"{number:03}.parquet", index=False)
        size += int(rows.memory_usage(index=False).sum())
    return size


def on_small_workers(
    page: nidt.NIDTRegressor, folder: Path, memory: int
) -> tuple[nidt.NIDTRegressor, dict[str, float]]:
    local = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard": False}}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, memory_limit=memory, **local) as cluster,
        Client(cluster) as client,
    ):
        first = set(client.run(os.getpid).values())
        killer = threading.Timer(KILLED_AFTER_SECONDS, os.kill, (min(first), signal.SIGKILL))
        killer.start()
        refitted = nidt.distributed.refit(copy.copy(page), folder, "y")
        killer.cancel()
        found = nidt.distributed.monitor(refitted, folder, "y")
        replaced = len(first - set(client.run(os.getpid).values()))
    return refitted, {"workers replaced": replaced, "rows monitored": found.rows, "alerts": len(found.alerts)}


def main() -> None:
    options = parse_options("out_of_core", __doc__, [TABLE], splits=1)
    page = nidt.NIDTRegressor(max_numbers=60, max_correction=0, constraints=[GAP])
    page.fit(*make_table(TABLE, FIRST_ROWS))
    with tempfile.TemporaryDirectory(dir=options.folder) as name:
        size = write_files(folder := Path(name))
        refitted, figures = on_small_workers(page, folder, size // 4)
        X = pd.read_parquet(folder)
    y = X.pop("y")
    found, expected = (LinearForm(each.model_).amounts for each in (refitted, page.refit(X, y)))
    figures |= {
        "table MB": size / 1e6,
        "MB allowed a worker": size / 4e6,
        "amounts": len(found),
        "largest difference from a refit in memory": float(np.abs(found - expected).max()),
        "group gap on all rows": float(np.ptp(pd.Series(refitted.predict(X)).groupby(X["x0"]).mean())),
    }
    results = pd.DataFrame(figures, index=[TABLE])
    targets = [
        Target(claim.capitalize(), results[claim], [TABLE], "highest", at_most=limit)
        for claim, limit in (
            ("largest difference from a refit in memory", 1e-9),
            ("group gap on all rows", GAP.at_most),
        )
    ]
    publish(results, results.T, targets, ["dask"], options)


if __name__ == "__main__":
    main()
