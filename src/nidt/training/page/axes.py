"""How a page reads each number: its range, its codes for a missing value, and where a line may bend."""

import math
from dataclasses import dataclass, replace

import numpy as np
from msgspec.structs import replace as with_fields

from nidt.data.schema import Column
from nidt.model.terms import Level, Log, Slope
from nidt.training.columns import missing_codes
from nidt.training.context import FitContext

MOST_POINTS = 160  # on one axis
SAMPLE_ROWS = 50_000
TAIL = 0.01  # of the rows and of the distinct values, at either end: they do not set a column's reach
WILD = 5.0  # times as far from the bulk as the value before it
SKEWED, STRAIGHTENED = 0.5, 0.8  # a logarithm is offered if it cuts such a skewness to this share
NARROWEST = 1e-290  # a slope over a shorter range would overflow
MOST_DIGITS = 1e6  # in spreads from zero: a column further out would lose a composite's digits


@dataclass(frozen=True)
class Axis:
    """A number that a page can read. Fitting works with `(term - center) / spread`."""

    term: Slope | Level
    center: float
    spread: float
    points: np.ndarray  # where a knot may lie, in the column's units; none if it serves only composites
    sign: int = 0  # that Monotone asks for
    in_composites: bool = True
    is_banded: bool = False  # if so, each of the points starts a band
    is_fixed: bool = False  # if so, the points are the user's, and all are used

    @property
    def column(self) -> int:
        return self.term.column

    def standardised(self, cells: np.ndarray) -> np.ndarray:
        return (cells - self.center) / self.spread


def find_axes(context: FitContext) -> list[Axis]:
    """Numbers, dates, the logarithms of skewed amounts, and categories of two levels."""
    data, roles, axes = context.data, context.roles, []
    for j in roles.features:
        column, cells = data.schema.columns[j], data.values[data.fit_rows, j]
        cells = np.sort(cells[column.is_quantity(cells)])
        if not len(cells) or cells[-1] - cells[0] < NARROWEST:
            continue
        if column.kind != "category":
            own = _number_axes(j, column, cells, context.columns.typical[j], roles.directions.get(j, 0))
            if context.settings.is_banded:
                own = [replace(own[0], points=_round_edges(own[0].points, cells), is_banded=True)]
            points = context.controls.points.get(j)
            axes += own if points is None else [_with_own_points(own[0], points)]
        elif len(column.levels) == 2 and cells[-1] == 1 and j not in roles.flipped:
            axes.append(Axis(Level(j, 1, 1), float(cells.mean()), float(cells.std()), np.zeros(0)))
    return axes


def round_to(values: np.ndarray | float, step: np.ndarray | float) -> np.ndarray:
    """Each value to the largest power of ten that is at most its `step`. A step of 0 leaves it as it is."""
    steps = np.maximum(np.broadcast_to(step, np.shape(values)), 1e-320)
    digits = -np.floor(np.log10(steps)).astype(int)
    rounded = map(round, np.ravel(values).tolist(), np.ravel(digits).tolist())
    return np.reshape(list(rounded), np.shape(values)) + 0.0


def _round_edges(points: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    """Each point but the first moves down to the roundest number that no cell lies in the way of."""
    lowest = np.maximum(ordered[np.searchsorted(ordered, points[1:]).clip(1) - 1], points[:-1])
    edges = points[1:]
    widest = math.floor(math.log10(np.abs(points).max()))
    for step in (float(f"1e{power}") for power in range(widest - 6, widest + 1)):
        rounder = round_to(np.floor(points[1:] / step) * step, step)
        edges = np.where((rounder > lowest) & (rounder <= points[1:]), rounder, edges)
    return np.r_[points[0], edges]


def _with_own_points(axis: Axis, points: np.ndarray) -> Axis:
    slope = axis.term
    assert isinstance(slope, Slope)
    if axis.is_banded:  # the first band starts below all edges
        points = np.r_[min(slope.low, points[0] - axis.spread), points]
    low, high = float(points[0]), float(max(points[-1], slope.high) if axis.is_banded else points[-1])
    slope = with_fields(slope, low=low, high=high, if_missing=min(max(slope.if_missing, low), high))
    return replace(axis, term=slope, points=points, in_composites=False, is_fixed=True)


def _number_axes(j: int, column: Column, ordered: np.ndarray, median: float, sign: int) -> list[Axis]:
    is_date = column.kind == "date"
    # Unless the user has declared it, a code would break the order that Monotone promises.
    codes = column.special or (() if sign or is_date else missing_codes(ordered))
    ordered = ordered[~np.isin(ordered, codes)]
    ordered = _spaced(ordered.clip(*_reach(ordered)), SAMPLE_ROWS)
    points, median = _points(ordered, is_date=is_date), ordered[(len(ordered) - 1) // 2] if codes else median
    low, high = float(points[0]), float(points[-1])
    ordered = ordered.clip(low, high)
    center, spread, skewness = _moments(ordered)
    is_short = median in points or round_to(median, spread / 1e4) == median
    typical = float(np.clip(median if is_short else round_to(median, spread / 100), low, high))
    in_composites = not is_date and abs(center) < MOST_DIGITS * spread
    axes = [Axis(Slope(j, low, high, typical, codes), center, spread, points, sign, in_composites)]
    if in_composites and low > 0 and len(points) > 5 and skewness > SKEWED:
        center, spread, remaining = _moments(np.log(ordered))
        if abs(remaining) < STRAIGHTENED * skewness:
            axes.append(Axis(Log(j, low, high, typical, codes), center, spread, np.zeros(0), sign))
    return axes


def _moments(ordered: np.ndarray) -> tuple[float, float, float]:
    """The mean, the standard deviation and the skewness."""
    width = float(ordered[-1] - ordered[0]) or 1.0  # in this unit, no power overflows
    shares = (ordered - ordered[0]) / width
    deviations, spread = shares - shares.mean(), float(shares.std()) or 1.0
    return (
        float(ordered[0] + width * shares.mean()),
        width * spread,
        float(np.mean(deviations**3)) / spread**3,
    )


def _reach(ordered: np.ndarray) -> tuple[float, float]:
    """The least and the greatest value, leaving out a few that a wide gap parts from the rest."""
    low, high, distinct = np.inf, -np.inf, np.unique(ordered)
    for values in (ordered, distinct):
        tail = min(math.ceil(TAIL * len(values)), (len(values) - 1) // 2)
        low, high = min(low, values[tail]), max(high, values[-1 - tail])
    if low == high:
        return ordered[0], ordered[-1]

    def last_tame(outward: np.ndarray, origin: float) -> float:
        distances = np.abs(outward - origin)
        return float(outward[np.argmax(np.append(distances[1:] / WILD > distances[:-1], True))])

    return last_tame(distinct[distinct <= low][::-1], high), last_tame(distinct[distinct >= high], low)


def _points(ordered: np.ndarray, *, is_date: bool) -> np.ndarray:
    """The values themselves if they are few and short, and otherwise round numbers spread among them."""
    points = distinct = np.unique(ordered)
    width = distinct[-1] - distinct[0]
    if len(distinct) > MOST_POINTS:
        points = np.union1d(_spaced(ordered, MOST_POINTS // 2), _spaced(distinct, MOST_POINTS // 2))
        points = np.union1d(points, distinct[[1, 3, 7, -8, -4, -2]])  # a long tail has few rows
    elif np.allclose(short := round_to(points, width / 1e5), points, 0, 1e-12 * width):
        return np.unique(short)
    steps = np.minimum(np.gradient(points), min(width / 100, 1.0) if is_date else width / 100).clip(
        width / 1e6
    )
    if points[0] > 0:  # and so it stays, for a logarithm
        steps = np.minimum(steps, points)
    rounded = round_to(points, steps)
    for end, outward in ((0, -1), (-1, 1)):  # or the line would be flat over the last rows
        if (points[end] - rounded[end]) * outward > 1e-12 * width:
            rounded[end] = round_to(
                points[end] + outward * 10 ** np.floor(np.log10(steps[end])) / 2, steps[end]
            )
    return np.unique(rounded)


def _spaced(ordered: np.ndarray, size: int) -> np.ndarray:
    """At most `size` values at even ranks, with both ends."""
    return ordered[np.linspace(0, len(ordered) - 1, min(len(ordered), size)).round().astype(int)]
