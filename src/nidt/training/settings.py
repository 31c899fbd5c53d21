"""What the user asked of a fit."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from nidt.constraints import Constraint
from nidt.losses import Loss, Squared

# Called with a stage's name and the share of it that is done.
Progress = Callable[[str, float], None]


@dataclass(frozen=True)
class Settings:
    loss: Loss = field(default_factory=Squared)
    max_leaves: int | None = 8
    max_depth: int | None = None
    max_terms: int | None = 6  # 0 gives constant leaves
    min_samples_split: float | None = None
    min_samples_leaf: float | None = None
    lookahead: int = 0
    max_bins: int | None = None
    max_numbers: int = 150
    max_composites: int = 10
    is_banded: bool = False
    bands: Mapping[str, Sequence[Any]] = field(default_factory=dict)  # these three go by column name
    include: tuple[str, ...] = ()
    base_levels: Mapping[str, Any] = field(default_factory=dict)
    max_correction: float | None = None
    always_corrects: bool = True  # if not, a page's correction must earn its place
    constraints: tuple[Constraint, ...] = ()
    guard: bool = True
    algorithm: str = "default"
    alpha: float = 1.0
    l1_ratio: float = 0.0
    network: Any = None
    validation_fraction: float | None = None
    seed: int = 0
    threads: int = 1
    device: str = "cpu"
    memory: Any = None

    @property
    def has_correction(self) -> bool:
        return self.network is not None and self.max_correction != 0

    @property
    def has_constant_leaves(self) -> bool:
        return self.max_terms == 0 and self.network is None
