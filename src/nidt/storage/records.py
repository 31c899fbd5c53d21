"""What a file of the current format holds. docs/model-file.md says what each field means.

Records use nothing from the runtime classes and have no defaults, so only an edit here changes the format.
They fix names and types; the runtime classes check that the values fit each other.
"""

from typing import Any, Literal, NewType

import msgspec

FORMAT_VERSION = 2

ArrayName = NewType("ArrayName", str)
Term = dict[str, Any]  # `kind`, and the fields that the kind's own class declares
Transform = Literal["log", "sqrt"] | None
Classes = tuple[bool | int | float | str, ...]
AsTyped = int | float  # a constraint prints 20 or 20.0 as it was given
ColumnNames = str | tuple[str, ...]


class Record(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Variant(Record, frozen=True, tag_field="type"):
    """One of several records that can stand in a place."""


class Column(Record, frozen=True):
    name: str
    kind: Literal["number", "date", "category", "ignored"]
    levels: tuple[str, ...]
    edges: tuple[float, ...]
    feature: bool
    exact: bool
    zone: str | None
    duration: bool
    missing_share: float
    rare_share: float
    special: tuple[float, ...]
    offset: bool


class Schema(Record, frozen=True):
    columns: tuple[Column, ...]
    named: bool


class Squared(Variant, frozen=True, tag="squared"):
    transform: Transform


class Huber(Variant, frozen=True, tag="huber"):
    transform: Transform


class Tweedie(Variant, frozen=True, tag="tweedie"):
    power: float
    per_exposure: bool


class Gini(Variant, frozen=True, tag="gini"):
    classes: Classes
    threshold: float


class LogLoss(Variant, frozen=True, tag="log_loss"):
    classes: Classes
    threshold: float


class Bounds(Variant, frozen=True, tag="Bounds"):
    when: str | None
    lower: AsTyped | None
    upper: AsTyped | None
    if_missing: Literal["error", "apply", "skip"]


class Monotone(Variant, frozen=True, tag="Monotone"):
    column: ColumnNames
    increasing: bool


class FlipGap(Variant, frozen=True, tag="FlipGap"):
    column: ColumnNames
    at_most: AsTyped
    bins: tuple[float, ...]


class GroupGap(Variant, frozen=True, tag="GroupGap"):
    column: ColumnNames
    at_most: AsTyped
    bins: tuple[float, ...]
    feature: bool
    on: Literal["predictions", "decisions"]
    among: Literal["all", "positives"]


class Tree(Record, frozen=True):
    column: ArrayName
    threshold: ArrayName
    level_start: ArrayName
    missing_left: ArrayName
    left: ArrayName
    right: ArrayName
    level_left: ArrayName


class Basis(Record, frozen=True):
    terms: tuple[Term, ...]
    center: ArrayName
    scale: ArrayName


class Line(Variant, frozen=True, tag="line"):
    node: int
    inputs: tuple[Term, ...]
    weights: ArrayName
    knots: ArrayName
    heights: ArrayName
    missing: ArrayName | None
    special: ArrayName | None


class Table(Variant, frozen=True, tag="table"):
    node: int
    column: int
    entry: ArrayName
    amounts: ArrayName


class Bands(Variant, frozen=True, tag="bands"):
    node: int
    column: int
    entry: ArrayName
    amounts: ArrayName
    edges: ArrayName
    codes: tuple[float, ...]


class Page(Record, frozen=True):
    base: ArrayName
    curves: tuple[Line | Table | Bands, ...]


class Inputs(Record, frozen=True):
    basis: Basis
    scored: ArrayName
    level_scores: ArrayName
    banded: ArrayName
    band_start: ArrayName
    band_slope: ArrayName
    frequencies: ArrayName
    phases: ArrayName
    steps: Basis


class Pack(Record, frozen=True):
    encoding: Literal["plain", "ramps", "waves"]
    activation: Literal["relu", "elu", "tanh", "silu"]
    weights: tuple[ArrayName, ...]
    biases: tuple[ArrayName, ...]


class MonotonePart(Record, frozen=True):
    ramps: Basis
    readout: ArrayName
    bias: ArrayName
    mix: ArrayName


class Network(Record, frozen=True):
    inputs: Inputs
    packs: tuple[Pack, ...]
    readout: ArrayName
    bias: ArrayName
    slopes: MonotonePart | None


class LeafSummary(Record, frozen=True):
    weight: ArrayName
    mean_target: ArrayName
    typical_correction: ArrayName
    importance: ArrayName


class CorrectionSummary(Record, frozen=True):
    gain: float
    standard_error: float
    n_rows: int
    typical: float
    largest: float


class ColumnSummary(Record, frozen=True):
    typical: ArrayName
    low: ArrayName
    high: ArrayName
    had_missing: ArrayName
    target_scale: float


class Population(Record, frozen=True):
    start: ArrayName
    upper: ArrayName
    value: ArrayName
    rows: ArrayName
    weight: ArrayName
    loadings: ArrayName
    n_rows: int


class NodeBackground(Record, frozen=True):
    node: int
    fails: ArrayName
    share: ArrayName
    amounts: ArrayName


class Background(Record, frozen=True):
    nodes: tuple[NodeBackground, ...]
    baseline: ArrayName
    centers: ArrayName


class GroupOutline(Record, frozen=True):
    constraint: GroupGap
    mean: float
    population: Population


class Moments(Record, frozen=True):
    sums: ArrayName


class CellMoments(Record, frozen=True):
    blank: Moments
    outside: Moments
    fractional: Moments
    log_size: Moments


class Norms(Record, frozen=True):
    effective_rows: float
    center: ArrayName
    cells: CellMoments
    unseen: ArrayName
    edges: tuple[ArrayName, ...]
    bands: tuple[ArrayName, ...]
    leaves: ArrayName
    slack: float
    residual: Moments
    least_skill: float


class PointScale(Record, frozen=True):
    base_points: float
    base_odds: float
    points_to_double: float


class RowSketch(Record, frozen=True):
    counters: ArrayName
    single_share: float
    checksum: str
    counts_repeated: bool


class Spread(Record, frozen=True):
    by_leaf: ArrayName
    center: ArrayName
    scale: ArrayName
    slopes: ArrayName
    low: float
    high: float


class Intervals(Record, frozen=True):
    spread: Spread
    scores: ArrayName
    ranks: ArrayName
    exact: bool
    lowest: float | None


class Model(Record, frozen=True):
    schema: Schema
    target: str
    loss: Squared | Huber | Tweedie | Gini | LogLoss
    scale: float
    tree: Tree
    basis: Basis
    formulas: ArrayName
    full_leaves: ArrayName | None
    network: Network | None
    max_correction: float | None
    constraints: tuple[Bounds | Monotone | FlipGap | GroupGap, ...]
    guarded: bool
    summary: LeafSummary
    columns: ColumnSummary
    sketch: RowSketch
    seed: int
    intervals: Intervals | None
    page: Page | None
    page_weights: ArrayName | None
    correction: CorrectionSummary | None
    population: Population
    background: Background | None
    covariance: ArrayName | None
    experience: tuple[ArrayName, ...]
    groups: tuple[GroupOutline, ...]
    norms: tuple[Norms, ...]
    points: PointScale | None
    locked: ArrayName | None
    history: tuple[str, ...]


class Saved(Record, frozen=True):
    estimator: str
    parameters: dict[str, Any]
    model: Model
