"""A column as its distinct values, so that each is read once however many rows hold it."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from nidt.data.errors import UnreadCell
from nidt.data.tables import Cells


class Distinct:
    """`values` are in order of first appearance. `positions` has each row's, or -1 for a missing value."""

    def __init__(self, cells: Cells, what: str, missing_words: Collection[str] = ()) -> None:
        try:
            positions, found = pd.factorize(cells)
        except (TypeError, NotImplementedError) as error:
            raise TypeError(
                f"{what} holds lists or other containers ({error}). "
                "Each cell of the argument must be a string, a number, a boolean or a date."
            ) from None
        array = np.asarray(found)
        # pandas would widen a float32 on the way out, and NumPy would drop a time's zone.
        values = list(array) if array.dtype.kind == "f" else list(found)
        if array.dtype.kind in "OUS":
            values = [_as_plain(value) for value in values]
        if missing_words:
            filled = np.array([not (isinstance(v, str) and v.lower() in missing_words) for v in values], bool)
            positions = np.append(np.where(filled, filled.cumsum() - 1, -1), -1)[positions]
            values = [value for value, is_filled in zip(values, filled, strict=True) if is_filled]
        self.what, self.positions = what, positions
        self.values: list[Any] = values

    def counts(self, weight: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(self.positions + 1, weight, len(self.values) + 1)[1:]

    def spread(self, results: Any, missing: Any = np.nan) -> np.ndarray:
        """From a result for each distinct value to one for each row."""
        return np.append(results, missing)[self.positions]

    def refuse(self, faulty: np.ndarray, problem: str, row_numbers: Any) -> None:
        """Raise for the first row whose value is marked as faulty, if there is one."""
        if faulty.any():
            rows = np.flatnonzero(self.spread(faulty, False))
            row = rows[0] if row_numbers is None else row_numbers[rows[0]]
            raise UnreadCell(self.what, self.values[self.positions[rows[0]]], row, problem, len(rows))


def _as_plain(value: Any) -> Any:
    text = value.decode(errors="replace") if isinstance(value, bytes) else value
    return str(text).strip() if isinstance(text, str) else value
