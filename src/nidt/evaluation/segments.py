"""Dividing rows by a column that the user names, which the model need not read."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from nidt.constraints import Constraint, FlipGap, GroupGap
from nidt.data.numbers import to_numbers
from nidt.data.schema import FEW_LEVELS, Column, bin_labels, count_levels
from nidt.data.tables import Cells, Table, suggest
from nidt.wording import rounded

MOST_GROUPS = 64


def listed_names(given: Any) -> list[str]:
    """From a name, a position, or a list of them."""
    if given is None:
        return []
    names = [given] if isinstance(given, str) or not isinstance(given, Iterable) else given
    return [f"x{name}" if isinstance(name, int | np.integer) else str(name) for name in names]


def named_cells(table: Table, name: str, argument: str) -> Cells:
    if name not in table.names:
        hint = suggest(name, table.names)
        raise ValueError(f"{argument} names {name!r}, which is not a column of X.{hint}")
    return table.column(table.names.index(name))


def cut_points(name: str, cells: Cells, constraints: Sequence[Constraint] = ()) -> tuple[float, ...]:
    """A constraint's bins for the column, or the quartiles of a measurement. Labels have none."""
    for each in constraints:
        if isinstance(each, FlipGap | GroupGap) and each.bins and name in each.columns:
            return tuple(each.bins)
    if cells.dtype.kind not in "iuf":
        return ()
    numbers = to_numbers(cells, f"Column {name!r}")
    if len(np.unique(numbers := numbers[np.isfinite(numbers)])) <= FEW_LEVELS:
        return ()
    quartiles = np.quantile(numbers, [0.25, 0.5, 0.75], method="higher").tolist()
    return tuple(_short_edge(each, numbers) for each in sorted(set(quartiles)))


def _short_edge(edge: float, numbers: np.ndarray) -> float:
    """A computed number's endless digits give way to a short one that parts the rows in the same place."""
    if float(f"{edge:.12g}") == edge or edge == numbers.min():
        return edge
    gap = edge - float(numbers[numbers < edge].max())
    return rounded(edge - gap / 2, gap / 4)


def segment_column(name: str, cells: Cells, weight: np.ndarray, edges: tuple[float, ...]) -> Column:
    """A category whose levels are the segments."""
    levels = bin_labels(edges) if edges else tuple(count_levels(name, cells, weight))
    return Column(name, "category", levels, edges)


def require_few_groups(name: str, count: int, argument: str) -> None:
    if not 0 < count <= MOST_GROUPS:
        raise ValueError(
            f"{argument} names {name!r}, which has {count:,} different values; "
            f"it needs from 1 to {MOST_GROUPS}."
        )
