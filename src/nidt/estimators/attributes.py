"""The attributes that mark an estimator as fitted, whether its model was just trained or was loaded."""

from typing import Any

import numpy as np

from nidt.losses import ClassLoss
from nidt.model.fitted import Model
from nidt.training.network.informing import TrainedNetwork


def class_order(loss: ClassLoss) -> slice:
    """From the model's classes to the sorted `classes_`, or back. The model has the positive class second."""
    is_reversed = loss.is_binary and np.argmin(loss.classes) == 1
    return slice(None, None, -1 if is_reversed else 1)


def set_fitted_attributes(estimator: Any, model: Model, classes: np.ndarray | None = None) -> None:
    """`classes` are the labels in their original type. The model has them as text, numbers or booleans."""
    estimator.model_ = model
    estimator.n_features_in_ = len(model.schema.columns)
    if model.schema.named:
        estimator.feature_names_in_ = np.array(model.schema.names, dtype=object)
    else:
        vars(estimator).pop("feature_names_in_", None)  # an earlier fit may have had names
    if isinstance(model.loss, ClassLoss):
        estimator.classes_ = (
            np.array(model.loss.classes)[class_order(model.loss)] if classes is None else classes
        )
    if model.network is None:
        vars(estimator).pop("network_", None)
    else:
        estimator.network_ = TrainedNetwork(
            model.network,
            model.schema,
            model.embedder,
            model.loss,
            model.seed,
            estimator.validation_fraction,
            model.sketch.checksum,
        )
