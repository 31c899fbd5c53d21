"""Reasoning about bound conditions for every input, not just for some rows."""

import math
from collections.abc import Collection, Sequence

import numpy as np

from nidt.constraints.conditions import Compare, Condition, Name, Quantity, atoms, columns_of
from nidt.data.schema import Column

MAX_CASES = 4_000_000


def cases(
    conditions: Sequence[Condition], fixed: Collection[str], n_fixed: int
) -> dict[Quantity, np.ndarray] | None:
    """Values that between them reach every outcome of the tests, on an axis for each quantity.

    A calculation counts as a free quantity, which can only add outcomes. Columns in `fixed` are
    left to the caller, who has `n_fixed` cases of them. Returns None if there are too many cases to try.
    """
    constants: dict[Quantity, set[float]] = {}
    for atom, _ in (each for condition in conditions for each in atoms(condition)):
        if not (isinstance(atom.quantity, Name) and atom.quantity.column in fixed):
            found = constants.setdefault(atom.quantity, set())
            if isinstance(atom, Compare):
                found.update(float(value) for value in (atom.constant, atom.unseen) if value is not None)
    values = []
    for found in constants.values():
        points = np.array(sorted(found))
        values.append(np.concatenate([[np.nan, -np.inf], points, np.nextafter(points, np.inf)]))
    if n_fixed * math.prod(map(len, values)) > MAX_CASES:
        return None
    return dict(zip(constants, np.meshgrid(*values, indexing="ij", sparse=True), strict=True))


def only_grows(condition: Condition, column: Column, *, upward: bool) -> bool:
    """Whether a condition that holds is sure to go on holding as the column's quantity rises, or falls."""
    for atom, positive in atoms(condition):
        if isinstance(atom, Compare) and column.name in columns_of(atom.quantity):
            wanted = ">" if upward == positive else "<"
            tests_code = atom.operator == "==" and atom.constant in column.special
            if not isinstance(atom.quantity, Name) or (atom.operator[0] != wanted and not tests_code):
                return False
    return True
