"""Telling whether a table is the one that a model trained on, without keeping any of its rows.

Each distinct row adds +1 or -1 to a counter that it shares with about eight others. Many rows
together show whether they were counted; a single row shows next to nothing.

New rows can equal training rows by chance. The share that do not is about the share of training rows
that occur once (Good and Turing), so only matches beyond that are evidence.
"""

import numpy as np

from nidt.data.schema import Schema
from nidt.model.arrays import Fitted, require, require_array

ROWS_PER_COUNTER = 8
MAX_COUNTERS = 32_768
CLEARLY = 3.5  # standard errors


class RowSketch(Fitted, frozen=True):
    counters: np.ndarray
    single_share: float  # of the training observations, those whose features occur once
    checksum: str  # of all rows, in any order
    counts_repeated: bool  # if not, the counters hold only the rows that occur once

    def _check(self) -> None:
        require_array("sketch.counters", self.counters, "i", None)
        require(
            len(self.counters) and 0 <= self.single_share <= 1, "the sketch of the training rows is empty"
        )

    def share_seen(self, schema: Schema, values: np.ndarray) -> float:
        """An estimate of the share of these rows that were training rows; 0 unless that is clear."""
        hashes = _hash_rows(schema, values)
        if _checksum(hashes) == self.checksum:
            return 1.0
        distinct = np.unique(hashes)  # a frequent row would drown out the others
        n_counted = float(np.sum(self.counters**2.0))
        if not (len(distinct) and n_counted):
            return 0.0
        votes = np.bincount(*_place(distinct, len(self.counters)), len(self.counters))
        matching = votes @ self.counters / len(distinct)
        if_new, if_seen = 1 - self.single_share, 1.0 if self.counts_repeated else self.single_share
        # The counters are shared, and `if_new` is itself an estimate.
        variance = votes @ votes * n_counted / len(self.counters) / len(distinct) ** 2 + if_new / n_counted
        if if_seen <= if_new or matching - if_new <= CLEARLY * np.sqrt(variance):
            return 0.0
        return float(min((matching - if_new) / (if_seen - if_new), 1.0))


def sketch_rows(schema: Schema, values: np.ndarray, observations: np.ndarray) -> RowSketch:
    """`values` are the training rows as given, and `observations` the same without copies."""
    distinct, counts = np.unique(_hash_rows(schema, observations), return_counts=True)
    size = min(len(distinct) // ROWS_PER_COUNTER + 1, MAX_COUNTERS)
    counters = np.bincount(*_place(distinct, size), size).astype(np.int64)
    single_share = float(np.count_nonzero(counts == 1) / len(observations))
    return RowSketch(counters, single_share, _checksum(_hash_rows(schema, values)), counts_repeated=True)


def _hash_rows(schema: Schema, values: np.ndarray) -> np.ndarray:
    """Saved sketches rest on this very function, so it cannot change."""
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
