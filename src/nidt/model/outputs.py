"""The table of results that the predict command, Dask and SQL all give: its columns and their values."""

from collections.abc import Container, Iterable
from typing import Any

import numpy as np
import pandas as pd

from nidt.losses import ClassLoss, Loss
from nidt.model.fitted import Model

PREDICTION = "prediction"


def named_outputs(
    loss: Loss,
    prediction: Any,
    probabilities: Iterable[Any] = (),
    *,
    heading: str = PREDICTION,
    points: Any = None,
) -> dict[str, Any]:
    """Name the prediction and then each class's probability, be they arrays or SQL expressions."""
    classes = loss.classes if isinstance(loss, ClassLoss) else ()
    names = (f"probability_{label}" for label in classes)
    results = {heading: prediction, **dict(zip(names, probabilities, strict=True))}
    return results if points is None else results | {"points": points}


def output_table(
    model: Model,
    outputs: np.ndarray,
    *,
    heading: str = PREDICTION,
    exposure: np.ndarray | None = None,
    intervals: np.ndarray | None = None,
) -> dict[str, Any]:
    """The columns of results for what `Model.predict` returned. Only a regressor takes the last two."""
    if not isinstance(loss := model.loss, ClassLoss):
        results = named_outputs(loss, outputs[:, 0], heading=heading)
        if exposure is not None:
            results["total"] = outputs[:, 0] * exposure
        if intervals is not None:
            results["lower"], results["upper"] = intervals.T
        return results
    # The type comes from all the classes, so that a batch of no rows has the same type as any other.
    decisions = pd.Series(loss.classes).array.take(loss.decide(outputs))
    points = None if model.points is None else model.points.of_probability(outputs[:, 0])
    return named_outputs(loss, decisions, loss.probabilities(outputs).T, heading=heading, points=points)


def refuse_clashes(kept: Iterable[str], results: Container[str], *, option: str = "keep") -> None:
    """A column that is passed on from the input must not share a name with a column of results."""
    for name in kept:
        if name in results:
            raise ValueError(
                f"{option} names {name!r}, which is also a column of results. Rename it in the input."
            )
