"""What a page must gain, in its loss, for each thing that it asks a reader to take in."""

from dataclasses import dataclass, replace

import numpy as np

from nidt.training.page.draft import Draft
from nidt.training.page.lessons import Lessons
from nidt.training.page.refit import Fit

# The least that is worth reading, as a share of a constant's loss.
NUMBER_SHARE, COMPOSITE_SHARE = 2e-5, 5e-4
# A composite's weights can fit noise, so it must also gain the price of this many numbers. But it need
# not gain more than this share of the loss that is left.
COMPOSITE_NUMBERS, COMPOSITE_REMAINDER = 10, 0.02
SPLIT_SHARE = 0.5  # of a composite's price
BANDS_SPLIT_NOISE = 4.0  # the least such price beside bands, whose cheap numbers would let splits fit noise


@dataclass(frozen=True)
class Prices:
    number: float
    constant_loss: float
    least_for_composite: float

    @classmethod
    def of(cls, lessons: Lessons, start: np.ndarray) -> "Prices":
        constant_loss = Fit(replace(lessons, start=None), Draft.constant(start)).loss
        if lessons.least_price:  # the lessons say what is worth reading
            return cls(lessons.price, constant_loss, BANDS_SPLIT_NOISE * lessons.noise)
        return cls(
            max(lessons.price, NUMBER_SHARE * constant_loss), constant_loss, COMPOSITE_SHARE * constant_loss
        )

    def composite(self, fit: Fit) -> float:
        """Beyond the price of its numbers, since it is harder to read."""
        worth_reading = min(self.least_for_composite, COMPOSITE_REMAINDER * fit.loss)
        return max(COMPOSITE_NUMBERS * self.number, worth_reading)

    def cost(self, fit: Fit) -> float:
        """The loss, and the price of all that is on the page."""
        return fit.loss + self.number * fit.draft.n_numbers + self.composite(fit) * burden(fit.draft)


def burden(draft: Draft) -> float:
    """What a draft asks of a reader besides its numbers, counted in composites."""
    return len(draft.composites) + SPLIT_SHARE * (len(draft.leaves) - 1)
