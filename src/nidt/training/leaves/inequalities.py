"""Least squares under linear inequalities."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import piqp
from scipy.linalg import solve_triangular

from nidt.training.nodes import Node

TOLERANCE = 1e-7  # in standard deviations of the target
MAX_ROUNDS = 100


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


def solve_within(gram: np.ndarray, free: np.ndarray, inequalities: Inequalities) -> np.ndarray:
    """The coefficients nearest to `free`, in the metric of `gram`, that keep the inequalities.

    Few inequalities bind, so the program starts with none and takes in the most violated ones each round.
    """
    active, solution, factor = np.zeros(len(inequalities.matrix), bool), free, None
    for _ in range(MAX_ROUNDS):
        value = inequalities.matrix @ solution
        excess = np.where(active, 0.0, np.maximum(inequalities.low - value, value - inequalities.high))
        violated = np.flatnonzero(excess > TOLERANCE)
        if not len(violated):
            return solution
        if factor is None:
            factor = np.linalg.cholesky(gram / gram[0, 0])
        active[violated[np.argsort(-excess[violated])[: 2 * len(free)]]] = True
        matrix, low, high = inequalities.take(active)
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

    inequalities: Inequalities
    owner: np.ndarray  # -1 for an inequality on every leaf

    def of(self, rows: np.ndarray) -> Inequalities:
        return self.inequalities.take(np.isin(self.owner, np.append(rows, -1), kind="table"))


def inequalities_of(programs: Sequence[RowInequalities], node: Node) -> Inequalities | None:
    """Held-out rows count too: inequalities need no outcomes, and the final fit will have to keep them."""
    if not programs:
        return None
    return Inequalities.stack([each.of(np.concatenate([node.rows, node.held_out])) for each in programs])
