"""A page while it is fitted: a sum of terms in standardised units, each of which serves one node's rows.

Every term is linear in its `coefficients`. A composite's weights and knots are fitted too, until it is set.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nidt.training.nodes import Split
from nidt.training.page.inputs import Inputs

SHORTEST_SEGMENT = 0.004  # of a composite, whose weights have length one
ENTRIES_IN_A_LINE, BANDS_IN_A_LINE = 6, 4
BASE = "base"  # its key among the terms


@dataclass(frozen=True, eq=False)
class Place:
    """A node of the tree."""

    parent: "Place | None" = None
    split: Split | None = None  # the parent's
    is_left: bool = False

    def holds(self, values: np.ndarray) -> np.ndarray:
        if self.parent is None or self.split is None:
            return np.ones(len(values), bool)
        return self.parent.holds(values) & (
            self.split.goes_left(values[:, self.split.column]) == self.is_left
        )

    @cached_property
    def path(self) -> "tuple[Place, ...]":
        """The nodes below the root, down to this one."""
        return () if self.parent is None else (*self.parent.path, self)


ROOT = Place()


@dataclass(frozen=True, eq=False)
class _Term:
    place: Place
    coefficients: np.ndarray  # (features, outputs)

    @property
    def parameters(self) -> np.ndarray:
        """The coefficients, and then whatever else is fitted."""
        return self.coefficients


@dataclass(frozen=True, eq=False)
class Offset(_Term):
    """A constant: the base at the root, or with a `sibling`, what the right side of a split adds."""

    sibling: Place | None = None

    @property
    def n_numbers(self) -> int:
        return 1 if self.sibling is None else 2

    def features(self, inputs: Inputs) -> np.ndarray:
        return np.ones((1, len(inputs)), inputs.dtype)


@dataclass(frozen=True, eq=False)
class Groups(_Term):
    """An amount for each group of a factor's codes. Group 0 has none."""

    factor: int
    group: np.ndarray  # of each code

    @property
    def n_numbers(self) -> int:
        return len(self.coefficients)

    @property
    def amounts(self) -> np.ndarray:
        return np.vstack([np.zeros(self.coefficients.shape[1]), self.coefficients])

    def features(self, inputs: Inputs) -> np.ndarray:
        return self.group[inputs.codes_of(self.factor)] == np.arange(1, 1 + len(self.coefficients))[:, None]

    def regrouped(self, group: np.ndarray, amounts: np.ndarray) -> "Groups":
        """Groups that have no code left are dropped."""
        used, group = np.unique(np.append(group, 0), return_inverse=True)
        return replace(self, coefficients=amounts[used[1:]], group=group[:-1])

    def with_group(self, is_member: np.ndarray) -> "Groups":
        amounts = np.vstack([self.amounts, self.amounts[self.group[is_member][0]]])
        return self.regrouped(np.where(is_member, len(amounts) - 1, self.group), amounts)


class Printed(NamedTuple):
    """A line's weights and knots in the columns' own units."""

    weights: np.ndarray
    knots: np.ndarray


@dataclass(frozen=True, eq=False)
class Ramps(_Term):
    """A line through knots, as the rise of each segment. It is zero up to the first knot."""

    axes: tuple[int, ...]
    weights: np.ndarray
    knots: np.ndarray
    ends: tuple[float, float] = (-np.inf, np.inf)  # a column's range; a knot there is no fitted number
    sign: int = 0  # that every rise must have
    printed: Printed | None = None  # once the weights and knots are set

    @property
    def is_composite(self) -> bool:
        return len(self.axes) > 1

    @cached_property
    def parameters(self) -> np.ndarray:
        if self.is_composite and self.printed is None:
            return np.concatenate([self.coefficients[:, 0], self.weights, self.knots])[:, None]
        return self.coefficients

    @cached_property
    def n_numbers(self) -> int:
        """The weights but one, whose scale is free, the knots and the rises."""
        n_at_ends = int(self.knots[0] <= self.ends[0]) + int(self.knots[-1] >= self.ends[1])
        return len(self.axes) - 1 + len(self.knots) - n_at_ends + len(self.knots) - 1

    @property
    def heights(self) -> np.ndarray:
        return _heights(self.coefficients)

    def position(self, inputs: Inputs) -> np.ndarray:
        if not self.is_composite:
            return inputs.number(self.axes[0])
        return self.weights.astype(inputs.dtype) @ np.array([inputs.number(axis) for axis in self.axes])

    def features(self, inputs: Inputs) -> np.ndarray:
        return ramps(self.position(inputs), self.knots)

    def with_knots(self, knots: np.ndarray) -> "Ramps":
        """The same line, as nearly as these knots allow."""
        heights = np.column_stack([np.interp(knots, self.knots, each) for each in self.heights.T])
        rises = np.diff(heights, axis=0)
        return replace(self, knots=knots, coefficients=np.where(self.sign * rises < 0, 0.0, rises))


@dataclass(frozen=True, eq=False)
class Steps(_Term):
    """Bands of a number, as the rise at each edge. It is zero in the first band."""

    axis: int
    edges: np.ndarray  # positions among the axis's points
    sign: int = 0  # that every rise must have

    @property
    def n_numbers(self) -> int:
        return 2 * len(self.edges)

    @property
    def heights(self) -> np.ndarray:
        return _heights(self.coefficients)

    def features(self, inputs: Inputs) -> np.ndarray:
        return inputs.band(self.axis) >= self.edges[:, None]

    def with_edge(self, edge: int) -> "Steps":
        at = int(self.edges.searchsorted(edge))
        return replace(
            self, edges=np.insert(self.edges, at, edge), coefficients=np.insert(self.coefficients, at, 0, 0)
        )

    def without_edge(self, at: int) -> "Steps":
        return replace(
            self, edges=np.delete(self.edges, at), coefficients=np.delete(self.coefficients, at, 0)
        )


Term = Offset | Groups | Ramps | Steps


def _heights(rises: np.ndarray) -> np.ndarray:
    return np.vstack([np.zeros(rises.shape[1]), rises.cumsum(axis=0)])


def with_parameters(term: Term, parameters: np.ndarray) -> Term:
    size = len(term.coefficients)
    if len(parameters) == size:
        return replace(term, coefficients=parameters)
    assert isinstance(term, Ramps)
    weights, knots = parameters[size : -size - 1, 0], parameters[-size - 1 :, 0]
    length, apart = np.linalg.norm(weights) or 1.0, SHORTEST_SEGMENT * np.arange(len(knots))
    knots = np.sort(knots / length - apart) + apart
    return replace(term, coefficients=parameters[:size], weights=weights / length, knots=knots)


def ramps(position: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Each rises from 0 at one knot to 1 at the next. Shape (ramps, rows)."""
    result = position - knots[:-1, None].astype(position.dtype)
    result *= (1 / (knots[1:, None] - knots[:-1, None])).astype(position.dtype)
    return result.clip(0, 1, out=result)


class Size(NamedTuple):
    """What limits a page besides its numbers."""

    composites: float
    leaves: float
    leaf_curves: float  # the most that serve one leaf, without those that serve all rows
    lines: float  # that it takes in print, roughly

    def allows(self, size: "Size", before: "Size") -> bool:
        return all(own <= max(most, earlier) for own, most, earlier in zip(size, self, before, strict=True))


def _printed_lines(term: Term) -> float:
    """It goes by no name's length, so that renaming a column or a level cannot change a model."""
    if isinstance(term, Offset):
        return 1.5
    if isinstance(term, Groups):
        return 1 + int(np.count_nonzero(term.group)) / ENTRIES_IN_A_LINE
    if isinstance(term, Steps):
        return max((1 + len(term.edges)) / BANDS_IN_A_LINE, 1.0)
    if len(term.knots) == 2 and term.place is ROOT and not term.is_composite:
        return 0.5  # two share a line
    return max(len(term.knots) / ENTRIES_IN_A_LINE, 1.0)


@dataclass(frozen=True)
class Draft:
    """A term's key says what it is, such as the line of one column in one node. The base comes first."""

    terms: Mapping[Hashable, Term]

    @classmethod
    def constant(cls, base: np.ndarray) -> "Draft":
        return cls({BASE: Offset(ROOT, base[None])})

    @cached_property
    def n_numbers(self) -> int:
        return sum(term.n_numbers for term in self.terms.values())

    @cached_property
    def places(self) -> list[Place]:
        """The children of split s are at 2s + 1 and 2s + 2."""
        offsets = (term for term in self.terms.values() if isinstance(term, Offset))
        return [ROOT, *(place for each in offsets if each.sibling for place in (each.sibling, each.place))]

    @property
    def parents(self) -> list[int | None]:
        """Of each place, by position."""
        return [None if place.parent is None else self.places.index(place.parent) for place in self.places]

    @property
    def splits(self) -> list[Split | None]:
        """Of each place; None for a leaf."""
        by_parent = {place.parent: place.split for place in self.places}
        return [by_parent.get(place) for place in self.places]

    @cached_property
    def leaves(self) -> list[Place]:
        parents = {place.parent for place in self.places}
        return [place for place in self.places if place not in parents]

    @cached_property
    def composites(self) -> dict[Hashable, Ramps]:
        return {
            key: term for key, term in self.terms.items() if isinstance(term, Ramps) and term.is_composite
        }

    @cached_property
    def size(self) -> Size:
        n_inputs = len({axis for line in self.composites.values() for axis in line.axes})
        lines = n_inputs + sum(map(_printed_lines, self.terms.values()))
        return Size(len(self.composites), len(self.leaves), self.leaf_curves(ROOT), lines)

    def leaf_curves(self, place: Place) -> int:
        """The most curves below the root that serve any one leaf under a place."""
        served = [term.place for term in self.terms.values() if not isinstance(term, Offset)]
        leaves = (leaf for leaf in self.leaves if place is ROOT or place in leaf.path)
        return max(sum(map(served.count, leaf.path)) for leaf in leaves)

    @cached_property
    def slices(self) -> dict[Hashable, slice]:
        """Where each term lies among the `parameters`."""
        ends = np.cumsum([0, *(len(term.parameters) for term in self.terms.values())]).tolist()
        return {key: slice(ends[at], ends[at + 1]) for at, key in enumerate(self.terms)}

    @cached_property
    def parameters(self) -> np.ndarray:
        return np.vstack([term.parameters for term in self.terms.values()])

    def with_parameters(self, parameters: np.ndarray) -> "Draft":
        return Draft(
            {key: with_parameters(term, parameters[self.slices[key]]) for key, term in self.terms.items()}
        )

    def with_term(self, key: Hashable, term: Term) -> "Draft":
        return Draft({**self.terms, key: term})

    def features(self, inputs: Inputs) -> np.ndarray:
        """What each coefficient multiplies, shape (coefficients, rows)."""
        holds = {place: place.holds(inputs.values) for place in self.places}
        return np.vstack([term.features(inputs) * holds[term.place] for term in self.terms.values()])

    def scores(self, inputs: Inputs) -> np.ndarray:
        return self.features(inputs).T @ np.vstack([term.coefficients for term in self.terms.values()])
