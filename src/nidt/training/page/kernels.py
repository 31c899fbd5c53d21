"""The inner loops of the search for a page. Most work on sums over the bins of one column."""

import numpy as np

from nidt.training.compiling import kernel


@kernel
def shape_derivatives(slopes: np.ndarray, numbers: np.ndarray, axes: np.ndarray, out: np.ndarray) -> None:
    """`out` starts with a composite's ramps. Its other rows get the derivatives by each weight and knot."""
    n_ramps, n_rows = len(slopes), out.shape[1]
    first_knot, slope = n_ramps + len(axes), np.zeros(n_rows, out.dtype)
    for i in range(n_rows):
        out[first_knot, i] = 0
    for q in range(n_ramps):
        ramp, before, after = out[q], out[first_knot + q], out[first_knot + q + 1]
        for i in range(n_rows):
            own = slopes[q] * ((ramp[i] > 0) & (ramp[i] < 1))
            slope[i] += own
            after[i] = -own * ramp[i]
            before[i] += own * ramp[i] - own
    for a in range(len(axes)):
        cells, by_weight = numbers[axes[a]], out[n_ramps + a]
        for i in range(n_rows):
            by_weight[i] = cells[i] * slope[i]


@kernel
def binned_sums(
    bins: np.ndarray, n_bins: int, part: np.ndarray, n_parts: int, curvature: np.ndarray, descent: np.ndarray
) -> np.ndarray:
    """For each part of the rows and each bin, the total curvature and then the total descent."""
    n_outputs = descent.shape[1]
    sums = np.zeros((n_parts, n_bins, 1 + n_outputs))
    if n_outputs == 1:  # twice as fast without the inner loop
        for i in range(len(bins)):
            sums[part[i], bins[i], 0] += curvature[i]
            sums[part[i], bins[i], 1] += descent[i, 0]
        return sums
    for i in range(len(bins)):
        sums[part[i], bins[i], 0] += curvature[i]
        for k in range(n_outputs):
            sums[part[i], bins[i], 1 + k] += descent[i, k]
    return sums


@kernel
def best_ramps(x: np.ndarray, sums: np.ndarray, is_knot: np.ndarray, ridge: float, sign: int) -> np.ndarray:
    """For each segment of a line on the points `x`, the new ramp that gains most for each number.

    A ramp is judged by what remains of it outside the line's own ramps. Each row of the result holds a
    gain per number, and the ramp's first and last point. Without knots, the ramp starts a new line.
    """
    size, n_outputs = len(x), sums.shape[1] - 1
    plain, times_x = _running_sums(x, sums, is_knot)
    products, best = np.empty(plain.shape[1]), np.zeros((is_knot.sum() + 1, 3))
    is_new, before, after, segment = len(best) == 1, -1, 0, 0
    for t in range(size):
        if is_knot[t]:
            before, segment = t, segment + 1
        while after < size and (after <= t or not is_knot[after]):
            after += 1
        step, up_to, onward = (t, t + 1), (0 if is_new else before, t), (t, size - 1 if is_new else after)
        for a, b in (step, up_to, onward):
            if a < 0 or b >= size or a >= b or (is_knot[a] and is_knot[b]):
                continue
            cost = -1.0 if is_new else 0.0
            for end in (a, b):
                cost += 0.0 if is_knot[end] else 1.0 if end == 0 or end == size - 1 else 2.0
            slope = 1 / (x[b] - x[a])
            for c in range(len(products)):
                inside = times_x[b, c] - times_x[a, c] - x[a] * (plain[b, c] - plain[a, c])
                products[c] = slope * inside + plain[size, c] - plain[b, c]
            if sign * products[2] < 0 and (before < 0 or after == size):  # no segment can pay for the fall
                continue
            above, above_x = plain[size, 0] - plain[b, 0], plain[size, 1] - plain[b, 1]
            square = slope * (products[1] - above_x - x[a] * (products[0] - above)) + above
            remainder, pull = square, 0.0
            for c in range(2, 2 + n_outputs):
                pull += products[c] ** 2
            for c in range(2 + n_outputs, len(products)):
                remainder -= products[c] ** 2
            rate = pull / (max(remainder, 0.0) + 1e-7 * abs(square) + ridge) / cost
            if rate > best[segment, 0]:
                best[segment, 0], best[segment, 1], best[segment, 2] = rate, a, b
    return best


@kernel
def _running_sums(x: np.ndarray, sums: np.ndarray, is_knot: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of [weight, weight * x, descent, weight * the line's orthonormal ramps], alone and times x."""
    basis, n_outputs = _orthonormal_ramps(x, sums, is_knot), sums.shape[1] - 1
    row = np.empty(2 + n_outputs + len(basis))
    plain, times_x = np.zeros((len(x) + 1, len(row))), np.zeros((len(x) + 1, len(row)))
    for t in range(len(x)):
        row[0], row[1] = sums[t, 0], sums[t, 0] * x[t]
        for k in range(n_outputs):
            row[2 + k] = sums[t, 1 + k]
        for q in range(len(basis)):
            row[2 + n_outputs + q] = sums[t, 0] * basis[q, t]
        for c in range(len(row)):
            plain[t + 1, c], times_x[t + 1, c] = plain[t, c] + row[c], times_x[t, c] + row[c] * x[t]
    return plain, times_x


@kernel
def _orthonormal_ramps(x: np.ndarray, sums: np.ndarray, is_knot: np.ndarray) -> np.ndarray:
    """A constant and the line's ramps, by Gram-Schmidt under the weights sums[:, 0]."""
    basis, q, before = np.ones((max(is_knot.sum(), 1), len(x))), 0, -1
    for knot in range(len(x)):
        if is_knot[knot] and before >= 0:
            q += 1
            for t in range(len(x)):
                basis[q, t] = min(max((x[t] - x[before]) / (x[knot] - x[before]), 0.0), 1.0)
        before = knot if is_knot[knot] else before
    for q in range(len(basis)):
        for earlier in range(q + 1):
            product = 0.0
            for t in range(len(x)):
                product += sums[t, 0] * basis[q, t] * basis[earlier, t]
            scale = 1 / np.sqrt(abs(product) + 1e-9)
            for t in range(len(x)):
                basis[q, t] = (
                    basis[q, t] - product * basis[earlier, t] if earlier < q else basis[q, t] * scale
                )
    return basis


@kernel
def best_cut_of_levels(
    sums: np.ndarray, group: np.ndarray, order: np.ndarray, ridge: float, level_cost: float
) -> tuple[float, int, int]:
    """The levels order[first:stop] that gain most for each number by leaving their group.

    `order` lists the levels group by group, and by their mean descent within a group.
    """
    best, first, stop, start = 0.0, 0, 0, 0
    while start < len(order):
        end, total, left = start, np.zeros(sums.shape[1]), np.zeros(sums.shape[1])
        while end < len(order) and group[order[end]] == group[order[start]]:
            for c in range(len(total)):
                total[c] += sums[order[end], c]
            end += 1
        for at in range(start + 1, end):
            pull = 0.0
            for c in range(len(total)):
                left[c] += sums[order[at - 1], c]
                pull += (left[c] - left[0] * total[c] / total[0]) ** 2
            gain = pull / (left[0] * (total[0] - left[0]) / total[0] + ridge)
            rate = gain / (1 + level_cost * (min(at - start, end - at) - 1))
            if rate > best:
                is_left_fewer = at - start < end - at or (at - start == end - at and 2 * left[0] < total[0])
                best, (first, stop) = rate, (start, at) if is_left_fewer else (at, end)
        start = end
    return best, first, stop


@kernel
def best_place_for_knot(
    x: np.ndarray,
    weight: np.ndarray,
    wanted: np.ndarray,
    heights: np.ndarray,
    ridge: float,
    sign: int,
    bonus: np.ndarray,
) -> tuple[int, float]:
    """The best point and height for a knot whose neighbours lie at x[0] and x[-1], at heights[0] and [2].

    `wanted` is the weight times what the line should be at each point. A neighbour's height is NaN if
    the knot is an end; it then keeps its own, heights[1], which the rows beyond it share.
    """
    is_first, is_last = np.isnan(heights[0]), np.isnan(heights[2])
    least, best, best_height = np.inf, 0, heights[1]
    for t in range(0 if is_first else 1, len(x) if is_last else len(x) - 1):
        loss, own_own, own_wanted = -bonus[t], 0.0, 0.0
        for s in range(len(x)):
            own, other = 1.0, 0.0  # the line is `own * height + other`
            if s < t and not is_first:
                own = (x[s] - x[0]) / (x[t] - x[0])
                other = (1 - own) * heights[0]
            elif s > t and not is_last:
                own = (x[-1] - x[s]) / (x[-1] - x[t])
                other = (1 - own) * heights[2]
            own_own += weight[s] * own * own
            own_wanted += own * (wanted[s] - weight[s] * other)
            loss += other * (weight[s] * other - 2 * wanted[s])
        height = heights[1]
        if not (is_first or is_last):
            height = (own_wanted + ridge * (heights[0] + heights[2])) / (own_own + 2 * ridge)
            if sign:
                height = sign * min(max(sign * height, sign * heights[0]), sign * heights[2])
        loss += height * (height * own_own - 2 * own_wanted)
        if loss < least:
            least, best, best_height = loss, t, height
    return best, best_height
