"""Checking what `compare` is given, and reading it for both models."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from nidt.data.tables import read_table
from nidt.estimators.fitted import FittedTree
from nidt.estimators.monitoring import require_same_order
from nidt.estimators.outcomes import Outcomes, encode_outcomes, read_row_weights
from nidt.estimators.page_settings import with_model_offset
from nidt.evaluation.compare import Comparison, Pair, common_loss, compare_pair
from nidt.evaluation.segments import listed_names
from nidt.model.fitted import Model


def compare(
    old: FittedTree,
    new: FittedTree,
    X: Any,
    y: Any = None,
    *,
    sample_weight: Any = None,
    exposure: Any = None,
    offset: Any = None,
    by: Any = None,
) -> Comparison:
    """What an edit or a new model changes on these rows. Print the result, or call its `to_frame()`.

    Parameters
    ----------
    old, new : fitted estimators of nidt
        Two regressors, or two classifiers of the same classes. The old one's positive class is used.
    X : table with the columns of both
    y : array of shape (rows,), optional
        Adds scores, with paired 95% intervals on their differences. Use rows that neither trained on.
    sample_weight, exposure, offset : array of shape (rows,), optional
        As in `fit`. The offset goes to each model that was fitted with one.
    by : name or list of names, optional
        Columns of X by which to break the changes down. They need not be features.
    """
    models = _model_of(old, "old"), _model_of(new, "new")
    if offset is not None and all(model.schema.offset is None for model in models):
        raise ValueError("Neither model was fitted with an offset.")
    require_same_order(X, given := Outcomes(y, sample_weight, exposure), offset)
    tables = [
        X if model.schema.offset is None else with_model_offset(model.schema, X, offset) for model in models
    ]
    index = X.index if isinstance(X, pd.DataFrame) else None
    return compare_tables(models, tables, given, listed_names(by), index)


def compare_tables(
    models: tuple[Model, Model], tables: Sequence[Any], given: Outcomes, by: Sequence[str], index: Any
) -> Comparison:
    """`tables` holds the same rows as each model reads them. The first has the columns in `by`."""
    loss, table = common_loss(*models), read_table(tables[0])
    if not table.n_rows:
        raise ValueError("X has no rows to compare the models on.")
    weight = read_row_weights(loss, given, table.n_rows)
    target: np.ndarray | None = None if given.y is None else encode_outcomes(loss, given, table.n_rows)[0]
    old, new = (model.encode(each) for model, each in zip(models, tables, strict=True))
    return compare_pair(Pair(models, (old, new), table, weight, target), by, index)


def _model_of(estimator: Any, name: str) -> Model:
    if not isinstance(estimator, FittedTree):
        raise TypeError(
            f"{name} must be a fitted estimator of nidt, not a {type(estimator).__name__}. "
            "For a file, call nidt.load first."
        )
    check_is_fitted(estimator, "model_")
    return estimator.model_
