"""The guard as formulas. `model.guard` explains the method, and what a state is."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from nidt.constraints.conditions import columns_in
from nidt.editing.workbook.formulas import BLANK, Steps, constant, inline_array
from nidt.editing.workbook.score_conditions import INFINITY, UNKNOWN, truth
from nidt.editing.workbook.score_tables import Cells
from nidt.model.guard import Guard


@dataclass(frozen=True)
class GuardFormulas:
    steps: Steps
    guard: Guard
    cells: Cells

    def in_state(self, state: np.ndarray) -> Cells:
        codes = (BLANK if np.isnan(code) else constant(code) for code in state)
        return {**self.cells, **dict(zip(self.guard.columns, codes, strict=True))}

    def as_read(self) -> Cells:
        """The cells as the curves meet them: a FlipGap value unseen in training is the first level."""
        cells, training = dict(self.cells), self.guard.training
        for j in self.guard.columns:
            if_missing = BLANK if training.had_missing[j] else "0"
            known = f"IF({cells[j]}>{constant(training.high[j])},0,{cells[j]})"
            cells[j] = self.steps.let("code", f"IF({cells[j]}={BLANK},{if_missing},{known})")
        return cells

    def undecided(self) -> Iterator[tuple[str, list[str]]]:
        """For each bound that refuses rows which it cannot decide, the test and the columns in question."""
        for bound, condition in self.guard.bounds:
            if condition is not None and bound.if_missing == "error":
                holds = truth(self.steps, self.guard.schema, condition, self.cells)
                yield f"{holds}={UNKNOWN}", columns_in(condition)

    def flipped(self, by_variant: Sequence[str]) -> str:
        by_state = self.steps.let_each("state", (by_variant[variant] for variant in self.guard.variants[1]))
        return self.steps.let("flipped", f"({self._above(by_state)}+{self._below(by_state)})/2")

    def bounded(self, prediction: str) -> str:
        guard, steps = self.guard, self.steps
        floor = lower = self._bound("lower", self.cells)
        if guard.tested_columns.isdisjoint(guard.columns):
            ceiling = self._bound("upper", self.cells)
        else:
            states = list(map(self.in_state, guard.states))
            floor = self._above(steps.let_each("lower", (self._bound("lower", each) for each in states)))
            ceiling = self._below(steps.let_each("upper", (self._bound("upper", each) for each in states)))
        return steps.let("bounded", f"MAX(MIN(MAX({prediction},{floor}),{ceiling}),{lower})")

    def _bound(self, side: str, cells: Cells) -> str:
        tightest, unbounded = ("MAX", f"-{INFINITY}") if side == "lower" else ("MIN", INFINITY)
        ends = [unbounded]
        for bound, condition in self.guard.bounds:
            if (end := getattr(bound, side)) is None:
                continue
            if condition is None:
                ends.append(constant(end))
            else:
                holds = truth(self.steps, self.guard.schema, condition, cells)
                ends.append(
                    f"IF({holds}{'>0' if bound.if_missing == 'apply' else '=1'},{constant(end)},{unbounded})"
                )
        return self.steps.let(side, f"{tightest}({','.join(ends)})")

    def _above(self, by_state: str) -> str:
        return self.steps.let("above", f"SUMPRODUCT(MAX({by_state}-({self._allowed_gaps()})))")

    def _below(self, by_state: str) -> str:
        return self.steps.let("below", f"SUMPRODUCT(MIN({by_state}+({self._allowed_gaps()})))")

    def _allowed_gaps(self) -> str:
        """An array of the gap from the row's state to each: that of the FlipGaps in which they differ."""
        guard, terms = self.guard, []
        sizes = [len(guard.schema.columns[j].levels) + 2 for j in guard.columns]
        slots = np.unravel_index(np.arange(len(guard.states)), sizes)
        for axes, gap in guard.gaps:
            own, of_states = "0", np.zeros(len(guard.states), int)
            for axis in axes:
                cell, size = self.cells[guard.columns[axis]], sizes[axis]
                own, of_states = (
                    f"({own})*{size}+IF({cell}={BLANK},{size - 1},{cell})",
                    of_states * size + slots[axis],
                )
            terms.append(
                f"{constant(gap)}*({inline_array(of_states.tolist())}<>{self.steps.let('state', own)})"
            )
        return "+".join(terms)
