"""Telling whether a table is the one that a model trained on, without keeping any of its rows.

Each row that occurs once adds +1 or -1 to a counter that it shares with about eight others. Many
rows together show whether they were counted; a single row shows next to nothing.
"""

import numpy as np

from nidt.data.schema import Schema
from nidt.model.arrays import Fitted, require, require_array

ROWS_PER_COUNTER = 8
MAX_COUNTERS = 32_768


class RowSketch(Fitted, frozen=True):
    counters: np.ndarray
    single_share: float  # of the training rows, those that occur once
    checksum: str  # of all rows, in any order

    def __post_init__(self) -> None:
        require_array("sketch.counters", self.counters, "i", None)
        require(
            len(self.counters) and 0 <= self.single_share <= 1, "the sketch of the training rows is empty"
        )

    def share_seen(self, schema: Schema, values: np.ndarray) -> float:
        """An estimate of the share of these rows that were training rows; 0 unless that is clear."""
        hashes = _hash_rows(schema, values)
        if _checksum(hashes) == self.checksum:
            return 1.0
        slots, signs = _place(hashes, len(self.counters))
        votes = np.bincount(slots, signs, len(self.counters))
        evidence, chance = votes @ self.counters, np.sqrt(votes @ votes * np.mean(self.counters**2.0))
        return (
            float(min(evidence / len(hashes) / self.single_share, 1.0))
            if evidence > 3.5 * chance > 0
            else 0.0
        )


def sketch_rows(schema: Schema, values: np.ndarray) -> RowSketch:
    hashes = _hash_rows(schema, values)
    distinct, counts = np.unique(hashes, return_counts=True)
    singles = distinct[counts == 1]
    size = min(len(singles) // ROWS_PER_COUNTER + 1, MAX_COUNTERS)
    counters = np.bincount(*_place(singles, size), size).astype(np.int64)
    return RowSketch(counters, len(singles) / len(hashes), _checksum(hashes))


def _hash_rows(schema: Schema, values: np.ndarray) -> np.ndarray:
    hashes = np.ones(len(values), np.uint64)
    with np.errstate(over="ignore"):
        for column in (values[:, j] for j, each in enumerate(schema.columns) if each.is_used):
            # Single precision survives a trip through text; every NaN gets the same bits.
            hashes += np.fmax(column.astype(np.float32) + np.float32(0), -np.inf).view(np.uint32)
            hashes *= np.uint64(0x9E3779B97F4A7C15)
            hashes ^= hashes >> np.uint64(31)
    return hashes


def _place(hashes: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    return (hashes % np.uint64(size)).astype(np.int64), 1.0 - 2.0 * (hashes >> np.uint64(63))


def _checksum(hashes: np.ndarray) -> str:
    return f"{int(hashes.sum()):016x}"
