"""What Monotone and FlipGap ask of a page's amounts, as linear inequalities."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nidt.constraints import Constraint, Monotone
from nidt.model.curves import Bands, Curve, Line
from nidt.model.linear import LinearForm


class Limit(NamedTuple):
    """amounts[larger].sum() - amounts[smaller].sum() >= least, by positions in a `LinearForm`."""

    constraint: Constraint
    larger: list[int]
    smaller: list[int]
    least: float

    def shortfall(self, amounts: np.ndarray) -> float:
        return float(self.least - amounts[self.larger].sum() + amounts[self.smaller].sum())


def amount_limits(form: LinearForm) -> list[Limit]:
    """A Monotone curve's limits come in its rising order. A page of many outputs has none."""
    return [*_orders(form), *_flips(form)] if form.model.n_outputs == 1 else []


def whole_points(form: LinearForm, amounts: np.ndarray, locked: np.ndarray) -> np.ndarray:
    """A scorecard's amounts at the nearest whole points. Those that would widen a FlipGap give way."""
    assert form.model.points is not None
    rounded, point = form.model.points.rounded(amounts), -1 / form.model.points.per_log_odds
    for limit in list(_flips(form)):
        while limit.shortfall(rounded) > 1e-9:
            excesses = {at: -rounded[at, 0] for at in limit.larger} | {
                at: rounded[at, 0] for at in limit.smaller
            }
            if not (
                movable := [at for at, excess in excesses.items() if excess > point / 2 and not locked[at]]
            ):
                break
            widest = max(movable, key=excesses.__getitem__)
            rounded[widest] -= point * np.sign(rounded[widest])
    return form.model.points.rounded(rounded)


def _orders(form: LinearForm) -> Iterator[Limit]:
    for constraint in (each for each in form.model.constraints if isinstance(each, Monotone)):
        for name, (curve, entries) in itertools.product(
            constraint.columns, zip(form.curves, form.of_curve, strict=True)
        ):
            if sign := _pull(curve, form.model.schema.position(name)) * (1 if constraint.increasing else -1):
                order = (
                    curve.entry[: curve.n_bands] if isinstance(curve, Bands) else np.arange(_n_points(curve))
                )
                for smaller, larger in itertools.pairwise((entries.start + order)[::sign].tolist()):
                    yield Limit(Monotone(name, constraint.increasing), [larger], [smaller], 0.0)


def _n_points(curve: Curve) -> int:
    assert isinstance(curve, Line)
    return len(curve.knots)


def _pull(curve: Curve, column: int) -> int:
    """Which way the column moves a row along the curve."""
    if column not in curve.columns:
        return 0
    return int(np.sign(curve.weights[curve.columns.index(column)])) if isinstance(curve, Line) else 1


def _flips(form: LinearForm) -> Iterator[Limit]:
    """The guard enforces a FlipGap anyway, but a page should not show an effect that it rules out."""
    model, guard = form.model, form.model.guard
    if not guard.flips:
        return
    # Under a curved link, this holds at the mean outcome, or at the steepest probability.
    mean = np.average(model.summary.mean_target[:, 0], weights=model.summary.weight)
    slope = max(float(model.loss.link_slope(np.array(0.5 if model.loss.link == "logit" else mean))), 1e-300)
    rows = np.tile(model.columns.typical, (len(guard.variants[0]), 1))
    rows[:, guard.columns] = guard.variants[0]
    variants, design = np.nan_to_num(guard.variants[0], nan=-1), form.design(rows)
    for flip, (axes, gap) in zip(guard.flips, guard.gaps, strict=True):
        alone = np.unique(design[~np.delete(variants, axes, axis=1).any(axis=1)], axis=0)
        for difference in (first - second for first, second in itertools.permutations(alone, 2)):
            larger, smaller = (np.flatnonzero(sign * difference > 0).tolist() for sign in (1, -1))
            yield Limit(flip, larger, smaller, -gap / slope)
