"""Newton's method on a page's amounts, within its constraints. It sees rows only through their sums."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nidt.constraints import GroupGap, Monotone
from nidt.losses import LogLoss, Tweedie
from nidt.model.curves import Bands, Table
from nidt.model.fitted import Model
from nidt.model.limits import Limit, amount_limits, whole_points
from nidt.model.linear import LinearForm
from nidt.training.constraints.gap_meter import SMALLEST_GAP
from nidt.training.leaves.inequalities import Inequalities, InfeasibleError, solve_within
from nidt.training.page.rounding import rounded_amounts, step_for
from nidt.training.refit.sums import Sums

RIDGE = 3.0  # toward the old amounts, in units of the noise, so that a level with few rows moves little
MOST_STEPS, LONGEST_STEP, SETTLED = 40, 2.0, 1e-5  # the last two are in units of the scale
GAP_SHARES = (0.98, 0.9, 0.7, 0.4, 0.0)  # of a GroupGap: the aims that are tried until it holds when rounded
GAP_SLACK = 0.01  # by which a step may miss its aim


@dataclass(frozen=True)
class Solver:
    form: LinearForm
    locked: np.ndarray
    sums_under: Callable[[Model], Sums]

    def solved(self) -> np.ndarray:
        """The new amounts, rounded."""
        amounts, sums = self.form.amounts, self._sums(self.form.amounts)
        is_free = ~self.locked & ~self._anchors(sums)
        for share in GAP_SHARES:
            amounts, sums = self._converged(amounts, sums, is_free, share)
            amounts = self._with_followers(amounts, sums, is_free)
            for step in step_for(sums.noise, self._model.scale) / np.array([1, 10, 1e4]):
                rounded = self._balanced(self._rounded(amounts, step), step / 10)
                if not sums.groups or not (unmet := self._unmet_gaps(self._sums(rounded))):
                    return rounded
        raise ValueError(f"{unmet[0]} could not be met on these rows by changing only the unlocked amounts.")

    @property
    def _model(self) -> Model:
        return self.form.model

    @cached_property
    def _limits(self) -> list[Limit]:
        return amount_limits(self.form)

    def _sums(self, amounts: np.ndarray) -> Sums:
        return self.sums_under(self.form.with_amounts(amounts))

    def _anchors(self, sums: Sums) -> np.ndarray:
        """In each table, the base level: of the amounts that are zero, the one with most rows."""
        is_anchor, sizes = np.zeros(len(self.locked), bool), sums.gram.sum(axis=0).diagonal()
        for entries in (*self.form.of_curve, self.form.of_leaves):
            if len(zeros := entries.start + np.flatnonzero(~self.form.amounts[entries].any(axis=1))):
                is_anchor[zeros[sizes[zeros].argmax()]] = True
        return is_anchor

    def _converged(
        self, amounts: np.ndarray, sums: Sums, is_free: np.ndarray, share: float
    ) -> tuple[np.ndarray, Sums]:
        """Once the GroupGaps are met, a step is halved until it keeps them and lowers the cost."""
        scale, length, aim = self._model.scale, 1.0, share + GAP_SLACK
        for _ in range(MOST_STEPS if is_free.any() else 0):
            ridge = RIDGE * sums.noise * (np.arange(len(amounts)) > 0)
            step = length * self._step(amounts, sums, ridge, is_free, share)
            if not self._model.loss.is_quadratic:
                step *= LONGEST_STEP / max(np.abs(step).max(), LONGEST_STEP)
            if np.abs(step).max() < SETTLED:
                break
            trial = amounts + scale * step
            after = self._sums(trial)
            is_dearer = self._cost(trial, after, ridge) > self._cost(amounts, sums, ridge) * (1 + 1e-12)
            if not self._unmet_gaps(sums, aim) and (is_dearer or self._unmet_gaps(after, aim)):
                length /= 2
            else:
                amounts, sums, length = trial, after, min(1.25 * length, 1.0)
        return amounts, sums

    def _with_followers(self, amounts: np.ndarray, sums: Sums, is_free: np.ndarray) -> np.ndarray:
        """An entry without rows moves as the rest of its table does, or as missing values if it was one."""
        form, amounts, sizes = self.form, amounts.copy(), sums.gram.sum(axis=0).diagonal()
        blank = np.full((1, len(form.model.schema.columns)), np.nan)
        for curve, entries in zip(form.curves, form.of_curve, strict=True):
            own, is_empty = amounts[entries], (sizes[entries] == 0) & is_free[entries]
            if not (is_empty.any() and sizes[entries].any()):
                continue
            if isinstance(curve, Table):
                if curve.column not in form.model.guard.columns:  # or the move could widen a FlipGap
                    change = np.average(own - curve.entries, axis=0, weights=sizes[entries])
                    own[is_empty] = curve.entries[is_empty] + change
            else:
                n_ordinary = curve.n_bands if isinstance(curve, Bands) else len(curve.knots)
                is_code = (np.arange(len(own)) >= n_ordinary) & (curve.entries == curve.at(blank)).all(axis=1)
                own[is_empty & is_code] = curve.with_entries(own.copy()).at(blank)
        return amounts

    def _cost(self, amounts: np.ndarray, sums: Sums, ridge: np.ndarray) -> float:
        return float(
            sums.loss + ridge @ (((amounts - self.form.amounts) / self._model.scale) ** 2).sum(axis=1)
        )

    def _step(
        self, amounts: np.ndarray, sums: Sums, ridge: np.ndarray, is_free: np.ndarray, share: float
    ) -> np.ndarray:
        """In units of the scale."""
        step, scale = np.zeros(amounts.shape), self._model.scale
        pulls = sums.pull - ridge[:, None] * (amounts - self.form.amounts) / scale
        for output, full_gram in enumerate(sums.gram):
            gram = (full_gram + np.diag(ridge + 1e-11 * full_gram[0, 0]))[np.ix_(is_free, is_free)]
            free_step = np.linalg.solve(gram, pulls[is_free, output])
            matrix, low = self._inequalities(amounts, sums, share)
            matrix = matrix[:, is_free]
            can_move = np.flatnonzero(matrix.any(axis=1))
            try:
                inequalities = Inequalities(matrix, low, np.full(len(low), np.inf)).take(can_move)
                step[is_free, output] = solve_within(gram, free_step, inequalities)
            except InfeasibleError:
                raise ValueError(
                    "The constraints cannot be met while the locked amounts stay as they are."
                ) from None
        return step

    def _inequalities(self, amounts: np.ndarray, sums: Sums, share: float) -> tuple[np.ndarray, np.ndarray]:
        """matrix @ step >= low"""
        model, rows, lows = self._model, [], []
        for limit in self._limits:
            rows.append(row := np.zeros(len(amounts)))
            row[limit.larger] += 1
            row[limit.smaller] -= 1
            lows.append(limit.shortfall(amounts) / model.scale)
        spread = model.columns.target_scale or 1.0
        for constraint, means in self._group_means(sums):
            for first, second in itertools.permutations(means, 2):
                rows.append((first[1:] - second[1:]) / spread)
                lows.append((second[0] - first[0] - share * constraint.at_most) / spread)
        return np.reshape(rows, (len(rows), len(amounts))), np.array(lows)

    def _group_means(self, sums: Sums) -> list[tuple[GroupGap, np.ndarray]]:
        """For each group: its mean, and then the gradient of that."""
        return [
            (
                constraint,
                np.array([each[1:] / each[0] for (own, _), each in sums.groups.items() if own == at]),
            )
            for at, constraint in enumerate(self._model.constraints)
            if isinstance(constraint, GroupGap)
        ]

    def _unmet_gaps(self, sums: Sums, share: float = 1.0) -> list[GroupGap]:
        least = SMALLEST_GAP * self._model.columns.target_scale
        by_constraint = self._group_means(sums)
        return [
            each for each, means in by_constraint if np.ptp(means[:, 0]) > max(share * each.at_most, least)
        ]

    def _rounded(self, amounts: np.ndarray, step: float) -> np.ndarray:
        model = self._model
        if model.points is not None:
            rounded = whole_points(self.form, amounts, self.locked)
        else:
            rounded = np.where(self.locked[:, None], amounts, rounded_amounts(model.loss, amounts, step))
            rounded[0] = amounts[0]
        # The solver meets an order only to its tolerance, and a locked amount is not rounded.
        orders = [limit for limit in self._limits if isinstance(limit.constraint, Monotone)]
        for limit in orders:
            if limit.shortfall(rounded) > 0 and not self.locked[limit.larger].any():
                rounded[limit.larger] = rounded[limit.smaller]
        for limit in reversed(orders):
            if limit.shortfall(rounded) > 0:
                rounded[limit.smaller] = rounded[limit.larger]
        return rounded

    def _balanced(self, amounts: np.ndarray, step: float) -> np.ndarray:
        """With the base at which counts, costs or probabilities add up, rounded more finely than the rest."""
        model, amounts = self._model, amounts.copy()
        if self.locked[0]:
            return amounts
        for _ in range(3 if isinstance(model.loss, Tweedie | LogLoss) and not self._has_gaps else 0):
            sums = self._sums(amounts)
            ratio = sums.shortfall / sums.slope
            amounts[0] += (
                np.log1p(ratio) if model.loss.link == "log" else ratio.clip(-1, 1) / min(model.n_outputs, 2)
            )
        if model.points is not None:
            return model.points.rounded(amounts)
        amounts[0] = rounded_amounts(model.loss, amounts[0], step / 10)
        return amounts

    @property
    def _has_gaps(self) -> bool:
        return any(isinstance(each, GroupGap) for each in self._model.constraints)
