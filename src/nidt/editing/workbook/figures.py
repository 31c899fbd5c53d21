"""What stands beside each amount: the experience of some rows, and an interval."""

from functools import cached_property
from statistics import NormalDist

import numpy as np

from nidt.editing.revision import made_up_rows
from nidt.editing.workbook.layout import Block, Row
from nidt.explain.page import printed_value
from nidt.model.fitted import Model
from nidt.model.linear import LinearForm

STANDARD_ERRORS = NormalDist().inv_cdf(0.975)


class Figures:
    def __init__(self, model: Model, experience: tuple[np.ndarray, ...]) -> None:
        self.model, self.form, self._experience = model, LinearForm(model), experience
        self.locked = self.form.locked()

    def experience(self, block: Block, row: Row) -> list[float] | None:
        """Rows, weight, actual and expected, if they are known."""
        if not self._experience or not block.has_amounts:
            return None
        if block.kind == "base":
            return self._experience[-1].sum(axis=0).tolist()
        table = self._experience[-1 if block.curve is None else block.curve]
        return None if row.slot is None else table[row.slot].tolist()

    def reference(self, block: Block) -> int | None:
        """The entry against which a table's intervals are measured: the one nearest to no effect."""
        entries = [row.entry for row in block.rows if row.entry is not None and self._is_measured(row.entry)]
        if block.kind == "base" or not entries:
            return None
        return min(entries, key=lambda entry: (abs(self.form.amounts[entry, 0]), entry))

    def interval(self, entry: int, reference: int) -> list[float] | None:
        """As printed. A locked amount is a choice and not an estimate, so it has none."""
        if self.locked[entry] or not self._is_measured(entry) or not self._can_tell(entry, reference):
            return None
        assert self.model.covariance is not None
        matrix = self.model.covariance[0]
        variance = matrix[entry, entry] + matrix[reference, reference] - 2 * matrix[entry, reference]
        reach = STANDARD_ERRORS * self.model.scale * np.sqrt(max(variance, 0.0))
        amount = self.form.amounts[entry, 0]
        return sorted(printed_value(self.model, end) for end in (amount - reach, amount + reach))

    def _is_measured(self, entry: int) -> bool:
        """An amount that no training row took has no variance."""
        if self.model.covariance is None:
            return False
        variances = self.model.covariance[0].diagonal()
        return bool(variances[entry] > 1e-18 * variances.max())

    def _can_tell(self, entry: int, reference: int) -> bool:
        """Not where other amounts could make up for the difference, as a split on the same column can."""
        free = self._free_directions
        return not (np.abs(free[entry] - free[reference]) > 1e-6).any()

    @cached_property
    def _free_directions(self) -> np.ndarray:
        """Shape (amounts, directions) in which no prediction moves; NaN for amounts too rare to say."""
        design = self.form.design(self.model.as_read(made_up_rows(self.model)))
        is_taken = design.any(axis=0)
        strengths, directions = np.linalg.eigh(design[:, is_taken].T @ design[:, is_taken])
        free = directions[:, strengths < 1e-12 * strengths[-1]]
        by_amount = np.full((design.shape[1], free.shape[1]), np.nan)
        by_amount[is_taken] = free
        return by_amount
