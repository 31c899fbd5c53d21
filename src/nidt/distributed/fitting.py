"""Fitting a page to a table in partitions: its structure to a sample, and its amounts to all the rows."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import dask.dataframe as dd
import numpy as np
import pandas as pd
from sklearn.base import clone

from nidt.data.tables import read_table
from nidt.distributed.partitions import (
    LargeTable,
    Roles,
    as_frame,
    model_of,
    needed_columns,
    sample_of,
    total_over,
)
from nidt.estimators.arguments import refit_data
from nidt.estimators.informed import InformedTree
from nidt.estimators.refitting import refit_estimator
from nidt.model.fitted import Model
from nidt.training.data import Data

Page = TypeVar("Page", bound=InformedTree)
SAMPLE_ROWS = 200_000


def fit(
    model: Page,
    X: LargeTable,
    target: str,
    *,
    sample_weight: str | None = None,
    exposure: str | None = None,
    offset: str | None = None,
    sample_rows: int = SAMPLE_ROWS,
) -> Page:
    """Return a fitted copy of `model`, for a table that need not fit in memory.

    The network and the page's structure come from a random sample. The page's amounts, its balance and its
    group gaps then come from all the rows, as in `refit`. The result is a page without a correction.

    Parameters
    ----------
    model : NIDTRegressor or NIDTClassifier
    X : Dask DataFrame, or the path of a Parquet file or a folder of them
        Every column is a feature, apart from those that the next arguments name.
    target : name of a column of X
    sample_weight, exposure, offset : name of a column of X, optional
    sample_rows : int
        About how many rows are brought into this process.
    """
    _require_page_estimator(model)
    if model.max_correction not in ("auto", 0):
        raise ValueError("A correction cannot be fitted to partitions. Leave max_correction at 'auto'.")
    frame, roles = as_frame(X), Roles(target, sample_weight, exposure)
    sample = _sample(frame, roles, sample_rows)
    given, fitted = roles.outcomes(sample), clone(model).set_params(max_correction=0)
    fitted.fit(roles.features(sample), given.y, given.sample_weight, exposure=given.exposure, offset=offset)
    return _refitted(fitted, needed_columns(frame, fitted.model_, roles), roles, sample, lock=None)


def refit(
    model: Page,
    X: LargeTable,
    target: str,
    *,
    sample_weight: str | None = None,
    exposure: str | None = None,
    lock: Any = None,
    sample_rows: int = SAMPLE_ROWS,
) -> Page:
    """Do as `model.refit` does, for a table that need not fit in memory. The arguments are those of `fit`."""
    _require_page_estimator(model)
    frame, roles = as_frame(X), Roles(target, sample_weight, exposure)
    roles.require_in(frame)
    frame = needed_columns(frame, model_of(model), roles)
    return _refitted(model, frame, roles, _sample(frame, roles, sample_rows), lock)


def _require_page_estimator(model: Any) -> None:
    if not isinstance(model, InformedTree):
        raise TypeError(f"model must be a NIDTRegressor or a NIDTClassifier, not {type(model).__name__}.")


def _sample(frame: dd.DataFrame, roles: Roles, sample_rows: int) -> pd.DataFrame:
    if roles.target is None:
        raise ValueError("target must name the column of X that is to be predicted.")
    roles.require_in(frame)
    if not isinstance(sample_rows, int | np.integer) or sample_rows < 1:
        raise ValueError(f"sample_rows must be a whole number above zero, not {sample_rows!r}.")
    return sample_of(frame, sample_rows, seed=0)


def _refitted(model: Page, frame: dd.DataFrame, roles: Roles, sample: pd.DataFrame, lock: Any) -> Page:
    def over_all_rows(reader: Model, measure: Callable[[Data], Any]) -> Any:
        return total_over(frame, functools.partial(_measured, reader, roles, measure))

    features = roles.read_by(model.model_, sample)
    refit_estimator(model, features, roles.outcomes(sample), lock=lock, over_all_rows=over_all_rows)
    return model


def _measured(reader: Model, roles: Roles, measure: Callable[[Data], Any], rows: pd.DataFrame) -> Any:
    if not roles.has_weight(rows):
        return None
    return measure(refit_data(reader, read_table(roles.read_by(reader, rows)), roles.outcomes(rows), None))
