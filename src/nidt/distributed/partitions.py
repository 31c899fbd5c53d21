"""A table in partitions: opening it, sampling it, and adding up what each partition gives."""

import functools
import operator
import os
from collections.abc import Callable, Collection
from typing import Any, NamedTuple, TypeAlias, TypeVar

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from nidt.data.tables import suggest
from nidt.estimators.base import BaseTree
from nidt.estimators.outcomes import Outcomes
from nidt.model.fitted import Model

LargeTable: TypeAlias = dd.DataFrame | str | os.PathLike[str]
Total = TypeVar("Total")

ADDED_AT_ONCE = 8


class Roles(NamedTuple):
    """The names of the columns that hold what `fit` takes as y, sample_weight and exposure."""

    target: str | None
    sample_weight: str | None
    exposure: str | None

    def require_in(self, frame: dd.DataFrame) -> None:
        for argument, name in self._asdict().items():
            if name is not None and not isinstance(name, str):
                raise TypeError(f"{argument} must be the name of a column of X, not {type(name).__name__}.")
            if name is not None and name not in frame.columns:
                hint = suggest(name, map(str, frame.columns))
                raise ValueError(f"{argument} names {name!r}, which X lacks.{hint}")

    def features(self, rows: pd.DataFrame) -> pd.DataFrame:
        return rows.drop(columns=[name for name in self if name is not None])

    def read_by(self, model: Model, rows: pd.DataFrame) -> pd.DataFrame:
        """A model that finds its columns by position must be given no others."""
        return rows if model.schema.named else self.features(rows)

    def outcomes(self, rows: pd.DataFrame) -> Outcomes:
        return Outcomes(*(None if name is None else rows[name] for name in self))

    def has_weight(self, rows: pd.DataFrame) -> bool:
        """A whole table of no weight is an error, but one partition of it may well have none."""
        factors = [rows[name] for name in (self.sample_weight, self.exposure) if name is not None]
        return len(rows) > 0 and not any(each.eq(0).fillna(False).all() for each in factors)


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
    import pyarrow

    # Beside a null, plain integers become floats, and a long id loses its last digits.
    names = [f"{sign}Int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)]
    nullable = {pyarrow.type_for_alias(name.lower()): pd.api.types.pandas_dtype(name) for name in names}
    # Dask would otherwise turn dates, decimals and booleans with missing values into text.
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.read_parquet(os.fspath(X), arrow_to_pandas={"types_mapper": nullable.get})


def needed_columns(frame: dd.DataFrame, model: Model, others: Collection[str | None]) -> dd.DataFrame:
    """Without the columns that neither the model nor its constraints read, which then stay on disk."""
    if not model.schema.named:
        return frame
    needed = {column.name for column in model.schema.columns if column.kind != "ignored"}
    return frame[[name for name in frame.columns if str(name) in needed or name in others]]


def sample_of(frame: dd.DataFrame, most_rows: int, seed: int) -> pd.DataFrame:
    """Each row has the same chance, so the order of the rows and the sizes of the files do not matter."""
    if not (n_rows := len(frame)):
        raise ValueError("X has no rows.")
    share, draw = most_rows / n_rows, dask.delayed(_drawn)
    parts = dask.compute(*(draw(part, share, (seed, at)) for at, part in enumerate(frame.to_delayed())))
    return pd.concat([part for part in parts if len(part)] or parts, ignore_index=True)


def _drawn(rows: pd.DataFrame, share: float, seed: tuple[int, int]) -> pd.DataFrame:
    return rows[np.random.default_rng(seed).random(len(rows)) < share]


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
