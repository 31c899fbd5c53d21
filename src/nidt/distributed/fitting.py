"""Fitting a page to a table in partitions: its structure to a sample, and its amounts to all the rows."""

import dataclasses
import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.dataframe.utils import make_meta
from sklearn.base import clone, is_classifier

from nidt.constraints import Constraint, FlipGap, GroupGap
from nidt.data.tables import read_table
from nidt.distributed.partitions import (
    ColumnName,
    LargeTable,
    Roles,
    as_frame,
    model_of,
    needed_columns,
    require_same_columns,
    total_over,
)
from nidt.distributed.sampling import Trait, sample_of
from nidt.estimators.arguments import refit_data
from nidt.estimators.informed import InformedTree
from nidt.estimators.outcomes import finite_numbers
from nidt.estimators.refitting import refit_estimator
from nidt.estimators.settings import constraints_of
from nidt.model.fitted import Model
from nidt.training.data import Data

Page = TypeVar("Page", bound=InformedTree)
SAMPLE_ROWS = 200_000


def fit(
    model: Page,
    X: LargeTable,
    target: ColumnName,
    *,
    sample_weight: ColumnName | None = None,
    exposure: ColumnName | None = None,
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
    if not isinstance(X, dd.DataFrame):
        require_same_columns(X)
    traits = _traits(model, constraints_of(model.constraints), frame, roles)
    sample = _sample(frame, roles, sample_rows, traits)
    given, fitted = roles.outcomes(sample), clone(model).set_params(max_correction=0)
    fitted.fit(roles.features(sample), given.y, given.sample_weight, exposure=given.exposure, offset=offset)
    return _refitted(fitted, needed_columns(frame, fitted.model_, roles), roles, sample, lock=None)


def refit(
    model: Page,
    X: LargeTable,
    target: ColumnName,
    *,
    sample_weight: ColumnName | None = None,
    exposure: ColumnName | None = None,
    lock: Any = None,
    sample_rows: int = SAMPLE_ROWS,
) -> Page:
    """Do as `model.refit` does, for a table that need not fit in memory. The arguments are those of `fit`."""
    _require_page_estimator(model)
    frame, roles = as_frame(X), Roles(target, sample_weight, exposure)
    roles.require_in(frame)
    roles.require_apart_from(fitted := model_of(model))
    frame = needed_columns(frame, fitted, roles)
    sample = _sample(frame, roles, sample_rows, _traits(model, fitted.constraints, frame, roles))
    return _refitted(model, frame, roles, sample, lock)


def _require_page_estimator(model: Any) -> None:
    if not isinstance(model, InformedTree):
        raise TypeError(f"model must be a NIDTRegressor or a NIDTClassifier, not {type(model).__name__}.")


def _traits(model: Page, constraints: Sequence[Constraint], frame: dd.DataFrame, roles: Roles) -> list[Trait]:
    """What the sample must not miss: a class, a group under a gap, or that the weights have fractions."""
    gaps = [each for each in constraints if isinstance(each, GroupGap | FlipGap) and not each.bins]
    names = [name for name in frame.columns if any(str(name) in gap.columns for gap in gaps)]
    if is_classifier(model):
        names.append(roles.target)
    return [*map(operator.itemgetter, names), functools.partial(_has_fractional_weight, roles)]


def _has_fractional_weight(roles: Roles, rows: pd.DataFrame) -> pd.Series:
    if roles.sample_weight is None:
        return pd.Series(np.zeros(len(rows), bool))
    return pd.Series(finite_numbers(rows[roles.sample_weight], "sample_weight") % 1 != 0)


def _sample(frame: dd.DataFrame, roles: Roles, sample_rows: int, traits: Sequence[Trait]) -> pd.DataFrame:
    if roles.target is None:
        raise ValueError("target must name the column of X that is to be predicted.")
    roles.require_in(frame)
    if not isinstance(sample_rows, int | np.integer) or sample_rows < 1:
        raise ValueError(f"sample_rows must be a whole number above zero, not {sample_rows!r}.")
    if roles.sample_weight is not None or roles.exposure is not None:
        frame = frame.map_partitions(roles.weighted_rows, meta=make_meta(frame), enforce_metadata=False)
    return sample_of(frame, sample_rows, seed=0, traits=traits)


def _refitted(model: Page, frame: dd.DataFrame, roles: Roles, sample: pd.DataFrame, lock: Any) -> Page:
    are_relative = bool(_has_fractional_weight(roles, sample).any())

    def over_all_rows(reader: Model, measure: Callable[[Data], Any]) -> Any:
        return total_over(frame, functools.partial(_measured, reader, roles, are_relative, measure))

    features = roles.read_by(model.model_, sample)
    refit_estimator(model, features, roles.outcomes(sample), lock=lock, over_all_rows=over_all_rows)
    return model


def _measured(
    reader: Model, roles: Roles, are_relative: bool, measure: Callable[[Data], Any], rows: pd.DataFrame
) -> Any:
    """If the table's weights `are_relative`, they count no repeats even in a partition of whole ones."""
    if not roles.has_weight(rows):
        return None
    data = refit_data(reader, read_table(roles.read_by(reader, rows)), roles.outcomes(rows), None)
    return measure(dataclasses.replace(data, repeats=np.ones(len(data.repeats))) if are_relative else data)
