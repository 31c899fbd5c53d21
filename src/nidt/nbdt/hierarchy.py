"""The tree of classes: induced from weights or given as a taxonomy, and kept as JSON."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.cluster.hierarchy import linkage

from nidt.files import atomic_path


class _Stored(msgspec.Struct, forbid_unknown_fields=True):
    format: Literal["nidt-hierarchy-1"]
    classes: tuple[str, ...]
    children: tuple[tuple[int, ...], ...]
    names: tuple[str | None, ...]


@dataclass(frozen=True, repr=False)
class Hierarchy:
    """An immutable tree whose leaves are classes.

    Nodes 0 to K-1 are the leaves, in class order. Every inner node comes after its children, so the root is
    last. `children`, `names` and `parent` have one entry for each node; the root's parent is -1. A leaf is
    named after its class unless `names` says otherwise, and an inner node without a name has None.
    """

    classes: tuple[str, ...]
    children: tuple[tuple[int, ...], ...]
    names: tuple[str | None, ...]
    parent: NDArray[np.int64] = field(init=False, compare=False)

    def __post_init__(self) -> None:
        count, nodes = len(self.classes), len(self.children)
        if count < 2:
            raise ValueError(f"A hierarchy needs at least two classes, not {count}.")
        if nodes <= count:
            raise ValueError(f"{count} classes need more than {count} nodes, but there are {nodes}.")
        if len(self.names) != nodes:
            raise ValueError(f"Give one name (or None) for each of the {nodes} nodes, not {len(self.names)}.")
        parent = np.full(nodes, -1, dtype=np.int64)
        for node, children in enumerate(self.children):
            if bool(children) != (node >= count):
                raise ValueError(f"Node {node}: the first {count} nodes, and only they, must be leaves.")
            for child in children:
                if not 0 <= child < node:
                    raise ValueError(f"Node {node} must come after its child {child}.")
                if parent[child] >= 0:
                    raise ValueError(f"Node {child} is a child of both node {parent[child]} and node {node}.")
                parent[child] = node
        if (parent[:-1] < 0).any():
            raise ValueError(f"Node {parent.argmin()} has no parent.")
        parent.flags.writeable = False
        object.__setattr__(self, "parent", parent)

    def __repr__(self) -> str:
        return f"Hierarchy({len(self.classes)} classes, {len(self.children) - len(self.classes)} inner nodes)"

    @property
    def root(self) -> int:
        return len(self.children) - 1

    def members(self, node: int) -> tuple[int, ...]:
        """Return the classes under `node`, from left to right."""
        leaves, waiting = [], [int(node)]
        while waiting:
            node = waiting.pop()
            if self.children[node]:
                waiting.extend(reversed(self.children[node]))
            else:
                leaves.append(node)
        return tuple(leaves)

    def path(self, node: int) -> tuple[int, ...]:
        """Return the nodes from the root down to `node`, both included."""
        upward = [int(node)]
        while upward[-1] != self.root:
            upward.append(int(self.parent[upward[-1]]))
        return tuple(reversed(upward))

    def with_names(self, names: Sequence[str | None] | Mapping[int, str | None]) -> "Hierarchy":
        """Return a renamed copy, given a name for every node or a mapping from some nodes to their names."""
        if isinstance(names, Mapping):
            if unknown := [node for node in names if node not in range(len(self.names))]:
                raise ValueError(f"There is no node {unknown[0]!r}: nodes run from 0 to {self.root}.")
            names = [names.get(node, name) for node, name in enumerate(self.names)]
        return replace(self, names=tuple(None if name is None else str(name) for name in names))

    @classmethod
    def induce(cls, weight: ArrayLike, classes: Sequence[str]) -> "Hierarchy":
        """Cluster the directions of a last layer's rows into a binary tree, by Ward's linkage."""
        rows, labels = np.asarray(weight, dtype=np.float64), tuple(map(str, classes))
        if rows.ndim != 2 or len(rows) != len(labels) or len(labels) < 2:
            raise ValueError(
                f"weight needs one row for each of two or more classes, but has shape {rows.shape} "
                f"for {len(labels)} classes."
            )
        lengths = np.linalg.norm(rows, axis=1)
        if (unusable := ~np.isfinite(lengths) | (lengths == 0)).any():
            raise ValueError(
                f"The weights of class {labels[unusable.argmax()]!r} are all zero or not finite. "
                "Train the classifier first, or give a hierarchy."
            )
        merges = linkage(rows / lengths[:, None], method="ward")[:, :2].astype(int).tolist()
        return cls(labels, ((),) * len(labels) + tuple(map(tuple, merges)), labels + (None,) * len(merges))

    @classmethod
    def from_taxonomy(
        cls, taxonomy: Mapping[str, Any] | Sequence[Any], classes: Sequence[str]
    ) -> "Hierarchy":
        """Build a tree from nested groups, such as `{"animal": ["cat", "dog"], "vehicle": ["car", "bus"]}`.

        A dict's keys name groups, and a list inside a list is a group without a name. Each class appears
        once, by name or, where two classes share a name, by index.
        """
        labels = tuple(map(str, classes))
        index = {label: leaf for leaf, label in enumerate(labels)}
        shared = {label for label, uses in Counter(labels).items() if uses > 1}
        children: list[tuple[int, ...]] = [()] * len(labels)
        names: list[str | None] = list(labels)

        def group(nodes: list[int], name: str | None) -> int:
            if not nodes:
                raise ValueError(f"The taxonomy has an empty group{f', {name!r}' if name else ''}.")
            children.append(tuple(nodes))
            names.append(name)
            return len(children) - 1

        def leaf(item: Any) -> int:
            if isinstance(item, int | np.integer) and 0 <= item < len(labels):
                return int(item)
            if not isinstance(item, str) or item not in index:
                raise ValueError(f"The taxonomy holds {item!r}, which is not one of the classes.")
            if item in shared:
                raise ValueError(f"Several classes are called {item!r}: give their indices in the taxonomy.")
            return index[item]

        def nodes_of(content: Any) -> list[int]:
            if isinstance(content, Mapping):
                return [group(nodes_of(inner), str(name)) for name, inner in content.items()]
            if not isinstance(content, list | tuple):
                return [leaf(content)]
            nodes = []
            for item in content:
                nodes += [group(nodes_of(item), None)] if isinstance(item, list | tuple) else nodes_of(item)
            return nodes

        top = nodes_of(taxonomy)
        if len(top) != 1 or top[0] < len(labels):
            group(top, None)
        uses = Counter(child for nodes in children for child in nodes)
        for node, label in enumerate(labels):
            if uses[node] != 1:
                raise ValueError(f"Class {label!r} must appear once in the taxonomy, not {uses[node]} times.")
        return cls(labels, tuple(children), tuple(names))

    def to_json(self) -> bytes:
        return msgspec.json.encode(_Stored("nidt-hierarchy-1", self.classes, self.children, self.names))

    @classmethod
    def from_json(cls, text: bytes | str) -> "Hierarchy":
        stored = msgspec.json.decode(text, type=_Stored)
        return cls(stored.classes, stored.children, stored.names)

    def save(self, path: str | os.PathLike[str]) -> None:
        with atomic_path(path) as temporary:
            temporary.write_bytes(self.to_json() + b"\n")

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Hierarchy":
        try:
            return cls.from_json(Path(path).expanduser().read_bytes())
        except (msgspec.DecodeError, ValueError) as error:
            raise ValueError(f"{path} is not a valid hierarchy: {error}") from error
