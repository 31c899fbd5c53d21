"""Meeting GroupGaps by shrinking leaves toward others that are known to meet them.

A mix of two sets of leaves keeps the signs and the constraints on rows that both have.
"""

import numpy as np

from nidt.losses import ClassLoss
from nidt.training.constraints.gap_meter import GapMeter, Reading

SHARES = (0.95, 0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1, 0.03, 0.0)  # of the leaves that are kept
HALVINGS = 8
CONSTANTS_BETWEEN = 16  # tried between two neighbouring ends of bounds
BALANCING_ROUNDS = 5


def shrink(meter: GapMeter, leaves: np.ndarray, anchor: np.ndarray, *, keep_mean: bool) -> Reading:
    """The mix with the most of `leaves` that meets the constraints; if none does, the anchor."""

    def mix(share: float) -> Reading:
        reading = meter.read(share * leaves + (1 - share) * anchor)
        return _balanced(meter, reading) if keep_mean else reading

    # Gaps in decisions rise and fall along the way, so halving starts only once a mix is found.
    too_much = 1.0
    for share in SHARES:
        if meter.meets(best := mix(share)):
            break
        too_much = share
    for _ in range(HALVINGS if meter.meets(best) else 0):
        middle = (share + too_much) / 2
        if meter.meets(trial := mix(middle)):
            share, best = middle, trial
        else:
            too_much = middle
    return best


def constant_anchors(meter: GapMeter) -> list[np.ndarray]:
    """Constant leaves to shrink toward: the nearest to the mean on each side that meet the constraints.

    Bounds can hold groups apart under one constant and not under another. If they do so under
    all, the answer is the one that leaves the smallest gap.
    """
    mean = meter.mean(meter.start) * meter.spread
    constants, anchors, tried = _constants(meter, mean), [], []
    for side in (constants[constants >= mean], constants[constants < mean][::-1]):
        for constant in side:
            leaves = np.zeros_like(meter.start.coefficients)
            leaves[:, 0] = meter.posed.units.to_score(np.array(constant))
            reading = meter.read(leaves)
            tried.append((meter.excess(reading), leaves))
            if meter.meets(reading):
                anchors.append(leaves)
                break
        if (
            len(tried) == 1
            and anchors
            and all(constraint.on == "predictions" for constraint in meter.constraints)
        ):
            break  # the mean itself will do
    if anchors or not tried:
        return anchors
    return [min(tried, key=lambda each: each[0])[1]]


def _constants(meter: GapMeter, mean: float) -> np.ndarray:
    """Predictions worth trying for all rows, in rising order."""
    loss, guard = meter.loss, meter.posed.context.guard
    ends = [end for bound, _ in guard.bounds for end in (bound.low, bound.high) if np.isfinite(end)]
    # A FlipGap passes a bound on to other rows, at its own distance.
    reach = sum(gap for _, gap in guard.gaps)
    knots = [mean, *ends, *(end + step for end in ends for step in (-reach, reach))]
    if isinstance(loss, ClassLoss):  # toward either side of the threshold, all decisions become alike
        knots += [0.9 * loss.threshold, 0.9 * loss.threshold + 0.1]
    ordered = np.unique(knots)
    between = np.linspace(ordered[:-1], ordered[1:], CONSTANTS_BETWEEN if ends else 0)
    constants = np.union1d(ordered, between)
    if not meter.posed.context.settings.guard:  # the leaves themselves must keep every row's bounds
        low, high = guard.row_bounds(meter.values)
        constants = constants[(low.max() <= constants) & (constants <= high.min())]
    if isinstance(loss, ClassLoss):
        constants = constants[(constants >= 0) & (constants <= 1)]
        constants = constants[np.abs(constants - loss.threshold) > 1e-9]  # rounding would decide
    if loss.link in ("log", "logit"):  # no score reaches the ends of these links
        constants = constants.clip(1e-9 * mean, 1 - 1e-9 if loss.link == "logit" else None)
    return constants[np.isfinite(loss.apply_link(constants))]


def _balanced(meter: GapMeter, reading: Reading) -> Reading:
    """Shift all intercepts alike, until the mean prediction is back where it started."""
    wanted = meter.posed.units.to_score(np.array(meter.mean(meter.start) * meter.spread))
    for _ in range(BALANCING_ROUNDS):
        if meter.is_balanced(reading):
            break
        shifted = reading.coefficients.copy()
        shift = wanted - meter.posed.units.to_score(np.array(meter.mean(reading) * meter.spread))
        shifted[:, 0] += np.clip(shift, -1, 1)
        reading = meter.read(shifted)
    return reading
