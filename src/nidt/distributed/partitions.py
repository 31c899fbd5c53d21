"""A table in partitions: opening it, and adding up what each partition gives."""

import functools
import operator
import os
from collections.abc import Callable, Collection
from typing import Any, NamedTuple, TypeAlias, TypeVar

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.dataframe.io.parquet.arrow import ArrowDatasetEngine
from fsspec.core import get_fs_token_paths
from sklearn.utils.validation import check_is_fitted

from nidt.data.errors import RowError
from nidt.data.tables import suggest
from nidt.estimators.base import BaseTree
from nidt.estimators.outcomes import Outcomes
from nidt.model.fitted import Model

LargeTable: TypeAlias = dd.DataFrame | str | os.PathLike[str]
ColumnName: TypeAlias = str | int
Total = TypeVar("Total")

ADDED_AT_ONCE = 8
PARQUET_SUFFIXES = (".parq", ".parquet", ".pq")  # the files that Dask reads in a folder
_NULLABLE = {f"{sign}int{bits}": f"{sign.upper()}Int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}


class Roles(NamedTuple):
    """The names of the columns that hold what `fit` takes as y, sample_weight and exposure."""

    target: ColumnName | None
    sample_weight: ColumnName | None
    exposure: ColumnName | None

    def require_in(self, frame: dd.DataFrame) -> None:
        for argument, name in self._asdict().items():
            if name is not None and not isinstance(name, str | int):
                raise TypeError(f"{argument} must be the name of a column of X, not {type(name).__name__}.")
            if name is not None and name not in frame.columns:
                hint = suggest(str(name), map(str, frame.columns))
                raise ValueError(f"{argument} names {name!r}, which X lacks.{hint}")

    def require_apart_from(self, model: Model) -> None:
        features = {column.name for column in model.schema.columns if column.kind != "ignored"}
        if model.schema.named and self.target in features:
            raise ValueError(f"target names {self.target!r}, which the model reads as one of its columns.")

    def features(self, rows: pd.DataFrame) -> pd.DataFrame:
        return rows.drop(columns=[name for name in self if name is not None])

    def read_by(self, model: Model, rows: pd.DataFrame) -> pd.DataFrame:
        """A model that finds its columns by position must be given no others."""
        return rows if model.schema.named else self.features(rows)

    def outcomes(self, rows: pd.DataFrame) -> Outcomes:
        return Outcomes(*(None if name is None else rows[name] for name in self))

    def weighted_rows(self, rows: pd.DataFrame) -> pd.DataFrame:
        return rows[~(_is_zero(rows, self.sample_weight) | _is_zero(rows, self.exposure))]

    def has_weight(self, rows: pd.DataFrame) -> bool:
        """A whole table of no weight is an error, but one partition of it may well have none."""
        is_weightless = _is_zero(rows, self.sample_weight)
        if not (is_weightless | _is_zero(rows, self.exposure)).all():
            return True
        if self.target is not None:
            is_known = rows[self.target].notna().to_numpy()
            if (impossible := ~is_weightless & is_known & ~_is_zero(rows, self.target)).any():
                raise RowError("exposure is zero", impossible.argmax(), ", where y is not.")
        return False


def _is_zero(rows: pd.DataFrame, name: ColumnName | None) -> np.ndarray:
    return np.zeros(len(rows), bool) if name is None else rows[name].eq(0).to_numpy(bool, na_value=False)


def model_of(model: Any) -> Model:
    """It is immutable, so a later `fit` cannot change a result that has yet to be computed."""
    if not isinstance(model, BaseTree):
        raise TypeError(
            f"model must be a fitted nidt estimator, not {type(model).__name__}. "
            "For a file, pass nidt.load(path); for a search, its best_estimator_."
        )
    check_is_fitted(model, "model_")
    return model.model_


def as_frame(X: Any) -> dd.DataFrame:
    if isinstance(X, dd.DataFrame):
        return X
    if not isinstance(X, str | os.PathLike):
        raise TypeError(
            f"X must be a Dask DataFrame or a path to Parquet files, not {type(X).__name__}. "
            "For a table in memory, call the model's own method, such as model.predict(X)."
        )
    # Dask would otherwise turn dates, decimals and booleans with missing values into text.
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.read_parquet(os.fspath(X), engine=_NullableIntegers)


class _NullableIntegers(ArrowDatasetEngine):
    """Beside a null, plain integers become floats, and a long id loses its last digits.

    Dask wraps a mapper from `arrow_to_pandas` once more at every read, until Python's stack overflows.
    """

    @classmethod
    def _determine_type_mapper(cls, **options: Any) -> Any:
        return _nullable_type


def _nullable_type(arrow_type: Any) -> Any:
    name = _NULLABLE.get(str(arrow_type))
    return name and pd.api.types.pandas_dtype(name)


def require_same_columns(path: str | os.PathLike[str]) -> None:
    """Dask takes the columns from the first file, and would pass over any that later files add."""
    from pyarrow.parquet import read_schema

    system, _, roots = get_fs_token_paths(os.fspath(path))
    files = [file for root in roots for file in system.find(root) if file.endswith(PARQUET_SUFFIXES)]
    holders: dict[str, list[str]] = {}
    for file in files:
        for name in read_schema(file, filesystem=system).names:
            holders.setdefault(name, []).append(file)
    for name, holding in holders.items():
        if len(holding) < len(files) and not name.startswith("__"):  # such names are those of an index
            lacking = min(set(files) - set(holding))
            raise ValueError(f"{holding[0]} has the column {name!r}, which {lacking} lacks.")


def needed_columns(frame: dd.DataFrame, model: Model, others: Collection[ColumnName | None]) -> dd.DataFrame:
    """Without the columns that neither the model nor its constraints read, which then stay on disk."""
    if not model.schema.named:
        return frame
    needed = {column.name for column in model.schema.columns if column.kind != "ignored"}
    return frame[[name for name in frame.columns if str(name) in needed or name in others]]


def total_over(frame: dd.DataFrame, measure: Callable[[pd.DataFrame], Total | None]) -> Total:
    """The sum of `measure` over the partitions, always in the same order. None counts as nothing."""
    # One node of the graph, unlike scattered data, outlives a worker.
    shared = dask.delayed(measure, traverse=False, pure=False)
    totals = [shared(part) for part in frame.to_delayed()]
    while len(totals) > 1:
        starts = range(0, len(totals), ADDED_AT_ONCE)
        totals = [dask.delayed(_added)(*totals[start : start + ADDED_AT_ONCE]) for start in starts]
    if (total := totals[0].compute()) is None:
        raise ValueError("X has no row with any weight or exposure.")
    return total


def _added(*parts: Any) -> Any:
    present = [part for part in parts if part is not None]
    return functools.reduce(operator.add, present) if present else None
