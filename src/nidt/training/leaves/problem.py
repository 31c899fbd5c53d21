"""Fitting one node's formula or full leaf from its Gram sums."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from nidt.losses import Loss
from nidt.training.leaves import kernels
from nidt.training.leaves.inequalities import Inequalities, InfeasibleError, solve_within
from nidt.training.leaves.penalties import Penalty
from nidt.training.quadratic import Quadratic

RIDGE_FLOOR = 1e-10  # of a node's weight: keeps collinear columns solvable, and their coefficients small
TERM_COST = 2.0  # a term must explain this many times what noise would, as in Akaike's criterion


class Request(NamedTuple):
    """One fit: a formula, or given a leaf's `formula`, its full leaf."""

    prior: np.ndarray
    strength: float  # of the penalty; infinity keeps to the prior
    inequalities: Inequalities | None = None
    formula: np.ndarray | None = None


@dataclass(frozen=True)
class LeafProblem:
    """The rows and the rules that all nodes share, in standardised units."""

    design: np.ndarray
    target: np.ndarray
    weight: np.ndarray
    count: np.ndarray  # the weight, less any class weight
    observation_weight: float
    loss: Loss
    penalty: Penalty
    formula_prior: np.ndarray  # the root's
    full_prior: np.ndarray
    group_columns: list[tuple[int, ...]]  # terms on the same table columns join a formula as one group
    group: np.ndarray  # of each formula column; -1 for the intercept
    max_terms: int | None  # groups in one formula
    signs: np.ndarray  # +1 or -1 where a coefficient must keep that sign, else 0
    first_neural: int  # the first of the network's columns that a full leaf may use
    strict: bool  # no guard follows, so inequalities that a leaf cannot keep are an error

    @property
    def n_formula(self) -> int:
        return len(self.group)

    @property
    def has_network(self) -> bool:
        return self.design.shape[1] > self.n_formula

    def reads(self, column: int) -> np.ndarray:
        """Which formula columns are terms on a table column."""
        return np.array([*(column in columns for columns in self.group_columns), False])[self.group]

    def in_groups_of(self, formula: np.ndarray) -> np.ndarray:
        """Which formula columns are the intercept, or share a group with a term that the formula uses."""
        is_used = np.zeros(len(self.group_columns) + 1, bool)
        is_used[self.group[formula[: self.n_formula].any(axis=1)]] = is_used[-1] = True
        return is_used[self.group]

    def quadratic(self, rows: np.ndarray, at: np.ndarray, design: np.ndarray | None = None) -> Quadratic:
        """The loss on these rows; unless it is quadratic, its approximation at the coefficients `at`."""
        design = self.design.take(rows, 0) if design is None else design
        weight, target, count = self.weight[rows], self.target.take(rows, 0), float(self.count[rows].sum())
        if self.loss.is_quadratic:
            if not self._unweighted:
                root = np.sqrt(weight)[:, None]
                design, target = design * root, target * root
            return Quadratic(design.T @ design, design.T @ target, float(np.vdot(target, target)), count)
        score = design @ at
        scaled = design * np.sqrt(weight * self.loss.curvature(score, target))[:, None]
        gram, descent = scaled.T @ scaled, design.T @ (self.loss.descent(np, score, target) * weight[:, None])
        total = weight @ self.loss.comparison_value(np, score, target) + np.vdot(at, gram @ at + 2 * descent)
        return Quadratic(gram, gram @ at + descent, float(total), count)

    def losses(
        self, rows: np.ndarray, candidates: np.ndarray, design: np.ndarray | None = None
    ) -> np.ndarray:
        """The weighted loss of each of some coefficients on each row, shape (candidates, rows)."""
        scores = (self.design.take(rows, 0) if design is None else design) @ candidates
        return self.loss.comparison_value(np, scores, self.target.take(rows, 0)) * self.weight[rows]

    def fit(self, quadratic: Quadratic, request: Request) -> np.ndarray:
        system = self.penalised(quadratic, request)
        if request.formula is None:
            columns = self._select(
                quadratic, system, self.max_terms, TERM_COST * self.observation_weight / quadratic.count
            )
        else:
            columns = self.columns_of(quadratic, request.formula, full=True).nonzero()[0]
        return self.solve(system, columns, request.inequalities)

    def penalised(self, quadratic: Quadratic, request: Request) -> Quadratic:
        prior, gram, varies = request.prior, quadratic.gram, quadratic.varies
        if request.strength == np.inf:  # stay as near to the prior's predictions as the inequalities allow
            gram = kernels.penalise(gram, prior, varies, prior, self.ridge(quadratic, 1.0), False)[0]
            return Quadratic(gram, gram @ prior, 0, 0)
        share = self.penalty.lasso_share(is_full_leaf=request.formula is not None)
        ridge, l1 = (
            self.ridge(quadratic, request.strength, 1 - share),
            share * self.penalty.size(request.strength),
        )
        gram, moment, extra = kernels.penalise(
            gram, quadratic.moment, varies, prior, ridge, self.penalty.toward_prior
        )
        return Quadratic(gram, moment, quadratic.total + extra, 0, l1)

    def columns_of(self, quadratic: Quadratic, formula: np.ndarray, *, full: bool) -> np.ndarray:
        """Which columns a leaf may use: its formula's terms and, in the full leaf, the network's."""
        used = np.zeros(len(formula), bool)
        used[: self.n_formula], used[self.first_neural :] = self.in_groups_of(formula), full
        return used & quadratic.varies

    def solve(self, system: Quadratic, columns: np.ndarray, inequalities: Inequalities | None) -> np.ndarray:
        if inequalities is None and not (system.l1 or self._has_signs) and len(columns) == len(system.gram):
            _, solution, failed = lapack.dposv(system.gram, system.moment)  # the common case of dense leaves
            if not failed:
                return np.ascontiguousarray(solution)
        gram = system.gram.take(columns, 0).take(columns, 1)
        _, solution, failed = lapack.dposv(gram, system.moment[columns])
        if failed:
            solution = np.linalg.lstsq(gram, system.moment[columns])[0]
        if system.l1:
            solution = np.ascontiguousarray(solution)
            kernels.lasso(gram, system.moment[columns], system.l1, solution)
        if inequalities is not None or self._has_signs:
            solution = self._constrain(gram, solution[:, 0], columns, inequalities)[:, None]
        coefficients = np.zeros(system.moment.shape)
        coefficients[columns] = solution
        return coefficients

    def _constrain(
        self, gram: np.ndarray, free: np.ndarray, columns: np.ndarray, inequalities: Inequalities | None
    ) -> np.ndarray:
        signs = self.signs[columns]
        count = np.count_nonzero(signs)
        parts = [Inequalities(np.diag(signs)[signs != 0], np.zeros(count), np.full(count, np.inf))]
        if inequalities is not None:
            parts.append(inequalities._replace(matrix=inequalities.matrix[:, columns]))
        try:
            solution = solve_within(gram, free, Inequalities.stack(parts))
        except InfeasibleError:
            if inequalities is not None and self.strict:
                raise ValueError(
                    "No linear leaf keeps these constraints on all of its training rows. Fit with guard=True."
                ) from None
            solution = free if inequalities is None else self._constrain(gram, free, columns, None)
        # Monotone rests on these signs, so they hold exactly, not to the solver's tolerance.
        return np.where((signs != 0) & (signs * solution < 1e-7), 0.0, solution)

    def shortlist(self, quadratic: Quadratic, prior: np.ndarray, strength: float, extra: int) -> np.ndarray:
        """The formula columns that a node's children are likely to want."""
        if self.max_terms is None:
            return self._select(quadratic, quadratic, None, 0.0)
        max_terms = self.max_terms and self.max_terms + extra
        return self._select(quadratic, self.penalised(quadratic, Request(prior, strength)), max_terms, 0.0)

    def ridge(self, quadratic: Quadratic, strength: float, share: float = 1.0) -> float:
        return float(share * self.penalty.size(strength) + RIDGE_FLOOR * quadratic.gram[0, 0])

    def _select(
        self, quadratic: Quadratic, system: Quadratic, max_terms: int | None, cost: float
    ) -> np.ndarray:
        if max_terms is None:
            return quadratic.varies[: self.n_formula].nonzero()[0]
        columns = self._by_group[quadratic.varies[self._by_group]]
        chosen = kernels.select_columns(
            system.gram, system.moment, columns, self.group, max_terms, system.total, cost
        )
        return columns[chosen]

    @cached_property
    def _has_signs(self) -> bool:
        return bool(self.signs.any())

    @cached_property
    def _by_group(self) -> np.ndarray:
        return np.argsort(self.group, kind="stable")

    @cached_property
    def _unweighted(self) -> bool:
        return bool((self.weight == 1).all())
