"""What training is given: its settings and its rows."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from nidt.constraints import Constraint
from nidt.data.schema import Schema
from nidt.losses import Loss, Squared

# Called with a stage's name and the share of it that is done.
Progress = Callable[[str, float], None]


@dataclass(frozen=True)
class Settings:
    loss: Loss = field(default_factory=Squared)
    max_leaves: int | None = 8
    max_depth: int | None = None
    max_terms: int | None = 6  # 0 gives constant leaves
    min_samples_split: float = 2
    min_samples_leaf: float | None = None
    lookahead: int = 0
    max_bins: int | None = None
    max_correction: float | None = None
    constraints: tuple[Constraint, ...] = ()
    guard: bool = True
    published: bool = False
    alpha: float = 1.0
    l1_ratio: float = 0.0
    network: Any = None
    validation_fraction: float | None = None
    seed: int = 0
    threads: int = 1
    device: str = "cpu"
    memory: Any = None

    @property
    def is_cart(self) -> bool:
        return self.max_terms == 0 and self.network is None and self.loss.is_quadratic

    @property
    def is_tuned(self) -> bool:
        """Whether validation rows choose the shrinkage and the pruning."""
        return not (self.published or self.is_cart)


@dataclass(frozen=True)
class Data:
    """Encoded rows. The last `n_supplied` are the user's own validation set, which nothing is fitted to."""

    schema: Schema
    values: np.ndarray  # (rows, columns)
    target: np.ndarray  # (rows, outputs)
    weight: np.ndarray  # counts of rows, times any exposure over the mean exposure
    target_name: str
    row_numbers: Any  # in the user's table, for error messages
    repeats: np.ndarray  # the sample weights if they are whole numbers, and otherwise ones
    exposure_per_weight: float | None = None  # if the weights may be exposures, what restores their unit
    groups: np.ndarray | None = None  # the user's, which stay on one side of a split
    family: np.ndarray | None = None  # likewise, where the user gave none
    shows_noise: bool = True  # False if rows are pieces of sums or means, whose errors size no interval
    n_supplied: int = 0
    embedder: Any = None
    class_factor: np.ndarray | None = None  # class weights, which act on the loss but count no rows

    @cached_property
    def loss_weight(self) -> np.ndarray:
        return self.weight if self.class_factor is None else self.weight * self.class_factor

    @property
    def sides(self) -> np.ndarray | None:
        """A number for each training row, equal among those that no split may part."""
        return self.family if self.groups is None else self.groups

    def take(self, rows: np.ndarray) -> "Data":
        """`rows` ends with any supplied ones."""

        def chosen(array: Any) -> Any:
            return None if array is None else np.asarray(array)[rows]

        unchanged = np.array_equal(rows, np.arange(len(self.values)))
        return replace(
            self,
            values=self.values if unchanged else np.asfortranarray(self.values[rows]),
            target=self.target[rows],
            weight=self.weight[rows],
            row_numbers=chosen(self.row_numbers),
            repeats=self.repeats[rows],
            groups=chosen(self.groups),
            family=None,
            class_factor=chosen(self.class_factor),
        )

    @property
    def fit_rows(self) -> slice:
        return slice(0, len(self.values) - self.n_supplied)
