"""A scorecard's scale: whole points, of which more mean lower odds of the positive class."""

import math
from collections.abc import Callable

import numpy as np
from msgspec.structs import replace

from nidt.constraints import Bounds, Constraint
from nidt.model.arrays import Fitted, require

PROBABILITIES = (1e-300, 1 - 1e-13)  # the range in which a float still tells whole points apart


class PointScale(Fitted, frozen=True):
    base_points: float
    base_odds: float  # against the positive class, at `base_points`
    points_to_double: float

    def _check(self) -> None:
        is_finite = np.isfinite([self.base_points, self.base_odds, self.points_to_double]).all()
        require(is_finite and min(self.base_odds, self.points_to_double) > 0, "the points have no scale")

    @property
    def per_log_odds(self) -> float:
        return -self.points_to_double / math.log(2)

    def of_score(self, log_odds: np.ndarray | float) -> np.ndarray:
        return self.base_points + self.per_log_odds * (np.asarray(log_odds) + math.log(self.base_odds))

    def of_probability(self, probability: np.ndarray) -> np.ndarray:
        """Whole points. They follow from the prediction, so that they show what a constraint did."""
        held = probability.clip(*PROBABILITIES)
        return np.rint(self.of_score(np.log(held) - np.log1p(-held))).astype(np.int64)

    def to_score(self, points: np.ndarray | float) -> np.ndarray:
        return (np.asarray(points) - self.base_points) / self.per_log_odds - math.log(self.base_odds)

    def rounded(self, amounts: np.ndarray) -> np.ndarray:
        """A page's amounts, of which the first is its base, at the nearest whole points."""
        base = self.to_score(np.rint(self.of_score(amounts[:1])))
        return np.concatenate([base, np.rint(amounts[1:] * self.per_log_odds) / self.per_log_odds + 0.0])

    def in_whole_points(self, constraint: Constraint) -> Constraint:
        """A bound moved inward to whole points, so that a prediction at the bound has whole points too."""
        if not isinstance(constraint, Bounds):
            return constraint
        lower, upper = self._inward(constraint.lower, math.floor), self._inward(constraint.upper, math.ceil)
        if lower is not None and upper is not None and lower > upper:
            raise ValueError(f"No whole number of points meets {constraint}. Raise points_to_double.")
        return replace(constraint, lower=lower, upper=upper)

    def _inward(self, probability: float | None, to_whole: Callable[[float], int]) -> float | None:
        if probability is None or probability in (0, 1):
            return probability
        points = to_whole(float(self.of_score(math.log(probability / (1 - probability)))))
        return float(1 / (1 + np.exp(-self.to_score(points))))
