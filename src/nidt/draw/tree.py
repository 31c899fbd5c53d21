"""Drawing a laid-out tree, with its title, its notes and any charts."""

from collections.abc import Sequence
from dataclasses import replace

from matplotlib.axes import Axes
from matplotlib.patches import FancyBboxPatch, PathPatch
from matplotlib.path import Path

from nidt.draw.canvas import ACCENT, ACCENT_FILL, BORDER, CARD, LINE, MUTED, blank_canvas, write
from nidt.draw.charts import ChartGrid
from nidt.draw.figure import Picture
from nidt.draw.layout import (
    CARD_WIDTH,
    PAD,
    PLAIN,
    SPACING,
    Box,
    Card,
    Layout,
    Node,
    PlacedCard,
    PlacedNode,
    lay_out,
)
from nidt.draw.text import Style

TITLE = Style(11, bold=True)
LEAST_NOTES_WIDTH = 260.0  # if wide charts leave this much beside the tree, the notes go there


def draw_tree(
    root: Node | None,
    *,
    title: str = "",
    notes: Sequence[str] = (),
    charts: ChartGrid | None = None,
    footer: Card | None = None,
) -> Picture:
    """A figure just large enough for a title and charts, the tree, and a footer and notes after it."""
    layout = lay_out(root) if root else Layout([], 0.0, 0.0, -2 * SPACING)
    last_card = PlacedCard(footer) if footer else None
    if last_card:
        box = last_card.box
        box.middle = layout.height + 2 * SPACING + box.height / 2
        layout = replace(layout, width=max(layout.width, box.width), height=box.bottom)
    charts_width, charts_height = (charts.width, charts.height) if charts else (0.0, 0.0)
    room = max(layout.width, charts_width, CARD_WIDTH)
    notes_left, notes_top = 0.0, layout.height + 2 * SPACING
    if (root or footer) and charts_width - layout.width >= LEAST_NOTES_WIDTH:
        notes_left, notes_top = layout.width + 4 * SPACING, 0.0
    above, below = TITLE.block([title], room), PLAIN.block(notes, room - notes_left)
    width = max(layout.width, charts_width, above.width, notes_left + below.width)
    top = -charts_height - (above.height + 2 * SPACING if title else 0.0)
    bottom = max(layout.height, notes_top + below.height if notes else 0.0)

    figure, axes = blank_canvas(width, top, bottom)
    write(axes, above, 0, top)
    write(axes, below, notes_left, notes_top, color=MUTED)
    if charts:
        charts.draw(axes, -charts_height)
    for node in layout.nodes:
        _draw_node(axes, node, layout.indent)
    if last_card:
        _draw_card(axes, last_card, highlighted=False)
    return figure


def _draw_node(axes: Axes, node: PlacedNode, indent: float) -> None:
    box, highlighted = node.box, node.highlighted
    if node.parent:
        trunk = node.parent.box.left + min(indent, node.parent.box.width) / 2
        _connect(
            axes, [(trunk, node.parent.box.middle), (trunk, box.middle), (box.left, box.middle)], highlighted
        )
    _frame(axes, box, "white", LINE, highlighted)
    write(axes, node.label, box.left + PAD, box.top + PAD / 2)
    if node.card:
        _connect(axes, [(box.right, box.middle), (node.card.box.left, box.middle)], highlighted)
        _draw_card(axes, node.card, highlighted)


def _draw_card(axes: Axes, card: PlacedCard, highlighted: bool) -> None:
    def gid(part: str) -> str | None:
        return card.gid and f"{card.gid}-{part}"

    box = card.box
    left, top = box.left + PAD, box.top + PAD
    _frame(axes, box, CARD, BORDER, highlighted, card.gid)
    write(axes, card.heading, left, top, gid=gid("heading"))
    write(axes, card.aside, box.right - PAD, top, color=MUTED, ha="right", gid=gid("aside"))
    write(axes, card.body, left, top + card.head_height + PAD / 2, gid=gid("text"))


def _connect(axes: Axes, points: list[tuple[float, float]], highlighted: bool) -> None:
    color, width, zorder = (ACCENT, 2.0, 2) if highlighted else (LINE, 0.9, 1)
    axes.add_artist(PathPatch(Path(points), fill=False, ec=color, lw=width, joinstyle="round", zorder=zorder))


def _frame(axes: Axes, box: Box, fill: str, edge: str, highlighted: bool, gid: str | None = None) -> None:
    fill, edge, width = (ACCENT_FILL, ACCENT, 1.5) if highlighted else (fill, edge, 0.7)
    shape = (box.left, box.top), box.width, box.height, "round,pad=0,rounding_size=3"
    axes.add_artist(FancyBboxPatch(*shape, fc=fill, ec=edge, lw=width, zorder=3, gid=gid))
