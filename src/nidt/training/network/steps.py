"""Finding where the target jumps along each number, which quantile bands would blur."""

import heapq

import numpy as np

from nidt.model.basis import Basis
from nidt.model.network import first_columns
from nidt.model.terms import Slope
from nidt.training.network.terms import ramp

MOST_STEPS = 96
LEAST_GAIN = 12.0  # times what one coefficient gains on noise


def find_steps(numbers: Basis, values: np.ndarray, target: np.ndarray, weight: np.ndarray) -> Basis:
    """The best cuts of a regression tree on each of `numbers` alone, as ramps between the two sides."""
    weight = weight / weight.mean()
    target = target - np.average(target, axis=0, weights=weight)
    least = LEAST_GAIN * np.mean(weight[:, None] ** 2 * target**2)
    candidates: list[tuple[float, int, int, int, int]] = []
    tables: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []

    def propose(term: int, first: int, last: int) -> None:
        """`mass` and `total` are running sums over distinct values, so first:last is a range of them."""
        _, mass, total = tables[term]
        if last - first > 1:
            left, whole = mass[first + 1 : last] - mass[first], mass[last] - mass[first]
            drift = (
                total[first + 1 : last] - total[first] - np.outer(left / whole, total[last] - total[first])
            )
            gains = (drift**2).sum(axis=1) / (left * (whole - left) / whole + 2)
            if gains.max() > least:
                heapq.heappush(candidates, (-gains.max(), term, first, first + 1 + int(gains.argmax()), last))

    columns = first_columns(numbers)
    for term, column in enumerate(columns):
        present = ~np.isnan(values[:, column])
        distinct, codes = np.unique(values[present, column], return_inverse=True)
        sums = [np.bincount(codes + 1, each[present], 1).cumsum() for each in (weight, *(weight * target.T))]
        tables.append((distinct, sums[0], np.column_stack(sums[1:])))
        if len(distinct) > 2:
            propose(term, 0, len(distinct))
    steps: list[tuple[Slope, float, float]] = []
    while candidates and len(steps) < MOST_STEPS:
        _, term, first, cut, last = heapq.heappop(candidates)
        low, high = tables[term][0][cut - 1 : cut + 1]
        steps.append(ramp(columns[term], low, high, numbers.center[term]))
        propose(term, first, cut)
        propose(term, cut, last)
    return Basis.of(steps)
