"""What the constraints ask of the schema: which columns are categories, and which levels they keep."""

import itertools
import warnings
from collections.abc import Collection, Sequence

import numpy as np
from msgspec.structs import replace

from nidt.constraints import Bounds, Constraint, FlipGap, GroupGap
from nidt.constraints.conditions import Compare, Name, atoms, columns_in, columns_of
from nidt.constraints.parser import parse
from nidt.data.labels import label_of
from nidt.data.schema import FEW_LEVELS, Column, Schema, bin_labels, category_column, infer_schema
from nidt.data.tables import Table, suggest

MAX_GROUPS = 64


def constrained_schema(
    table: Table,
    weight: np.ndarray,
    categorical: Collection[str],
    constraints: Sequence[Constraint],
    *,
    exact_labels: bool = False,
) -> Schema:
    """Sensitive columns become categories. These and the categories that conditions compare keep every
    level, and a level that only a condition names gets a code too."""
    declared: dict[str, Column] = {}
    for constraint in constraints:
        for name in columns_named(constraint):
            if name not in table.names:
                raise ValueError(
                    f"{constraint} names {name!r}, which is not a column of X.{suggest(name, table.names)}"
                )
    for constraint, other in itertools.permutations(constraints, 2):
        for name in constraint.columns if isinstance(constraint, FlipGap | GroupGap) else ():
            if name in columns_named(other) and (reason := _clash(constraint, other, name)):
                raise ValueError(f"{other} conflicts with {constraint}, which {reason}.")
    for constraint in (each for each in constraints if isinstance(each, FlipGap | GroupGap)):
        for name in constraint.columns:
            if not constraint.bins:
                declared[name] = declared.get(name) or _sensitive(
                    constraint, name, table, weight, exact_labels
                )
            elif isinstance(constraint, FlipGap):
                declared[name] = Column(name, "category", bin_labels(constraint.bins), tuple(constraint.bins))
    compared = {
        name
        for constraint in constraints
        if isinstance(constraint, Bounds) and constraint.when is not None
        for atom, _ in atoms(parse(constraint.when))
        if isinstance(atom, Compare)
        for name in columns_of(atom.quantity)
    }
    inferred = infer_schema(
        table, weight, categorical, declared, exact_labels=exact_labels, unpooled=compared
    )
    columns = {column.name: column for column in inferred.columns}
    for constraint in constraints:
        if isinstance(constraint, GroupGap):
            if (
                constraint.bins
                and columns[constraint.columns[0]].kind != "number"
                and columns[constraint.columns[0]].edges != constraint.bins
            ):
                raise ValueError(f"{constraint} needs a column of numbers to cut into bins.")
            if not constraint.feature:
                columns |= {name: replace(columns[name], feature=False) for name in constraint.columns}
        elif isinstance(constraint, Bounds) and constraint.when is not None:
            for atom, _ in atoms(parse(constraint.when)):
                if isinstance(atom, Compare) and isinstance(atom.quantity, Name) and atom.operator == "==":
                    name = atom.quantity.column
                    if atom.constant in ("True", "False"):
                        _require_flag(columns[name], constraint, table)
                    columns[name] = _with_level(columns[name], atom.constant, constraint, table)
    return Schema(tuple(columns.values()), table.named)


def columns_named(constraint: Constraint) -> Sequence[str]:
    if isinstance(constraint, Bounds):
        return [] if constraint.when is None else columns_in(parse(constraint.when))
    return constraint.columns


def _clash(gap: Constraint, other: Constraint, name: str) -> str | None:
    """Why `other` cannot use a column in the form that `gap` gives it."""
    assert isinstance(gap, FlipGap | GroupGap)
    if isinstance(gap, GroupGap) and not gap.feature and not isinstance(other, GroupGap):
        return f"leaves {name!r} out of the features"
    if isinstance(gap, GroupGap) and gap.bins:
        return None  # the column stays a number
    if isinstance(gap, FlipGap) and isinstance(other, FlipGap):
        return f"also constrains {name!r}. Keep the tighter constraint"
    if isinstance(other, FlipGap | GroupGap):
        return f"groups {name!r} differently" if other.bins != gap.bins else None
    if (
        isinstance(other, Bounds)
        and other.when
        and not any(
            gap.bins or atom.operator != "==" or not isinstance(atom.quantity, Name)
            for atom, _ in atoms(parse(other.when))
            if isinstance(atom, Compare) and name in columns_of(atom.quantity)
        )
    ):
        return None
    return f"cuts {name!r} into bins" if gap.bins else f"makes {name!r} a category"


def _require_flag(column: Column, constraint: Bounds, table: Table) -> None:
    """A bare name means `== True`, which would quietly skip rows that hold "often" or 2."""
    if column.kind == "number":
        cells = column.encode(table.column(table.names.index(column.name)), table.row_numbers)
        is_flag = bool(np.isin(cells[~np.isnan(cells)], (0, 1)).all())
    else:
        codes = {column.code(True), column.code(False)} - {len(column.levels)}
        is_flag = column.kind != "category" or (len(codes) == len(column.levels)) or "True" in column.levels
    if not is_flag:
        raise ValueError(
            f"{constraint} treats {column.name!r} as true or false, but it holds other values. "
            "Compare it with one, as in smoker == 'yes' or children > 0."
        )


def _sensitive(
    constraint: FlipGap | GroupGap, name: str, table: Table, weight: np.ndarray, exact: bool
) -> Column:
    cells = table.column(table.names.index(name))
    column = category_column(name, cells, weight, exact=exact, pool=False)
    if not (levels := column.levels):
        raise ValueError(f"{constraint}: {name!r} has no values.")
    if len(levels) > (FEW_LEVELS if cells.dtype.kind in "iuf" else MAX_GROUPS):
        raise ValueError(
            f"{constraint}: {name!r} has {len(levels):,} different values. Cut a number into ranges, as in "
            f"bins=[30, 50], or pool a category into at most {MAX_GROUPS} levels."
        )
    return column


def _with_level(column: Column, value: float | str, constraint: Bounds, table: Table) -> Column:
    if column.kind != "category" or column.edges or column.code(value) != len(column.levels):
        return column
    widened = replace(column, levels=(*column.levels, label_of(value)))
    if not (widened.encode(table.column(table.names.index(column.name))) == len(column.levels)).any():
        hint = suggest(label_of(value), column.levels)
        warnings.warn(
            f"{constraint}: no training row has {column.name!r} equal to {value!r}.{hint}", stacklevel=2
        )
    return widened
