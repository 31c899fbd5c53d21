"""Split conformal intervals whose width follows a fitted guess at each row's error."""

import numpy as np
from msgspec.structs import replace

from nidt.model.arrays import Fitted, require, require_array
from nidt.model.parts import Parts


class Spread(Fitted, frozen=True):
    """A row's relative error: the exponential of a leaf's offset plus a linear function of `signals`."""

    by_leaf: np.ndarray
    center: np.ndarray
    scale: np.ndarray
    slopes: np.ndarray
    low: float  # of the exponent
    high: float

    def _check(self) -> None:
        require_array("spread.by_leaf", self.by_leaf, "f", None)
        require_array("spread.center", self.center, "f", None)
        require_array("spread.scale", self.scale, "f", len(self.center))
        require_array("spread.slopes", self.slopes, "f", 2 * len(self.center))
        require((self.scale > 0).all() and -50 < self.low <= self.high < 50, "the spread is out of range")

    def __call__(self, parts: Parts) -> np.ndarray:
        exponent = expand((signals(parts) - self.center) / self.scale) @ self.slopes
        if len(self.by_leaf):
            exponent += self.by_leaf[parts.leaf]
        return np.exp(exponent.clip(self.low, self.high))


class Intervals(Fitted, frozen=True):
    spread: Spread
    scores: np.ndarray  # the calibration rows' errors over their spread, sorted
    ranks: np.ndarray  # their running weight, in effective rows
    exact: bool  # whether those rows had no part in fitting
    lowest: float | None  # the least outcome that the loss allows

    def _check(self) -> None:
        require_array("intervals.scores", self.scores, "f", None)
        require_array("intervals.ranks", self.ranks, "f", len(self.scores))

    @property
    def n_rows(self) -> int:
        return len(self.scores)

    def ends(self, parts: Parts, level: float) -> np.ndarray:
        """Shape (rows, 2)."""
        ends = parts.prediction + self.half_width(parts, level)[:, None] * [-1, 1]
        return ends if self.lowest is None else np.maximum(ends, self.lowest)

    def half_width(self, parts: Parts, level: float) -> np.ndarray:
        if not 0 < level < 1:
            raise ValueError(f"level must lie between 0 and 1, such as 0.9, not {level!r}.")
        if self.n_rows < (fewest := int(np.ceil(level / (1 - level) - 1e-9))):
            changed = "" if self.n_rows else ", as after any edit or refit"
            raise ValueError(
                f"An interval at level {level} needs at least {fewest:,} "
                f"calibration rows, and this model has {self.n_rows:,}{changed}. "
                "Call calibrate(X, y) on fresh rows."
            )
        effective_rows = round(float(self.ranks[-1]), 6)
        rank = level * (effective_rows + 1)
        if self.exact:
            rank -= 1e-9
        else:  # rows that guided the fit flatter it, so lean wide by half a standard error
            rank += max(0.5 * np.sqrt(level * (1 - level) * effective_rows) - 0.5, 0)
        return self.scores[np.searchsorted(self.ranks[:-1], rank)] * self.spread(parts)

    def score(self, parts: Parts, target: np.ndarray) -> np.ndarray:
        return np.abs(target[:, 0] - parts.prediction[:, 0]) / self.spread(parts)

    def uncalibrated(self) -> "Intervals":
        """For a model that has changed: of one width for all rows, and of no size until calibrated."""
        even = Spread(np.zeros(0), np.zeros(1), np.ones(1), np.zeros(2), 0.0, 0.0)
        return Intervals(even, np.zeros(0), np.zeros(0), exact=False, lowest=self.lowest)

    def calibrated(self, scores: np.ndarray, weight: np.ndarray, *, exact: bool) -> "Intervals":
        order, weight = np.argsort(scores), weight / weight.max()
        effective_weight = weight * weight.sum() / (weight @ weight)  # uneven weights count for less (Kish)
        return replace(self, scores=scores[order], ranks=np.cumsum(effective_weight[order]), exact=exact)


def signals(parts: Parts) -> np.ndarray:
    """What hints at a row's error: its score, and any correction and network columns."""
    if parts.neural is None:
        return parts.score
    return np.hstack([parts.score, parts.score - parts.formula, parts.neural])


def expand(standard: np.ndarray) -> np.ndarray:
    """Error often grows toward either end of a signal, so each gets its size as well as its value."""
    bounded = standard.clip(-4, 4)
    return np.hstack([bounded, np.abs(bounded)])
