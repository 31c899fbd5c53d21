"""Figures for a part of the rows: a leaf, a group or a period."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from nidt.evaluation.certify.means import FEWEST_ROWS, Sample, bounded_interval
from nidt.evaluation.rows import Rows
from nidt.explain.typeset import percentage
from nidt.losses import ClassLoss

TAIL = 0.025  # of a 95% interval
WITHHELD = "withheld"


@dataclass(frozen=True)
class Rate:
    """A share with its interval."""

    text: str
    interval: str = ""
    warning: str = ""


Figures = dict[str, str | Rate]


@dataclass(frozen=True)
class Slice:
    """It has no figures if its rows are too few to show."""

    name: str
    rows: int
    figures: Figures
    is_small: bool  # too few rows for its figures to be trusted


@dataclass(frozen=True)
class Breakdown:
    slices: list[Slice]
    withheld: int  # slices that have a label
    withholds_missing: bool  # the rows that have none


@dataclass(frozen=True)
class Slicer:
    rows: Rows
    fewest: int

    def one(self, name: str, chosen: np.ndarray, describe: Callable[[np.ndarray], Figures]) -> Slice:
        """`chosen` holds the positions of the rows."""
        figures = describe(chosen) if len(chosen) >= self.fewest else {}
        return Slice(name, len(chosen), figures, self._sample(chosen, chosen).effective_rows < FEWEST_ROWS)

    def by(
        self, codes: np.ndarray, labels: Sequence[str], describe: Callable[[np.ndarray], Figures]
    ) -> Breakdown:
        slices = [self.one(label, chosen, describe) for label, chosen in _members(codes, labels)]
        shown = [each for each in slices if each.figures]
        withholds_missing = 0 < int((codes == -1).sum()) < self.fewest
        return Breakdown(shown, len(slices) - len(shown) - int(withholds_missing), withholds_missing)

    def error_rates(self, chosen: np.ndarray, positive: int) -> Figures:
        """For the class at position `positive`, against the rest."""
        loss = self.rows.model.loss
        assert isinstance(loss, ClassLoss)
        is_true, is_decided = (
            loss.decide(each[chosen]) == positive
            for each in (self.rows.target, self.rows.predictions["predict"])
        )
        return {
            "False positive rate": self._rate(chosen[~is_true], is_decided[~is_true]),
            "False negative rate": self._rate(chosen[is_true], ~is_decided[is_true]),
        }

    def _rate(self, chosen: np.ndarray, is_wrong: np.ndarray) -> Rate:
        if len(chosen) < self.fewest:
            if self.fewest == 1:
                return Rate("no rows")
            return Rate(WITHHELD, warning=f"under {self.fewest} rows")
        sample = self._sample(chosen, is_wrong)
        low, high = bounded_interval(sample, 0.0, 1.0, TAIL)
        warning = f"few rows: {len(chosen):,}" if sample.effective_rows < FEWEST_ROWS else ""
        return Rate(percentage(sample.mean), f"{percentage(max(low, 0.0))} to {percentage(high)}", warning)

    def _sample(self, chosen: np.ndarray, values: np.ndarray) -> Sample:
        return Sample(values.astype(float), self.rows.weight[chosen], self.rows.copies[chosen])


def _members(codes: np.ndarray, labels: Sequence[str]) -> Iterator[tuple[str, np.ndarray]]:
    for code, label in [*enumerate(labels), (-1, "(missing)")]:
        if len(chosen := np.flatnonzero(codes == code)):
            yield label, chosen
