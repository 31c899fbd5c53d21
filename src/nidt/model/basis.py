"""A list of terms, standardised: the columns of a design matrix."""

import itertools
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np

from nidt.data.schema import Schema
from nidt.model.arrays import Array, Fitted, namespace, require, require_array
from nidt.model.terms import Evaluator, Term


class Basis(Fitted, frozen=True):
    """Each term gives `(value - center) / scale`. Neighbours of one kind are evaluated together."""

    terms: tuple[Term, ...]
    center: np.ndarray
    scale: np.ndarray

    def _check(self) -> None:
        require_array("basis.center", self.center, "f", len(self))
        require_array("basis.scale", self.scale, "f", len(self))
        require((self.scale > 0).all(), "basis has an empty range")

    @classmethod
    def of(cls, entries: Iterable[tuple[Term, float, float]]) -> "Basis":
        """From each term with its center and scale."""
        terms, center, scale = list(zip(*entries, strict=True)) or ((), (), ())
        return cls(tuple(terms), np.array(center, float), np.array(scale, float))

    @classmethod
    def unscaled(cls, terms: Iterable[Term]) -> "Basis":
        return cls.of((term, 0.0, 1.0) for term in terms)

    def check_against(self, schema: Schema) -> None:
        for term in self.terms:
            require(
                all(0 <= j < len(schema.columns) for j in term.columns), "a term's column is out of range"
            )
            term.check(schema)

    def __len__(self) -> int:
        return len(self.terms)

    def __add__(self, other: "Basis") -> "Basis":
        return Basis(
            self.terms + other.terms, np.r_[self.center, other.center], np.r_[self.scale, other.scale]
        )

    def select(self, chosen: np.ndarray) -> "Basis":
        """By positions or by a mask."""
        positions = np.arange(len(self))[chosen]
        return Basis(tuple(self.terms[at] for at in positions), self.center[positions], self.scale[positions])

    def expand(self, values: Array) -> Array:
        """Shape (rows, terms)."""
        xp = namespace(values)
        blocks = [evaluate(values) for evaluate in self._evaluators] or [values[:, :0]]
        raw = blocks[0] if len(blocks) == 1 else xp.concat(blocks, axis=1)
        return (raw - xp.asarray(self.center)) / xp.asarray(self.scale)

    def columns_that_matter(self) -> set[int]:
        """The columns whose values can move a term. Whether a value is missing does not count."""
        return {j for term in self.terms for j in term.columns if term.direction(j) != 0}

    def directions(self, column: int) -> np.ndarray:
        """How each term moves as the column rises: 1, -1, 0, or NaN where that is unknown."""
        return np.array(
            [term.direction(column) if column in term.columns else 0 for term in self.terms], float
        )

    @cached_property
    def _evaluators(self) -> list[Evaluator]:
        runs: Iterable[tuple[Any, Iterable[Term]]] = itertools.groupby(self.terms, type)
        return [kind.evaluator(list(terms)) for kind, terms in runs]
