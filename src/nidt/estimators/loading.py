"""A model file or a workbook as a fitted estimator."""

import os
from typing import Any

from sklearn.base import ClassifierMixin

from nidt.editing.loading import load_saved
from nidt.estimators.attributes import set_fitted_attributes
from nidt.estimators.base import BaseTree
from nidt.estimators.classifiers import NIDTClassifier, TreeClassifier
from nidt.estimators.informed import InformedTree
from nidt.estimators.regressors import NIDTRegressor, TreeRegressor
from nidt.estimators.saved_parameters import from_data
from nidt.losses import ClassLoss
from nidt.model.fitted import Model

_ESTIMATORS = {cls.__name__: cls for cls in (NIDTRegressor, NIDTClassifier, TreeRegressor, TreeClassifier)}


def load(path: str | os.PathLike[str]) -> Any:
    """Read what `save` or `to_workbook` wrote, with any edits. It is checked, and no code in it is run."""
    saved = load_saved(path)
    try:
        parameters = {name: from_data(value) for name, value in saved.parameters.items()}
        estimator = _ESTIMATORS[saved.estimator](**parameters)
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is damaged: its estimator or settings are unknown ({error}).") from None
    _require_suited(estimator, saved.model, path)
    estimator.constraints = list(saved.model.constraints) or None
    set_fitted_attributes(estimator, saved.model)
    return estimator


def _require_suited(estimator: BaseTree, model: Model, path: str | os.PathLike[str]) -> None:
    has_classes = isinstance(model.loss, ClassLoss)
    if isinstance(estimator, ClassifierMixin) != has_classes:
        problem = "regressor has classes" if has_classes else "classifier has no classes"
        raise ValueError(f"{path} is damaged: its {problem}.")
    if isinstance(estimator, InformedTree) and model.network is None and model.page is None:
        raise ValueError(f"{path} is damaged: it lacks its network.")
