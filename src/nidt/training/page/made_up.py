"""Making up rows that lie between real ones, so that the network can show what happens there."""

import numpy as np
from scipy.stats import rankdata

from nidt.model.terms import Slope
from nidt.training.page.axes import Axis
from nidt.training.page.inputs import Inputs

NEIGHBOURS = 10
MOST_CANDIDATES = 2_500  # among which the neighbours are sought
SCATTER = 0.15  # of each column's share of the way, about the row's
FEW_VALUES = 100
BLOCK_ROWS = 256


def made_up_rows(inputs: Inputs, n_rows: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Rows on the way from a real row to a near neighbour, and the position of each one's real row."""
    shuffled = rng.permutation(len(inputs))
    values, turn = inputs.values, np.arange(n_rows) % len(inputs)
    neighbours = _nearest(inputs.of(values[shuffled]), n_rows)
    source, partner = (
        shuffled[turn],
        shuffled[neighbours[turn, rng.integers(neighbours.shape[1], size=n_rows)]],
    )
    made, way = values[source], rng.random(n_rows)

    def shares() -> np.ndarray:
        return (way + SCATTER * rng.normal(size=n_rows)).clip(0, 1)

    for factor in inputs.factors:
        if factor.number is None:
            made[:, factor.column] = values[np.where(shares() > 0.5, partner, source), factor.column]
    for axis in inputs.axes:
        if len(axis.points):
            cells = values[:, axis.column]
            made[:, axis.column] = _between(axis, cells[source], cells[partner], shares())
    return made, source


def _between(axis: Axis, own: np.ndarray, other: np.ndarray, share: np.ndarray) -> np.ndarray:
    assert isinstance(axis.term, Slope)
    nearer = np.where(share > 0.5, other, own)
    is_missing = axis.term.is_missing(own) | axis.term.is_missing(other)
    own, other = (cells.clip(axis.term.low, axis.term.high) for cells in (own, other))
    if len(np.unique(own[~is_missing])) <= min(FEW_VALUES, len(axis.points)):  # no row lies between them
        return nearer
    return np.where(is_missing, nearer, own + share * (other - own))


def _nearest(inputs: Inputs, n_rows: int) -> np.ndarray:
    """For each of the first rows, the nearest others by the ranks of their cells."""
    ranks = rankdata(np.vstack([inputs.numbers, inputs.codes]), axis=1).T
    ranks = ((ranks - ranks.mean(axis=0)) / len(ranks)).astype(np.float32)
    candidates, nearest = ranks[:MOST_CANDIDATES], []
    lengths, count = (candidates**2).sum(axis=1), min(NEIGHBOURS, len(candidates) - 1)
    for start in range(0, min(n_rows, len(ranks)), BLOCK_ROWS):
        distance = lengths - 2 * ranks[start : start + BLOCK_ROWS] @ candidates.T
        np.fill_diagonal(distance[:, start:], np.inf)
        nearest.append(np.sort(np.argpartition(distance, count - 1, axis=1)[:, :count], axis=1))
    return np.concatenate(nearest)
