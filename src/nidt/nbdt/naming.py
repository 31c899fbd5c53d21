"""Names for the inner nodes of a hierarchy: from WordNet where it has a telling one, else from members."""

import operator
import re
from collections import Counter
from collections.abc import Sequence

from nidt.nbdt import wordnet
from nidt.nbdt.hierarchy import Hierarchy
from nidt.nbdt.wordnet import Concept

MOSTLY, ANY_CLASS = "mostly ", "any class"
# The shares of a node's classes that a concept may cover. A partial one wins if it is a third narrower, so
# a stray among a hundred dogs gives "mostly dog", not "mammal".
SHARES = (1.0, 0.9, 0.75)
PARTIAL_PENALTY = 1.5
# A concept near WordNet's top that spans many of the classes ("device") suits only a large part of them.
NEAR_TOP, MANY, LARGE_PART = 6, 0.1, 0.25
SPARE = 3  # examples kept for a branch, in case its sibling's has the same name


def name_nodes(
    hierarchy: Hierarchy, ids: Sequence[str | None] | None = None, *, overwrite: bool = False
) -> Hierarchy:
    """Name every inner node, from WordNet where possible. Names that exist stay, unless `overwrite`."""
    if overwrite:
        hierarchy = hierarchy.with_names(dict.fromkeys(top_down(hierarchy)))
    hierarchy = hierarchy.with_names(wordnet_names(hierarchy, ids))
    names = node_names(hierarchy)
    return hierarchy.with_names({node: names[node] for node in top_down(hierarchy)})


def node_names(hierarchy: Hierarchy) -> tuple[str, ...]:
    """A name for every node: its own, or else one made from a member of each of its two largest branches."""
    classes, given = hierarchy.classes, hierarchy.names
    sizes = [len(hierarchy.members(node)) for node in range(len(given))]
    short = [name.split(",")[0] for name in classes]  # "tench, Tinca tinca"
    times = Counter(short)
    names = [
        brief if brief and times[brief] == 1 else name for brief, name in zip(short, classes, strict=True)
    ]
    names = [
        brief if renamed in (None, name) else str(renamed)
        for brief, name, renamed in zip(names, classes, given, strict=False)
    ]
    names += [name or "" for name in given[len(classes) :]]

    def word(node: int) -> str:
        return names[node].removeprefix(MOSTLY)

    # What can stand for a branch: the class at the end of its largest branches, or its largest named groups.
    typical_class = {leaf: [leaf] for leaf in range(len(classes))}
    groups = dict(typical_class)
    for node in reversed(top_down(hierarchy)):
        branches = sorted(hierarchy.children[node], key=lambda child: -sizes[child])
        typical_class[node] = typical_class[branches[0]]
        below = sorted(
            (each for branch in branches for each in groups[branch]), key=lambda each: -sizes[each]
        )
        groups[node] = [node] if given[node] else below[:SPARE]

    def describe(node: int, of_groups: bool) -> str:
        examples: list[int] = []
        for child in sorted(hierarchy.children[node], key=lambda child: -sizes[child])[:2]:
            options = (groups if of_groups else typical_class)[child]
            fresh = [each for each in options if word(each) not in map(word, examples)]
            examples += fresh[:1] or typical_class[child]
        words = [word(each) for each in examples]
        rest = sizes[node] - sum(sizes[each] for each in examples)
        return f"{', '.join(words)} and {rest:,} more" if rest else " or ".join(words)

    names[hierarchy.root] = names[hierarchy.root] or ANY_CLASS
    for parent in top_down(hierarchy):
        for node in hierarchy.children[parent]:
            if not names[node]:
                name = describe(node, of_groups=True)
                taken = {names[other] for other in (parent, *hierarchy.children[parent])}
                names[node] = describe(node, of_groups=False) if name in taken else name
    return tuple(names)


def as_answer(name: str) -> str:
    """A group's name as an answer to "What is this?". Names made from members are lists, not kinds."""
    if re.search(r" and [\d,]+ more$", name):
        return f"one of {name}"
    if name == ANY_CLASS or " or " in name:
        return name
    if name.startswith(MOSTLY):
        return f"some kind of {name.removeprefix(MOSTLY)}, or similar"
    return f"some kind of {name}"


def wordnet_names(hierarchy: Hierarchy, ids: Sequence[str | None] | None = None) -> list[str | None]:
    """The hierarchy's names, with WordNet's added wherever one sets a node apart from its relatives."""
    of_class, names = wordnet.concepts(hierarchy, ids), list(hierarchy.names)
    sizes = [len(hierarchy.members(node)) for node in range(len(names))]
    counts = [
        Counter(concept for leaf in hierarchy.members(node) for concept in of_class[leaf])
        for node in range(len(names))
    ]
    overall = counts[hierarchy.root]
    breadth: dict[int, int] = {}  # how many classes each chosen concept spans; no child's is broader

    def lowest(node: int, share: float) -> Concept | None:
        shared = [concept for concept, count in counts[node].items() if count >= share * sizes[node]]
        return max(shared, key=lambda concept: (-overall[concept], concept), default=None)

    def is_telling(concept: Concept, node: int, share: float) -> bool:
        is_broad = concept.depth <= NEAR_TOP and overall[concept] > MANY * len(of_class)
        if is_broad and counts[node][concept] < LARGE_PART * overall[concept]:
            return False
        if node == hierarchy.root:
            return True
        siblings = [other for other in hierarchy.children[hierarchy.parent[node]] if other != node]
        return all(counts[other][concept] < share * sizes[other] for other in siblings)

    for node in top_down(hierarchy):
        if names[node]:
            continue
        siblings = () if node == hierarchy.root else hierarchy.children[hierarchy.parent[node]]
        taken = {names[other] for other in (*hierarchy.path(node), *siblings, *hierarchy.children[node])}
        above = [breadth[other] for other in hierarchy.path(node) if other in breadth]
        options = []
        for share in SHARES:
            if (concept := lowest(node, share)) is None or not is_telling(concept, node, share):
                continue
            is_partial = counts[node][concept] < sizes[node]
            name = MOSTLY + concept.word if is_partial else concept.word
            if not {name, concept.word} & taken and overall[concept] <= min(above, default=len(of_class)):
                cost = overall[concept] * PARTIAL_PENALTY if is_partial else overall[concept]
                options.append((cost, is_partial, name, overall[concept]))
        if options:
            *_, names[node], breadth[node] = min(options)
    return names


def top_down(hierarchy: Hierarchy) -> range:
    """The inner nodes, each after its parent."""
    return range(hierarchy.root, len(hierarchy.classes) - 1, -1)


def find_node(hierarchy: Hierarchy, node: int | str) -> int:
    """The inner node with this number or name. Of several with one name, the last in number."""
    names = node_names(hierarchy)
    wanted = node if isinstance(node, str) else operator.index(node)
    for each in top_down(hierarchy):
        if wanted in (each, names[each]):
            return each
    raise ValueError(
        f"No inner node is {node!r}. Give a name that a plot or an explanation shows, "
        f"or a number from {len(hierarchy.classes)} to {len(names) - 1}."
    )
