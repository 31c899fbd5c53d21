"""Telling copies of a row from rows that are equal by chance.

A table that was appended to itself, resampled or weighted holds no more evidence than before, and a
copy that is held out tests nothing. But in a table of a few coarse columns, different people give equal
rows, and each of them counts. The two differ in their outcomes: people with equal features sometimes
disagree, and copies never do.

A *pattern* is a set of rows with equal features.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

# How often a pattern's rows disagree, over how often any two rows do, if they are different people.
CHANCE_DISAGREEMENT = 0.4
CROWDED = 20  # rows in a pattern whose mixed outcomes show by themselves that it holds different people
LIKELY_TIES = 0.5  # rows of a pattern that are expected to have an outcome, for a tie in it to be chance
FEWEST_FOR_FACTOR = 30  # distinct rows, for a factor that all their counts share to be no accident
FEW_OUTCOMES = 10
FEW_VALUES = 15
FULL_GRID = 0.7  # the chance that a new row has a known pattern, in a table of cells
CELL_ROWS = 5


class Copies(NamedTuple):
    """The first field has an entry for each row, and the others for each distinct row."""

    distinct_row: np.ndarray
    first: np.ndarray
    observations: np.ndarray  # how many independent ones its rows and their whole weights are
    recurs: np.ndarray  # whether an equal row in another table would be another observation too
    family: np.ndarray  # distinct rows that share a number here must stay on one side of a split

    def sides(self, rows: np.ndarray) -> np.ndarray:
        """A number for each of `rows`, equal among those that no split may part. Rows may repeat."""
        distinct_row = self.distinct_row[rows]
        return np.where(self.recurs[distinct_row], -1 - np.arange(len(rows)), self.family[distinct_row])


def find_copies(features: np.ndarray, outcomes: np.ndarray, repeats: np.ndarray) -> Copies:
    """Both arrays are floats with a row for each row. `repeats` holds whole weights, or ones."""
    pattern_hash, outcome_hash = hash_rows(features.T), hash_rows(outcomes.T)
    _, first, distinct_row = np.unique(
        _mix(pattern_hash.copy(), outcome_hash), return_index=True, return_inverse=True
    )
    count = np.bincount(distinct_row, repeats)
    pattern, outcome = (
        np.unique(each[first], return_inverse=True)[1] for each in (pattern_hash, outcome_hash)
    )
    alone = np.arange(len(first))

    is_mixed = np.bincount(pattern)[pattern] > 1
    are_cells = count.mean() >= CELL_ROWS and is_grid(
        features[first[np.unique(pattern, return_index=True)[1]]]
    )
    if not is_mixed.any():
        return Copies(
            distinct_row, first, count if are_cells else np.ones(len(first)), is_mixed | are_cells, alone
        )

    size = count / _shared_factor(count)
    if are_cells or _disagree_by_chance(pattern, outcome, size):
        different_people = np.ones(len(first), bool)
    else:
        size = count / np.quantile(count, 0.25, method="lower")  # the weight of one person, or near it
        different_people = is_mixed & (np.bincount(pattern, size)[pattern] >= CROWDED)
    share_elsewhere = (np.bincount(outcome, size)[outcome] - size) / np.maximum(size.sum() - size, 1e-300)
    recurs = different_people & (np.bincount(pattern, size)[pattern] * share_elsewhere >= LIKELY_TIES)
    # Holding out only the positives of a pattern would leave its negatives to mislead the fit.
    stays_whole = ~different_people & (outcome.max() < FEW_OUTCOMES)
    family = np.where(stays_whole, len(first) + pattern, alone)
    return Copies(distinct_row, first, np.where(recurs, size.round().clip(1), 1.0), recurs, family)


def is_grid(patterns: np.ndarray) -> bool:
    """Whether these distinct rows of features leave little room for others, as a tariff's cells do."""
    chance = np.ones(len(patterns))  # of each pattern, were the columns independent
    for cells in patterns.T:
        values, inverse, counts = np.unique(cells, return_inverse=True, return_counts=True)
        chance *= counts[inverse] / len(patterns)
        if len(values := values[np.isfinite(values)]) >= FEW_VALUES:  # a measurement has room in between
            chance *= len(values) / (np.ptp(values) / np.diff(values).min() + 1)
        if chance.sum() < FULL_GRID:
            return False
    return True


def hash_rows(columns: Iterable[np.ndarray]) -> np.ndarray:
    """64 bits for each row of some columns of floats. Equal numbers hash alike, and so do all NaNs."""
    hashes = None
    for cells in columns:
        bits = np.fmax(cells + 0.0, -np.inf).view(np.uint64)
        hashes = _mix(np.ones(len(bits), np.uint64) if hashes is None else hashes, bits ^ (bits >> 32))
    assert hashes is not None
    return hashes


def _mix(hashes: np.ndarray, bits: np.ndarray) -> np.ndarray:
    hashes += bits
    hashes *= np.uint64(0x9E3779B97F4A7C15)
    hashes ^= hashes >> 29
    hashes *= np.uint64(0xBF58476D1CE4E5B9)
    hashes ^= hashes >> 32
    return hashes


def _shared_factor(count: np.ndarray) -> float:
    """How many times over the whole table was entered."""
    if len(count) < FEWEST_FOR_FACTOR or count.max() > 2**53:
        return 1.0
    return float(np.gcd.reduce(count.astype(np.int64)))


def _disagree_by_chance(pattern: np.ndarray, outcome: np.ndarray, size: np.ndarray) -> bool:
    """Whether the rows of a pattern differ in outcome as different people would."""
    rows, equal_pairs = np.bincount(pattern, size), np.bincount(pattern, size * (size - 1))
    within = 1 - equal_pairs[rows > 1] / (rows * (rows - 1))[rows > 1]
    overall = 1 - np.sum((np.bincount(outcome, size) / size.sum()) ** 2)
    if outcome.max() < FEW_OUTCOMES and (within == 1).all():  # each row was entered once for each outcome
        return False
    return bool(within.mean() >= CHANCE_DISAGREEMENT * overall or np.mean(within > 0) >= 0.5)
