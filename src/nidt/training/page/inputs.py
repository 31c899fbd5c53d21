"""Encoded rows as a page's terms read them: standardised numbers, and the codes of factors."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nidt.data.schema import FEW_LEVELS
from nidt.model.basis import Basis
from nidt.model.terms import Slope
from nidt.training.context import FitContext
from nidt.training.page.axes import Axis, find_axes

MOST_LISTED = 150  # of a category's commonest levels; the others share an amount


@dataclass(frozen=True)
class Factor:
    """A category, whose last code is for a missing value; or with a `number`, whether that is missing."""

    column: int
    n_codes: int
    number: Slope | None = None
    is_flipped: bool = False  # by a FlipGap
    is_special: bool = False  # if so, its codes from 1 on are for the number's own codes
    is_fixed: bool = False  # if so, each code has an amount of its own for all rows

    @property
    def is_long(self) -> bool:
        """Whether its table lists only the levels that stand out."""
        return self.n_codes - 2 > FEW_LEVELS and not (self.is_flipped or self.is_special)

    @property
    def has_one_table(self) -> bool:
        """For all rows, and none for a node."""
        return self.is_long or self.is_flipped or self.is_special

    def codes(self, values: np.ndarray) -> np.ndarray:
        cells = values[:, self.column]
        if self.number is not None:
            if self.is_special:
                return (cells[:, None] == self.number.codes) @ np.arange(1, self.n_codes)
            return self.number.is_missing(cells)
        if self.is_long:
            cells = np.where(cells >= MOST_LISTED, self.n_codes - 2, cells)
        return np.nan_to_num(cells, nan=self.n_codes - 1)


@dataclass(frozen=True)
class Inputs:
    axes: list[Axis]
    factors: list[Factor]
    values: np.ndarray
    included: set[int]  # columns that must have a curve for all rows
    offset_column: int | None
    scale: float  # of the scores
    dtype: type = np.float64  # the search takes single precision, which is twice as fast

    @classmethod
    def of_context(cls, context: FitContext) -> "Inputs":
        axes = find_axes(context)
        data, factors = context.data, _find_factors(context, axes)
        return cls(
            axes, factors, data.values, context.controls.included, data.schema.offset, context.scaling.scale
        )

    def of(self, values: np.ndarray, dtype: type = np.float64) -> "Inputs":
        return replace(self, values=values, dtype=dtype)

    def __len__(self) -> int:
        return len(self.values)

    def number(self, axis: int) -> np.ndarray:
        """Each is worked out when it is first read, since a finished page reads few of a wide table's."""
        if ("number", axis) not in self._read:
            own = self.axes[axis]
            cells = Basis.of([(own.term, own.center, own.spread)]).expand(self.values)[:, 0]
            self._read["number", axis] = np.ascontiguousarray(cells, self.dtype)
        return self._read["number", axis]

    def band(self, axis: int) -> np.ndarray:
        """For each row, the last point that it reaches. Standardising could move it across one."""
        if ("band", axis) not in self._read:
            own = self.axes[axis]
            cells = Basis.unscaled([own.term]).expand(self.values)[:, 0]
            self._read["band", axis] = np.searchsorted(own.points[1:], cells, "right").astype(np.int32)
        return self._read["band", axis]

    @property
    def offset(self) -> np.ndarray | float:
        """The user's known part of each row's standardised score."""
        return 0.0 if (j := self.offset_column) is None else self.values[:, j : j + 1] / self.scale

    def codes_of(self, factor: int) -> np.ndarray:
        if ("codes", factor) not in self._read:
            self._read["codes", factor] = self.factors[factor].codes(self.values).astype(np.int32)
        return self._read["codes", factor]

    @cached_property
    def numbers(self) -> np.ndarray:
        """Shape (axes, rows)."""
        numbers = [self.number(axis) for axis in range(len(self.axes))]
        return np.array(numbers, self.dtype).reshape(len(self.axes), len(self))

    @cached_property
    def codes(self) -> np.ndarray:
        """Shape (factors, rows)."""
        codes = [self.codes_of(factor) for factor in range(len(self.factors))]
        return np.array(codes, np.int32).reshape(len(self.factors), len(self))

    @cached_property
    def _read(self) -> dict[tuple[str, int], np.ndarray]:
        return {}

    @cached_property
    def points(self) -> list[np.ndarray]:
        """Each axis's points, standardised."""
        return [axis.standardised(axis.points) for axis in self.axes]

    @cached_property
    def bins(self) -> list[np.ndarray]:
        """For each axis, the point that is nearest to each row, or that starts its band."""
        return [
            self.band(at) if axis.is_banded else nearest(self.points[at], self.numbers[at])
            for at, axis in enumerate(self.axes)
        ]

    @cached_property
    def squares(self) -> np.ndarray:
        return self.numbers**2


def nearest(points: np.ndarray, positions: np.ndarray) -> np.ndarray:
    return np.searchsorted((points[:-1] + points[1:]) / 2, positions).astype(np.int32)


def _find_factors(context: FitContext, axes: list[Axis]) -> list[Factor]:
    settings, roles, factors = context.settings, context.roles, []
    slopes = {axis.column: axis.term for axis in axes if len(axis.points) and isinstance(axis.term, Slope)}
    for j in roles.features:
        column, typical = context.data.schema.columns[j], float(context.columns.typical[j])
        if column.kind == "category":
            # No program holds many classes to a FlipGap, so their page must do without its columns.
            if not (j in roles.flipped and settings.guard and settings.loss.n_outputs > 1):
                factor = Factor(j, len(column.levels) + 2, is_flipped=j in roles.flipped)
                factors.append(
                    replace(factor, is_fixed=j in context.controls.included and not factor.is_long)
                )
            continue
        slope = slopes.get(j, Slope(j, typical, typical, typical, column.special))
        if context.columns.had_missing[j] or (slope.codes and not column.special):
            is_all_it_has = j in context.controls.included and j not in slopes
            factors.append(Factor(j, 2, slope, is_fixed=is_all_it_has))
        if column.special:
            factors.append(Factor(j, 1 + len(column.special), slope, is_special=True, is_fixed=True))
    return factors
