"""Meeting GroupGap limits: the smallest change to all leaves that brings the groups' means together.

The joint program separates. Each group gets a price for its mean prediction, and each leaf is
refitted alone at those prices, under its own limits. The cap and the guard bend the result, so the
step is repeated from the gaps that the finished model really has.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nidt.constraints import GroupGap
from nidt.losses import ClassLoss
from nidt.model.fitted import in_chunks
from nidt.model.groups import group_means, limit_groups, limit_measure, mean_errors
from nidt.training.assembly import Assembly, FittedLeaves
from nidt.training.leaves import Quadratic
from nidt.training.programs import InfeasibleError, RowLimits, nearest_point
from nidt.training.tuning import Tuner, limits_of

MAX_ROUNDS = 80
STIFFNESS = 3.0  # ridge on the change, in observations
DECISION_WIDTH = 0.25  # in log-odds
LOSS_SHARE = 0.1
HELD_SLOPE = 0.02  # a row that the guard or the cap holds may still come free


def close_group_gaps(assembly: Assembly, tuner: Tuner, leaves: FittedLeaves) -> FittedLeaves:
    limits = [limit for limit in assembly.settings.constraints if isinstance(limit, GroupGap)]
    if limits:
        leaves = _Closing(assembly, limits, leaves, tuner.formula_limits, formula_only=True).run()
        if leaves.fulls is not None and assembly.settings.max_correction != 0:
            leaves = _Closing(assembly, limits, leaves, tuner.full_limits, formula_only=False).run()
    return leaves


class _Reading(NamedTuple):
    """For each limit, what it measures in each row and how that moves with the row's score."""

    fitted: FittedLeaves
    measured: list[np.ndarray]
    slopes: list[np.ndarray]
    means: np.ndarray  # of all limits' groups


class _Closing:
    def __init__(
        self,
        assembly: Assembly,
        limits: list[GroupGap],
        start: FittedLeaves,
        row_limits: Sequence[RowLimits],
        *,
        formula_only: bool,
    ) -> None:
        self.assembly, self.limits, self.start, self.formula_only = assembly, limits, start, formula_only
        data, problem = assembly.data, assembly.problem
        self.values, self.weight = data.values[data.own], data.weight[data.own]
        self.groups = [
            limit_groups(limit, data.schema, self.values, data.target[data.own])[0] for limit in limits
        ]
        self.neural = (
            None if formula_only else assembly.neural(assembly.model(start), np.arange(data.own.stop))
        )
        self.size = assembly.columns.target_scale or 1.0  # gaps are measured in this unit
        self.row_limits = [limits_of(row_limits, node) for node in start.nodes]
        # A leaf can inherit a coefficient on a column that is constant in it, so all slopes get ridge.
        ridge = np.diag(np.arange(problem.design.shape[1]) > 0)
        self.ridges = [problem.ridge(node.quadratic, STIFFNESS) * ridge for node in start.nodes]

        # A formula keeps to its terms. A correction is not printed, so it may use every column.
        self.columns = [
            np.flatnonzero(
                problem.columns_of(node.quadratic, fit + (not formula_only), full=not formula_only)
                | fit.any(axis=1)
            )
            for node, fit in zip(start.nodes, self._coefficients(start), strict=True)
        ]

    def run(self) -> FittedLeaves:
        current, stride, overshot = self._read(self.start), 1.0, None
        contrasts, allowed, aim = self._aims(current)

        def excess(reading: _Reading) -> float:
            return float(np.linalg.norm(np.maximum(np.abs(contrasts @ reading.means) - aim, 0)))

        for _ in range(MAX_ROUNDS):
            if (np.abs(contrasts @ current.means) <= allowed).all():
                return current.fitted
            try:
                trial = self._read(self._step(current, contrasts, aim, stride))
            except InfeasibleError:
                break
            wanted = excess(current) / max(np.abs(contrasts @ (trial.means - current.means)).max(), 1e-300)
            gaps = np.abs(contrasts @ trial.means)
            if (gaps < 0.85 * aim).all():  # it gives up more than it must
                overshot, stride = trial, stride * min(wanted, 0.9)
            elif (trial.means == current.means).all():  # no decision has turned yet
                current, stride = trial, min(2 * stride, 1e3)
            elif excess(trial) >= excess(current) or wanted < 0.7:  # no nearer, or far beyond the aim
                overshot, stride = trial if (gaps <= allowed).all() else overshot, stride / 2
            else:  # a leaf's own limits can swallow most of a step
                current, stride = (
                    trial,
                    min(stride * (2 if excess(trial) > 0.5 * excess(current) else 1), 1e3),
                )
        if (np.abs(contrasts @ current.means) <= allowed).all():
            return current.fitted
        if overshot is not None:  # decisions move in jumps, so there may be nothing nearer to the aim
            return overshot.fitted
        smallest = np.abs(contrasts @ current.means).max() * self.size
        lumpy = self.assembly.settings.max_terms == 0 and any(
            limit.on == "decisions" for limit in self.limits
        )
        others = [limit for limit in self.assembly.settings.constraints if not isinstance(limit, GroupGap)]
        raise ValueError(
            f"{' and '.join(map(str, self.limits))} could not be met"
            + (f" together with {' and '.join(map(str, others))}" if others else "")
            + f": the smallest gap found was {smallest:.6g}."
            + " With constant leaves, a whole leaf changes its decision at once." * lumpy
        )

    def _aims(self, reading: _Reading) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each pair of groups: its contrast, the gap accepted, and the gap aimed at.

        New rows scatter about the training gap, so the aim is a standard error inside the limit.
        """
        contrasts, allowed, aim, units = [], [], [], iter(np.eye(len(reading.means)))
        for limit, groups, measured in zip(self.limits, self.groups, reading.measured, strict=True):
            at_most, errors = limit.at_most / self.size, mean_errors(groups, measured, self.weight)
            for first, second in itertools.combinations([(next(units), error) for error in errors], 2):
                margin = np.clip(np.hypot(first[1], second[1]), 0.02 * at_most, 0.5 * at_most)
                contrasts.append(first[0] - second[0])
                aim.append(at_most - margin)
                allowed.append(max(at_most - 0.75 * margin, 1e-6))
        return np.array(contrasts), np.array(allowed), np.array(aim)

    def _step(self, reading: _Reading, contrasts: np.ndarray, aim: np.ndarray, stride: float) -> FittedLeaves:
        pulls = [self._pulls(node.rows, reading) for node in self.start.nodes]
        metrics = [self._metric(leaf, reading) for leaf in range(len(pulls))]
        sensitivity = sum(  # of the groups' means to their prices
            pull[columns].T @ np.linalg.solve(metric[np.ix_(columns, columns)], pull[columns])
            for pull, metric, columns in zip(pulls, metrics, self.columns, strict=True)
        )
        variance, axes = np.linalg.eigh(sensitivity)
        kept = variance > 1e-12 * variance.max()
        gaps, spread = contrasts @ reading.means, np.sqrt(variance[kept] / variance.max())
        move = nearest_point(contrasts @ axes[:, kept] * spread, -aim - gaps, aim - gaps)
        prices = stride * axes[:, kept] @ (move / spread) / variance.max()
        fits = []
        for leaf, fit in enumerate(self._coefficients(reading.fitted)):
            metric = metrics[leaf]
            system = Quadratic(metric, metric @ fit + (pulls[leaf] @ prices)[:, None], 0.0, 0.0)
            fits.append(self.assembly.problem.solve(system, self.columns[leaf], self.row_limits[leaf]))
        if self.formula_only:
            return self.start._replace(formulas=np.array(fits))
        return self.start._replace(fulls=np.array(fits))

    def _metric(self, leaf: int, reading: _Reading) -> np.ndarray:
        """What a change to a leaf costs. If decisions are limited, that is mostly the decisions it turns."""
        node = self.start.nodes[leaf]
        for limit, slopes in zip(self.limits, reading.slopes, strict=True):
            if limit.on == "decisions":
                design = self.assembly.problem.design[node.rows]
                near_threshold = design.T * (self.weight[node.rows] * slopes[node.rows] * self.size) @ design
                return near_threshold + LOSS_SHARE * node.quadratic.gram + self.ridges[leaf]
        return node.quadratic.gram + self.ridges[leaf]

    def _pulls(self, rows: np.ndarray, reading: _Reading) -> np.ndarray:
        """How each of a leaf's coefficients moves each group's mean, shape (design columns, groups)."""
        design, pulls = self.assembly.problem.design[rows], []
        for groups, slopes in zip(self.groups, reading.slopes, strict=True):
            force = self.weight[rows] * slopes[rows]
            for group, total in enumerate(np.bincount(groups + 1, self.weight)[1:]):
                members = groups[rows] == group
                pulls.append(force[members] @ design[members] / total)
        return np.column_stack(pulls)

    def _read(self, fitted: FittedLeaves) -> _Reading:
        model = self.assembly.model(fitted)

        def predict(rows: np.ndarray) -> np.ndarray:
            neural = None if self.neural is None else self.neural[rows]
            parts = model.parts(self.values[rows], formula_only=self.formula_only, neural=neural)
            held = parts.prediction != parts.evened
            if model.max_correction and not self.formula_only:
                held |= np.abs(parts.score - parts.formula) >= model.max_correction * (1 - 1e-9)
            return np.stack([parts.prediction, np.where(held, HELD_SLOPE, 1.0)], axis=1)

        prediction, free = in_chunks(predict, np.arange(len(self.values)), 8192).transpose(1, 0, 2)
        measured = [limit_measure(limit, model.loss, prediction) / self.size for limit in self.limits]
        slopes = [
            (free * self._slope(limit, prediction))[:, 0] * model.scale / self.size for limit in self.limits
        ]
        means = [
            group_means(groups, each, self.weight) for groups, each in zip(self.groups, measured, strict=True)
        ]
        return _Reading(fitted, measured, slopes, np.concatenate(means))

    def _slope(self, limit: GroupGap, prediction: np.ndarray) -> np.ndarray:
        """A decision is a step, so its slope is that of the step smoothed."""
        loss = self.assembly.settings.loss
        if limit.on == "predictions" or not isinstance(loss, ClassLoss):
            return loss.link_slope(prediction)
        width = DECISION_WIDTH if loss.link == "logit" else DECISION_WIDTH / 4
        distance = (loss.apply_link(prediction) - loss.apply_link(np.array(loss.threshold))) / width
        return (1 / np.cosh(distance.clip(-20, 20) / 2) ** 2 + 1e-3) / (4 * width)

    def _coefficients(self, fitted: FittedLeaves) -> np.ndarray:
        return fitted.formulas if self.formula_only or fitted.fulls is None else fitted.fulls
