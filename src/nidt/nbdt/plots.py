"""Pictures of a hierarchy and of one path. Folding branches keeps them to a page at any number of classes."""

from matplotlib.figure import Figure

from nidt.draw import Card, Node, draw_tree
from nidt.nbdt.explanation import NOTABLE, Explanation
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
            hidden = len(children[node]) - len(drawn)
            return Node(names[node], drawn + [Node(f"{hidden:,} smaller branches")] * bool(hidden))
        if not children[node]:
            return Node(names[node])
        members = hierarchy.members(node)
        spread = [names[leaf] for leaf in members[:: -(-len(members) // EXAMPLES)]]
        listed = ", ".join(spread) + ", \N{HORIZONTAL ELLIPSIS}" * (len(spread) < len(members))
        return Node(names[node], card=Card(f"{len(members):,} classes", f"node {node}", [listed]))

    is_folded = any(children[end] for end in ends)
    notes = ["Each card is a folded branch. Plot its node to open it."] if is_folded else []
    return draw_tree(subtree(top), title=f"Hierarchy of {size(top):,} classes", notes=notes)


def plot_path(explanation: Explanation) -> Figure:
    """Draw one sample's path, with the likeliest branches that it passed by at each step."""
    hierarchy, probabilities = explanation.hierarchy, explanation.probabilities

    def label(node: int) -> str:
        name = printable(explanation.names[node])
        return name if node == hierarchy.root else f"{name}: {percent(probabilities[node])}"

    drawn = Node(label(explanation.leaf), highlighted=True)
    for step in reversed(explanation.steps):
        others = [child for child in hierarchy.children[step.parent] if child != step.node]
        others.sort(key=lambda other: -probabilities[other])
        rivals = [Node(label(other)) for other in others[:RIVALS]]
        if rest := others[RIVALS:]:
            rivals.append(Node(f"{len(rest):,} more: {percent(probabilities[rest].sum())}"))
        drawn = Node(label(step.parent), [*rivals, drawn], highlighted=True)

    doubtful = explanation.most_ambiguous
    notes = ["A percentage is the probability of a branch, given its parent."]
    if doubtful.ambiguity >= NOTABLE:
        notes.append(printable(f'Least sure: "{doubtful.name}" over "{doubtful.runner_up}".'))
    return draw_tree(drawn, title=f"Path to {explanation.prediction}", notes=notes)
