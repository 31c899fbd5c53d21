"""The last step of a prediction, which makes `Bounds` and `FlipGap` hold for every input.

A *state* is one combination of values of the FlipGap columns, "other" and missing included. With f a
row's predictions in all states, L and U its bounds in them, and D[s, t] the gap allowed between two:

    above(v)[s] = max over t of v[t] - D[s, t]       the least v' >= v that keeps every gap
    below(v)[s] = min over t of v[t] + D[s, t]       the greatest v' <= v that does
    guarded     = clip((above(f) + below(f)) / 2, above(L), below(U))

Averaging and clipping vectors that keep the gaps gives one that keeps them, and a row that already
complies is left as it is. Clipping for one constraint after another would undo the earlier ones.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from nidt.constraints import Bounds, Constraint, FlipGap
from nidt.constraints.binding import bind
from nidt.constraints.conditions import Condition, Truth, calculate, columns_in, evaluate, with_unseen
from nidt.constraints.parser import parse
from nidt.data.errors import RowError
from nidt.data.schema import Schema
from nidt.model.arrays import Array, namespace, pick_per_row, read_only
from nidt.model.summaries import ColumnSummary

MAX_STATES = 512
ROUNDING = 1e-9  # of the predictions' scale


class Guarded(NamedTuple):
    """Each has shape (rows, outputs)."""

    after_flips: Array  # after FlipGap, before Bounds
    prediction: Array


@dataclass(frozen=True)
class Guard:
    schema: Schema
    constraints: tuple[Constraint, ...]
    training: ColumnSummary

    @cached_property
    def bounds(self) -> list[tuple[Bounds, Condition | None]]:
        return [(each, self._condition(each)) for each in self.constraints if isinstance(each, Bounds)]

    def _condition(self, bound: Bounds) -> Condition | None:
        if bound.when is None:
            return None
        try:
            return with_unseen(bind(parse(bound.when), self.schema), self._unseen_codes)
        except ValueError as error:
            raise ValueError(f"{bound}: {error}") from None

    @cached_property
    def _unseen_codes(self) -> dict[str, float]:
        """Each category's code for a level that training never met.

        A column is left out if training pooled rare levels under that code, which then holds known ones too.
        """
        return {
            column.name: float(len(column.levels))
            for column, high in zip(self.schema.columns, self.training.high, strict=True)
            if column.kind == "category" and high < len(column.levels)
        }

    @cached_property
    def tested_columns(self) -> set[int]:
        """Those that a bound's condition reads."""
        conditions = (condition for _, condition in self.bounds if condition is not None)
        return {self.schema.position(name) for condition in conditions for name in columns_in(condition)}

    @cached_property
    def flips(self) -> list[FlipGap]:
        return [each for each in self.constraints if isinstance(each, FlipGap)]

    @cached_property
    def columns(self) -> list[int]:
        """The FlipGap columns, one for each axis of the states."""
        columns = [self.schema.position(name) for flip in self.flips for name in flip.columns]
        if len(set(columns)) < len(columns):
            raise ValueError(f"A column is in more than one of {self.flips}. Keep the tighter constraint.")
        if any(self.schema.columns[j].kind != "category" for j in columns):
            raise ValueError(f"A column of {self.flips} has no values to flip between.")
        if (size := math.prod(len(self.schema.columns[j].levels) + 2 for j in columns)) > MAX_STATES:
            raise ValueError(
                f"The columns of {self.flips} have {size:,} combinations of values, counting missing and "
                f"unseen ones; the limit is {MAX_STATES}. Pool some levels, or cut a number into bins=."
            )
        return columns

    @cached_property
    def states(self) -> np.ndarray:
        """Shape (states, FlipGap columns), in C order."""
        codes = ([*range(len(self.schema.columns[j].levels) + 1), np.nan] for j in self.columns)
        return read_only(np.array(list(itertools.product(*codes)), float))

    @cached_property
    def variants(self) -> tuple[np.ndarray, np.ndarray]:
        """The states that the model is run in, and which of them stands for each state.

        A value that training never met counts as the first level, as it does in the formulas.
        """
        if not self.flips:
            return self.states, read_only(np.zeros(1, np.int64))
        had_missing, last_seen = self.training.had_missing[self.columns], self.training.high[self.columns]
        known = np.where(np.isnan(self.states), had_missing, self.states <= last_seen)
        stand_ins = np.nan_to_num(np.where(known, self.states, 0), nan=-1)
        variants, of_state = np.unique(stand_ins, axis=0, return_inverse=True)
        return read_only(np.where(variants < 0, np.nan, variants)), read_only(of_state.reshape(-1))

    @cached_property
    def tolerance(self) -> float:
        """The most that rounding moves a prediction. It is taken off each allowed gap."""
        forced = max([0.0, *(max(bound.low, -bound.high) for bound, _ in self.bounds)])
        return ROUNDING * (self.training.target_scale + 1e-4 * forced)

    @cached_property
    def gaps(self) -> list[tuple[tuple[int, ...], float]]:
        """For each FlipGap, its axes among the states and the gap that it allows."""
        ends = np.cumsum([0, *(len(flip.columns) for flip in self.flips)]).tolist()
        allowed = [max(flip.at_most - self.tolerance, 0.0) for flip in self.flips]
        return [
            (tuple(range(*axes)), gap) for axes, gap in zip(itertools.pairwise(ends), allowed, strict=True)
        ]

    def in_variants(self, values: Array) -> Iterator[Array]:
        """The rows with their FlipGap columns overwritten by each variant in turn."""
        if not self.flips:
            yield values
            return
        xp, overwritten = namespace(values), np.zeros(values.shape[1])
        is_flipped = xp.asarray(np.isin(np.arange(len(overwritten)), self.columns))
        for variant in self.variants[0]:
            overwritten[self.columns] = variant
            yield xp.where(is_flipped, xp.asarray(overwritten.copy()), values)

    def state_of(self, values: Array) -> Array:
        xp = namespace(values)
        state = xp.zeros_like(values[:, 0])
        for j in self.columns:
            size = len(self.schema.columns[j].levels) + 2
            state = state * size + xp.where(xp.isnan(values[:, j]), size - 1.0, values[:, j])
        return xp.astype(state, xp.int64)

    def apply(self, values: Array, predictions: Array) -> Guarded:
        """`predictions` has shape (rows, variants, outputs)."""
        xp = namespace(values)
        after_flips = xp.take(predictions, xp.asarray(self.variants[1]), axis=1)
        if self.flips and predictions.shape[2] > 1:
            after_flips = self._toward_mean(xp, after_flips)
        elif self.flips:
            after_flips = (self.above(xp, after_flips) - self.above(xp, -after_flips)) / 2
        guarded = after_flips
        if self.bounds:
            low, high = (edge[:, :, None] for edge in self.row_bounds(values, all_states=True))
            guarded = xp.minimum(xp.maximum(after_flips, self.above(xp, low)), -self.above(xp, -high))
            guarded = xp.maximum(guarded, low)  # exact, whatever the rounding above
        row_state = self.state_of(values)
        return Guarded(pick_per_row(after_flips, row_state), pick_per_row(guarded, row_state))

    def _toward_mean(self, xp: Any, probabilities: Array) -> Array:
        """For many classes: draw the states toward their mean by one factor, so each still sums to one."""
        grid, mean = self._grid(xp, probabilities), xp.mean(probabilities, axis=1, keepdims=True)
        factor = xp.ones_like(mean[:, 0, 0])
        for axes, gap in self.gaps:
            over = tuple(1 + axis for axis in axes)
            spans = xp.max(grid, axis=over) - xp.min(grid, axis=over)
            largest = xp.max(spans, axis=tuple(range(1, spans.ndim)))
            factor = xp.minimum(factor, xp.where(largest > gap, gap / xp.maximum(largest, 1e-300), 1.0))
        factor = factor[:, None, None]
        return xp.where(factor < 1, mean + factor * (probabilities - mean), probabilities)

    def _grid(self, xp: Any, by_state: Array) -> Array:
        sizes = [len(self.schema.columns[j].levels) + 2 for j in self.columns]
        return xp.reshape(by_state, (-1, *sizes, by_state.shape[2]))

    def above(self, xp: Any, by_state: Array) -> Array:
        """`above` for an array of shape (rows, states, outputs)."""
        grid = self._grid(xp, by_state)
        for axes, gap in self.gaps:
            grid = xp.maximum(grid, xp.max(grid, axis=tuple(1 + axis for axis in axes), keepdims=True) - gap)
        return xp.reshape(grid, (-1, len(self.states), by_state.shape[2]))

    def row_bounds(self, values: Array, *, all_states: bool = False) -> tuple[Array, Array]:
        """Each row's lower and upper bound: shape (rows, states), or (rows, 1) for the state it is in."""
        xp = namespace(values)
        zeros = xp.zeros_like(values[:, :1]) + xp.zeros(
            len(self.states) if all_states else 1, dtype=xp.float64
        )
        low, high = zeros - np.inf, zeros + np.inf
        for bound, condition in self.bounds:
            holds = (
                zeros == 0 if condition is None else applies(bound, self.truth(condition, values, all_states))
            )
            low = xp.where(holds, xp.maximum(low, bound.low), low)
            high = xp.where(holds, xp.minimum(high, bound.high), high)
        return low, high

    def truth(self, condition: Condition, values: Array, all_states: bool = False) -> Truth:
        """Conditions see raw values, before any clamping or filling."""
        xp = namespace(values)

        def column(name: str) -> Array:
            j = self.schema.position(name)
            if all_states and j in self.columns:
                return xp.asarray(self.states[None, :, self.columns.index(j)])
            return values[:, j : j + 1]

        return evaluate(xp, condition, lambda quantity: calculate(xp, quantity, column))

    def require_decided(self, values: np.ndarray, row_numbers: Any) -> None:
        for bound, condition, rows in self._undecided(values):
            cause = self._why_undecided(condition, values[rows[0]])
            advice = "Correct the value, or fit with if_missing='apply' or 'skip'."
            raise RowError(f"{bound} cannot be decided", row_numbers[rows[0]], f", where {cause}. {advice}")

    def is_undecided(self, values: np.ndarray) -> np.ndarray:
        """Which rows `require_decided` would refuse."""
        is_undecided = np.zeros(len(values), bool)
        for _, _, rows in self._undecided(values):
            is_undecided[rows] = True
        return is_undecided

    def _undecided(self, values: np.ndarray) -> Iterator[tuple[Bounds, Condition, np.ndarray]]:
        for bound, condition in self.bounds:
            if condition is not None and bound.if_missing == "error":
                truth = self.truth(condition, values)
                if len(rows := np.flatnonzero(~(truth.true | truth.false))):
                    yield bound, condition, rows

    def _why_undecided(self, condition: Condition, row: np.ndarray) -> str:
        for name in columns_in(condition):
            if np.isnan(value := row[self.schema.position(name)]):
                return f"{name!r} is missing"
            if value == self._unseen_codes.get(name):
                return f"{name!r} has a level that training never met"
        return "its arithmetic has no result"


def applies(bound: Bounds, truth: Truth) -> Array:
    return ~truth.false if bound.if_missing == "apply" else truth.true
