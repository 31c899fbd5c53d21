"""Deciding what a target column asks for, and reading it that way."""

import contextlib
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nidt.cli.console import count, listing
from nidt.cli.options import Task
from nidt.cli.parsing import infer_kind, parse, parse_as
from nidt.cli.reading import Sheet
from nidt.data.labels import LevelFinder, label_of
from nidt.data.schema import Column
from nidt.losses import ClassLoss, Loss

FEW_VALUES = 10
_ADVICE = {
    "amounts": "For regression the target must be numeric; for classes, pass --task classification.",
    "codes": "The model's classes are numbers.",
}


class Target(NamedTuple):
    name: str
    kind: str  # "amounts", or classes as whole-number "codes" or as "labels"

    @property
    def task(self) -> Task:
        return Task.regression if self.kind == "amounts" else Task.classification

    def read(self, sheet: Sheet, marks: dict[str, str] | None = None) -> pd.Series:
        found = sheet.find(self.name, "--target")
        if self.kind == "labels":
            return parse(sheet, found, "category").rename(self.name)
        values = parse_as(sheet, found, Column(found, "number"), _ADVICE[self.kind], marks).rename(self.name)
        return values.astype(np.int64) if self.kind == "codes" and _are_whole(values) else values


def model_target(name: str, loss: Loss) -> Target:
    if not isinstance(loss, ClassLoss):
        return Target(name, "amounts")
    return Target(name, "codes" if all(type(label) in (int, float) for label in loss.classes) else "labels")


def choose_target(sheet: Sheet, name: str, task: Task | None) -> tuple[Target, str]:
    """Without a task, infer one and give the reason."""
    if task is Task.regression:
        return Target(name, "amounts"), ""
    if infer_kind(sheet, name) == "category":
        return Target(name, "labels"), f"{name!r} holds labels"
    if task is Task.classification:
        with contextlib.suppress(ValueError):  # such as 1, 2 and "3+"
            if _are_whole(Target(name, "codes").read(sheet).dropna()):
                return Target(name, "codes"), ""
        return Target(name, "labels"), ""
    values = Target(name, "amounts").read(sheet).dropna().drop_duplicates()
    if len(values) == 2:
        return Target(name, "codes" if _are_whole(values) else "labels"), f"{name!r} has two values"
    if 2 < len(values) <= FEW_VALUES and _are_whole(values):
        warnings.warn(
            f"{name!r} has only {len(values)} different values. If they stand for classes, pass "
            "--task classification; if they are counts, consider --loss poisson.",
            stacklevel=1,
        )
    return Target(name, "amounts"), f"{name!r} holds numbers"


def describe_task(settings: dict[str, Any], target: Target, values: pd.Series, reason: str) -> str:
    if target.task is Task.regression:
        text, other = f"regression with {settings.get('loss', 'squared_error')} loss", Task.classification
    else:
        labels, other = [label_of(label) for label in np.sort(values.unique())], Task.regression
        text = f"classification into {listing(labels) if len(labels) > 1 else count(len(labels), 'label')}"
    return f"Task: {text}" + (f", since {reason}. Override with --task {other.value}." if reason else ".")


def class_weights(given: Sequence[str], values: pd.Series) -> str | dict[Any, float]:
    if list(given) == ["balanced"]:
        return "balanced"
    classes, weights = values.unique().tolist(), {}
    names = list(map(label_of, classes))
    for entry in given:
        label, _, weight = entry.rpartition("=")
        code = LevelFinder(names).find(label_of(label))
        try:
            weights[classes[len(classes) if code is None else code]] = float(weight)
        except (IndexError, ValueError):
            raise ValueError(
                f"--class-weight {entry!r} must be 'balanced' alone, or LABEL=WEIGHT with a label from "
                f"{listing(sorted(names))}."
            ) from None
    return weights


def _are_whole(values: pd.Series) -> bool:
    return bool(((values % 1 == 0) & (values.abs() < 2**53)).all())
