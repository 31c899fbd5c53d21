"""Checking what `fit` is given, and encoding it for training."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils.validation import column_or_1d

from nidt.constraints import Constraint
from nidt.data.errors import RowError
from nidt.data.schema import Column, Schema, to_numbers
from nidt.data.tables import Table, read_table, suggest
from nidt.model.fitted import encode
from nidt.training.data import Data
from nidt.training.roles import columns_named, constrained_schema

LARGEST = 1e150  # its square is still a float


class Outcomes(NamedTuple):
    """As the user passed them."""

    y: Any
    sample_weight: Any
    exposure: Any


def require_table(X: Any) -> Table:
    table = read_table(X)
    for size, what in ((len(table.names), "feature"), (table.n_rows, "sample")):
        if size == 0:
            shape = (table.n_rows, len(table.names))
            raise ValueError(f"X has 0 {what}(s) (shape={shape}) while a minimum of 1 is required.")
    return table


def training_data(
    X: Any,
    outcomes: Outcomes,
    groups: Any,
    X_val: Any,
    validation: Outcomes,
    *,
    encode_outcomes: Callable[..., tuple[np.ndarray, np.ndarray]],
    categorical: Any,
    exact_labels: bool,
    constraints: Sequence[Constraint],
    schema: Schema | None,
    embedder: Any,
) -> Data:
    """Rows of weight zero are dropped first, so that nothing is learnt from them."""
    table, y = read_table(X), outcomes.y
    target, weight = encode_outcomes(outcomes, table.n_rows)
    kept: Any = slice(None) if weight.all() else np.flatnonzero(weight)
    rows = table.take(kept)
    if schema is None or constraints:
        inferred = constrained_schema(
            rows, weight[kept], _categorical(categorical, table), constraints, exact_labels=exact_labels
        )
        for name in (name for limit in constraints for name in columns_named(limit)):
            column = inferred.columns[inferred.position(name)]
            if schema is not None and not _same_kind(schema.columns[schema.position(name)], column):
                raise ValueError(
                    f"The reused network reads {name!r} in another way than these constraints need."
                )
        schema = schema or inferred
    if embedder and (unread := [column.name for column in schema.columns if not column.feature]):
        raise ValueError(f"An Embedder reads all of X, so GroupGap(feature=False) cannot hide {unread}.")
    values = encode(schema, embedder, X, audit=True)[kept] if embedder else schema.encode(rows, audit=True)
    _require_finite(schema, values, rows.row_numbers)
    target = target[kept]
    weight, repeats, unit = _evidence(outcomes, table.n_rows, kept)
    if groups is not None:
        require_rows("groups", groups := vector(groups, "groups"), table.n_rows)
        if pd.isna(groups).any():
            raise RowError("groups is missing", pd.isna(groups).argmax())
        groups = pd.factorize(groups[kept])[0]
    label = getattr(y, "name", None) or next(iter(getattr(y, "columns", [])), None)
    name = label if isinstance(label, str) else "y"

    data = Data(
        schema, values, target, weight, name, rows.row_numbers, repeats, unit, groups, embedder=embedder
    )
    if all(argument is None for argument in (X_val, *validation)):
        return data
    if X_val is None or validation.y is None or groups is not None:
        raise ValueError("Pass X_val and y_val together, and without groups.")
    return _with_validation(data, X_val, validation, encode_outcomes)


def _with_validation(
    data: Data,
    X_val: Any,
    validation: Outcomes,
    encode_outcomes: Callable[..., tuple[np.ndarray, np.ndarray]],
) -> Data:
    values = encode(data.schema, data.embedder, X_val, audit=False)
    if not (n_rows := len(values)):
        raise ValueError("X_val has no rows.")
    require_rows("y_val", vector(validation.y, "y_val"), n_rows)
    target, given_weight = encode_outcomes(validation, n_rows, "_val")
    kept = np.flatnonzero(given_weight)
    weight, repeats, _ = _evidence(validation, n_rows, kept)
    return dataclasses.replace(
        data,
        values=np.asfortranarray(np.vstack([data.values, values[kept]])),
        target=np.vstack([data.target, target[kept]]),
        weight=np.concatenate([data.weight, weight]),
        row_numbers=np.concatenate([data.row_numbers, kept]),
        repeats=np.concatenate([data.repeats, repeats]),
        n_supplied=len(kept),
    )


def _evidence(outcomes: Outcomes, n_rows: int, kept: Any) -> tuple[np.ndarray, np.ndarray, float | None]:
    """For `Data`: weight, repeats and exposure per weight. Whole weights are repeats; others are relative."""
    given = read_weights(outcomes.sample_weight, n_rows)[kept]
    are_whole = (given == np.floor(given)).all()
    repeats = given.copy() if are_whole else np.ones(len(given))
    if are_whole and outcomes.exposure is None:
        return repeats, repeats, None
    size = given if outcomes.exposure is None else given * read_exposure(outcomes.exposure, n_rows)[kept]
    unit = float(size.sum() / repeats.sum())
    return size / unit, repeats, unit


def vector(values: Any, name: str, *, quiet: bool = False) -> np.ndarray:
    if values is None:
        raise ValueError(f"The model requires {name} to be passed, but the target {name} is None.")
    array = np.asarray(values)
    if array.ndim not in (1, 2) or (array.ndim == 2 and array.shape[1] != 1):
        raise ValueError(f"{name} should be a 1d array, got an array of shape {array.shape} instead.")
    return column_or_1d(array, warn=name == "y" and not quiet) if array.ndim == 2 else array


def finite_numbers(values: Any, name: str) -> np.ndarray:
    numbers = to_numbers(vector(values, name), name)
    if len(bad := np.flatnonzero(~(np.abs(numbers) < LARGEST))):
        problem = "NaN (a missing value)" if np.isnan(numbers[bad[0]]) else "infinity or a value too large"
        raise RowError(f"{name} contains {problem}", bad[0], f"; {len(bad)} in all.")
    return numbers


def read_weights(sample_weight: Any, n_rows: int, name: str = "sample_weight") -> np.ndarray:
    if sample_weight is None:
        return np.ones(n_rows)
    sample_weight = np.full(n_rows, sample_weight) if np.isscalar(sample_weight) else sample_weight
    weight = finite_numbers(sample_weight, name)
    require_rows(name, weight, n_rows)
    if (weight < 0).any():
        raise RowError(f"{name} is negative", np.argmax(weight < 0))
    if not weight.any():
        raise ValueError(f"Every sample weight is zero: {name} needs at least one non-zero number.")
    return weight


def read_exposure(exposure: Any, n_rows: int) -> np.ndarray:
    numbers = finite_numbers(np.full(n_rows, exposure) if np.isscalar(exposure) else exposure, "exposure")
    require_rows("exposure", numbers, n_rows)
    if (numbers < 0).any():
        raise RowError("exposure is negative", np.argmax(numbers < 0))
    return numbers


def require_rows(name: str, array: np.ndarray, n_rows: int) -> None:
    if len(array) != n_rows:
        raise ValueError(f"{name} has {len(array):,} rows, but its table has {n_rows:,}.")


def _same_kind(first: Column, second: Column) -> bool:
    same_levels = set(first.levels) >= set(second.levels)
    return same_levels and (first.kind, first.edges, first.feature) == (
        second.kind,
        second.edges,
        second.feature,
    )


def _categorical(declared: Any, table: Table) -> set[str]:
    items: list[Any] = [declared] if np.isscalar(declared) else [] if declared is None else list(declared)
    names = set()
    for item in items:
        if isinstance(item, int | np.integer) and not isinstance(item, bool) and 0 <= item < len(table.names):
            item = table.names[item]
        if item not in table.names:
            raise ValueError(
                f"categorical names {item!r}, which is not a column of X.{suggest(item, table.names)}"
            )
        names.add(item)
    return names


def _require_finite(schema: Schema, values: np.ndarray, row_numbers: Any) -> None:
    for column, cells in zip(schema.columns, values.T, strict=False):
        if (huge := np.abs(cells) > LARGEST).any():
            problem = f"Column {column.name!r} contains infinity or a value too large"
            raise RowError(problem, row_numbers[huge.argmax()], ". Correct it, or make it missing.")
