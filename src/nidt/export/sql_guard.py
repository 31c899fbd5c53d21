"""The guard as steps of a query. `model.guard` explains the method, and what a state is."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from nidt.export.sql_conditions import truth
from nidt.export.sql_dialects import Dialect, case, nested
from nidt.export.sql_query import Query
from nidt.model.guard import Guard


def state_cells(sql: Dialect, guard: Guard, state: np.ndarray) -> dict[str, str]:
    """The FlipGap columns' encoded values in one state, by name."""
    codes = (f"CAST(NULL AS {sql.double})" if np.isnan(code) else str(int(code)) for code in state)
    return dict(zip((guard.schema.columns[j].name for j in guard.columns), codes, strict=True))


@dataclass(frozen=True)
class GuardSteps:
    query: Query
    guard: Guard
    values: Mapping[str, str]

    def decided(self) -> list[str]:
        """Tests that fail where Python would refuse a row, because it cannot tell if a bound applies."""
        return [
            self.query.let("decided", f"{truth(self.query, condition, self.values)} IS NOT NULL")
            for bound, condition in self.guard.bounds
            if condition is not None and bound.if_missing == "error"
        ]

    def apply(self, predictions: list[list[str]]) -> list[str]:
        """From each output's prediction in each variant to its guarded one in the row's state."""
        guard, let, sql = self.guard, self.query.let, self.query.dialect
        outputs = [[by_variant[variant] for variant in guard.variants[1]] for by_variant in predictions]
        if len(outputs) > 1:
            return self._toward_mean(outputs) if guard.flips else [output[0] for output in outputs]
        if guard.flips:
            above, below = (
                self._in_row_state(self._above(outputs[0])),
                self._in_row_state(self._below(outputs[0])),
            )
            result = let("flipped", f"({above} + {below}) / 2")
        else:
            result = outputs[0][0]
        if guard.bounds:
            lows = self._bounds("lower", sql.greatest, -math.inf)
            floor, lower = self._in_row_state(self._above(lows)), self._in_row_state(lows)
            ceiling = self._in_row_state(self._below(self._bounds("upper", sql.least, math.inf)))
            clipped = sql.least([sql.greatest([result, floor]), ceiling])
            result = let("bounded", sql.greatest([clipped, lower]))
        return [result]

    def _bounds(self, side: str, tightest: Callable[[Iterable[str]], str], unbounded: float) -> list[str]:
        sql, by_state = self.query.dialect, []
        for state in self.guard.states:
            values, ends = {**self.values, **state_cells(sql, self.guard, state)}, []
            for bound, condition in self.guard.bounds:
                if (given := getattr(bound, side)) is None:
                    continue
                end = sql.exact(float(given))
                if condition is not None:
                    test = "IS NOT FALSE" if bound.if_missing == "apply" else "IS TRUE"
                    applies = f"{truth(self.query, condition, values)} {test}"
                    end = case("", [(applies, end)], sql.number(unbounded))
                ends.append(end)
            by_state.append(tightest(ends or [sql.number(unbounded)]))
        return [self.query.let(side, end) for end in by_state]

    def _above(self, by_state: list[str]) -> list[str]:
        return self._spread("above", by_state, self.query.dialect.greatest, "-")

    def _below(self, by_state: list[str]) -> list[str]:
        return self._spread("below", by_state, self.query.dialect.least, "+")

    def _spread(
        self, topic: str, by_state: list[str], extreme: Callable[[Iterable[str]], str], sign: str
    ) -> list[str]:
        let, sql = self.query.let, self.query.dialect
        for axes, gap in self.guard.gaps:
            reach: dict[int, str] = {}
            for group in self._groups(axes):
                if len(members := dict.fromkeys(by_state[state] for state in group)) > 1:
                    reach |= dict.fromkeys(
                        group, let("reach", f"{extreme(members)} {sign} {sql.number(gap)}")
                    )
            by_state = [let(topic, extreme([value, reach.get(s, value)])) for s, value in enumerate(by_state)]
        return by_state

    def _toward_mean(self, outputs: list[list[str]]) -> list[str]:
        let, sql = self.query.let, self.query.dialect
        factors = [sql.number(1)]
        for axes, gap in self.guard.gaps:
            groups = [
                [output[state] for state in group] for output in outputs for group in self._groups(axes)
            ]
            span = let("span", sql.greatest(f"{sql.greatest(each)} - {sql.least(each)}" for each in groups))
            allowed = sql.number(gap)
            factors.append(case("", [(f"{span} > {allowed}", f"{allowed} / {span}")], sql.number(1)))
        factor = let("factor", sql.least(factors))
        means = [let("mean", f"{nested(output, ' + ')} / {len(output)}") for output in outputs]
        selected = [self._in_row_state(output) for output in outputs]
        return [
            let("flipped", case("", [(f"{factor} < 1", f"{mean} + {factor} * ({value} - {mean})")], value))
            for mean, value in zip(means, selected, strict=True)
        ]

    def _in_row_state(self, by_state: list[str]) -> str:
        if len(set(by_state)) == 1:
            return by_state[0]
        state = "0"
        for j, size in zip(self.guard.columns, self._sizes, strict=True):
            state = f"({state}) * {size} + COALESCE({self.values[self.guard.schema.names[j]]}, {size - 1})"
        return self.query.let("selected", case(self.query.let("state", state), enumerate(by_state)))

    def _groups(self, axes: tuple[int, ...]) -> list[list[int]]:
        """The sets of states that differ only along `axes`."""
        grid = np.arange(len(self.guard.states)).reshape(self._sizes)
        size = math.prod(self._sizes[axis] for axis in axes)
        return np.moveaxis(grid, axes, range(-len(axes), 0)).reshape(-1, size).tolist()

    @property
    def _sizes(self) -> list[int]:
        return [len(self.guard.schema.columns[j].levels) + 2 for j in self.guard.columns]
