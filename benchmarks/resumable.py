"""Results that are appended to a CSV file as they come, so that a stopped run carries on where it was."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from nidt.files import atomic_path


class ResultFile:
    """A CSV file with one row for each finished cell. The columns in `keys` name a cell."""

    def __init__(self, path: Path, keys: Sequence[str] = ("table", "seed", "model")) -> None:
        self.path, self.keys = Path(path), list(keys)

    def read(self) -> pd.DataFrame:
        return pd.read_csv(self.path) if self.path.exists() else pd.DataFrame(columns=self.keys)

    def has(self, **cell: Any) -> bool:
        """Whether some row has all of these values, as in `has(table="wine", seed=0, model="CART")`."""
        return bool(_matches(self.read(), cell).any())

    def append(self, *rows: Mapping[str, Any]) -> None:
        """Add rows, which may bring new columns. A row replaces an earlier one for the same cell."""
        results = pd.DataFrame([*self.read().to_dict("records"), *rows])
        self._write(results.drop_duplicates(self.keys, keep="last"))

    def discard(self, **cell: Any) -> None:
        """Forget the rows that have all of these values, so that they are measured again."""
        results = self.read()
        self._write(results[~_matches(results, cell)])

    def _write(self, results: pd.DataFrame) -> None:
        # Replacing the whole file means that an interruption never leaves half a row.
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_path(self.path) as temporary:
            results.to_csv(temporary, index=False, float_format="%.5g", lineterminator="\n")


def _matches(results: pd.DataFrame, cell: Mapping[str, Any]) -> pd.Series:
    return results[list(cell)].eq(pd.Series(cell, dtype=object)).all(axis="columns")
