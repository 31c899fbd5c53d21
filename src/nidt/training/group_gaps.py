"""Meeting GroupGap limits: the smallest change to all leaves that brings the groups' means together.

The joint program separates. Each group gets a price for its mean prediction, each leaf is refitted
alone at those prices under its own limits, and the prices are corrected from the gaps that the
finished model really has, after the cap and the guard.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nidt.constraints import GroupGap
from nidt.model.groups import group_means, group_rows, mean_errors
from nidt.training.assembly import Assembly, FittedLeaves
from nidt.training.leaves import Quadratic
from nidt.training.programs import InfeasibleError, Limits, RowLimits, nearest_point
from nidt.training.tuning import Tuner, limits_of

MAX_ROUNDS = 40
STIFFNESS = 3.0  # ridge on the change, in observations


def close_group_gaps(assembly: Assembly, tuner: Tuner, leaves: FittedLeaves) -> FittedLeaves:
    limits = [limit for limit in assembly.settings.constraints if isinstance(limit, GroupGap)]
    if limits:
        leaves = _Closing(assembly, limits, leaves, tuner.formula_limits, formula_only=True).run()
        if leaves.fulls is not None and assembly.settings.max_correction != 0:
            leaves = _Closing(assembly, limits, leaves, tuner.full_limits, formula_only=False).run()
    return leaves


@dataclass(frozen=True)
class _Leaf:
    metric: np.ndarray
    start: np.ndarray
    columns: np.ndarray
    pulls: np.ndarray  # (design columns, groups): how each coefficient moves each group's mean
    limits: Limits | None


class _Closing:
    def __init__(
        self,
        assembly: Assembly,
        limits: list[GroupGap],
        leaves: FittedLeaves,
        row_limits: Sequence[RowLimits],
        *,
        formula_only: bool,
    ) -> None:
        self.assembly, self.limits, self.fitted, self.formula_only = assembly, limits, leaves, formula_only
        data, problem = assembly.data, assembly.problem
        rows = np.arange(data.own.stop)
        self.values, self.weight = data.values[data.own], data.weight[data.own]
        self.groups = [group_rows(data.schema, self.values, limit.columns, limit.bins)[0] for limit in limits]
        self.neural = None if formula_only else assembly.neural(assembly.model(leaves), rows)
        self.starts = np.cumsum([0, *(groups.max() + 1 for groups in self.groups)])

        self.leaves = []
        coefficients = leaves.formulas if formula_only or leaves.fulls is None else leaves.fulls
        for node, formula, start in zip(leaves.nodes, leaves.formulas, coefficients, strict=True):
            quadratic = node.quadratic
            # A leaf can inherit a coefficient on a column that is constant in it, so all slopes get ridge.
            slopes = np.diag(np.arange(len(start)) > 0)
            metric = quadratic.gram + problem.ridge(quadratic, STIFFNESS) * slopes
            used = problem.columns_of(quadratic, formula, full=not formula_only) | start.any(axis=1)
            leaf = _Leaf(
                metric, start, np.flatnonzero(used), self._pulls(node.rows), limits_of(row_limits, node)
            )
            self.leaves.append(leaf)

    def run(self) -> FittedLeaves:
        measured = self._measure(self.fitted)
        contrasts, allowed, aim = self._aims(measured)
        # `response @ response.T` is how the groups' means move with their prices, to first order.
        variance, axes = np.linalg.eigh(sum(map(_sensitivity, self.leaves)))
        kept = variance > 1e-12 * variance.max()
        response, gain = axes[:, kept] * np.sqrt(variance[kept]), 1.0
        fitted, best, means, position = self.fitted, None, self._means(measured), np.zeros(kept.sum())
        smallest = np.inf
        for _ in range(MAX_ROUNDS):
            gaps = np.abs(contrasts @ means)
            smallest = min(smallest, gaps.max())
            if (gaps <= allowed).all():
                best = fitted
                if fitted is self.fitted or (gaps >= 0.9 * aim).any():
                    break
            unpriced = contrasts @ (means - gain * response @ position)
            try:
                moved = nearest_point(gain * contrasts @ response, -aim - unpriced, aim - unpriced)
            except InfeasibleError:
                break
            fitted = self._refit(response @ (moved / variance[kept]))
            expected = contrasts @ (gain * response @ (moved - position))
            earlier, means, position = means, self._means(self._measure(fitted)), moved
            ratio = contrasts @ (means - earlier) @ expected / max(expected @ expected, 1e-300)
            gain = float(np.clip(gain * np.clip(ratio, 0.3, 2.0), 1e-4, 1e2))
        if best is None:
            others = [
                limit for limit in self.assembly.settings.constraints if not isinstance(limit, GroupGap)
            ]
            raise ValueError(
                f"{' and '.join(map(str, self.limits))} could not be met"
                + (f" together with {' and '.join(map(str, others))}" if others else "")
                + f": the smallest gap found was {smallest * self.assembly.scale:.6g}."
            )
        return best

    def _aims(self, measured: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each pair of groups: its contrast, the gap accepted, and the gap aimed at.

        New rows scatter about the training gap, so the aim is a standard error inside the limit.
        """
        contrasts, allowed, aim, identity = [], [], [], np.eye(self.starts[-1])
        for limit, groups, start in zip(self.limits, self.groups, self.starts, strict=False):
            at_most, errors = limit.at_most / self.assembly.scale, mean_errors(groups, measured, self.weight)
            for first, second in itertools.combinations(range(len(errors)), 2):
                margin = np.clip(np.hypot(errors[first], errors[second]), 0.02 * at_most, 0.5 * at_most)
                contrasts.append(identity[start + first] - identity[start + second])
                aim.append(at_most - margin)
                allowed.append(max(at_most - 0.75 * margin, 1e-6))
        return np.array(contrasts), np.array(allowed), np.array(aim)

    def _pulls(self, rows: np.ndarray) -> np.ndarray:
        design, pulls = self.assembly.problem.design[rows], []
        for groups in self.groups:
            totals = np.bincount(groups + 1, self.weight)[1:]
            for group, total in enumerate(totals):
                members = groups[rows] == group
                pulls.append(self.weight[rows[members]] @ design[members] / total)
        return np.column_stack(pulls)

    def _refit(self, prices: np.ndarray) -> FittedLeaves:
        fits = []
        for leaf in self.leaves:
            system = Quadratic(
                leaf.metric, leaf.metric @ leaf.start + (leaf.pulls @ prices)[:, None], 0.0, 0.0
            )
            fits.append(self.assembly.problem.solve(system, leaf.columns, leaf.limits))
        if self.formula_only:
            return self.fitted._replace(formulas=np.array(fits))
        return self.fitted._replace(fulls=np.array(fits))

    def _measure(self, fitted: FittedLeaves) -> np.ndarray:
        model, step, chunks = self.assembly.model(fitted), 8192, []
        for start in range(0, len(self.values), step):
            neural = None if self.neural is None else self.neural[start : start + step]
            parts = model.parts(
                self.values[start : start + step], formula_only=self.formula_only, neural=neural
            )
            chunks.append(parts.prediction[:, 0])
        return self.assembly.to_score(np.concatenate(chunks))

    def _means(self, measured: np.ndarray) -> np.ndarray:
        return np.concatenate([group_means(groups, measured, self.weight) for groups in self.groups])


def _sensitivity(leaf: _Leaf) -> np.ndarray:
    pulls = leaf.pulls[leaf.columns]
    return pulls.T @ np.linalg.solve(leaf.metric[np.ix_(leaf.columns, leaf.columns)], pulls)
