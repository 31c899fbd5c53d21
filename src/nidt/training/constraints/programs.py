"""The quadratic programs of the paper's Eq. 4 and 5: a leaf's fit under limits on its training rows."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import piqp
from scipy.linalg import solve_triangular

from nidt.data.sampling import subsample
from nidt.model.guard import Guard

TOLERANCE = 1e-7  # in standard deviations of the target
MAX_ROUNDS = 100
GUARDED_ROWS = 10_000  # of limits of each kind; behind a guard, a sample shapes a leaf as well as all rows


class Inequalities(NamedTuple):
    """low <= matrix @ coefficients <= high"""

    matrix: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @staticmethod
    def stack(parts: "list[Inequalities]") -> "Inequalities":
        return Inequalities(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, rows: np.ndarray) -> "Inequalities":
        return Inequalities(*(array[rows] for array in self))


class InfeasibleError(ValueError):
    pass


def solve_within(gram: np.ndarray, free: np.ndarray, limits: Inequalities) -> np.ndarray:
    """The coefficients nearest to `free`, in the metric of `gram`, that keep the limits.

    Few limits bind, so the program starts with none and takes in the most violated ones each round.
    """
    active, solution, factor = np.zeros(len(limits.matrix), bool), free, None
    for _ in range(MAX_ROUNDS):
        value = limits.matrix @ solution
        excess = np.where(active, 0.0, np.maximum(limits.low - value, value - limits.high))
        violated = np.flatnonzero(excess > TOLERANCE)
        if not len(violated):
            return solution
        if factor is None:
            factor = np.linalg.cholesky(gram / gram[0, 0])
        active[violated[np.argsort(-excess[violated])[: 2 * len(free)]]] = True
        matrix, low, high = limits.take(active)
        # Whitened, the objective is a plain distance, however collinear the columns are.
        rows, start = solve_triangular(factor, matrix.T, lower=True, check_finite=False).T, matrix @ free
        step = nearest_point(rows, low - start, high - start)
        solution = free + solve_triangular(factor.T, step, check_finite=False)
    raise InfeasibleError


def nearest_point(rows: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The shortest x with low <= rows @ x <= high."""
    size, norm = rows.shape[1], np.linalg.norm(rows, axis=1)
    norm = np.where(norm > 1e-12, norm, 1.0)
    solver = piqp.DenseSolver()
    solver.settings.eps_abs = solver.settings.eps_duality_gap_abs = 1e-10
    solver.settings.eps_rel, solver.settings.max_iter = 1e-11, 60
    G = np.asfortranarray(rows / norm[:, None])
    solver.setup(np.eye(size, order="F"), np.zeros(size), G=G, h_l=low / norm, h_u=high / norm)
    solver.solve()
    point = np.array(solver.result.x)
    if not (np.maximum(low - rows @ point, rows @ point - high) <= 10 * TOLERANCE).all():
        raise InfeasibleError
    return point


@dataclass(frozen=True)
class RowInequalities:
    """Inequalities, each of which belongs to a row of the table."""

    limits: Inequalities
    owner: np.ndarray  # -1 for a limit on every leaf

    def of(self, rows: np.ndarray) -> Inequalities:
        return self.limits.take(np.isin(self.owner, np.append(rows, -1), kind="table"))


def bound_limits(
    guard: Guard,
    values: np.ndarray,
    design: np.ndarray,
    to_score: Callable[[np.ndarray], np.ndarray],
    *,
    sample: bool,
) -> RowInequalities | None:
    """Eq. 4: the score of each row that meets a condition stays within its bounds."""
    if not guard.bounds:
        return None
    low, high = (to_score(each[:, 0]) for each in guard.row_bounds(values))
    # A bound at the very end of a link's range, such as a probability of 1, is left to the guard.
    low, high = np.where(low < np.inf, low, -np.inf), np.where(high > -np.inf, high, np.inf)
    rows = np.flatnonzero(np.isfinite(low) | np.isfinite(high))
    rows = subsample(rows, GUARDED_ROWS) if sample else rows
    return RowInequalities(Inequalities(design[rows], low[rows], high[rows]), rows)


def flip_limits(
    guard: Guard,
    values: np.ndarray,
    design_of: Callable[[np.ndarray], np.ndarray],
    to_gap: Callable[[float], float],
    *,
    sample: bool,
) -> RowInequalities | None:
    """Eq. 5: each row's score differs by at most the gap between any two values of a column."""
    variants = np.nan_to_num(guard.variants[0], nan=-1)
    pairs = [
        (first, second, to_gap(gap))
        for axes, gap in guard.gaps
        for first, second in itertools.combinations(range(len(variants)), 2)
        if not np.delete(variants[first] != variants[second], axes).any()
    ]
    if not pairs:
        return None
    rows = subsample(len(values), GUARDED_ROWS // len(pairs) + 1 if sample else len(values))
    designs = list(map(design_of, guard.in_variants(values[rows])))
    matrix = np.vstack([designs[first] - designs[second] for first, second, _ in pairs])
    gaps = np.repeat([gap for _, _, gap in pairs], len(rows))
    # A formula's gaps are the same in every row, so a leaf that the sample misses needs just one row's.
    owner = np.concatenate([[-1 if sample else 0], rows[1:]])
    return RowInequalities(Inequalities(matrix, -gaps, gaps), np.tile(owner, len(pairs)))
