"""Each sample's way down the hierarchy, and how sure each decision on it was."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, overload

import numpy as np
from scipy.special import entr

from nidt.nbdt.hierarchy import Hierarchy
from nidt.nbdt.naming import as_answer, find_node, node_names, top_down
from nidt.wording import percent, printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

NOTABLE = 0.25  # the least ambiguity worth pointing out: about 96% against 4%


@dataclass(frozen=True)
class Step:
    """One decision: at the node `parent`, the branch `node` was taken over `runner_up`."""

    parent: int
    node: int
    name: str
    runner_up: str | None
    probability: float  # of this branch, given its parent
    path_probability: float  # of getting this far
    entropy: float  # of the choice among the parent's branches, in bits
    ambiguity: float  # the entropy as a share of the most that it could be


@dataclass(frozen=True)
class Answer:
    """A class, or a group of classes, and the probability that the sample is in it."""

    node: int
    name: str
    classes: tuple[str, ...] = field(repr=False)
    probability: float

    def __str__(self) -> str:
        if len(self.classes) == 1:
            return f"{printable(self.name)} ({percent(self.probability)})"
        return (
            f"{printable(as_answer(self.name))} ({len(self.classes):,} classes, {percent(self.probability)})"
        )


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """One sample's path. The arrays hold a value for each node of the hierarchy."""

    hierarchy: Hierarchy
    names: tuple[str, ...]
    probabilities: np.ndarray  # given the parent
    path_probabilities: np.ndarray
    leaf: int

    @property
    def prediction(self) -> Answer:
        return self._answer(self.leaf)

    @cached_property
    def steps(self) -> tuple[Step, ...]:
        return tuple(self._step(node) for node in self.hierarchy.path(self.leaf)[1:])

    @property
    def most_ambiguous(self) -> Step:
        return max(self.steps, key=lambda step: step.ambiguity)

    def back_off(self, confidence: float = 0.9) -> Answer:
        """Follow the likeliest branches for as long as the path's probability is at least `confidence`."""
        if not 0 <= confidence <= 1:
            raise ValueError(f"confidence must be between 0 and 1, not {confidence!r}.")
        return self._answer(_descend(self.hierarchy, self.probabilities, confidence))

    def plot(self) -> "Figure":
        """Draw the path, with the branches that it passes by folded."""
        from nidt.nbdt.plots import plot_path

        doubtful, notes = self.most_ambiguous, []
        if doubtful.ambiguity >= NOTABLE:
            notes.append(printable(f'Least sure: "{doubtful.name}" over "{doubtful.runner_up}".'))
        title = f"Path to {self.prediction}"
        return plot_path(self.hierarchy, self.names, self.probabilities, self.leaf, title=title, notes=notes)

    def _answer(self, node: int) -> Answer:
        classes = tuple(self.hierarchy.classes[leaf] for leaf in self.hierarchy.members(node))
        return Answer(node, self.names[node], classes, float(self.path_probabilities[node]))

    def _step(self, node: int) -> Step:
        parent = int(self.hierarchy.parent[node])
        branches = list(self.hierarchy.children[parent])
        others = [branch for branch in branches if branch != node]
        entropy = float(_entropy(self.probabilities[branches]))
        return Step(
            parent=parent,
            node=node,
            name=self.names[node],
            runner_up=self.names[max(others, key=lambda other: self.probabilities[other])]
            if others
            else None,
            probability=float(self.probabilities[node]),
            path_probability=float(self.path_probabilities[node]),
            entropy=entropy,
            ambiguity=entropy / math.log2(len(branches)) if others else 0.0,
        )

    def __repr__(self) -> str:
        lines = [str(self.prediction), f"{'branch':>10}  {'path':>10}  bits"]
        doubtful = self.most_ambiguous
        for step in self.steps:
            note = (
                f"  <- least sure; else {step.runner_up}"
                if step is doubtful and step.ambiguity >= NOTABLE
                else ""
            )
            shares = f"{percent(step.probability):>10}  {percent(step.path_probability):>10}"
            lines.append(f"{shares}  {step.entropy:.2f}  {printable(step.name + note)}")
        return "\n".join(lines)


class Explanations(Sequence[Explanation]):
    """An `Explanation` for each sample, from (samples, nodes) log probabilities of nodes given parents."""

    def __init__(self, hierarchy: Hierarchy, log_probabilities: np.ndarray, *, hard: bool = False) -> None:
        logs = np.array(log_probabilities, dtype=np.float64)
        if (broken := np.flatnonzero(np.isnan(logs).any(axis=1))).size:
            raise ValueError(f"The classifier's output for sample {broken[0]} is not a number.")
        self.hierarchy, self._names = hierarchy, node_names(hierarchy)
        self._probabilities = np.exp(logs)
        for node in top_down(hierarchy):
            logs[:, list(hierarchy.children[node])] += logs[:, [node]]
        self._path_probabilities = np.exp(logs)
        if hard:
            self._leaves = [_descend(hierarchy, row) for row in self._probabilities]
        else:
            self._leaves = logs[:, : len(hierarchy.classes)].argmax(axis=1).tolist()

    def __len__(self) -> int:
        return len(self._leaves)

    @overload
    def __getitem__(self, index: int) -> Explanation: ...
    @overload
    def __getitem__(self, index: slice) -> list[Explanation]: ...
    def __getitem__(self, index: int | slice) -> Explanation | list[Explanation]:
        if isinstance(index, slice):
            return [self[each] for each in range(len(self))[index]]
        arrays = self._probabilities[index], self._path_probabilities[index]
        return Explanation(self.hierarchy, self._names, *arrays, self._leaves[index])

    def by_ambiguity(self, node: int | str | None = None) -> list[int]:
        """The samples' positions, most ambiguous first.

        A sample counts by the least sure decision on its path. With `node`, it counts by that node's entropy
        times the probability of reaching it, since a lorry is no borderline case between cat and dog.
        """
        if node is None:
            scores = np.array([each.most_ambiguous.ambiguity for each in self])
        else:
            node = find_node(self.hierarchy, node)
            branches = list(self.hierarchy.children[node])
            scores = _entropy(self._probabilities[:, branches]) * self._path_probabilities[:, node]
        return np.argsort(-scores, kind="stable").tolist()

    def __repr__(self) -> str:
        shown = [f"Sample {index}: {each!r}" for index, each in enumerate(self[:5])]
        rest = [f"and {len(self) - len(shown):,} more"] if len(self) > len(shown) else []
        return "\n\n".join(shown + rest)


def _entropy(probabilities: np.ndarray) -> np.ndarray:
    return entr(probabilities).sum(axis=-1) / math.log(2)


def _descend(hierarchy: Hierarchy, probabilities: np.ndarray, confidence: float = 0.0) -> int:
    node, reached = hierarchy.root, 1.0
    while hierarchy.children[node]:
        best = max(hierarchy.children[node], key=lambda child: probabilities[child])
        if (reached := reached * probabilities[best]) < confidence:
            break
        node = best
    return node
