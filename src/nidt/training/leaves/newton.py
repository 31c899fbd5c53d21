"""Fitting a leaf under a loss that is not quadratic, by repeating the quadratic fit at its own result."""

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import minimize

from nidt.losses import Huber
from nidt.training.leaves.problem import LeafProblem, Request
from nidt.training.quadratic import Quadratic

MAX_STEPS = 12
SETTLED = 0.3  # a step that moves the loss by less than this many observations' worth is the last
MANY_OUTPUT_STEPS, MANY_OUTPUT_EVALUATIONS = 2, 40


def converge(
    problem: LeafProblem,
    rows: np.ndarray,
    request: Request,
    start: np.ndarray,
    design: np.ndarray | None = None,
) -> tuple[Quadratic, np.ndarray]:
    """The fitted coefficients, and the quadratic that stands in for the loss near them."""
    design = problem.design.take(rows, 0) if design is None else design
    point, kept = start, None
    if problem.loss.is_quadratic:
        quadratic = problem.quadratic(rows, point, design)
        return quadratic, problem.fit(quadratic, request)
    many_outputs = start.shape[1] > 1
    for _ in range(MANY_OUTPUT_STEPS if many_outputs else MAX_STEPS):
        quadratic = problem.quadratic(rows, point, design)
        fit = problem.fit(quadratic, request)
        if many_outputs:
            point = kept = _descend(problem, rows, design, quadratic, request, fit, point)
            continue
        step, length = fit - point, 1.0
        size = np.vdot(step, quadratic.gram @ step)
        if size <= SETTLED * quadratic.at(point) * problem.observation_weight / quadratic.count:
            return quadratic, fit
        # Shorten the step until the quadratic was not far wrong about it.
        # Huber's quadratic lies above its loss, so a full step cannot overshoot.
        while length > 1e-3 and not isinstance(problem.loss, Huber):
            error = problem.losses(rows, point + length * step, design).sum() - quadratic.at(
                point + length * step
            )
            if error <= 0.8 * length * size:
                break
            length /= 2
        point, kept = point + length * step, fit if length == 1 else kept
    return problem.quadratic(rows, point, design), fit if kept is None else kept


def _descend(
    problem: LeafProblem,
    rows: np.ndarray,
    design: np.ndarray,
    quadratic: Quadratic,
    request: Request,
    fit: np.ndarray,
    start: np.ndarray,
) -> np.ndarray:
    """Outputs share one curvature, which is too rough for Newton steps but serves to precondition L-BFGS."""
    system, columns = problem.penalised(quadratic, request), np.flatnonzero(fit.any(axis=1))
    if not len(columns):
        return fit
    block = np.ix_(columns, columns)
    penalty, toward = (system.gram - quadratic.gram)[block], (system.moment - quadratic.moment)[columns]
    is_slope = (columns > 0)[:, None]  # the lasso spares the intercept
    toward = toward - np.where(is_slope, system.l1 * np.sign(fit[columns]), 0.0)
    whiten = solve_triangular(np.linalg.cholesky(system.gram[block]).T, np.eye(len(columns)))
    used, target, weight = design[:, columns], problem.target[rows], problem.weight[rows]

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        coefficients = whiten @ flat.reshape(len(columns), -1)
        score, pull = used @ coefficients, penalty @ coefficients
        value = weight @ problem.loss.value(np, score, target) + np.vdot(coefficients, pull - 2 * toward)
        slope = pull - toward - used.T @ (problem.loss.descent(np, score, target) * weight[:, None])
        return value, 2 * (whiten.T @ slope).ravel()

    guesses = (np.linalg.solve(whiten, guess[columns]).ravel() for guess in (fit, start))
    options = {"maxfun": MANY_OUTPUT_EVALUATIONS, "ftol": 1e-5}
    flat = minimize(
        objective, min(guesses, key=lambda x: objective(x)[0]), jac=True, method="L-BFGS-B", options=options
    ).x
    coefficients = np.zeros_like(fit)
    coefficients[columns] = whiten @ flat.reshape(len(columns), -1)
    return np.where(fit != 0, coefficients, 0.0) if system.l1 else coefficients
