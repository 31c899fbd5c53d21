"""Fitting one node's formula and full leaf from its Gram sums.

The design has the columns [1 | basis | network outputs, embeddings]. Coefficients always have its
full width, with zeros where a column is not used.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from nidt.losses import LogLoss, Loss, Tweedie
from nidt.training.constraints.programs import Inequalities, InfeasibleError, solve_within
from nidt.training.tree import kernels

RIDGE_FLOOR = 1e-10  # of a node's weight: keeps collinear columns solvable, and their coefficients small
LEAST_STRENGTH = 0.05  # for losses under which a leaf's best coefficients can be infinite
TERM_COST = 2.0  # a term must explain this many times what noise would, as in Akaike's criterion


@dataclass
class Quadratic:
    """The loss of coefficients b on some rows is `total - 2 b'moment + b'gram b`."""

    gram: np.ndarray
    moment: np.ndarray
    total: float
    count: float
    l1: float = 0.0  # adds 2 l1 |b| for all but the intercept

    def at(self, coefficients: np.ndarray) -> float:
        return float(self.total + np.vdot(coefficients, self.gram @ coefficients - 2 * self.moment))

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
        return kernels.varying(self.gram)


class Request(NamedTuple):
    """One fit: a formula, or given a leaf's `formula`, its full leaf."""

    prior: np.ndarray
    strength: float  # shrinkage counts the prior as this many more observations
    limits: Inequalities | None = None
    formula: np.ndarray | None = None


@dataclass(frozen=True)
class LeafProblem:
    """The rows and the rules that all nodes share."""

    design: np.ndarray
    target: np.ndarray
    weight: np.ndarray
    count: np.ndarray  # the weight, less any class weight
    loss: Loss
    term: np.ndarray  # the table column of each formula column; -1 for the intercept
    signs: np.ndarray  # +1 or -1 where a coefficient must keep that sign, else 0
    max_terms: int | None
    unit: float
    dispersion: float
    l1_ratio: float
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
        if request.strength == np.inf and request.limits is None:
            return request.prior
        system = self.penalised(quadratic, request)
        if request.formula is None:
            columns = self._select(quadratic, system, self.max_terms, TERM_COST * self.unit / quadratic.count)
        else:
            columns = self.columns_of(quadratic, request.formula, full=True).nonzero()[0]
        return self.solve(system, columns, request.limits)

    def penalised(self, quadratic: Quadratic, request: Request) -> Quadratic:
        prior, gram, varies = request.prior, quadratic.gram, quadratic.varies
        if request.strength == np.inf:  # stay as near to the prior's predictions as the limits allow
            gram = kernels.penalise(gram, prior, varies, prior, self.ridge(quadratic, 1.0), False)[0]
            return Quadratic(gram, gram @ prior, 0, 0)
        # Lasso pulls toward zero, which is no place for the network's column.
        share = self.l1_ratio if request.formula is None or self.plain_ridge is not None else 0.0
        ridge, l1 = (
            self.ridge(quadratic, request.strength, 1 - share),
            share * self._penalty(request.strength),
        )
        gram, moment, extra = kernels.penalise(gram, quadratic.moment, varies, prior, ridge, self._shrinks)
        return Quadratic(gram, moment, quadratic.total + extra, 0, l1)

    def columns_of(self, quadratic: Quadratic, formula: np.ndarray, *, full: bool) -> np.ndarray:
        """Which columns a leaf may use: its formula's terms and, in the full leaf, the network's."""
        used = np.zeros(len(formula), bool)
        has_term = np.zeros(self.term.max() + 2, bool)
        has_term[self.term[formula[: self.n_formula].any(axis=1)]] = has_term[-1] = True
        used[: self.n_formula], used[self.first_neural :] = has_term[self.term], full
        return used & quadratic.varies

    def solve(self, system: Quadratic, columns: np.ndarray, limits: Inequalities | None) -> np.ndarray:
        if limits is None and not (system.l1 or self._has_signs) and len(columns) == len(system.gram):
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
        if limits is not None or self._has_signs:
            solution = self._constrain(gram, solution[:, 0], columns, limits)[:, None]
        coefficients = np.zeros(system.moment.shape)
        coefficients[columns] = solution
        return coefficients

    def _constrain(
        self, gram: np.ndarray, free: np.ndarray, columns: np.ndarray, limits: Inequalities | None
    ) -> np.ndarray:
        signs = self.signs[columns]
        count = np.count_nonzero(signs)
        parts = [Inequalities(np.diag(signs)[signs != 0], np.zeros(count), np.full(count, np.inf))]
        if limits is not None:
            parts.append(limits._replace(matrix=limits.matrix[:, columns]))
        try:
            solution = solve_within(gram, free, Inequalities.stack(parts))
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
        return self._select(quadratic, self.penalised(quadratic, Request(prior, strength)), max_terms, 0.0)

    def ridge(self, quadratic: Quadratic, strength: float, share: float = 1.0) -> float:
        return float(share * self._penalty(strength) + RIDGE_FLOOR * quadratic.gram[0, 0])

    def _penalty(self, strength: float) -> float:
        if self.plain_ridge is not None:
            return self.plain_ridge
        return max(strength, self._least_strength) * self.unit * self.dispersion

    def _select(
        self, quadratic: Quadratic, system: Quadratic, max_terms: int | None, cost: float
    ) -> np.ndarray:
        if max_terms is None:
            return quadratic.varies[: self.n_formula].nonzero()[0]
        columns = self._by_term[quadratic.varies[self._by_term]]
        terms = self.term[columns]
        starts = np.concatenate([[0], (terms[1:] != terms[:-1]).nonzero()[0] + 1, [len(terms)]])
        augmented = np.concatenate(
            [system.gram.take(columns, 0).take(columns, 1), system.moment[columns]], axis=1
        )
        chosen = kernels.forward_select(augmented, starts, max_terms, system.total, cost)
        return columns[chosen.repeat(starts[1:] - starts[:-1])]

    @cached_property
    def _least_strength(self) -> float:
        return LEAST_STRENGTH if isinstance(self.loss, Tweedie | LogLoss) else 0.0

    @cached_property
    def _shrinks(self) -> bool:
        """Whether leaves are drawn toward a prior. Those of CART and of the published algorithm are not."""
        is_cart = self.max_terms == 0 and not self.has_network and self.loss.is_quadratic
        return self.plain_ridge is None and not is_cart

    @cached_property
    def _has_signs(self) -> bool:
        return bool(self.signs.any())

    @cached_property
    def _by_term(self) -> np.ndarray:
        return np.argsort(self.term, kind="stable")

    @cached_property
    def _unweighted(self) -> bool:
        return bool((self.weight == 1).all())
