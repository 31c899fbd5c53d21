"""From the options of `nidt fit` to a task, a loss and an estimator."""

import math
from enum import Enum
from typing import Any

import typer

import nidt
from nidt.cli.options import Task


class ModelKind(str, Enum):
    nidt = "nidt"
    linear = "linear"
    cart = "cart"


class Shape(str, Enum):
    lines = "lines"
    bands = "bands"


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


def page_settings(kind: ModelKind, given: dict[str, Any], other_options: dict[str, Any]) -> dict[str, Any]:
    """Of the parameters that only a page and its network take, those that are given.

    `other_options` need a page too, but can be read only beside the table.
    """
    settings = {name: value for name, value in given.items() if value is not None}
    options = [
        *("--" + name.replace("_", "-") for name in settings),
        *filter(other_options.get, other_options),
    ]
    if options and kind is not ModelKind.nidt:
        raise ValueError(f"--model {kind.value} has no network and no page, so it takes no {options[0]}.")
    if (correction := settings.get("max_correction", "auto")) != "auto":
        settings["max_correction"] = None if correction == "always" else _cap(correction)
    return settings


def _cap(text: str) -> float:
    try:
        cap = float(text)
    except ValueError:
        cap = math.nan
    if not cap >= 0:
        message = f"{text!r} is not auto, always or a number of at least 0."
        raise typer.BadParameter(message, param_hint="'--max-correction'")
    return cap


def build_estimator(kind: ModelKind, task: Task, settings: dict[str, Any]) -> Any:
    if kind is ModelKind.nidt:
        informed = nidt.NIDTRegressor if task is Task.regression else nidt.NIDTClassifier
        return informed(**settings, verbose=True)
    plain = nidt.TreeRegressor if task is Task.regression else nidt.TreeClassifier
    return plain(**settings, leaf_model="linear" if kind is ModelKind.linear else "constant")
