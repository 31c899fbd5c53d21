"""The command line that all benchmarks share."""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

RESULTS = Path(__file__).parent / "results"


@dataclass(frozen=True)
class Options:
    folder: Path
    tables: list[str]
    splits: int
    out: Path | None


def parse_options(name: str, description: str | None, tables: Sequence[str], splits: int = 3) -> Options:
    """Read the command line. Only a full run replaces the results kept in the repository."""
    parser = argparse.ArgumentParser(prog=f"python -m benchmarks.{name}", description=description)
    parser.add_argument("folder", type=Path, help="the data folder, holding paper/ and extra/")
    parser.add_argument(
        "--tables", nargs="+", choices=tables, default=list(tables), metavar="NAME", help="any of %(choices)s"
    )
    parser.add_argument(
        "--splits", type=int, default=splits, help="random 80/20 splits (default: %(default)s)"
    )
    parser.add_argument(
        "--out", type=Path, help=f"CSV file for the results (default for a full run: results/{name}.csv)"
    )
    given = parser.parse_args()
    if not given.folder.is_dir():
        parser.error(f"{given.folder} is not a folder")
    if given.splits < 1:
        parser.error(f"--splits must be at least 1, not {given.splits}")
    is_full_run = set(given.tables) == set(tables) and given.splits == splits
    out = given.out or (RESULTS / f"{name}.csv" if is_full_run else None)
    return Options(given.folder, given.tables, given.splits, out)
