"""Sheets to the arguments of `fit` and `predict`."""

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from nidt.cli.console import count
from nidt.cli.parsing import infer_column, note_marks, parse, parse_as
from nidt.cli.reading import Sheet
from nidt.cli.targets import Target, model_target
from nidt.data.errors import RowError
from nidt.data.kinds import Kind
from nidt.data.labels import fold
from nidt.data.numbers import to_numbers
from nidt.data.schema import Column, Schema
from nidt.data.tables import read_table
from nidt.losses import has_exposure
from nidt.model.drift import Drift, DriftWarning
from nidt.model.fitted import Model


@dataclass(frozen=True)
class Examples:
    """Rows whose target is known."""

    features: pd.DataFrame
    target: pd.Series
    weights: np.ndarray | None = None
    groups: np.ndarray | None = None
    path: Path | None = None
    exposure: np.ndarray | None = None
    offset: str | None = None  # the one of the features that is the offset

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
            self.offset,
        )


@contextmanager
def located(path: Path | None, frame: pd.DataFrame) -> Iterator[None]:
    """Make an error that names a row of the frame name its place in the file.

    Warnings of odd columns are held back, since `NewRows` gives them once for the whole file.
    """
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DriftWarning)
            yield
    except RowError as error:
        if path is None:
            raise
        place = f"{path}, {frame.index.name} {frame.index[error.row]}"
        raise ValueError(f"{place}: {error.before} in this row{error.after}") from error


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


def infer_columns(sheet: Sheet, *, exclude: Iterable[str], stated: Mapping[str, Kind]) -> dict[str, Column]:
    """Choose the feature columns of a training file, and how to read each."""
    excluded = set(exclude)
    columns = {
        name: infer_column(sheet, name, stated.get(name)) for name in sheet.names if name not in excluded
    }
    if not columns:
        raise ValueError(f"{sheet.path} has no columns left to predict from.")
    return columns


def columns_of(schema: Schema, *, audit: bool = False) -> dict[str, Column]:
    """How to read a fitted model's columns. One that is no feature is read only to audit."""
    return {
        column.name: column if column.feature or audit else Column(column.name, "ignored")
        for column in schema.columns
    }


class NewRows:
    """Reads a file's batches for a fitted model, all in one notation, and then warns of what was odd."""

    def __init__(self, model: Model, path: Path) -> None:
        self._schema, self._path, self._drift = model.schema, path, Drift(model.ranges)
        self._columns = columns_of(model.schema)
        self._marks: dict[str, str] = {}
        self._unit, self._n_empty, self._first_empty = "row", 0, 0

    def features(self, sheet: Sheet) -> pd.DataFrame:
        frame = read_features(sheet, self._columns, marks=self._marks)
        self.count(frame)
        return frame

    def amounts(self, sheet: Sheet, name: str, role: str) -> np.ndarray:
        return amounts(sheet, name, role, self._marks)

    def learn_notation(self, sheet: Sheet) -> None:
        """For a batch of which only some rows, or none, will be read."""
        numeric = (name for name, column in self._columns.items() if column.kind == "number" or column.edges)
        note_marks(sheet, [sheet.find(name, "the model") for name in numeric], self._marks)

    def count(self, frame: pd.DataFrame) -> None:
        """Take note of odd cells among features that are already read."""
        table = replace(read_table(frame[self._schema.names]), row_numbers=frame.index.to_numpy())
        self._drift.add(table, self._schema.encode(table))
        empty = frame.index[frame.isna().all(axis=1)]
        if len(empty) and not self._n_empty:
            self._first_empty = empty[0]
        self._unit, self._n_empty = frame.index.name, self._n_empty + len(empty)

    def warn(self) -> None:
        if self._n_empty:
            warnings.warn(
                f"Every feature is missing in {count(self._n_empty, 'row')} "
                f"(first: {self._where(self._first_empty)}). Such rows still get a prediction; "
                "--skip-empty-rows leaves out those with no cell filled.",
                stacklevel=1,
            )
        self._drift.warn(self._where)

    def _where(self, position: int) -> str:
        return f"{self._path}, {self._unit} {position}"


def warn_of_odd_rows(model: Model, path: Path, features: pd.DataFrame) -> None:
    rows = NewRows(model, path)
    rows.count(features)
    rows.warn()


def examples(
    sheet: Sheet,
    columns: Mapping[str, Column],
    *,
    target: Target,
    weight: str | None = None,
    exposure: str | None = None,
    groups: str | None = None,
    advice: str = "",
) -> Examples:
    """Read a sheet that `with_target` returned."""
    return Examples(
        read_features(sheet, columns, advice),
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
    require_exposure(model, exposure)
    outcome = model_target(target or model.target, model.loss)
    sheet, columns = with_target(sheet, outcome), columns_of(model.schema, audit=True)
    names = add_columns(columns, sheet, sensitive, "--sensitive")
    rows = examples(sheet, columns, target=outcome, weight=weight, exposure=exposure)
    warn_of_odd_rows(model, sheet.path, rows.features)
    return rows, names


def require_exposure(model: Model, exposure: str | None) -> None:
    if has_exposure(model.loss) and exposure is None:
        raise ValueError("The model was fitted with exposure. Name that column with --exposure.")


def add_columns(
    columns: dict[str, Column], sheet: Sheet, wanted: Sequence[str] | None, option: str
) -> list[str]:
    """Add those that an option names to a model's `columns`, and return the names that they have there."""
    spellings, names = {fold(name): name for name in columns}, []
    for given in wanted or ():
        found = sheet.find(given, option)
        names.append(name := found if found in columns else spellings.get(fold(found), found))
        if name not in columns or columns[name].kind == "ignored":
            columns[name] = infer_column(sheet, found)
    return names


def amounts(sheet: Sheet, name: str, role: str, marks: dict[str, str] | None = None) -> np.ndarray:
    """The column of the option `--role`, which must have no missing or negative value."""
    cells = parse_as(sheet, sheet.find(name, f"--{role}"), Column(name, "number"), marks=marks)
    values = pd.Series(to_numbers(cells, name), cells.index)  # a duration counts in days
    valid = values >= 0
    if not valid.all():
        raise ValueError(f"{sheet.where(valid.idxmin())}: the {role} in {name!r} is missing or negative.")
    return values.to_numpy()


def read_features(
    sheet: Sheet, columns: Mapping[str, Column], advice: str = "", marks: dict[str, str] | None = None
) -> pd.DataFrame:
    """An "ignored" column need not be in the file."""
    read = {
        name: parse_as(sheet, sheet.find(name, "the model"), column, advice, marks)
        for name, column in columns.items()
        if column.kind != "ignored"
    }
    return pd.DataFrame({name: read.get(name, np.nan) for name in columns}, index=sheet.cells.index)


def _groups(sheet: Sheet, name: str) -> np.ndarray:
    labels = parse(sheet, sheet.find(name, "--groups"), "category")
    if labels.isna().any():
        raise ValueError(f"{sheet.where(labels.isna().idxmax())}: the group in {name!r} is missing.")
    return pd.factorize(labels.astype(str).map(fold))[0]
