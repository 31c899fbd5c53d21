"""The inner loops of tree growth. All are serial and release the GIL.

They stay in one file because numba's cache misses edits to helpers in other files. Callers pass
C-ordered float64, int32 codes and int64 indices, so that each kernel compiles once.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np


def _kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "reassoc"}}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # no folder is writable
        return numba.njit(**options)(function)


def are_ready() -> bool:
    """Whether the kernels are compiled, in this process or in numba's cache."""
    kernel: Any = best_cut
    folder = kernel.stats.cache_path
    return bool(kernel.signatures or (folder and any(Path(folder).glob("kernels.best_cut-*.nbi"))))


@_kernel
def bin_values(values: np.ndarray, edges: np.ndarray, codes: np.ndarray) -> None:
    """Count the edges below each value; there are 256, padded with infinity. Missing is -1."""
    for i in range(len(values)):
        code = 0
        for shift in range(7, -1, -1):
            code += (edges[code + (1 << shift) - 1] < values[i]) << shift
        codes[i] = -1 if np.isnan(values[i]) else code


@_kernel
def merge_codes(codes: np.ndarray, count: np.ndarray, mass: np.ndarray, n_groups: int) -> None:
    """Merge each column's neighbouring codes, in place, into groups of about equal count.

    Missing becomes group `n_groups`. `mass` is scratch, one longer than the codes go.
    """
    group_of = np.empty(len(mass), np.int32)
    for j in range(len(codes)):
        column = codes[j]
        mass[:] = 0.0
        for i in range(len(column)):
            mass[column[i] + 1] += count[i]
        total, present = 0.0, 0
        for code in range(1, len(mass)):
            total += mass[code]
            present += mass[code] > 0
        group, filled = 0, 0.0
        for code in range(1, len(mass)):
            group_of[code] = min(group, n_groups - 1)
            if mass[code] > 0:
                filled += mass[code]
                present -= 1
                spare = n_groups - group
                if present < spare or filled * spare >= total * (1 - 1e-9):
                    group, total, filled = group + 1, total - filled, 0.0
        group_of[0] = n_groups
        for i in range(len(column)):
            column[i] = group_of[column[i] + 1]


@_kernel
def weighted_block(
    design: np.ndarray, columns: np.ndarray, center: np.ndarray, weight: np.ndarray, descent: np.ndarray
) -> np.ndarray:
    """Rows whose products give the Gram sums: [sqrt(w) * (z - center), descent / sqrt(w)]."""
    size = len(columns)
    block = np.empty((len(design), size + descent.shape[1]))
    for i in range(len(design)):
        root = np.sqrt(weight[i])
        for a in range(size):
            block[i, a] = root * (design[i, columns[a]] - center[a])
        for k in range(descent.shape[1]):
            block[i, size + k] = descent[i, k] / root
    return block


@_kernel
def gradient_sums(
    block: np.ndarray, count: np.ndarray, sizes: np.ndarray, groups: np.ndarray, n_groups: int
) -> np.ndarray:
    """Running sums, over each column's groups, of the count and of the formula's gradient.

    The formula's responses are those fitted on sizes[0] columns. Shape (columns, groups, sums).
    """
    lead, size, n_responses = sizes[0], block.shape[1] - len(sizes), 0
    for r in range(len(sizes)):
        n_responses += sizes[r] == lead
    width = 1 + n_responses * lead
    padded = (width + 15) // 16 * 16  # whole vector registers, with no slow remainder loop
    sums, row = np.zeros((len(groups), n_groups, padded)), np.zeros(padded)
    for i in range(len(block)):
        row[0] = count[i]
        for r in range(n_responses):
            for a in range(lead):
                row[1 + r * lead + a] = block[i, a] * block[i, size + r]
        for j in range(len(groups)):
            target = sums[j, groups[j, i]]
            for a in range(padded):
                target[a] += row[a]
    for j in range(len(groups)):
        for group in range(1, n_groups):
            for a in range(width):
                sums[j, group, a] += sums[j, group - 1, a]
    return sums[:, :, :width]


@_kernel
def group_grams(block: np.ndarray, groups: np.ndarray, n_groups: int, size: int) -> np.ndarray:
    """The first `size` rows of block'block for each group, shape (groups, size, width)."""
    width = block.shape[1]
    ends = np.zeros(n_groups + 1, np.int64)
    for i in range(len(groups)):
        ends[groups[i] + 1] += 1
    for group in range(n_groups):
        ends[group + 1] += ends[group]
    order = np.empty(len(groups), np.int64)
    for i in range(len(groups)):
        order[ends[groups[i]]] = i
        ends[groups[i]] += 1
    grams = np.zeros((n_groups, size, width))
    buffer, product = np.empty((256, width)), np.empty((width, width))
    start = 0
    for group in range(n_groups):
        while start < ends[group]:
            n_rows = min(ends[group] - start, 256)
            if n_rows * size < 16 or size == 1:  # too little work to pay for a call to BLAS
                for i in range(start, start + n_rows):
                    for a in range(size):
                        for b in range(width):
                            grams[group, a, b] += block[order[i], a] * block[order[i], b]
            else:
                for i in range(n_rows):
                    source, copy = block[order[start + i]], buffer[i]
                    for b in range(width):
                        copy[b] = source[b]
                np.dot(buffer[:n_rows].T, buffer[:n_rows], product)
                for a in range(size):
                    for b in range(width):
                        grams[group, a, b] += product[a, b]
            start += n_rows
    return grams


@_kernel
def cut_gains(
    grams: np.ndarray, order: np.ndarray, cuts: np.ndarray, sizes: np.ndarray, ridge: float
) -> np.ndarray:
    """How much the squared error falls if order[:cut] and order[cut:] get a ridge fit each.

    Response r is fitted on the first sizes[r] columns, so one Cholesky factor serves them all.
    Column 0 is the intercept, which is not penalised. The systems lie along the last axis, which
    lets the processor factorise several at once:  [left of each cut | right of each cut | all].
    """
    size, width, n_cuts = grams.shape[1], grams.shape[2], len(cuts)
    n = 2 * n_cuts + 1
    system = np.empty((size, width, n))
    running = np.empty((len(order) + 1, width))
    for a in range(size):
        running[0] = 0.0
        for position in range(len(order)):
            source, before, after = grams[order[position], a], running[position], running[position + 1]
            for b in range(width):
                after[b] = before[b] + source[b]
        for b in range(a, width):
            entry, total = system[a, b], running[len(order), b]
            penalty = ridge if a == b and a > 0 else 0.0
            for c in range(n_cuts):
                entry[c] = running[cuts[c], b] + penalty
                entry[n_cuts + c] = total - running[cuts[c], b] + penalty
            entry[n - 1] = total + penalty

    inverse = np.empty((size, n))
    for a in range(size):
        for b in range(a, width):
            entry = system[a, b]
            for k in range(0, a - 1, 2):
                u0, v0, u1, v1 = system[k, a], system[k, b], system[k + 1, a], system[k + 1, b]
                for c in range(n):
                    entry[c] -= u0[c] * v0[c] + u1[c] * v1[c]
            if a % 2:
                u0, v0 = system[a - 1, a], system[a - 1, b]
                for c in range(n):
                    entry[c] -= u0[c] * v0[c]
            pivot = inverse[a]
            if b == a:
                for c in range(n):
                    pivot[c] = 1 / np.sqrt(entry[c]) if entry[c] > 0 else 0.0
            for c in range(n):
                entry[c] *= pivot[c]

    explained = np.zeros(n)
    for r in range(len(sizes)):
        for a in range(sizes[r] - 1, -1, -1):
            beta = system[a, size + r]
            for c in range(n):
                explained[c] += beta[c] * beta[c]
            if a > 0:  # the error falls by the penalised gain plus the penalty
                for b in range(a + 1, sizes[r]):
                    factor, solved = system[a, b], system[b, size + r]
                    for c in range(n):
                        beta[c] -= factor[c] * solved[c]
                for c in range(n):
                    beta[c] *= inverse[a, c]
                    explained[c] += ridge * beta[c] * beta[c]
    gains = np.empty(n_cuts)
    for c in range(n_cuts):
        gains[c] = explained[c] + explained[n_cuts + c] - explained[n - 1]
    return gains


@_kernel
def best_cut(
    grams: np.ndarray,
    counts: np.ndarray,
    order: np.ndarray,
    margin: int,
    min_leaf: float,
    sizes: np.ndarray,
    ridge: float,
) -> tuple[float, int]:
    """The first best cut among those that leave `margin` groups and `min_leaf` rows on each side."""
    total, below, n_cuts = 0.0, 0.0, 0
    for group in order:
        total += counts[group]
    cuts = np.empty(len(order), np.int64)
    for at in range(1, len(order) - margin + 1):
        below += counts[order[at - 1]]
        if at >= margin and min(below, total - below) >= min_leaf:
            cuts[n_cuts] = at
            n_cuts += 1
    best_gain, best_at = -np.inf, 0
    if n_cuts:
        gains = cut_gains(grams, order, cuts[:n_cuts], sizes, ridge)
        for c in range(n_cuts):
            if gains[c] - 1e-9 * abs(gains[c]) > best_gain:
                best_gain, best_at = gains[c], cuts[c]
    return best_gain, best_at


@_kernel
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


@_kernel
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


@_kernel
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


@_kernel
def varying(gram: np.ndarray) -> np.ndarray:
    varies = np.ones(len(gram), np.bool_)
    for a in range(1, len(gram)):
        square = (gram[0, a] / gram[0, 0]) ** 2
        varies[a] = gram[a, a] / gram[0, 0] - square > 1e-10 * (1 + square)
    return varies


@_kernel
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
