"""Where the parts of a tree go, in points from its top left corner.

Every label has a row to itself, with a parent between the halves of its children. So a level costs
a small indent and not a label's width, and a deep tree still fits across a page:

       +- label --------- [card]
    root
       |     +- label --- [card]
       +- label
             +- label --- [card]
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from nidt.draw.text import Block, Style

PLAIN, HEADING = Style(8), Style(8, bold=True)
LABEL_WIDTH, CARD_WIDTH = 135.0, 330.0  # text wraps at these
PAD, SPACING = 5.0, 6.0
ALL_INDENTS, LEAST_INDENT, MOST_INDENT = 96.0, 18.0, 48.0


@dataclass(frozen=True)
class Card:
    """The box at the end of a branch. A paragraph of `body` is text, or phrases to keep whole."""

    heading: str
    aside: str = ""
    body: Sequence[str | Sequence[str]] = ()
    gid: str | None = None  # of the box; its texts add "-heading", "-aside" and "-text"


@dataclass(frozen=True)
class Node:
    """A label with any number of children, a card, or neither."""

    label: str
    children: Sequence["Node"] = ()
    card: Card | None = None
    highlighted: bool = False


@dataclass
class Box:
    width: float
    height: float
    left: float = 0.0
    middle: float = 0.0

    @property
    def right(self) -> float:
        return self.left + self.width

    @property
    def top(self) -> float:
        return self.middle - self.height / 2

    @property
    def bottom(self) -> float:
        return self.middle + self.height / 2


class PlacedCard:
    def __init__(self, card: Card) -> None:
        self.gid = card.gid
        self.heading = HEADING.block([card.heading], CARD_WIDTH)
        self.aside = PLAIN.block(
            [card.aside], max(CARD_WIDTH - self.heading.width - 2 * SPACING, LABEL_WIDTH)
        )
        self.body = PLAIN.block(card.body, CARD_WIDTH, indent="    ")
        self.head_height = max(self.heading.height, self.aside.height)
        width = max(self.heading.width + 2 * SPACING + self.aside.width, self.body.width)
        height = self.head_height + (self.body.height + PAD / 2 if self.body.text else 0)
        self.box = Box(width + 2 * PAD, height + 2 * PAD)


class PlacedNode:
    def __init__(self, node: Node, parent: "PlacedNode | None" = None) -> None:
        self.parent, self.highlighted = parent, node.highlighted
        self.depth: int = parent.depth + 1 if parent else 0
        self.label: Block = PLAIN.block([node.label], LABEL_WIDTH)
        self.box = Box(max(self.label.width + 2 * PAD, LEAST_INDENT), self.label.height + PAD)
        self.card = PlacedCard(node.card) if node.card else None
        self.children = [PlacedNode(child, self) for child in node.children]

    def top_to_bottom(self) -> Iterator["PlacedNode"]:
        half = len(self.children) // 2
        for child in self.children[:half]:
            yield from child.top_to_bottom()
        yield self
        for child in self.children[half:]:
            yield from child.top_to_bottom()


@dataclass(frozen=True)
class Layout:
    nodes: list[PlacedNode]
    indent: float
    width: float
    height: float


def lay_out(root: Node) -> Layout:
    nodes = list(PlacedNode(root).top_to_bottom())
    depth = max(node.depth for node in nodes)
    indent = min(max(ALL_INDENTS / max(depth, 1), LEAST_INDENT), MOST_INDENT)
    labels_end = cards_end = -SPACING
    for node in nodes:
        box = node.box
        box.left, box.middle = node.depth * indent, labels_end + SPACING + box.height / 2
        if node.card:
            card = node.card.box
            box.middle = card.middle = max(box.middle, cards_end + SPACING + card.height / 2)
            cards_end = card.bottom
        else:  # level with the space between two cards, if there is room
            box.middle = max(box.middle, cards_end + SPACING / 2)
        labels_end = box.bottom

    width = max(node.box.right for node in nodes)
    if cards := [node.card.box for node in nodes if node.card]:
        left, widest = width + 2 * SPACING, max(card.width for card in cards)
        for card in cards:
            card.left, card.width = left, widest
        width = left + widest
    return Layout(nodes, indent, width, max(labels_end, cards_end))
