"""The inner loops of a leaf's fit."""

import numpy as np

from nidt.training.compiling import kernel


@kernel
def select_columns(
    gram: np.ndarray,
    moment: np.ndarray,
    columns: np.ndarray,
    group: np.ndarray,
    max_terms: int,
    residual: float,
    cost: float,
) -> np.ndarray:
    """Which of `columns` forward selection keeps. They are sorted by `group`, and a group is one term."""
    size, n_outputs = len(columns), moment.shape[1]
    system, starts, n_terms = np.empty((size, size + n_outputs)), np.empty(size + 1, np.int64), 0
    for a in range(size):
        for b in range(size):
            system[a, b] = gram[columns[a], columns[b]]
        for k in range(n_outputs):
            system[a, size + k] = moment[columns[a], k]
        if a == 0 or group[columns[a]] != group[columns[a - 1]]:
            starts[n_terms] = a
            n_terms += 1
    starts[n_terms] = size
    chosen = forward_select(system, starts[: n_terms + 1], max_terms, residual, cost)
    kept = np.zeros(size, np.bool_)
    for term in range(n_terms):
        for a in range(starts[term], starts[term + 1]):
            kept[a] = chosen[term]
    return kept


@kernel
def forward_select(
    system: np.ndarray, starts: np.ndarray, max_terms: int, residual: float, cost: float
) -> np.ndarray:
    """Add terms greedily by Gaussian elimination on `system`, which is [Gram | moments] and is used up.

    Term t owns columns starts[t] to starts[t + 1]; term 0, the intercept, is always in. A term must
    explain `cost` times the remaining `residual` for each of its columns. Returns which terms are in.
    """
    size, width = system.shape
    chosen = np.zeros(len(starts) - 1, np.bool_)
    negligible = 1e-13 * residual
    best = 0
    for step in range(max_terms + 1):
        chosen[best] = True
        for a in range(starts[best], starts[best + 1]):
            residual -= _eliminate(system, a, size)
        if step == max_terms:
            break
        best, best_gain = -1, negligible
        for term in range(len(chosen)):
            if chosen[term]:
                continue
            first, n = starts[term], starts[term + 1] - starts[term]
            local = np.empty((n, n + width - size))
            for a in range(n):
                for b in range(n):
                    local[a, b] = system[first + a, first + b]
                for k in range(width - size):
                    local[a, n + k] = system[first + a, size + k]
            gain = -cost * n * max(residual, 0.0)
            for a in range(n):
                gain += _eliminate(local, a, n)
            if gain > best_gain * (1 + 1e-9):
                best, best_gain = term, gain
        if best < 0:
            break
    return chosen


@kernel
def _eliminate(system: np.ndarray, pivot: int, size: int) -> float:
    """Remove one column's share from the other rows, and return what it explains."""
    row = system[pivot]
    if row[pivot] <= 0:
        return 0.0
    for a in range(size):
        factor = system[a, pivot] / row[pivot]
        if a != pivot and factor != 0:
            other = system[a]
            for b in range(len(row)):
                other[b] -= factor * row[b]
    explained = 0.0
    for k in range(size, len(row)):
        explained += row[k] * row[k] / row[pivot]
    return explained


@kernel
def lasso(gram: np.ndarray, moment: np.ndarray, penalty: float, solution: np.ndarray) -> None:
    """Coordinate descent, in place, on b'Gb - 2 b'm + 2 penalty |b|. The intercept is not penalised."""
    size, n_outputs = moment.shape
    for k in range(n_outputs):
        for _ in range(2000):
            moved = 0.0
            for a in range(size):
                pull = moment[a, k] + gram[a, a] * solution[a, k]
                for b in range(size):
                    pull -= gram[a, b] * solution[b, k]
                value = np.sign(pull) * max(abs(pull) - (penalty if a else 0.0), 0.0) / gram[a, a]
                moved = max(moved, (value - solution[a, k]) ** 2 * gram[a, a])
                solution[a, k] = value
            if moved <= 1e-18 * gram[0, 0]:
                break


@kernel
def penalise(
    gram: np.ndarray,
    moment: np.ndarray,
    varies: np.ndarray,
    prior: np.ndarray,
    ridge: float,
    toward_prior: bool,
) -> tuple[np.ndarray, np.ndarray, float]:
    """Add ridge on the slopes that vary, and return the new sums and what the penalty adds at zero.

    Toward a prior, the ridge is on the distance from its slopes and from its prediction for the mean row.
    """
    size, n_outputs = moment.shape
    new_gram, new_moment, extra = gram.copy(), moment.copy(), 0.0
    for a in range(1, size):
        new_gram[a, a] += ridge * varies[a]
    if toward_prior:
        factor = ridge / gram[0, 0] ** 2
        for a in range(size):
            for b in range(size):
                new_gram[a, b] += factor * gram[0, a] * gram[0, b]
        for k in range(n_outputs):
            at_mean = 0.0
            for a in range(size):
                at_mean += gram[0, a] * prior[a, k]
            for a in range(size):
                pull = factor * gram[0, a] * at_mean + (ridge * prior[a, k] if a and varies[a] else 0.0)
                new_moment[a, k] += pull
                extra += pull * prior[a, k]
    return new_gram, new_moment, extra
