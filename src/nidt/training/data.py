"""The rows of a fit."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from nidt.data.schema import Schema
from nidt.model.fitted import Model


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
    copy_group: np.ndarray | None = None  # likewise, where the user gave none
    shows_noise: bool = True  # False if rows are pieces of sums or means, whose errors size no interval
    n_supplied: int = 0
    embedder: Any = None
    class_factor: np.ndarray | None = None  # class weights, which act on the loss but count no rows

    @cached_property
    def loss_weight(self) -> np.ndarray:
        return self.weight if self.class_factor is None else self.weight * self.class_factor

    @property
    def given_weight(self) -> np.ndarray:
        """The sample weights times any exposure, in the user's own unit."""
        return self.weight * (self.exposure_per_weight or 1.0)

    @property
    def split_groups(self) -> np.ndarray | None:
        """A number for each training row, equal among those that no split may part."""
        return self.copy_group if self.groups is None else self.groups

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
            copy_group=None,
            class_factor=chosen(self.class_factor),
        )

    @property
    def fit_rows(self) -> slice:
        """All rows but the supplied ones."""
        return slice(0, len(self.values) - self.n_supplied)


# Adds up what a function gives for each partition of a table, whose rows are encoded as a model reads them.
OverAllRows = Callable[[Model, Callable[[Data], Any]], Any]
