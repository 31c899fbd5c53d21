"""Turning a classifier's `class_weight` into a factor on each row's loss."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd

from nidt.estimators.outcomes import class_codes
from nidt.losses import ClassLoss, Loss
from nidt.training.data import Data


def with_class_weights(data: Data, loss: Loss, class_weight: Any) -> Data:
    if class_weight is None:
        return data
    assert isinstance(loss, ClassLoss)
    indicators = loss.probabilities(data.target)
    if isinstance(class_weight, dict):
        by_class = _class_weights(class_weight, loss)
    elif class_weight == "balanced":
        by_class = 1 / (data.weight[data.fit_rows] @ indicators[data.fit_rows])
    else:
        raise ValueError(f"class_weight must be None, 'balanced' or a dict, not {class_weight!r}.")
    if not (np.isfinite(by_class) & (by_class > 0)).all():
        raise ValueError(f"class_weight must be positive for every class, not {class_weight!r}.")
    class_factor = indicators @ by_class
    return dataclasses.replace(
        data, class_factor=class_factor / np.average(class_factor, weights=data.weight)
    )


def _class_weights(given: dict[Any, float], loss: ClassLoss) -> np.ndarray:
    """A fold may lack a class, so a spare label is a mistake only if a class is left without a weight."""
    labels, n_classes = pd.Series([*given], dtype=object).to_numpy(), len(loss.classes)
    codes = class_codes(labels, loss)
    by_code: dict[int, float] = {}
    for label, code in zip(labels[codes < n_classes], codes[codes < n_classes].tolist(), strict=True):
        if by_code.setdefault(code, given[label]) != given[label]:
            raise ValueError(f"class_weight gives two weights to spellings of {loss.classes[code]!r}.")
    if len(spare := labels[codes == n_classes]) and len(by_code) < n_classes:
        raise ValueError(
            f"class_weight names {spare[0]!r}, which is not one of the classes {list(loss.classes)}."
        )
    return np.array([by_code.get(code, 1.0) for code in range(n_classes)], float)
