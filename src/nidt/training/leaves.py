"""Fitting one node's formula and full leaf from its Gram sums.

The design has the columns [1 | basis | network outputs, embeddings]. Coefficients always have its
full width, with zeros where a column is not used.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from nidt.losses import Loss
from nidt.training import kernels
from nidt.training.programs import InfeasibleError, Limits, solve_within

RIDGE_FLOOR = 1e-10  # of a node's weight: keeps collinear columns solvable, and their coefficients small
TERM_COST = 2.0  # a term must explain this many times what noise would, as in Akaike's criterion


@dataclass(frozen=True)
class Quadratic:
    """The loss of coefficients b on some rows is `total - 2 b'moment + b'gram b`."""

    gram: np.ndarray
    moment: np.ndarray
    total: float
    count: float

    def __add__(self, other: "Quadratic") -> "Quadratic":
        return Quadratic(
            self.gram + other.gram,
            self.moment + other.moment,
            self.total + other.total,
            self.count + other.count,
        )

    @cached_property
    def mean(self) -> np.ndarray:
        return self.gram[0] / self.gram[0, 0]

    @cached_property
    def varies(self) -> np.ndarray:
        """Which columns can be used: the intercept, and those that are not constant in these rows."""
        varies = np.diagonal(self.gram) / self.gram[0, 0] - self.mean**2 > 1e-10 * (1 + self.mean**2)
        varies[0] = True
        return varies

    @cached_property
    def slopes(self) -> np.ndarray:
        """The ridge penalty's matrix: on every column that varies, but not on the intercept."""
        penalty = np.diag(self.varies.astype(float))
        penalty[0, 0] = 0
        return penalty

    @cached_property
    def pull(self) -> np.ndarray:
        """The matrix of the distance to a prior: its slopes, and its prediction for the mean row."""
        return self.slopes + self.mean[:, None] * self.mean


@dataclass(frozen=True)
class LeafProblem:
    """The rows and the rules that all nodes share."""

    design: np.ndarray
    target: np.ndarray
    weight: np.ndarray
    loss: Loss
    term: np.ndarray  # the table column of each formula column; -1 for the intercept
    signs: np.ndarray  # +1 or -1 where a coefficient must keep that sign, else 0
    max_terms: int | None
    unit: float
    plain_ridge: float | None = None  # the published penalty, toward zero, in place of shrinkage
    strict: bool = False  # no guard follows, so limits that a leaf cannot keep are an error

    @property
    def n_formula(self) -> int:
        return len(self.term)

    @property
    def has_network(self) -> bool:
        return self.design.shape[1] > self.n_formula

    @property
    def first_neural(self) -> int:
        """The published leaf has the embeddings but not the network's outputs."""
        return self.n_formula + (0 if self.plain_ridge is None else self.target.shape[1])

    def quadratic(self, rows: np.ndarray, design: np.ndarray | None = None) -> Quadratic:
        design = self.design.take(rows, 0) if design is None else design
        weight, target = self.weight[rows], self.target[rows]
        if not self._unweighted:
            root = np.sqrt(weight)[:, None]
            design, target = design * root, target * root
        return Quadratic(
            design.T @ design, design.T @ target, float(np.vdot(target, target)), float(weight.sum())
        )

    def losses(self, rows: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        """The weighted loss of each of some coefficients on each row, shape (candidates, rows)."""
        scores = np.take(self.design, rows, axis=0) @ candidates
        return self.loss.value(np, scores, self.target[rows]) * self.weight[rows]

    def fit_formula(
        self, quadratic: Quadratic, prior: np.ndarray, strength: float, limits: Limits | None = None
    ) -> np.ndarray:
        system = self._penalised(quadratic, prior, strength)
        cost = TERM_COST * self.unit / quadratic.count
        return self.solve(system, self._select(quadratic, system, self.max_terms, cost), limits)

    def fit_full(
        self,
        quadratic: Quadratic,
        formula: np.ndarray,
        prior: np.ndarray,
        strength: float,
        limits: Limits | None = None,
    ) -> np.ndarray:
        used = self.columns_of(quadratic, formula, full=True)
        if strength < np.inf:
            return self.solve(self._penalised(quadratic, prior, strength), used.nonzero()[0], limits)
        if limits is None:
            return prior
        # Stay as near to the prior's predictions as the limits allow.
        gram = quadratic.gram + self.ridge(quadratic, 1.0) * quadratic.slopes
        return self.solve(Quadratic(gram, gram @ prior, 0, 0), used.nonzero()[0], limits)

    def columns_of(self, quadratic: Quadratic, formula: np.ndarray, *, full: bool) -> np.ndarray:
        """Which columns a leaf may use: its formula's terms and, in the full leaf, the network's."""
        used = np.zeros(len(formula), bool)
        has_term = np.zeros(self.term.max() + 2, bool)
        has_term[self.term[formula[: self.n_formula].any(axis=1)]] = has_term[-1] = True
        used[: self.n_formula], used[self.first_neural :] = has_term[self.term], full
        return used & quadratic.varies

    def solve(self, system: Quadratic, columns: np.ndarray, limits: Limits | None) -> np.ndarray:
        gram = system.gram.take(columns, 0).take(columns, 1)
        _, solution, failed = lapack.dposv(gram, system.moment[columns])
        if failed:
            solution = np.linalg.lstsq(gram, system.moment[columns])[0]
        if limits is not None or self._has_signs:
            solution = self._constrain(gram, solution[:, 0], columns, limits)[:, None]
        coefficients = np.zeros(system.moment.shape)
        coefficients[columns] = solution
        return coefficients

    def _constrain(
        self, gram: np.ndarray, free: np.ndarray, columns: np.ndarray, limits: Limits | None
    ) -> np.ndarray:
        signs = self.signs[columns]
        count = np.count_nonzero(signs)
        parts = [Limits(np.diag(signs)[signs != 0], np.zeros(count), np.full(count, np.inf))]
        if limits is not None:
            parts.append(limits._replace(matrix=limits.matrix[:, columns]))
        try:
            solution = solve_within(gram, free, Limits.stack(parts))
        except InfeasibleError:
            if limits is not None and self.strict:
                raise ValueError(
                    "No linear leaf keeps these constraints on all of its training rows. Fit with guard=True."
                ) from None
            solution = free if limits is None else self._constrain(gram, free, columns, None)
        # Monotone rests on these signs, so they hold exactly, not to the solver's tolerance.
        return np.where((signs != 0) & (signs * solution < 1e-7), 0.0, solution)

    def shortlist(self, quadratic: Quadratic, prior: np.ndarray, strength: float, extra: int) -> np.ndarray:
        """The formula columns that a node's children are likely to want."""
        if self.max_terms is None:
            return self._select(quadratic, quadratic, None, 0.0)
        max_terms = self.max_terms and self.max_terms + extra
        return self._select(quadratic, self._penalised(quadratic, prior, strength), max_terms, 0.0)

    def ridge(self, quadratic: Quadratic, strength: float) -> float:
        penalty = strength * self.unit if self.plain_ridge is None else self.plain_ridge
        return float(penalty + RIDGE_FLOOR * quadratic.gram[0, 0])

    def _penalised(self, quadratic: Quadratic, prior: np.ndarray, strength: float) -> Quadratic:
        """Shrinkage counts the prior as `strength` more observations."""
        ridge = self.ridge(quadratic, strength)
        if self.plain_ridge is not None or (self.max_terms == 0 and not self.has_network):
            return Quadratic(quadratic.gram + ridge * quadratic.slopes, quadratic.moment, quadratic.total, 0)
        pull = ridge * quadratic.pull
        toward = pull @ prior
        total = quadratic.total + float(np.vdot(prior, toward))
        return Quadratic(quadratic.gram + pull, quadratic.moment + toward, total, 0)

    def _select(
        self, quadratic: Quadratic, system: Quadratic, max_terms: int | None, cost: float
    ) -> np.ndarray:
        if max_terms is None:
            return quadratic.varies[: self.n_formula].nonzero()[0]
        columns = self._by_term[quadratic.varies[self._by_term]]
        starts = np.flatnonzero(np.diff(self.term[columns], prepend=-2, append=-2))
        augmented = np.hstack([system.gram[columns][:, columns], system.moment[columns]])
        chosen = kernels.forward_select(
            np.ascontiguousarray(augmented), starts, max_terms, system.total, cost
        )
        return columns[np.repeat(chosen, np.diff(starts))]

    @cached_property
    def _has_signs(self) -> bool:
        return bool(self.signs.any())

    @cached_property
    def _by_term(self) -> np.ndarray:
        return np.argsort(self.term, kind="stable")

    @cached_property
    def _unweighted(self) -> bool:
        return bool((self.weight == 1).all())
