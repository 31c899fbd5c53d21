"""Scoring a table one partition at a time."""

import uuid
import warnings
from collections.abc import Sequence

import dask
import dask.dataframe as dd
import pandas as pd
from dask.dataframe.utils import make_meta
from distributed import get_worker
from distributed import warn as warn_clients

from nidt.data.tables import read_table, suggest
from nidt.distributed.partitions import LargeTable, as_frame, model_of
from nidt.estimators.base import BaseTree
from nidt.model.drift import Drift, DriftWarning
from nidt.model.fitted import Model
from nidt.model.outputs import output_table, refuse_clashes


def predict(model: BaseTree, X: LargeTable, *, keep: str | Sequence[str] = ()) -> dd.DataFrame:
    """Predict lazily, one partition at a time. No rows are read until the result is computed or written.

    Parameters
    ----------
    model : fitted nidt estimator
    X : Dask DataFrame, or the path of a Parquet file or a folder of them
        Only the columns that the model uses and those in `keep` are read.
    keep : name or list of names, optional
        Columns to pass on to the result, such as an id.

    Returns
    -------
    Dask DataFrame
        With the index and partitions of X: the kept columns, "prediction", and for a classifier
        "probability_<class>" for each class.
    """
    fitted, frame = model_of(model), as_frame(X)
    kept = list(dict.fromkeys([keep] if isinstance(keep, str) else keep))
    # A table of no rows gives the result's types, and finds absent columns before any work is sent.
    empty = make_meta(frame)
    for name in kept:
        if name not in empty.columns:
            raise ValueError(f"keep names {name!r}, which X lacks.{suggest(name, map(str, empty.columns))}")
    meta = _predict_partition(empty, fitted, kept, None)

    schema = fitted.schema
    if schema.named and read_table(empty).named:
        needed = {column.name for column in schema.columns if column.is_used or column.offset}
        frame = frame[[name for name in frame.columns if str(name) in needed or name in kept]]
    # All partitions share the model as one node of the graph, which unlike scattered data outlives a worker.
    shared = dask.delayed(fitted, traverse=False)
    warner = dask.delayed(_Warner(), traverse=False)
    return frame.map_partitions(_predict_partition, shared, kept, warner, meta=meta)


class _Warner:
    """The partitions in one process share a warner, so only the first to find a column odd warns."""

    def __init__(self) -> None:
        self._first: dict[str | None, int] = {}

    def warn(self, drift: Drift) -> None:
        for name, message in drift.findings():
            claim = uuid.uuid4().int
            if self._first.setdefault(name, claim) == claim:  # setdefault is atomic, so one thread wins
                _warn_user(f"In a partition of X: {message}")


def _warn_user(message: str) -> None:
    try:
        get_worker()
    except ValueError:
        warnings.warn(message, DriftWarning, stacklevel=1)
    else:
        warn_clients(message, DriftWarning)


def _predict_partition(
    rows: pd.DataFrame, model: Model, kept: list[str], warner: _Warner | None
) -> pd.DataFrame:
    drift = Drift(model.ranges)
    results = output_table(model, model.predict(rows, drift=drift))
    if warner is not None:
        warner.warn(drift)
    refuse_clashes(kept, results)
    return rows[kept].assign(**results)
