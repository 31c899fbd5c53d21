"""The geometry of small curves and bars. The template draws them, so that no text is ever scaled."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nidt.explain.page import Entry, NamedCurve

LEAST_RANGE = 1e-300


@dataclass(frozen=True)
class Sketch:
    """Coordinates are percentages of the drawing, from its top left corner."""

    lines: list[list[tuple[float, float]]]  # one for each output
    zero: float
    first: str
    last: str


class Scale:
    """The one scale of all of a page's curves and bars."""

    def __init__(self, curves: Sequence[NamedCurve], sign: int) -> None:
        """`sign` is -1 for a scorecard, whose points fall as its amounts rise. It has bars alone."""
        self._sign = sign
        amounts = sign * np.concatenate(
            [np.zeros(1), *(entry.amounts for each in curves for entry in each.entries)]
        )
        self._low, self._range = float(amounts.min()), max(float(np.ptp(amounts)), LEAST_RANGE)

    def sketch(self, points: Sequence[Entry], labels: Sequence[str], outputs: slice) -> Sketch:
        positions = np.array([point.position for point in points])
        across = (100 * (positions - positions[0]) / np.ptp(positions)).round(1).tolist()
        heights = np.transpose([point.amounts[outputs] for point in points]).tolist()
        lines = [list(zip(across, map(self._down, each), strict=True)) for each in heights]
        return Sketch(lines, self._down(0.0), labels[0], labels[-1])

    def bar(self, amount: float) -> tuple[float, float]:
        """The left end and the width of a bar from zero to the amount."""
        return round(100 - self._down(min(self._sign * amount, 0.0)), 1), round(
            100 * abs(amount) / self._range, 1
        )

    def _down(self, amount: float) -> float:
        return round(100 - 100 * (amount - self._low) / self._range, 1)
