"""Monitoring a table by adding up each partition's tally."""

import functools
from typing import Any

import pandas as pd
from dask.dataframe.utils import make_meta

from nidt.data.tables import read_table
from nidt.distributed.partitions import (
    ColumnName,
    LargeTable,
    Roles,
    as_frame,
    model_of,
    needed_columns,
    total_over,
)
from nidt.distributed.sampling import sample_of
from nidt.estimators.base import BaseTree
from nidt.estimators.monitoring import tally_rows
from nidt.evaluation.monitor import Monitoring, Tally, Watch, judge
from nidt.evaluation.segments import listed_names

QUARTILE_ROWS = 100_000


def monitor(
    model: BaseTree,
    X: LargeTable,
    target: ColumnName | None = None,
    *,
    sample_weight: ColumnName | None = None,
    exposure: ColumnName | None = None,
    sensitive: Any = None,
) -> Monitoring:
    """What `model.monitor` gives, for a table that need not fit in memory.

    Parameters
    ----------
    model : fitted nidt estimator
    X : Dask DataFrame, or the path of a Parquet file or a folder of them
    target, sample_weight, exposure : name of a column of X, optional
    sensitive : name or list of names, optional
        Columns whose group gaps to show. A measurement is cut at the quartiles of a sample.
    """
    fitted, frame, names = model_of(model), as_frame(X), listed_names(sensitive)
    (roles := Roles(target, sample_weight, exposure)).require_in(frame)
    roles.require_apart_from(fitted)
    frame = needed_columns(frame, fitted, [*roles, *names])
    outline = sample_of(frame, QUARTILE_ROWS, seed=0) if names else make_meta(frame)
    is_weighted = sample_weight is not None or exposure is not None
    watch = Watch.over(fitted, read_table(outline), names, is_weighted=is_weighted)
    return judge(watch, total_over(frame, functools.partial(_tally, watch, roles)))


def _tally(watch: Watch, roles: Roles, rows: pd.DataFrame) -> Tally | None:
    if not roles.has_weight(rows):
        return None
    return tally_rows(watch, roles.read_by(watch.model, rows), roles.outcomes(rows))
