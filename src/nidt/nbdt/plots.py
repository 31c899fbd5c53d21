"""Pictures of a hierarchy and of one path. Folding branches keeps them to a page at any number of classes."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from matplotlib.figure import Figure

from nidt.draw import Card, Node, draw_tree
from nidt.nbdt.hierarchy import Hierarchy
from nidt.nbdt.naming import find_node, node_names
from nidt.wording import percent, printable

EXAMPLES = 3  # classes named in a folded branch
RIVALS = 3  # branches drawn beside the one taken


def plot_hierarchy(hierarchy: Hierarchy, node: int | str | None = None, *, max_branches: int = 16) -> Figure:
    """Draw the hierarchy below `node`, opening the largest branches until about `max_branches` show."""
    if max_branches < 2:
        raise ValueError(f"max_branches must be at least 2, not {max_branches!r}.")
    top = hierarchy.root if node is None else find_node(hierarchy, node)
    names, children = [printable(name) for name in node_names(hierarchy)], hierarchy.children

    def size(node: int) -> int:
        return len(hierarchy.members(node))

    opened, ends = {top}, sorted(children[top], key=size, reverse=True)[:max_branches]
    shown = set(ends)
    while room := [end for end in ends if 0 < len(children[end]) <= max_branches - len(ends) + 1]:
        largest = max(room, key=size)
        opened.add(largest)
        ends.remove(largest)
        ends += children[largest]
        shown.update(children[largest])

    def subtree(node: int) -> Node:
        if node in opened:
            drawn = [subtree(child) for child in children[node] if child in shown]
            if hidden := len(children[node]) - len(drawn):
                drawn.append(Node(f"{hidden:,} smaller branches"))
            return Node(names[node], drawn)
        if not children[node]:
            return Node(names[node])
        members = hierarchy.members(node)
        examples = [names[leaf] for leaf in members[:: -(-len(members) // EXAMPLES)]]
        listed = ", ".join(examples)
        if len(examples) < len(members):
            listed += ", \N{HORIZONTAL ELLIPSIS}"
        return Node(names[node], card=Card(f"{len(members):,} classes", f"node {node}", [listed]))

    is_folded = any(children[end] for end in ends)
    notes = ["Each card is a folded branch. Plot its node to open it."] if is_folded else []
    return draw_tree(subtree(top), title=f"Hierarchy of {size(top):,} classes", notes=notes)


def plot_path(
    hierarchy: Hierarchy,
    names: Sequence[str],
    probabilities: np.ndarray,
    leaf: int,
    *,
    title: str,
    notes: Sequence[str],
) -> Figure:
    """Draw the path to `leaf`, with the likeliest branches that it passed by at each step."""

    def label(node: int) -> str:
        name = printable(names[node])
        return name if node == hierarchy.root else f"{name}: {percent(probabilities[node])}"

    drawn = Node(label(leaf), highlighted=True)
    for taken, parent in pairwise(reversed(hierarchy.path(leaf))):
        others = [child for child in hierarchy.children[parent] if child != taken]
        others.sort(key=lambda other: -probabilities[other])
        rivals = [Node(label(other)) for other in others[:RIVALS]]
        if rest := others[RIVALS:]:
            rivals.append(Node(f"{len(rest):,} more: {percent(probabilities[rest].sum())}"))
        drawn = Node(label(parent), [*rivals, drawn], highlighted=True)

    legend = "A percentage is the probability of a branch, given its parent."
    return draw_tree(drawn, title=title, notes=[legend, *notes])
