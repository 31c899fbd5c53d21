"""Sheets to the arguments of `fit` and `predict`."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from nidt.cli.console import count
from nidt.cli.parsing import infer_kind, parse
from nidt.cli.reading import Sheet
from nidt.schema import Schema


@dataclass(frozen=True)
class Examples:
    """Rows whose target is known."""

    features: pd.DataFrame
    target: pd.Series
    weights: np.ndarray | None = None
    groups: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.target)

    def take(self, rows: np.ndarray) -> "Examples":
        return Examples(
            self.features.iloc[rows],
            self.target.iloc[rows],
            None if self.weights is None else self.weights[rows],
            None if self.groups is None else self.groups[rows],
        )


def with_target(sheet: Sheet, target: str) -> Sheet:
    """Leave out the rows that have no target, and say so."""
    known = _target(sheet, target).notna()
    if not known.any():
        raise ValueError(f"{sheet.path}: the target column {target!r} is empty.")
    if not known.all():
        warnings.warn(
            f"Left out {count(int((~known).sum()), 'row')} with no {target!r} "
            f"(first: {sheet.where(known.idxmin())}).",
            stacklevel=1,
        )
    return sheet.rows(known)


def infer_kinds(sheet: Sheet, *, exclude: Iterable[str], categorical: Sequence[str]) -> dict[str, str]:
    """Choose the feature columns of a training file, and the kind of each."""
    excluded = set(exclude)
    kinds = {
        name: "category" if name in categorical else infer_kind(sheet, name)
        for name in sheet.names
        if name not in excluded
    }
    if not kinds:
        raise ValueError(f"{sheet.path} has no columns left to predict from.")
    return kinds


def features_for(schema: Schema, sheet: Sheet) -> pd.DataFrame:
    """Read the columns of a fitted model, as the kinds that it was fitted with."""
    frame = _features(sheet, {column.name: column.kind for column in schema.columns})
    empty = frame.isna().all(axis=1)
    if empty.any():
        warnings.warn(
            f"Every feature is missing in {count(int(empty.sum()), 'row')} "
            f"(first: {sheet.where(empty.idxmax())}). Such rows still get a prediction.",
            stacklevel=1,
        )
    for column in schema.columns:
        if column.kind == "category":
            cells = frame[column.name]
            unknown = cells[column.encode(cells) == len(column.levels)]
            if not unknown.empty:
                warnings.warn(
                    f"Column {column.name!r} has values that were rare or absent in training, such as "
                    f"{unknown.iloc[0]!r} ({sheet.where(unknown.index[0])}). They count as 'other'.",
                    stacklevel=1,
                )
    return frame


def examples(
    sheet: Sheet,
    kinds: Mapping[str, str],
    *,
    target: str,
    weight: str | None = None,
    groups: str | None = None,
    advice: str = "",
) -> Examples:
    """Read a sheet that `with_target` returned."""
    return Examples(
        _features(sheet, kinds, advice),
        _target(sheet, target).rename(target),
        None if weight is None else _weights(sheet, weight),
        None if groups is None else _groups(sheet, groups),
    )


def _features(sheet: Sheet, kinds: Mapping[str, str], advice: str = "") -> pd.DataFrame:
    """Read the named columns as the given kinds. An "ignored" column need not be in the file."""
    columns = {
        name: np.nan if kind == "ignored" else parse(sheet, sheet.find(name, "the model"), kind, advice)
        for name, kind in kinds.items()
    }
    return pd.DataFrame(columns, index=sheet.cells.index)


def _target(sheet: Sheet, name: str) -> pd.Series:
    return parse(sheet, sheet.find(name, "--target"), "number", "The target must be numeric.")


def _weights(sheet: Sheet, name: str) -> np.ndarray:
    weights = parse(sheet, sheet.find(name, "--weight"), "number")
    valid = weights >= 0
    if not valid.all():
        raise ValueError(f"{sheet.where(valid.idxmin())}: the weight in {name!r} is missing or negative.")
    return weights.to_numpy()


def _groups(sheet: Sheet, name: str) -> np.ndarray:
    labels = parse(sheet, sheet.find(name, "--groups"), "category")
    if labels.isna().any():
        raise ValueError(f"{sheet.where(labels.isna().idxmax())}: the group in {name!r} is missing.")
    return pd.factorize(labels.astype(str).str.casefold())[0]
