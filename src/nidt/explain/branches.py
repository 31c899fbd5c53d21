"""The conditions that lead to a leaf, in words."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from nidt.data.schema import Column
from nidt.model.fitted import Model
from nidt.model.tree import MISSING_APART
from nidt.wording import cell, level, level_names, printable


class _Wording(NamedTuple):
    start: str
    options: list[str]
    negated: bool = False


@dataclass(frozen=True)
class Branch:
    """The values of one column that pass: a range `low < x <= high` or a set of codes, and maybe missing."""

    column: Column
    low: float = -np.inf
    high: float = np.inf
    codes: frozenset[int] | None = None  # len(column.levels) stands for any other value
    missing: bool = True
    had_missing: bool = True  # if not, the text leaves missing values to the notes
    stand_in: int | None = None  # the level that unseen values follow, if the text leaves them to the notes

    def __and__(self, other: "Branch") -> "Branch":
        codes = None if self.codes is None or other.codes is None else self.codes & other.codes
        low, high = max(self.low, other.low), min(self.high, other.high)
        return replace(self, low=low, high=high, codes=codes, missing=self.missing and other.missing)

    def text(self, *, most_levels: int | None = None) -> str:
        start, options, negated = self._wording(most_levels)
        *first, last = options
        if not negated:
            return f"{start}{', '.join(first)} or {last}" if first else start + last
        # Several exceptions take "neither", because "not A or B" can be read as "B, or not A".
        return f"{start}neither {', '.join(first)} nor {last}" if first else f"{start}not {last}"

    @property
    def has_alternatives(self) -> bool:
        """Whether the text needs brackets beside an "and"."""
        return len(self._wording(None).options) > 1

    @property
    def mentions_other(self) -> bool:
        """Whether the text has "other", for unseen values, beside one of a column's two levels."""
        return self._is_one_of_two and 2 in (self.codes or ()) and self.stand_in is None

    @property
    def _is_one_of_two(self) -> bool:
        return self.codes is not None and len(self.column.levels) == 2 and len(self.codes - {2}) == 1

    def _wording(self, most_levels: int | None) -> _Wording:
        name = printable(self.column.name)
        or_missing = ["missing"] if self.missing and self.had_missing else []
        if self.codes is None:
            return self._range_wording(name, or_missing)
        levels = level_names(self.column)
        if self._is_one_of_two:  # "is yes" reads better than "is not no"
            or_other = ["other"] if self.mentions_other else []
            return _Wording(f"{name} is ", [level(levels[min(self.codes)]), *or_other, *or_missing])
        negated = len(levels) in self.codes  # only a list of exceptions can include unseen values
        listed = sorted(label for code, label in enumerate(levels) if (code in self.codes) != negated)
        options = [level(label) for label in listed]
        if most_levels is not None and len(options) > most_levels:
            options[most_levels - 1 :] = [f"{len(options) - most_levels + 1} others"]
        if self.had_missing and self.missing != negated:
            options.append("missing")
        if not options:
            return _Wording(f"{name} is ", ["anything" if negated else "other"])
        return _Wording(f"{name} is ", options, negated)

    def _range_wording(self, name: str, or_missing: list[str]) -> _Wording:
        if self.low >= min(self.high, MISSING_APART) or self.high <= -MISSING_APART:
            return _Wording(f"{name} is ", ["missing"])
        low, high = (
            cell(self.column, end) if abs(end) < MISSING_APART else None for end in (self.low, self.high)
        )
        if low and high:
            return _Wording("", [f"{low} < {name} <= {high}", *or_missing])
        if low or high:
            return _Wording("", [f"{name} > {low}" if low else f"{name} <= {high}", *or_missing])
        return _Wording(f"{name} is ", ["missing"], negated=True)


def branches(model: Model, node: int) -> tuple[Branch, Branch]:
    """The conditions for going left and right at an inner node."""
    tree = model.tree
    column, had_missing = (
        model.schema.columns[tree.column[node]],
        bool(model.columns.had_missing[tree.column[node]]),
    )
    left = Branch(column, missing=bool(tree.missing_left[node]), had_missing=had_missing)
    right = replace(left, missing=not left.missing)
    if column.kind != "category":
        return replace(left, high=float(tree.threshold[node])), replace(
            right, low=float(tree.threshold[node])
        )
    goes_left = tree.level_left[tree.level_start[node] :][: len(column.levels) + 1]
    left_codes, right_codes = (frozenset(np.flatnonzero(side).tolist()) for side in (goes_left, ~goes_left))
    stand_in = _stand_in(model, int(tree.column[node]))
    return (
        replace(left, codes=left_codes, stand_in=stand_in),
        replace(right, codes=right_codes, stand_in=stand_in),
    )


def _stand_in(model: Model, j: int) -> int | None:
    """Of a column's two levels, the one that unseen values follow at every split, if there is one."""
    if len(model.schema.columns[j].levels) != 2:
        return None
    tree = model.tree
    sides = tree.level_left[tree.level_start[(tree.column == j) & ~tree.is_leaf][:, None] + np.arange(3)]
    return next((code for code in range(2) if (sides[:, code] == sides[:, 2]).all()), None)


def paths(model: Model) -> list[tuple[Branch, ...]]:
    """Each leaf's conditions."""
    return list(itertools.compress(node_paths(model), model.tree.is_leaf))


def node_paths(model: Model) -> list[tuple[Branch, ...]]:
    """Each node's conditions, with those on the same column merged."""
    tree = model.tree
    paths: dict[int, dict[str, Branch]] = {0: {}}
    for node in np.flatnonzero(~tree.is_leaf).tolist():
        for child, condition in zip((tree.left[node], tree.right[node]), branches(model, node), strict=True):
            earlier = paths[node].get(condition.column.name)
            paths[int(child)] = paths[node] | {
                condition.column.name: earlier & condition if earlier else condition
            }
    return [tuple(paths[node].values()) for node in range(len(tree.left))]


def conditions_text(conditions: Sequence[Branch]) -> str:
    is_alone = len(conditions) == 1
    texts = (
        f"({each.text()})" if each.has_alternatives and not is_alone else each.text() for each in conditions
    )
    return " and ".join(texts) or "always"
