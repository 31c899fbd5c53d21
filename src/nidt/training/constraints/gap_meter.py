"""Measuring, for trial leaves, the gaps that GroupGaps are about."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nidt.constraints import GroupGap
from nidt.losses import LogLoss, Tweedie
from nidt.model.fitted import in_chunks
from nidt.model.groups import gap_groups, gap_measure, group_means
from nidt.training.leaves.fitting import FittedLeaves
from nidt.training.leaves.posing import PosedFit

SMALLEST_GAP = 1e-6  # of the target's spread: what a constraint of zero is met to
MEAN_DRIFT = 0.004  # the share by which a balanced model's mean prediction may move


class Reading(NamedTuple):
    """What some leaves give on the training rows."""

    coefficients: np.ndarray
    prediction: np.ndarray  # (rows, 1)
    is_held: np.ndarray  # where the guard or the cap, not the leaf, sets the prediction
    measured: list[np.ndarray]  # for each constraint, what it averages in each row
    means: list[np.ndarray]  # for each constraint, its groups' means

    @property
    def gaps(self) -> np.ndarray:
        return np.array([np.ptp(means) for means in self.means])


class GapMeter:
    """Tries other coefficients for the formulas of `leaves`, or for its full leaves.

    Gaps and means are in units of the target's spread, `spread`.
    """

    def __init__(
        self, posed: PosedFit, constraints: Sequence[GroupGap], leaves: FittedLeaves, *, formula_only: bool
    ) -> None:
        self.posed, self.constraints, self.leaves, self.formula_only = (
            posed,
            constraints,
            leaves,
            formula_only,
        )
        data, self.loss = posed.context.data, posed.context.settings.loss
        self.values, self.target = data.values[data.fit_rows], data.target[data.fit_rows]
        self.weight, self.spread = data.weight[data.fit_rows], posed.context.columns.target_scale or 1.0
        self.groups = [
            gap_groups(constraint, data.schema, self.values, self.target)[0] for constraint in constraints
        ]
        self.at_most = np.array(
            [max(constraint.at_most / self.spread, SMALLEST_GAP) for constraint in constraints]
        )
        self._neural = (
            None if formula_only else posed.neural(posed.model_of(leaves), np.arange(len(self.values)))
        )
        self.start = self.read(
            leaves.formulas if formula_only or leaves.full_leaves is None else leaves.full_leaves
        )

    def leaves_with(self, coefficients: np.ndarray) -> FittedLeaves:
        if self.formula_only:
            return self.leaves._replace(formulas=coefficients)
        return self.leaves._replace(full_leaves=coefficients)

    def read(self, coefficients: np.ndarray) -> Reading:
        model = self.posed.model_of(self.leaves_with(coefficients))

        def predict(rows: np.ndarray) -> np.ndarray:
            neural = None if self._neural is None else self._neural[rows]
            parts = model.parts(self.values[rows], formula_only=self.formula_only, neural=neural)
            held = parts.prediction != parts.after_flips
            if model.max_correction and not self.formula_only:
                held |= np.abs(parts.score - parts.formula) >= model.max_correction * (1 - 1e-9)
            return np.hstack([parts.prediction, held])

        results = in_chunks(predict, np.arange(len(self.values)), 8192)
        prediction = results[:, :1]
        measured = [
            gap_measure(constraint, self.loss, prediction) / self.spread for constraint in self.constraints
        ]
        means = [
            group_means(groups, each, self.weight) for groups, each in zip(self.groups, measured, strict=True)
        ]
        return Reading(coefficients, prediction, results[:, 1] > 0, measured, means)

    def meets(self, reading: Reading) -> bool:
        return bool((reading.gaps <= self.at_most).all())

    def excess(self, reading: Reading) -> float:
        return float((reading.gaps - self.at_most).max())

    @property
    def has_balance(self) -> bool:
        """Whether predictions add up to the outcomes under this loss, so that their mean must stay."""
        return isinstance(self.loss, Tweedie | LogLoss)

    def mean(self, reading: Reading) -> float:
        return float(np.average(reading.prediction[:, 0], weights=self.weight)) / self.spread

    def is_balanced(self, reading: Reading) -> bool:
        start = self.mean(self.start)
        return not self.has_balance or abs(self.mean(reading) - start) <= MEAN_DRIFT * start

    def error(self, reading: Reading) -> float:
        return self._error(reading.prediction)

    def beats_mean(self, reading: Reading) -> bool:
        """Whether the leaves fit better than one prediction for all rows would."""
        return self.error(reading) < self._error(
            np.full_like(self.target, self.mean(self.start) * self.spread)
        )

    def _error(self, prediction: np.ndarray) -> float:
        if self.loss.link == "share":  # log loss would be ruled by the shares of exactly 0 or 1
            errors = (prediction - self.target)[:, 0] ** 2
        else:
            errors = self.loss.error(prediction, self.target)
        return float(self.posed.context.data.loss_weight[self.posed.context.data.fit_rows] @ errors)
