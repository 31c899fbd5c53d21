"""A loss as a function of a leaf's coefficients, held as sums over its rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nidt.training.compiling import kernel


@dataclass(frozen=True)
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
        return _varying(self.gram)


@kernel
def _varying(gram: np.ndarray) -> np.ndarray:
    varies = np.ones(len(gram), np.bool_)
    for a in range(1, len(gram)):
        square = (gram[0, a] / gram[0, 0]) ** 2
        varies[a] = gram[a, a] / gram[0, 0] - square > 1e-10 * (1 + square)
    return varies
