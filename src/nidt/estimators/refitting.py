"""Refitting an estimator's page, to rows in memory or to partitions of which those are a sample."""

import functools
import warnings
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from nidt.estimators.arguments import refit_data, require_table
from nidt.estimators.attributes import set_fitted_attributes
from nidt.estimators.base import BaseTree
from nidt.estimators.class_weights import with_class_weights
from nidt.estimators.outcomes import Outcomes
from nidt.estimators.page_settings import column_names
from nidt.losses import ClassLoss
from nidt.model.linear import LinearForm
from nidt.training.data import Data, OverAllRows


def refit_estimator(
    estimator: BaseTree,
    X: Any,
    outcomes: Outcomes,
    *,
    groups: Any = None,
    lock: Any = None,
    over_all_rows: OverAllRows | None = None,
) -> None:
    from nidt.editing.revision import page_alone
    from nidt.training.refit import refit  # loading and predicting do without numba

    check_is_fitted(estimator, "model_")
    before = estimator.model_
    model = page_alone(before, "refit", formula_only=True)
    data = refit_data(model, require_table(X), outcomes, groups)
    locked = LinearForm(model).locked(
        map(model.schema.position, column_names(lock, model.schema.names, "lock"))
    )
    class_weight = getattr(estimator, "class_weight", None)
    if over_all_rows is not None and class_weight == "balanced" and isinstance(model.loss, ClassLoss):
        totals = over_all_rows(model, functools.partial(_class_totals, model.loss))
        class_weight = dict(zip(model.loss.classes, 1 / totals, strict=True))
    data = with_class_weights(data, model.loss, class_weight)
    refitted = refit(model, data, locked, over_all_rows)
    set_fitted_attributes(estimator, refitted, getattr(estimator, "classes_", None))
    if before.has_correction:
        warnings.warn(
            "refit has dropped the neural correction, which was fitted to the old page.", stacklevel=3
        )


def _class_totals(loss: ClassLoss, rows: Data) -> np.ndarray:
    return rows.given_weight @ loss.probabilities(rows.target)
