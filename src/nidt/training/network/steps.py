"""Finding where the target jumps along each number, which quantile bands would blur."""

import heapq

import numpy as np

from nidt.model.basis import RAMP, Basis

MOST_STEPS = 96
LEAST_GAIN = 12.0  # times what one coefficient gains on noise


def find_steps(numbers: Basis, values: np.ndarray, target: np.ndarray, weight: np.ndarray) -> Basis:
    """The best cuts of a regression tree on each of `numbers` alone, as ramps across the gaps."""
    weight = weight / weight.mean()
    target = target - np.average(target, axis=0, weights=weight)
    least = LEAST_GAIN * np.mean(weight[:, None] ** 2 * target**2)
    candidates: list[tuple[float, int, int, int, int]] = []
    tables: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []

    def propose(piece: int, first: int, last: int) -> None:
        """`mass` and `total` are running sums over distinct values, so first:last is a range of them."""
        _, mass, total = tables[piece]
        if last - first > 1:
            left, whole = mass[first + 1 : last] - mass[first], mass[last] - mass[first]
            drift = (
                total[first + 1 : last] - total[first] - np.outer(left / whole, total[last] - total[first])
            )
            gains = (drift**2).sum(axis=1) / (left * (whole - left) / whole + 2)
            if gains.max() > least:
                heapq.heappush(
                    candidates, (-gains.max(), piece, first, first + 1 + int(gains.argmax()), last)
                )

    for piece, column in enumerate(numbers.column):
        present = ~np.isnan(values[:, column])
        distinct, codes = np.unique(values[present, column], return_inverse=True)
        sums = [np.bincount(codes + 1, each[present], 1).cumsum() for each in (weight, *(weight * target.T))]
        tables.append((distinct, sums[0], np.column_stack(sums[1:])))
        if len(distinct) > 2:
            propose(piece, 0, len(distinct))
    pieces: list[int] = []
    ends = []
    while candidates and len(pieces) < MOST_STEPS:
        _, piece, first, cut, last = heapq.heappop(candidates)
        pieces.append(piece)
        ends.append(tables[piece][0][cut - 1 : cut + 1])
        propose(piece, first, cut)
        propose(piece, cut, last)
    low, high = np.reshape(ends, (-1, 2)).T.copy()
    center = numbers.center[pieces].clip(low, high)
    return Basis(numbers.column[pieces], np.full(len(pieces), RAMP), low, high, center, high - low)
