"""The terms through which a network reads the table."""

import itertools
from collections.abc import Iterable

import numpy as np
from msgspec.structs import replace

from nidt.data.schema import Schema
from nidt.model.basis import Basis
from nidt.model.summaries import ColumnSummary
from nidt.model.terms import Level, Missing, Slope, Term, kind_order
from nidt.training.columns import missing_codes
from nidt.training.roles import Roles

MONOTONE_RAMPS = 16


def network_basis(
    schema: Schema, values: np.ndarray, summary: ColumnSummary, roles: Roles, *, max_levels: int
) -> Basis:
    """Numbers scaled by their quartiles, and an indicator for each frequent level.

    As in the formulas, a missing value counts as its column's typical one, and also has a flag.
    """
    entries: list[tuple[Term, float, float]] = []
    for j in roles.features:
        column = schema.columns[j]
        cells = np.sort(values[column.is_quantity(values[:, j]), j])
        if len(cells) and column.kind == "category":
            shares = np.bincount(np.nan_to_num(values[:, j]).astype(int))[:max_levels] / len(values)
            entries += [
                (Level(j, code, code, with_missing=code == 0), share, 1.0)
                for code, share in enumerate(shares)
                if 0 < share < 1
            ]
        elif len(cells) and cells[0] < cells[-1] and j not in roles.directions:
            entries += _number_entries(j, cells, summary.typical[j], column.special)
        for flag in (Missing(j), *(Missing(j, (code,)) for code in column.special)):
            if len(cells) < len(values) and 0 < (share := Basis.unscaled([flag]).expand(values).mean()) < 1:
                entries.append((flag, share, 1.0))
    if not entries:  # a network needs an input, even if nothing varies
        return Basis.unscaled([Slope(0, 0.0, 0.0, 0.0)])
    return Basis.of(sorted(entries, key=lambda entry: kind_order(entry[0])))


def _number_entries(
    j: int, ordered: np.ndarray, typical: float, special: tuple[float, ...]
) -> list[tuple[Term, float, float]]:
    """A code such as -999 counts as the typical value. A ramp from it to the other values is its flag."""
    codes = () if special else missing_codes(ordered)
    ordered = ordered[~np.isin(ordered, codes)]
    low, high = ordered[[0, -1]]
    lower, upper = ordered[(np.array([0.25, 0.75]) * len(ordered)).astype(int)]
    slope, center, width = ramp(j, low, high, typical if low <= typical <= high else lower)
    flags = [ramp(j, min(code, high), max(code, low), center) for code in codes]
    return [(replace(slope, codes=special or codes), center, upper - lower or width / 2), *flags]


def monotone_ramps(
    schema: Schema, values: np.ndarray, summary: ColumnSummary, columns: Iterable[int]
) -> Basis:
    """A ramp over each quantile band of each Monotone column."""
    entries = []
    for j in columns:
        column = schema.columns[j]
        cells = values[column.is_quantity(values[:, j]), j]
        knots = np.unique(cells)
        if len(knots) > MONOTONE_RAMPS + 1:
            knots = np.unique(np.quantile(cells, np.linspace(0, 1, MONOTONE_RAMPS + 1)))
        for low, high in itertools.pairwise(knots):
            slope, center, width = ramp(j, low, high, summary.typical[j])
            entries.append((replace(slope, codes=column.special), center, width))
    return Basis.of(entries)


def ramp(column: int, low: float, high: float, typical: float) -> tuple[Slope, float, float]:
    """An entry of a basis that rises by one from `low` to `high`, and is zero at the typical value."""
    center = float(min(max(typical, low), high))
    return Slope(int(column), float(low), float(high), center), center, high - low


def are_numbers(basis: Basis) -> np.ndarray:
    return np.array([isinstance(term, Slope) for term in basis.terms], bool)
