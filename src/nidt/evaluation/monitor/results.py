"""What monitoring finds, as plain data. None stands for a figure that is unknown or does not apply."""

from typing import Literal

import msgspec


class Rate(msgspec.Struct, frozen=True):
    observed: float
    expected: float | None


class Stability(msgspec.Struct, frozen=True):
    """Of the prediction, the leaves or a column."""

    kind: Literal["prediction", "leaves", "column"]
    name: str
    psi: float | None
    alerts: tuple[str, ...]
    effect: float | None = None  # the mean change that it brings to the prediction, in `effect_unit`
    blank: Rate | None = None
    unseen: Rate | None = None
    out_of_range: Rate | None = None


class Group(msgspec.Struct, frozen=True):
    name: str
    rows: int
    mean: float


class Gap(msgspec.Struct, frozen=True):
    name: str
    measure: str
    observed: float  # from the lowest mean to the highest
    limit: float | None  # of a GroupGap
    groups: tuple[Group, ...]
    alerts: tuple[str, ...]


class Band(msgspec.Struct, frozen=True):
    """The rows with outcomes whose predictions fall in one tenth of those in training."""

    output: str
    rows: int
    predicted: float
    actual: float
    number: int | None = None  # from 1 for the lowest predictions; None for all the rows


class Accuracy(msgspec.Struct, frozen=True):
    rows: int
    scores: dict[str, float]
    means: tuple[Band, ...]  # of all those rows, for each output
    calibration: tuple[Band, ...]
    alerts: tuple[str, ...]


class Findings(msgspec.Struct, frozen=True):
    passed: bool
    alerts: tuple[str, ...]
    rows: int
    undecided: int  # rows for which a bound cannot be decided, and which `predict` would refuse
    effect_unit: str
    stability: tuple[Stability, ...]  # the prediction, the leaves, and then the columns by their effect
    leaves: tuple[Rate, ...]
    gaps: tuple[Gap, ...]
    accuracy: Accuracy | None
    notes: tuple[str, ...]
