"""Sheets to the arguments of `fit` and `predict`."""

import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from nidt.cli.console import count
from nidt.cli.parsing import infer_kind, parse
from nidt.cli.reading import Sheet, fold
from nidt.cli.spellings import respelt
from nidt.cli.targets import Target, model_target
from nidt.data.schema import Schema
from nidt.losses import has_exposure
from nidt.model.fitted import Model

_ROW = re.compile(r"in row (\d+) \(counting from 0\)")


@dataclass(frozen=True)
class Examples:
    """Rows whose target is known."""

    features: pd.DataFrame
    target: pd.Series
    weights: np.ndarray | None = None
    groups: np.ndarray | None = None
    path: Path | None = None
    exposure: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.target)

    def take(self, rows: np.ndarray) -> "Examples":
        return Examples(
            self.features.iloc[rows],
            self.target.iloc[rows],
            None if self.weights is None else self.weights[rows],
            None if self.groups is None else self.groups[rows],
            self.path,
            None if self.exposure is None else self.exposure[rows],
        )


@contextmanager
def located(path: Path | None, frame: pd.DataFrame) -> Iterator[None]:
    """Make an error that names a row of the frame name its place in the file."""
    try:
        yield
    except ValueError as error:
        if path is None or not (match := _ROW.search(str(error))):
            raise
        place = f"{path}, {frame.index.name} {frame.index[int(match[1])]}"
        raise ValueError(f"{place}: {str(error).replace(match[0], 'in this row')}") from error


def with_target(sheet: Sheet, target: Target) -> Sheet:
    """Leave out the rows that have no target, and say so."""
    known = target.read(sheet).notna()
    if not known.any():
        raise ValueError(f"{sheet.path}: the target column {target.name!r} is empty.")
    if not known.all():
        warnings.warn(
            f"Left out {count(int((~known).sum()), 'row')} with no {target.name!r} "
            f"(first: {sheet.where(known.idxmin())}).",
            stacklevel=1,
        )
    return sheet.rows(known)


def infer_kinds(sheet: Sheet, *, exclude: Iterable[str], stated: Mapping[str, str]) -> dict[str, str]:
    """Choose the feature columns of a training file, and the kind of each."""
    excluded = set(exclude)
    kinds = {
        name: stated.get(name) or infer_kind(sheet, name) for name in sheet.names if name not in excluded
    }
    if not kinds:
        raise ValueError(f"{sheet.path} has no columns left to predict from.")
    return kinds


def kinds_of(schema: Schema, *, audit: bool = False) -> dict[str, str]:
    """How to read a fitted model's columns. One that is no feature is read only to audit."""
    return {
        column.name: "ignored" if not (column.feature or audit) else "number" if column.edges else column.kind
        for column in schema.columns
    }


def features_for(schema: Schema, sheet: Sheet) -> pd.DataFrame:
    """Read the columns of a fitted model, as the kinds that it was fitted with."""
    frame = _features(sheet, kinds_of(schema))
    match_levels(schema, frame)
    warn_of_odd_rows(schema, sheet, frame)
    return frame


def match_levels(schema: Schema, frame: pd.DataFrame) -> None:
    """Give labels the model's spelling, in place, by the rule that merged them for the fit."""
    for column in schema.columns:
        if column.kind == "category" and frame[column.name].dtype == object:
            frame[column.name] = respelt(frame[column.name], column.levels)


def warn_of_odd_rows(schema: Schema, sheet: Sheet, frame: pd.DataFrame) -> None:
    empty = frame.isna().all(axis=1)
    if empty.any():
        warnings.warn(
            f"Every feature is missing in {count(int(empty.sum()), 'row')} "
            f"(first: {sheet.where(empty.idxmax())}). Such rows still get a prediction; "
            "--skip-empty-rows leaves out those with no cell filled.",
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


def examples(
    sheet: Sheet,
    kinds: Mapping[str, str],
    *,
    target: Target,
    weight: str | None = None,
    exposure: str | None = None,
    groups: str | None = None,
    advice: str = "",
) -> Examples:
    """Read a sheet that `with_target` returned."""
    return Examples(
        _features(sheet, kinds, advice),
        target.read(sheet),
        None if weight is None else amounts(sheet, weight, "weight"),
        None if groups is None else _groups(sheet, groups),
        sheet.path,
        None if exposure is None else amounts(sheet, exposure, "exposure"),
    )


def audit_examples(
    model: Model,
    sheet: Sheet,
    *,
    target: str | None,
    weight: str | None,
    exposure: str | None,
    sensitive: Sequence[str] | None,
) -> tuple[Examples, list[str]]:
    """Rows to check a fitted model on, and the names that the sensitive columns have among them."""
    if has_exposure(model.loss) and exposure is None:
        raise ValueError("The model was fitted with exposure. Name that column with --exposure.")
    outcome = model_target(target or model.target, model.loss)
    sheet, kinds = with_target(sheet, outcome), kinds_of(model.schema, audit=True)
    spellings, names = {fold(name): name for name in kinds}, []
    for given in sensitive or ():
        found = sheet.find(given, "--sensitive")
        names.append(name := found if found in kinds else spellings.get(fold(found), found))
        if kinds.get(name, "ignored") == "ignored":
            kinds[name] = infer_kind(sheet, found)
    rows = examples(sheet, kinds, target=outcome, weight=weight, exposure=exposure)
    match_levels(model.schema, rows.features)
    warn_of_odd_rows(model.schema, sheet, rows.features)
    return rows, names


def amounts(sheet: Sheet, name: str, role: str) -> np.ndarray:
    """The column of the option `--role`, which has no gaps and nothing negative."""
    values = parse(sheet, sheet.find(name, f"--{role}"), "number")
    valid = values >= 0
    if not valid.all():
        raise ValueError(f"{sheet.where(valid.idxmin())}: the {role} in {name!r} is missing or negative.")
    return values.to_numpy()


def _features(sheet: Sheet, kinds: Mapping[str, str], advice: str = "") -> pd.DataFrame:
    """Read the named columns as the given kinds. An "ignored" column need not be in the file."""
    columns = {
        name: np.nan if kind == "ignored" else parse(sheet, sheet.find(name, "the model"), kind, advice)
        for name, kind in kinds.items()
    }
    return pd.DataFrame(columns, index=sheet.cells.index)


def _groups(sheet: Sheet, name: str) -> np.ndarray:
    labels = parse(sheet, sheet.find(name, "--groups"), "category")
    if labels.isna().any():
        raise ValueError(f"{sheet.where(labels.isna().idxmax())}: the group in {name!r} is missing.")
    return pd.factorize(labels.astype(str).str.casefold())[0]
