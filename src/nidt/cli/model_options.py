"""From the options of `nidt fit` to a task, a loss and an estimator."""

from enum import Enum
from typing import Any

import nidt
from nidt.cli.options import Task


class ModelKind(str, Enum):
    nidt = "nidt"
    linear = "linear"
    cart = "cart"


class LossName(str, Enum):
    squared_error = "squared_error"
    huber = "huber"
    poisson = "poisson"
    tweedie = "tweedie"
    gamma = "gamma"


class Transform(str, Enum):
    log = "log"
    sqrt = "sqrt"


def implied_task(task: Task | None, options: dict[Task, dict[str, Any]]) -> Task | None:
    """An option that only one task takes chooses that task."""
    chosen_by = task and f"--task {task.value}"
    for each, values in options.items():
        for option in (option for option, value in values.items() if value is not None):
            if task not in (None, each):
                raise ValueError(f"{option} is for {each.value}, so it cannot go with {chosen_by}.")
            task, chosen_by = each, chosen_by or option
    return task


def loss_settings(
    loss: LossName | None, power: float | None, exposure: str | None, transform: Transform | None
) -> dict[str, Any]:
    if power is not None and loss not in (None, LossName.tweedie):
        raise ValueError("--tweedie-power needs --loss tweedie.")
    loss = LossName.tweedie if power is not None else loss or (LossName.poisson if exposure else None)
    given = {
        "loss": loss and loss.value,
        "tweedie_power": power,
        "target_transform": transform and transform.value,
    }
    return {name: value for name, value in given.items() if value is not None}


def build_estimator(
    kind: ModelKind, task: Task, settings: dict[str, Any], *, max_correction: float | None, device: str
) -> Any:
    if kind is ModelKind.nidt:
        informed = nidt.NIDTRegressor if task is Task.regression else nidt.NIDTClassifier
        return informed(**settings, max_correction=max_correction, device=device, verbose=True)
    plain = nidt.TreeRegressor if task is Task.regression else nidt.TreeClassifier
    return plain(**settings, leaf_model="linear" if kind is ModelKind.linear else "constant")
