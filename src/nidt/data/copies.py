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

from nidt.data.schema import Schema

MANY_PATTERNS = 30  # enough to show how often their rows agree, and to hold some out whole
COPIED = 1.5  # rows for each person, from which a table is taken to hold copies
LIKELY_TIES = 0.5  # rows of a pattern that are expected to have an outcome, for a tie in it to be chance
FEW_OUTCOMES = 10
FEW_VALUES = 15
HIDDEN_SHARE = 0.05  # of the rows
FULL_GRID = 0.7  # the chance that a new row has a known pattern, in a table of cells
CELL_ROWS = 5


class Copies(NamedTuple):
    """The first field has an entry for each row, and the others for each distinct row."""

    distinct_row: np.ndarray
    first: np.ndarray
    observations: np.ndarray  # how many independent ones its rows and their whole weights are
    recurs: np.ndarray  # whether an equal row is another person, so that a split may part the two
    copy_group: np.ndarray  # distinct rows that share a number here must stay on one side of a split
    are_clones: bool = False  # the observations of each pattern all repeat one outcome, such as a mean

    @property
    def rows_per_observation(self) -> np.ndarray:
        """For each row of a table without weights."""
        return (np.bincount(self.distinct_row) / self.observations)[self.distinct_row]

    def split_groups(self, rows: np.ndarray) -> np.ndarray:
        """A number for each of `rows`, equal among those that no split may part. Rows may repeat."""
        distinct_row = self.distinct_row[rows]
        return np.where(self.recurs[distinct_row], -1 - np.arange(len(rows)), self.copy_group[distinct_row])


def find_copies(schema: Schema, values: np.ndarray, outcomes: np.ndarray, repeats: np.ndarray) -> Copies:
    """`values` and `outcomes` are encoded rows. `repeats` holds whole weights, or ones."""
    pattern_hash, outcome_hash = hash_rows(values.T), hash_rows(outcomes.T)
    # Mixing adds, so without the factor a row would equal the one with its feature and its outcome swapped.
    row_hash = _mix(np.uint64(3) * pattern_hash, outcome_hash)
    _, first, distinct_row = np.unique(row_hash, return_index=True, return_inverse=True)
    count = np.bincount(distinct_row, repeats)
    pattern, outcome = (
        np.unique(each[first], return_inverse=True)[1] for each in (pattern_hash, outcome_hash)
    )
    patterns = values[first[np.unique(pattern, return_index=True)[1]]]
    alone, is_pure = np.arange(len(first)), np.bincount(pattern) == 1
    is_small_grid = len(patterns) < MANY_PATTERNS and is_grid(patterns)
    # No pattern of such a table can stand in for another, so its counts must be taken at their word.
    are_cells = count.mean() >= CELL_ROWS and (is_small_grid or is_one_factor(schema, len(patterns)))
    if is_pure.all():
        observations = count if are_cells else np.ones(len(first))
        return Copies(distinct_row, first, observations, np.full(len(first), are_cells), alone, are_cells)

    may_stay_whole = _can_spare(schema, len(patterns))
    size = count / _shared_factor(count)
    rows_per_person = 1.0
    if not are_cells:
        rows_per_person = _rows_per_person(np.bincount(pattern, size), is_pure, np.bincount(outcome, size))
    size /= rows_per_person
    share_elsewhere = (np.bincount(outcome, size)[outcome] - size) / np.maximum(size.sum() - size, 1e-300)
    may_tie = np.bincount(pattern, size)[pattern] * share_elsewhere >= LIKELY_TIES
    observations = np.where(may_tie, size.round().clip(1), 1.0)

    # Where copies cannot be told from ties, only a whole pattern is sure to keep them together. Parting a
    # row that was entered once for each outcome would also leave one half to mislead the fit.
    few_outcomes = outcome.max() < FEW_OUTCOMES
    once_for_each = few_outcomes and not is_pure.any() and (size == 1).all()
    stays_whole = np.zeros(len(first), bool)
    if may_stay_whole and (rows_per_person >= COPIED or once_for_each):
        stays_whole = few_outcomes | (np.bincount(pattern, may_tie)[pattern] > 0)
    copy_group = np.where(stays_whole, len(first) + pattern, alone)
    return Copies(distinct_row, first, observations, may_tie & ~stays_whole, copy_group)


def hidden_copies(schema: Schema, values: np.ndarray, outcomes: np.ndarray) -> np.ndarray | None:
    """Split groups for rows that are copies but for one column, such as a row number; None if few are."""

    def n_ties(hashes: np.ndarray) -> int:
        hashes = np.sort(hashes)
        return int(np.count_nonzero(hashes[1:] == hashes[:-1]))

    def column_hash(j: int) -> np.ndarray:
        return hash_rows([values[:, j]]) * np.uint64(2 * j + 1)

    n_columns, enough = len(schema.columns), HIDDEN_SHARE * len(values)
    outcome = hash_rows(outcomes.T)
    even, odd = (sum(map(column_hash, range(start, n_columns, 2)), outcome) for start in (0, 1))
    if max(n_ties(even), n_ties(odd)) < enough:  # rows that differ in one column agree in one of these halves
        return None
    whole = even + odd - outcome
    ties = [n_ties(whole - column_hash(j)) for j in range(n_columns)]
    if max(ties) < n_ties(whole) + enough or ties.count(max(ties)) > 1:
        return None
    others = np.delete(values[:, :n_columns], np.argmax(ties), axis=1)
    if not others.size:
        return None
    copies = find_copies(schema, others, outcomes, np.ones(len(values)))
    split_groups = copies.split_groups(np.arange(len(values)))
    n_groups = len(np.unique(split_groups))
    # Without the column, a grid or a table of a few patterns is full of equal rows that are different people.
    patterns = others[np.unique(hash_rows(others.T), return_index=True)[1]]
    is_varied = _can_spare(schema, min(n_groups, len(copies.first))) and not is_grid(patterns)
    return split_groups if is_varied and n_groups <= len(values) - enough else None


def is_one_factor(schema: Schema, n_patterns: int) -> bool:
    """Whether one category all but fixes a row's other features, as a shop fixes its town and size."""
    return n_patterns <= 1.5 * _most_levels(schema)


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


def _can_spare(schema: Schema, n_patterns: int) -> bool:
    """Whether patterns can be held out whole without taking away all that is known of a level."""
    return n_patterns >= max(MANY_PATTERNS, 3 * _most_levels(schema))


def _most_levels(schema: Schema) -> int:
    return max(len(column.levels) for column in schema.columns)


def _shared_factor(count: np.ndarray) -> float:
    """How many times over the whole table was entered. Few counts can share a factor by accident."""
    if len(count) < MANY_PATTERNS or count.max() > 2**53:
        return 1.0
    return float(np.gcd.reduce(count.astype(np.int64)))


def _rows_per_person(pattern_rows: np.ndarray, is_pure: np.ndarray, outcome_rows: np.ndarray) -> float:
    """The least factor by which the patterns must be smaller than they look for so many to agree by chance.

    Features that predict the outcome also make patterns agree, so this errs toward less evidence.
    """
    sizes, n_of_size = np.unique(pattern_rows[pattern_rows > 1], return_counts=True)
    n_pure = np.count_nonzero(is_pure & (pattern_rows > 1))
    shares = np.sort(outcome_rows / outcome_rows.sum())[-FEW_OUTCOMES:]

    def expected_pure(factor: float) -> float:
        people = np.maximum(sizes / factor, 1)
        return float(n_of_size @ np.where(people > 1, (shares ** people[:, None]).sum(axis=1), 1.0))

    factor = 1.0
    while expected_pure(factor) < n_pure - np.sqrt(n_pure):
        factor *= 1.25
    return factor
