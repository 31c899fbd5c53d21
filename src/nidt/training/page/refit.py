"""Refitting all of a draft's numbers at once, by damped Gauss-Newton steps."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.linalg import cho_factor, cho_solve, lapack
from scipy.sparse.linalg import LinearOperator, cg

from nidt.training.page import kernels
from nidt.training.page.draft import ROOT, Draft, Place, Ramps, Steps
from nidt.training.page.lessons import Lessons

LEAST_DAMPING, MOST_DAMPING, STEP_TRIES = 1e-4, 10.0, 6
SETTLED = 0.3  # of a number's price: a step that gains less is the last
LASSO_FLOOR = 1e-3  # the lasso is a ridge that stiffens as a coefficient nears zero, down to this size
CLASS_ITERATIONS = 8


@dataclass(frozen=True)
class Fit:
    """A draft on its lessons. The loss changes by `-2 step'gradient + step'gram step`, near enough."""

    lessons: Lessons
    draft: Draft
    damping: float = 0.1
    masks: dict[Place, np.ndarray] = field(default_factory=dict)  # shared by all drafts on these lessons

    def of(self, draft: Draft) -> "Fit":
        return self if draft is self.draft else replace(self, draft=draft)

    def mask(self, place: Place) -> np.ndarray:
        if place not in self.masks:
            self.masks[place] = place.holds(self.lessons.inputs.values)
        return self.masks[place]

    @property
    def n_outputs(self) -> int:
        return int(self.draft.parameters.shape[1])

    @cached_property
    def is_linear(self) -> np.ndarray:
        """Which parameters are coefficients."""
        is_linear = np.zeros(len(self.draft.parameters), bool)
        for key, term in self.draft.terms.items():
            is_linear[self.draft.slices[key]][: len(term.coefficients)] = True
        return is_linear

    @cached_property
    def signs(self) -> np.ndarray:
        """+1 or -1 where Monotone asks a parameter to keep that sign, else 0."""
        signs, axes = np.zeros(len(self.draft.parameters)), self.lessons.inputs.axes
        for key, term in self.draft.terms.items():
            if isinstance(term, Steps):
                signs[self.draft.slices[key]] = term.sign
            elif isinstance(term, Ramps) and term.sign:
                own, n_rises = signs[self.draft.slices[key]], len(term.coefficients)
                own[:n_rises] = term.sign
                if len(own) > n_rises:
                    own[n_rises:][: len(term.axes)] = [term.sign * axes[axis].sign for axis in term.axes]
        return signs

    @cached_property
    def is_free(self) -> np.ndarray:
        """False where a sign holds a parameter at zero."""
        return (self.signs == 0) | (self.draft.parameters[:, 0] != 0) | (self.signs * self.gradient[:, 0] > 0)

    @cached_property
    def jacobian(self) -> np.ndarray:
        """How each row's score moves with each parameter, shape (parameters, rows)."""
        inputs = self.lessons.inputs
        jacobian: np.ndarray = np.empty((len(self.draft.parameters), len(inputs)), inputs.dtype)
        for key, term in self.draft.terms.items():
            own, size = jacobian[self.draft.slices[key]], len(term.coefficients)
            own[:size] = term.features(inputs)
            if len(own) > size:
                assert isinstance(term, Ramps)
                slopes = (term.coefficients[:, 0] / np.diff(term.knots)).astype(inputs.dtype)
                kernels.shape_derivatives(slopes, inputs.numbers, np.array(term.axes), own)
            if term.place is not ROOT:
                own *= self.mask(term.place)
        return jacobian

    @cached_property
    def score(self) -> np.ndarray:
        coefficients = self.draft.parameters * self.is_linear[:, None]
        return (self.jacobian.T @ coefficients.astype(self.jacobian.dtype)).astype(float) + self.lessons.known

    def amounts(self, key: Hashable) -> np.ndarray:
        """What a term adds to each row, shape (rows, outputs)."""
        coefficients = self.draft.terms[key].coefficients.astype(self.jacobian.dtype)
        return self.jacobian[self.draft.slices[key]][: len(coefficients)].T @ coefficients

    def slope(self, key: Hashable) -> np.ndarray:
        """How fast each row's score moves with its position along a composite."""
        return -self.jacobian[self.draft.slices[key]][-len(self.draft.composites[key].knots) :].sum(axis=0)

    @cached_property
    def loss(self) -> float:
        lessons, sizes = self.lessons, self._sizes[self._is_penalised]
        penalty = (
            lessons.ridge * ((1 - lessons.l1_ratio) * np.log1p(sizes**2) + 2 * lessons.l1_ratio * sizes).sum()
        )
        return float(lessons.weight @ lessons.loss.value(np, self.score, lessons.target) + penalty)

    @cached_property
    def curvature(self) -> np.ndarray:
        return self.lessons.weight * self.lessons.loss.curvature(self.score, self.lessons.target)

    @cached_property
    def descent(self) -> np.ndarray:
        descent = self.lessons.loss.descent(np, self.score, self.lessons.target)
        return np.ascontiguousarray(self.lessons.weight[:, None] * descent)

    @cached_property
    def root_curvature(self) -> np.ndarray:
        return np.sqrt(self.curvature).astype(self.jacobian.dtype)

    @cached_property
    def weighted_jacobian(self) -> np.ndarray:
        return self.jacobian * self.root_curvature

    @cached_property
    def gradient(self) -> np.ndarray:
        pull = self.jacobian @ self.descent.astype(self.jacobian.dtype)
        return pull - self._ridges[:, None] * self.draft.parameters

    def gram(self, damping: float) -> np.ndarray:
        """`damping` holds back the weights and knots, in which the score is linear only nearby."""
        return self._gram + np.diag(np.where(self.is_linear, 0.0, damping * self._gram.diagonal()))

    def stepped(self, most_steps: int = 1) -> "Fit":
        fit = self
        for _ in range(most_steps):
            before, fit = fit, fit._step()
            if before.loss - fit.loss <= SETTLED * self.lessons.price:
                break
        return fit

    @cached_property
    def _is_penalised(self) -> np.ndarray:
        return self.is_linear & (np.arange(len(self.is_linear)) > 0)

    @cached_property
    def _sizes(self) -> np.ndarray:
        return np.linalg.norm(self.draft.parameters, axis=1)

    @cached_property
    def _ridges(self) -> np.ndarray:
        share, sizes = self.lessons.l1_ratio, np.where(self._sizes > 0, self._sizes.clip(LASSO_FLOOR), 1.0)
        # The ridge slackens as a coefficient grows, so that a few rows can show a large effect.
        return self.lessons.ridge * ((1 - share) / (1 + self._sizes**2) + share / sizes) * self._is_penalised

    @cached_property
    def _gram(self) -> np.ndarray:
        gram = (self.weighted_jacobian @ self.weighted_jacobian.T).astype(float)
        # Rounding could leave the matrix singular, as do a composite's scale and a knot with no bend.
        diagonal, rounding = gram.diagonal(), 20 * np.finfo(self.jacobian.dtype).eps
        slack = np.where(self.is_linear, rounding * diagonal, 1e-4 * diagonal + 0.1 * self.lessons.ridge)
        return positive_definite(gram + np.diag(self._ridges + slack + 1e-14 * diagonal[0]))

    def _step(self) -> "Fit":
        damping, length = self.damping, 1.0
        for _ in range(STEP_TRIES):
            step = self._signed_step(self.gram(damping)) if self.n_outputs == 1 else self._class_step
            draft = self.draft.with_parameters(self.draft.parameters + length * step)
            trial = replace(
                self, draft=draft, damping=float(np.clip(damping / 4, LEAST_DAMPING, MOST_DAMPING))
            )
            if trial.loss <= self.loss:
                return trial
            if self.lessons.loss.is_quadratic and self.is_linear.all():  # only rounding is left
                break
            damping, length = 8 * damping, length if self.lessons.loss.is_quadratic else 0.4 * length
        return self

    def _signed_step(self, gram: np.ndarray) -> np.ndarray:
        """A parameter that would lose its sign stops at zero, and the others are solved for again."""
        parameters, is_free = self.draft.parameters, self.is_free
        step = np.zeros(parameters.shape)
        while True:
            pull = self.gradient[is_free] - gram[np.ix_(is_free, ~is_free)] @ step[~is_free]
            step[is_free] = np.linalg.solve(gram[np.ix_(is_free, is_free)], pull)
            crosses = is_free & (self.signs * (parameters + step)[:, 0] < 0)
            if not crosses.any():
                return step
            step[crosses], is_free = -parameters[crosses], is_free & ~crosses

    @cached_property
    def _class_step(self) -> np.ndarray:
        """The classes share one Gram matrix. It is too rough for a step, but preconditions the true one."""
        shape, dtype, factor = self.draft.parameters.shape, self.jacobian.dtype, cho_factor(self._gram)
        shares = self.lessons.loss.inverse_link(np, self.score).astype(dtype)
        weighted_shares = shares * self.lessons.weight[:, None].astype(dtype)

        def times_hessian(flat: np.ndarray) -> np.ndarray:
            change = self.jacobian.T @ flat.reshape(shape).astype(dtype)
            change -= np.einsum("ik,ik->i", shares, change)[:, None]
            ridge = (self._ridges[:, None] + 1e-3) * flat.reshape(shape)
            return (self.jacobian @ (weighted_shares * change) + ridge).ravel()

        size = (self.draft.parameters.size,) * 2
        hessian = LinearOperator(size, times_hessian, dtype=float)
        rough = LinearOperator(size, lambda flat: cho_solve(factor, flat.reshape(shape)).ravel(), dtype=float)
        return cg(hessian, self.gradient.ravel(), maxiter=CLASS_ITERATIONS, M=rough)[0].reshape(shape)


def positive_definite(gram: np.ndarray) -> np.ndarray:
    """The matrix, with as much more on its diagonal as rounding errors call for."""
    share = 0.0
    while lapack.dpotrf(raised := gram + np.diag(share * gram.diagonal()))[1] and share < 1:
        share = 10 * share or 1e-6
    return raised
