"""The smallest change to all leaves that brings the groups' means together.

The joint program separates. Each group gets a price for its mean prediction, and each leaf is
refitted alone at those prices, under its own constraints. The cap and the guard bend the result, so the
step is repeated from the gaps that the finished model really has.
"""

import itertools
from collections.abc import Sequence

import numpy as np

from nidt.constraints import GroupGap
from nidt.losses import ClassLoss
from nidt.model.groups import mean_errors
from nidt.training.constraints.gap_meter import MEAN_DRIFT, SMALLEST_GAP, GapMeter, Reading
from nidt.training.leaves.inequalities import InfeasibleError, RowInequalities, inequalities_of, nearest_point
from nidt.training.quadratic import Quadratic

MAX_ROUNDS = 80
SHORTEST_STRIDE = 1e-4  # as a share of the full step
STIFFNESS = 3.0  # ridge on the change, in observations
DECISION_WIDTH = 0.25  # in log-odds
LOSS_SHARE = 0.1
HELD_SLOPE = 0.02  # a row that the guard or the cap holds may still come free


class PriceSearch:
    """With `keep_mean`, the mean of all rows gets a price too, which holds it where it started."""

    def __init__(self, meter: GapMeter, programs: Sequence[RowInequalities], *, keep_mean: bool) -> None:
        self.meter, self.keep_mean = meter, keep_mean
        self.problem, self.nodes = meter.posed.problem, meter.leaves.nodes
        self.inequalities = [inequalities_of(programs, node) for node in self.nodes]
        # A leaf can inherit a coefficient on a column that is constant in it, so all slopes get ridge.
        ridge = np.diag(np.arange(self.problem.design.shape[1]) > 0)
        self.ridges = [self.problem.ridge(node.quadratic, STIFFNESS) * ridge for node in self.nodes]

        # A formula keeps to its terms. A correction is not printed, so it may use every column.
        full = not meter.formula_only
        self.columns = [
            np.flatnonzero(self.problem.columns_of(node.quadratic, fit + full, full=full) | fit.any(axis=1))
            for node, fit in zip(self.nodes, meter.start.coefficients, strict=True)
        ]
        self.contrasts, self.allowed, self.aim = self._aims()

    def run(self) -> Reading:
        """Leaves at the aim; failing that, the best that were met on the way."""
        meter, stride = self.meter, 1.0
        current = best = meter.start
        pairs = slice(-1 if self.keep_mean else None)
        for _ in range(MAX_ROUNDS):
            if (np.abs(self._differences(current)) <= self.allowed).all():
                return current
            if stride < SHORTEST_STRIDE:
                break
            try:
                trial = meter.read(self._step(current, stride))
            except InfeasibleError:
                break
            best = min(best, trial, key=self._rank)
            before, after = self._differences(current), self._differences(trial)
            excess, remaining = self._excess(before), self._excess(after)
            wanted = excess / max(np.abs(after - before).max(), 1e-300)
            if (np.abs(after) < 0.85 * self.aim)[pairs].all() and self._excess(before, pairs):
                stride *= min(wanted, 0.9)  # it gives up more than it must
            elif (after == before)[pairs].all() and remaining >= excess:  # no decision has turned yet
                current, stride = trial, min(2 * stride, 1e3)
            elif remaining >= excess or wanted < 0.7:  # no nearer, or far beyond the aim
                stride /= 2
            else:  # a leaf's own constraints can swallow most of a step
                current, stride = trial, min(stride * (2 if remaining > 0.5 * excess else 1), 1e3)
        return best

    def _rank(self, reading: Reading) -> tuple[float, bool, bool, float]:
        meter = self.meter
        if not meter.meets(reading):
            return meter.excess(reading), True, True, 0.0
        has_margin = (np.abs(self._differences(reading)) <= self.allowed).all()
        return 0.0, self.keep_mean and not meter.is_balanced(reading), not has_margin, meter.error(reading)

    def _differences(self, reading: Reading) -> np.ndarray:
        """Between the means of each pair of groups, then any drift of the overall mean."""
        drift = [self.meter.mean(reading) - self.meter.mean(self.meter.start)] if self.keep_mean else []
        return self.contrasts @ np.concatenate([*reading.means, drift])

    def _excess(self, differences: np.ndarray, among: slice = slice(None)) -> float:
        return float(np.linalg.norm(np.maximum(np.abs(differences) - self.aim, 0)[among]))

    def _aims(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each difference: its contrast, the size accepted, and the size aimed at.

        New rows scatter about the training gap, so the aim is a standard error inside the constraint.
        """
        meter, contrasts, allowed, aim = self.meter, [], [], []
        units = iter(np.eye(sum(map(len, meter.start.means)) + self.keep_mean))
        for constraint, groups, measured in zip(
            meter.constraints, meter.groups, meter.start.measured, strict=True
        ):
            at_most, errors = constraint.at_most / meter.spread, mean_errors(groups, measured, meter.weight)
            for first, second in itertools.combinations([(next(units), error) for error in errors], 2):
                margin = np.clip(np.hypot(first[1], second[1]), 0.02 * at_most, 0.5 * at_most)
                contrasts.append(first[0] - second[0])
                aim.append(at_most - margin)
                allowed.append(max(at_most - 0.75 * margin, SMALLEST_GAP))
        if self.keep_mean:
            contrasts.append(next(units))
            allowed.append(MEAN_DRIFT * meter.mean(meter.start))
            aim.append(allowed[-1] / 4)
        return np.array(contrasts), np.array(allowed), np.array(aim)

    def _step(self, reading: Reading, stride: float) -> np.ndarray:
        meter = self.meter
        freedom = (
            np.where(reading.is_held, HELD_SLOPE, 1.0) * meter.posed.context.scaling.scale / meter.spread
        )
        slopes = [
            freedom * self._slope(constraint, reading.prediction[:, 0]) for constraint in meter.constraints
        ]
        priced = list(zip(meter.groups, slopes, strict=True))
        if self.keep_mean:
            everyone = np.zeros(len(freedom), int)
            priced.append((everyone, freedom * meter.loss.link_slope(reading.prediction[:, 0])))
        pulls = [self._pulls(node.rows, priced) for node in self.nodes]
        metrics = [self._metric(leaf, slopes) for leaf in range(len(pulls))]
        prices = stride * self._prices(reading, pulls, metrics, self.columns)
        fits = []
        for leaf, fit in enumerate(reading.coefficients):
            metric = metrics[leaf]
            system = Quadratic(metric, metric @ fit + (pulls[leaf] @ prices)[:, None], 0.0, 0.0)
            fits.append(self.problem.solve(system, self.columns[leaf], self.inequalities[leaf]))
        return np.array(fits)

    def _prices(
        self, reading: Reading, pulls: list[np.ndarray], metrics: list[np.ndarray], movable: list[np.ndarray]
    ) -> np.ndarray:
        """The prices that would reach the aim, if the means were linear in the `movable` coefficients."""
        sensitivity = sum(  # of the groups' means to their prices
            pull[columns].T @ np.linalg.solve(metric[np.ix_(columns, columns)], pull[columns])
            for pull, metric, columns in zip(pulls, metrics, movable, strict=True)
        )
        variance, axes = np.linalg.eigh(sensitivity)
        if not variance.max() > 0:
            raise InfeasibleError
        kept = variance > 1e-12 * variance.max()
        gaps, spread = self._differences(reading), np.sqrt(variance[kept] / variance.max())
        move = nearest_point(self.contrasts @ axes[:, kept] * spread, -self.aim - gaps, self.aim - gaps)
        return axes[:, kept] @ (move / spread) / variance.max()

    def _metric(self, leaf: int, slopes: list[np.ndarray]) -> np.ndarray:
        """What a change to a leaf costs. If decisions are limited, that is mostly the decisions it turns."""
        meter, node = self.meter, self.nodes[leaf]
        for constraint, slope in zip(meter.constraints, slopes, strict=True):
            if constraint.on == "decisions":
                design = self.problem.design[node.rows]
                near_threshold = (
                    design.T * (meter.weight[node.rows] * slope[node.rows] * meter.spread) @ design
                )
                return near_threshold + LOSS_SHARE * node.quadratic.gram + self.ridges[leaf]
        return node.quadratic.gram + self.ridges[leaf]

    def _pulls(self, rows: np.ndarray, priced: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
        """How each of a leaf's coefficients moves each group's mean, shape (design columns, groups)."""
        design, weight, pulls = self.problem.design[rows], self.meter.weight, []
        for groups, slopes in priced:
            force = weight[rows] * slopes[rows]
            for group, total in enumerate(np.bincount(groups + 1, weight)[1:]):
                members = groups[rows] == group
                pulls.append(force[members] @ design[members] / total)
        return np.column_stack(pulls)

    def _slope(self, constraint: GroupGap, prediction: np.ndarray) -> np.ndarray:
        """How a row's measure moves with its score. A decision is a step, so it is smoothed first."""
        loss = self.meter.loss
        if constraint.on == "predictions" or not isinstance(loss, ClassLoss):
            return loss.link_slope(prediction)
        width = DECISION_WIDTH if loss.link == "logit" else DECISION_WIDTH / 4
        distance = (loss.apply_link(prediction) - loss.apply_link(np.array(loss.threshold))) / width
        return (1 / np.cosh(distance.clip(-20, 20) / 2) ** 2 + 1e-3) / (4 * width)
