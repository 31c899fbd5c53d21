"""A certificate as plain data. Sizes are in the units of the prediction; errors are weighted mean losses."""

from typing import Literal

import msgspec

from nidt.constraints import Constraint
from nidt.evaluation.rows import Predictor

Verdict = Literal["proved", "supported", "inconclusive", "violated"]  # from best to worst
Flaw = Literal[
    "split",
    "network_input",
    "undeclared",
    "term_sign",
    "slope_sign",
    "condition",
    "curve_direction",
    "codes",
    "page_weight",
]
Measure = Literal["predictions", "decisions"]
Doubt = Literal["training_rows", "too_few_rows", "absent_groups", "wide_interval", "structure"]


class _Data(msgspec.Struct, frozen=True):
    pass


class Group(_Data, frozen=True):
    name: str
    rows: int
    small: bool  # if so, the group has too few rows to bound its mean
    mean_prediction: float  # in a gap on decisions, the share decided as the gap's class
    mean_outcome: float
    error: float


class Gap(_Data, frozen=True):
    """The largest difference between two groups' mean predictions, with a confidence interval."""

    observed: float
    lower: float
    upper: float | None  # None if the rows give no bound
    outcomes: float  # the same difference for the true outcomes
    groups: tuple[Group, ...]
    absent: tuple[str, ...]  # values that training met, or combinations of them, that these rows lack
    ungrouped: int  # rows with a missing value
    on: Measure
    among: Literal["all", "positives"]
    label: str | None  # the class that the means are of: the second of two, or the one with the widest gap


class Trial(_Data, frozen=True):
    """A constraint tried on single rows."""

    rows: int
    copies: int  # shuffled, with far-off and missing values
    broken: int
    worst_excess: float


class Check(_Data, frozen=True):
    """One constraint, for one way of predicting."""

    verdict: Verdict
    proof: Literal["guard", "structure"] | None = None
    trial: Trial | None = None
    gap: Gap | None = None
    beside: Gap | None = None  # for a classifier, the gap in the measure that is not constrained
    broken_share_at_most: float | None = None  # of new rows, at the stated confidence
    doubts: tuple[Doubt, ...] = ()
    flaws: tuple[Flaw, ...] = ()


class Price(_Data, frozen=True):
    rows_moved: int
    mean_move: float  # among the rows that moved
    largest_move: float
    error_without: float
    error_with: float


class Outcomes(_Data, frozen=True):
    """Of the rows to which a bound applies, how many true outcomes lie outside it."""

    rows: int
    contradicting: int


class MeanOutcome(_Data, frozen=True):
    """The observed share or rate where a bound applies. One row cannot contradict a probability or a rate."""

    rows: int
    mean: float | None  # None without rows
    interval: tuple[float, float] | None  # None if the rows, or the amounts above zero, are too few
    contradicts: bool  # the whole interval is outside the bound


class Finding(_Data, frozen=True):
    constraint: Constraint
    verdict: Verdict  # the worse of its checks
    checks: dict[Predictor, Check]
    prices: dict[Predictor, Price]  # empty unless the guard enforces the constraint
    outcomes: Outcomes | None  # for a bound on amounts
    mean_outcome: MeanOutcome | None  # for a bound on probabilities, rates or expected counts
    exempt: dict[str, list[str]]  # for a Monotone: its columns' special codes, which lie outside it


class Flip(_Data, frozen=True):
    """How far a row's prediction ranges when only the column changes."""

    rows: int
    mean: float
    largest: float


class Disparity(_Data, frozen=True):
    flip: Flip | None  # None if the user's own embedder reads the table
    gap: Gap
    decisions: Gap | None  # for a classifier


class Audit(_Data, frozen=True):
    """All that a certificate states."""

    target: str
    loss: str  # its tag
    error_name: str
    classes: tuple[str, ...]  # empty for a regressor
    threshold: float | None  # with two classes
    per_exposure: bool  # if so, predictions and outcomes are rates
    rows: int
    confidence: float
    share_seen: float  # an estimate of the share of these rows that the model trained on
    guarded: bool
    has_correction: bool  # if not, the two predictors are the same
    findings: tuple[Finding, ...]
    prices: dict[Predictor, Price]  # of the whole guard
    sensitive: dict[str, dict[Predictor, Disparity]]
    passed: bool  # nothing is violated, though something may be inconclusive
