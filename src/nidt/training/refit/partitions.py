"""What a refit takes from each partition of a table that it holds only a sample of."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from nidt.losses import ClassLoss, Loss
from nidt.model.experience import measure_experience
from nidt.model.fitted import Model
from nidt.training.data import Data, OverAllRows
from nidt.training.observations import observation_weight
from nidt.training.refit.sums import Block, Sums, sums_in_blocks


def partitioned_sums(
    over_all_rows: OverAllRows, loss: Loss, sample: Data, center: np.ndarray
) -> Callable[[Model], Sums]:
    """The sample fixes the unit of weight and any class weights, so that all partitions share them."""
    unit, by_class = observation_weight(sample) * (sample.exposure_per_weight or 1.0), None
    if sample.class_factor is not None and isinstance(loss, ClassLoss):
        indicators = loss.probabilities(sample.target)
        by_class = sample.class_factor @ indicators / indicators.sum(axis=0)
    return lambda trial: over_all_rows(trial, functools.partial(_sums, trial, center, unit, by_class))


def _sums(model: Model, center: np.ndarray, unit: float, by_class: np.ndarray | None, rows: Data) -> Sums:
    model.guard.require_decided(rows.values, rows.row_numbers)
    weight = loss_weight = rows.given_weight / unit
    if by_class is not None and isinstance(model.loss, ClassLoss):
        loss_weight = weight * (model.loss.probabilities(rows.target) @ by_class)
    return sums_in_blocks(model, center, Block(rows.values, rows.target, weight, loss_weight))


@dataclass(frozen=True)
class _Totals:
    rows: float
    experience: tuple[np.ndarray, ...]

    def __add__(self, other: "_Totals") -> "_Totals":
        return _Totals(self.rows + other.rows, tuple(map(np.add, self.experience, other.experience)))


def with_totals(over_all_rows: OverAllRows, model: Model, sampled_rows: float) -> tuple[Model, float]:
    """The model with the experience and the sampling error of all the rows, and their number."""
    totals: _Totals = over_all_rows(model, functools.partial(_totals, model))
    covariance = None if model.covariance is None else model.covariance * sampled_rows / totals.rows
    return replace(model, experience=totals.experience, covariance=covariance), totals.rows


def _totals(model: Model, rows: Data) -> _Totals:
    if model.n_outputs > 1:
        return _Totals(float(rows.repeats.sum()), ())
    experience = measure_experience(model, rows.values, rows.target, rows.repeats, rows.given_weight)
    return _Totals(float(rows.repeats.sum()), experience)
