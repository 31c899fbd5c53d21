"""Confidence intervals for a weighted mean that hold for rare events and zero counts.

A sample may by chance lack its rare extreme rows, so each end is found with one more such row added.
It is then a quantile of a beta or gamma distribution with the sample's mean and variance. With equal
weights, flags get exactly Clopper and Pearson's interval; counts get nearly Fay and Feuer's.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import betainccinv, gammainccinv, gammaincinv, ndtri, stdtrit

FEWEST_ROWS = 30  # below this a sample says too little about its own variance
FEWEST_AMOUNTS = 10  # above zero; fewer say too little about how large an amount can be


class Sample(NamedTuple):
    values: np.ndarray
    weight: np.ndarray
    copies: np.ndarray  # how many rows, this one included, are one and the same observation

    def take(self, rows: np.ndarray) -> "Sample":
        return Sample(*(array[rows] for array in self))

    @property
    def mean(self) -> float:
        return float(np.average(self.values, weights=self.weight))

    @property
    def variance_of_mean(self) -> float:
        return float(self.copies @ (self.weight * (self.values - self.mean) / self.weight.sum()) ** 2)

    @property
    def effective_rows(self) -> float:
        """How many independent rows of equal weight would give as precise a mean (Kish)."""
        if not len(self.weight):
            return 0.0
        return round(float(1 / (self.copies @ (self.weight / self.weight.sum()) ** 2)), 6)


def bounded_interval(sample: Sample, low: float, high: float, tail: float) -> tuple[float, float]:
    """The interval for a mean of values from `low` to `high`. Each end misses with probability `tail`."""
    return 0.0 - _upper_end(sample._replace(values=-sample.values), -low, tail), _upper_end(
        sample, high, tail
    )


def _upper_end(sample: Sample, high: float, tail: float) -> float:
    least = float(sample.values.min())
    if high <= least:
        return least
    shares = sample._replace(values=(sample.values - least) / (high - least))
    return least + (high - least) * _upper_share(shares, tail)


def _upper_share(sample: Sample, tail: float) -> float:
    heaviest = (sample.weight * sample.copies).max()
    padded = Sample(*map(np.append, sample, (1.0, heaviest, 1)))
    mean, variance = padded.mean, padded.variance_of_mean
    if mean >= 1 or not variance:
        return 1.0
    size = mean * (1 - mean) / variance
    return max(float(betainccinv(mean * size, (1 - mean) * size, tail)), sample.mean)


def share_interval(sample: Sample, confidence: float) -> tuple[float, float] | None:
    """The interval for a mean of flags; None if the rows are too few."""
    if sample.effective_rows < FEWEST_ROWS:
        return None
    return bounded_interval(sample, 0.0, 1.0, (1 - confidence) / 2)


def rate_interval(sample: Sample, event_weight: float, confidence: float) -> tuple[float, float] | None:
    """The interval for a mean count, or count per exposure; None if the rows are too few.

    `event_weight` is the most that one more event could add to the weighted sum of the values.
    """
    if sample.effective_rows < FEWEST_ROWS:
        return None
    return _gamma_interval(sample, max(event_weight, _largest_part(sample)), confidence)


def amount_interval(sample: Sample, confidence: float) -> tuple[float, float] | None:
    """The interval for a mean of amounts from 0 up; None if the rows, or those above 0, are too few."""
    n_amounts = np.sum((sample.values > 0) / sample.copies)
    if sample.effective_rows < FEWEST_ROWS or round(n_amounts, 6) < FEWEST_AMOUNTS:
        return None
    # Amounts have long tails, so the one that a sample lacks is often well above its largest.
    return _gamma_interval(sample, 2 * _largest_part(sample), confidence)


def _largest_part(sample: Sample) -> float:
    """An outcome counts at its own weight, since a tiny exposure gives a huge rate."""
    return float((sample.copies * sample.weight * sample.values).max())


def _gamma_interval(sample: Sample, missed: float, confidence: float) -> tuple[float, float]:
    """`missed` is what the added row brings to the weighted sum of the values."""
    tail, size, step = (1 - confidence) / 2, sample.effective_rows, missed / sample.weight.sum()
    student = (stdtrit(size - 1, tail) / ndtri(tail)) ** 2 * size / (size - 1)  # the variance is an estimate
    mean, variance = sample.mean, sample.variance_of_mean * student
    lower = gammaincinv(mean**2 / variance, tail) * variance / mean if variance else mean
    mean, variance = mean + step, variance + step**2
    return float(lower), float(gammainccinv(mean**2 / variance, tail) * variance / mean)
