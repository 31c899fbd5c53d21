"""Checking what `fit` is given, and encoding it for training."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from msgspec.structs import replace

from nidt.constraints import Constraint
from nidt.data.errors import RowError
from nidt.data.schema import Column, Schema
from nidt.data.tables import Table, read_table
from nidt.estimators.outcomes import (
    LARGEST,
    Outcomes,
    encode_outcomes,
    read_exposure,
    read_weights,
    require_rows,
    vector,
)
from nidt.estimators.page_settings import column_names
from nidt.losses import Loss
from nidt.model.fitted import Model, encode
from nidt.training.constraints.schema import columns_named, constrained_schema
from nidt.training.controls import read_codes
from nidt.training.data import Data

_KINDS = {"category": "a category", "date": "dates", "ignored": "an id or free text"}


def require_table(X: Any) -> Table:
    table = read_table(X)
    for size, noun in ((len(table.names), "feature"), (table.n_rows, "sample")):
        if size == 0:
            shape = (table.n_rows, len(table.names))
            raise ValueError(f"X has 0 {noun}(s) (shape={shape}) while a minimum of 1 is required.")
    return table


def training_data(
    X: Any,
    outcomes: Outcomes,
    groups: Any,
    X_val: Any,
    validation: Outcomes,
    *,
    loss: Loss,
    categorical: Any,
    exact_labels: bool,
    constraints: Sequence[Constraint],
    schema: Schema | None,
    embedder: Any,
    special: Mapping[str, Sequence[Any]],
    offset: str | None,
) -> Data:
    """Rows of weight zero are dropped first, so that nothing is learnt from them."""
    table = read_table(X)
    target, weight = encode_outcomes(loss, outcomes, table.n_rows)
    kept: Any = slice(None) if weight.all() else np.flatnonzero(weight)
    rows = table.take(kept)
    if schema is None or constraints:
        inferred = constrained_schema(
            rows,
            weight[kept],
            set(column_names(categorical, table.names, "categorical")),
            constraints,
            exact_labels=exact_labels,
        )
        for name in (name for constraint in constraints for name in columns_named(constraint)):
            column = inferred.columns[inferred.position(name)]
            if schema is not None and not _same_kind(schema.columns[schema.position(name)], column):
                raise ValueError(
                    f"The reused network reads {name!r} in another way than these constraints need."
                )
        schema = schema or _with_roles(inferred, special, offset)
    if _with_roles(schema, special, offset) != schema:
        raise ValueError(
            "The reused network was trained with other special codes, or another offset, than these."
        )
    if offset is not None and (naming := [each for each in constraints if offset in columns_named(each)]):
        raise ValueError(f"{naming[0]} names the offset, which is no feature.")
    if embedder and (unread := [column.name for column in schema.columns if not column.feature]):
        raise ValueError(f"An Embedder reads all of X, so GroupGap(feature=False) cannot hide {unread}.")
    values = encode(schema, embedder, X, audit=True)[kept] if embedder else schema.encode(rows, audit=True)
    data = dataclasses.replace(
        _data(schema, values, target, outcomes, groups, table, kept), embedder=embedder
    )
    if all(argument is None for argument in (X_val, *validation)):
        return data
    if X_val is None or validation.y is None or groups is not None:
        raise ValueError("Pass X_val and y_val together, and without groups.")
    return _with_validation(data, X_val, validation, loss)


def refit_data(model: Model, table: Table, outcomes: Outcomes, groups: Any) -> Data:
    """Rows for a fitted model, which reads them as it reads those that it predicts."""
    target, weight = encode_outcomes(model.loss, outcomes, table.n_rows)
    values = model.encode(table.take(kept := np.flatnonzero(weight)), audit=True)
    return _data(model.schema, values, target, outcomes, groups, table, kept)


def _data(
    schema: Schema,
    values: np.ndarray,
    target: np.ndarray,
    outcomes: Outcomes,
    groups: Any,
    table: Table,
    kept: Any,
) -> Data:
    """`values` are those of the `kept` rows, and the other arguments cover all of the table."""
    row_numbers = table.take(kept).row_numbers
    _require_finite(schema, values, row_numbers)
    _require_exact_codes(schema, values)
    weight, repeats, unit = _weights_and_repeats(outcomes, table.n_rows, kept)
    if groups is not None:
        require_rows("groups", groups := vector(groups, "groups"), table.n_rows)
        if pd.isna(groups).any():
            raise RowError("groups is missing", pd.isna(groups).argmax())
        groups = pd.factorize(groups[kept])[0]
    label = getattr(outcomes.y, "name", None) or next(iter(getattr(outcomes.y, "columns", [])), None)
    name = label if isinstance(label, str) else "y"
    return Data(schema, values, target[kept], weight, name, row_numbers, repeats, unit, groups)


def _with_validation(
    data: Data,
    X_val: Any,
    validation: Outcomes,
    loss: Loss,
) -> Data:
    values = encode(data.schema, data.embedder, X_val, audit=False)
    if not (n_rows := len(values)):
        raise ValueError("X_val has no rows.")
    require_rows("y_val", vector(validation.y, "y_val"), n_rows)
    target, given_weight = encode_outcomes(loss, validation, n_rows, "_val")
    kept = np.flatnonzero(given_weight)
    weight, repeats, _ = _weights_and_repeats(validation, n_rows, kept)
    return dataclasses.replace(
        data,
        values=np.asfortranarray(np.vstack([data.values, values[kept]])),
        target=np.vstack([data.target, target[kept]]),
        weight=np.concatenate([data.weight, weight]),
        row_numbers=np.concatenate([data.row_numbers, kept]),
        repeats=np.concatenate([data.repeats, repeats]),
        n_supplied=len(kept),
    )


def _weights_and_repeats(
    outcomes: Outcomes, n_rows: int, kept: Any
) -> tuple[np.ndarray, np.ndarray, float | None]:
    """Each row's weight and repeats, and the exposure that a weight of one stands for.

    Whole sample weights count as repeats of a row; others are relative.
    """
    given = read_weights(outcomes.sample_weight, n_rows)[kept]
    are_whole = (given == np.floor(given)).all()
    repeats = given.copy() if are_whole else np.ones(len(given))
    if are_whole and outcomes.exposure is None:
        return repeats, repeats, None
    size = given if outcomes.exposure is None else given * read_exposure(outcomes.exposure, n_rows)[kept]
    unit = float(size.sum() / repeats.sum())
    return size / unit, repeats, unit


def _same_kind(first: Column, second: Column) -> bool:
    same_levels = set(first.levels) >= set(second.levels)
    return same_levels and (first.kind, first.edges, first.feature) == (
        second.kind,
        second.edges,
        second.feature,
    )


def _with_roles(schema: Schema, special: Mapping[str, Sequence[Any]], offset: str | None) -> Schema:
    columns = []
    for column in schema.columns:
        codes, is_offset = special.get(column.name, ()), column.name == offset
        if (codes and column.kind not in ("number", "date")) or (is_offset and column.kind != "number"):
            argument = "offset" if is_offset else "special"
            raise ValueError(
                f"{argument} needs a column of numbers, but {column.name!r} is read as {_KINDS[column.kind]}."
            )
        columns.append(replace(column, special=read_codes(column, codes) if codes else (), offset=is_offset))
    return Schema(tuple(columns), schema.named)


def _require_exact_codes(schema: Schema, values: np.ndarray) -> None:
    """Single precision turns a code such as 99999999 into another number."""
    for column, cells in zip(schema.columns, values.T, strict=False):
        for code in column.special:
            if (
                (held := float(str(np.float32(code)))) not in column.special
                and held in cells
                and code not in cells
            ):
                raise ValueError(
                    f"special has {code:.15g} for {column.name!r}, but that column holds it in single "
                    f"precision, as {held:.15g}. Declare that value, or read the column as float64."
                )


def _require_finite(schema: Schema, values: np.ndarray, row_numbers: Any) -> None:
    for column, cells in zip(schema.columns, values.T, strict=False):
        if (huge := np.abs(cells) > LARGEST).any():
            problem = f"Column {column.name!r} contains infinity or a value too large"
            raise RowError(problem, row_numbers[huge.argmax()], ". Correct it, or make it missing.")
