"""Whether a difference from training is both beyond chance and material.

Both sides are samples, so each test allows for the sampling error of both. Weights never add evidence.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import betainc, chdtri, ndtri, xlogy

from nidt.model.moments import Moments, ratio
from nidt.model.norms import stability_index

FALSE_ALARMS = 0.03  # for a batch; its checks share this equally (Bonferroni)
MATERIAL_PSI = 0.1
LEAST_RISE, PLAIN_RISE = 0.02, 0.1  # a rate must rise by the first and double, or rise by the second


class Evidence(NamedTuple):
    trained_rows: float  # effective
    chance: float  # the most that one check may fail by chance

    @property
    def z(self) -> float:
        """For a test of both sides."""
        return float(-ndtri(self.chance / 2))

    def shift(
        self,
        expected: np.ndarray,
        counts: np.ndarray,
        *,
        slack: float = 0.0,
        inflation: np.ndarray | float = 1.0,
        chosen_bins: int = 0,
    ) -> tuple[float, bool]:
        """The stability index, and whether it calls for an alert by a likelihood-ratio test.

        `inflation` multiplies the variance of training's share in each bin. `chosen_bins` were picked by
        their training counts, which flatters those counts, so each gets one more degree of freedom.
        """
        weight, squares = counts
        rows, observed = weight.sum() ** 2 / squares.sum(), weight / weight.sum()
        psi = stability_index(expected, observed, (self.trained_rows, rows))
        heaviness = np.maximum(ratio(squares, weight) * weight.sum() / squares.sum(), 1)
        new, old = rows / heaviness, self.trained_rows / np.maximum(heaviness, inflation)
        pooled = (new * observed + old * expected) / (new + old)
        deviance = 2 * np.sum(
            xlogy(new * observed, ratio(observed, pooled)) + xlogy(old * expected, ratio(expected, pooled))
        )
        freedom = max(np.count_nonzero(pooled) - 1 + chosen_bins, 1)
        allowed = np.sqrt(chdtri(freedom, self.chance)) + np.sqrt(slack / (1 / rows + 1 / self.trained_rows))
        return psi, bool(psi >= MATERIAL_PSI + slack and deviance > allowed**2)

    def has_risen(self, flags: Moments, j: int, expected: float, trained_rows: float | None = None) -> bool:
        """For the rate of the `j`th flag, by the exact test of two Poisson counts."""
        rate, rise = flags.mean[j], flags.mean[j] - expected
        if rise < min(max(LEAST_RISE, expected), PLAIN_RISE):
            return False
        (_, flagged, _), (_, flagged_squares, _) = flags.sums[:, :, j]
        heaviness = max(flags.effective_rows[j] * rate * flagged_squares / flagged**2, 1)
        new = flags.effective_rows[j] / heaviness
        old = (self.trained_rows if trained_rows is None else trained_rows) / heaviness
        return bool(betainc(rate * new, expected * old + 1, new / (new + old)) < self.chance)
