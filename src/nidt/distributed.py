"""Scoring and tuning on a Dask cluster."""

import os
import uuid
import warnings
from collections.abc import Sequence
from typing import Any

import joblib
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from nidt.data.tables import read_table, suggest
from nidt.estimators.base import BaseTree
from nidt.model.drift import Drift, DriftWarning
from nidt.model.fitted import Model
from nidt.model.outputs import output_table, refuse_clashes

try:
    import dask
    import dask.dataframe as dd
    from dask.dataframe.utils import make_meta
    from distributed import Client, get_worker
    from distributed import warn as warn_clients
except ImportError as error:
    raise ImportError(
        'nidt.distributed needs the dask extra. In a clone of nidt, run: pip install ".[dask]"'
    ) from error


def predict(
    model: BaseTree, X: dd.DataFrame | str | os.PathLike[str], *, keep: str | Sequence[str] = ()
) -> dd.DataFrame:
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
    if not isinstance(model, BaseTree):
        raise TypeError(
            f"model must be a fitted nidt estimator, not {type(model).__name__}. "
            "For a file, pass nidt.load(path); for a search, its best_estimator_."
        )
    check_is_fitted(model, "model_")
    fitted = model.model_  # immutable, so a later `fit` cannot change a result that has yet to be computed
    frame = _as_frame(X)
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


def on_cluster(client: Client) -> joblib.parallel_config:
    """A `with` block in which scikit-learn's cross-validation and searches run on `client`'s workers.

    This is joblib's Dask backend, with the data kept by the scheduler. By itself the backend puts
    each array on one worker, and cannot send it again if that worker dies.
    """
    return joblib.parallel_config(backend="dask", client=_DurableClient(client))


class _DurableClient:
    """Sends data as a task, which the scheduler can run again, where joblib would scatter it."""

    def __init__(self, client: Client) -> None:
        self._client = client

    def __getattr__(self, name: str) -> Any:
        return getattr(self._client, name)

    async def scatter(self, data: Any, **options: Any) -> Any:
        return self._client.submit(lambda: data, key=f"data-{uuid.uuid4().hex}")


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


def _as_frame(X: Any) -> dd.DataFrame:
    if isinstance(X, dd.DataFrame):
        return X
    if not isinstance(X, str | os.PathLike):
        raise TypeError(
            f"X must be a Dask DataFrame or a path to Parquet files, not {type(X).__name__}. "
            "For a table in memory, call model.predict(X)."
        )
    import pyarrow

    # Beside a null, plain integers become floats, and a long id loses its last digits.
    names = [f"{sign}Int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)]
    nullable = {pyarrow.type_for_alias(name.lower()): pd.api.types.pandas_dtype(name) for name in names}
    # Dask would otherwise turn dates, decimals and booleans with missing values into text.
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.read_parquet(os.fspath(X), arrow_to_pandas={"types_mapper": nullable.get})


def _predict_partition(
    rows: pd.DataFrame, model: Model, kept: list[str], warner: _Warner | None
) -> pd.DataFrame:
    drift = Drift(model.ranges)
    results = output_table(model, model.predict(rows, drift=drift))
    if warner is not None:
        warner.warn(drift)
    refuse_clashes(kept, results)
    return rows[kept].assign(**results)
