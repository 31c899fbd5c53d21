"""Checking what `monitor` is given, and tallying it."""

from typing import Any

import numpy as np
import pandas as pd

from nidt.data.tables import read_table
from nidt.estimators.outcomes import (
    Outcomes,
    encode_outcomes,
    read_row_weights,
    read_weights,
    require_rows,
    vector,
)
from nidt.evaluation.monitor import Known, Tally, Watch


def tally_rows(watch: Watch, X: Any, given: Outcomes) -> Tally:
    """For all the rows, or for one batch or partition of them."""
    n_rows = read_table(X).n_rows
    weight = read_row_weights(watch.model.loss, given, n_rows)
    return watch.tally(X, weight, None if given.y is None else _known(watch, given, weight))


def require_same_order(X: Any, given: Outcomes, offset: Any) -> None:
    """Rows are matched by position. Outcomes that were looked up later often come in another order."""
    if not isinstance(X, pd.DataFrame):
        return
    for name, values in (given._asdict() | {"offset": offset}).items():
        if not isinstance(values, pd.Series | pd.DataFrame) or len(values) != len(X):
            continue
        index = values.index
        if not index.equals(X.index) and index.is_unique and index.isin(X.index).all():
            raise ValueError(
                f"{name} has the index of X in another order. Pass {name}.loc[X.index] to match the rows "
                f"by their labels, or {name}.to_numpy() to match them by position."
            )


def _known(watch: Watch, given: Outcomes, weight: np.ndarray) -> Known | None:
    """Outcomes arrive late, so some may be missing."""
    # numpy would turn a NaN among a list's words into the word "nan".
    listed = pd.Series(given.y) if isinstance(given.y, list | tuple) else given.y
    require_rows("y", y := vector(listed, "y"), len(weight))
    is_known = ~pd.isna(y)
    if not weight[is_known].any():
        return None
    sample_weight = read_weights(given.sample_weight, len(y)) * is_known
    filled = np.where(is_known, y, y[is_known.argmax()])  # the stand-ins have no weight
    return Known(*encode_outcomes(watch.model.loss, Outcomes(filled, sample_weight, given.exposure), len(y)))
