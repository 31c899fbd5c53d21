"""Drawing a laid-out tree. One unit of the axes is one point, and y runs down the page."""

from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.patches import FancyBboxPatch, PathPatch
from matplotlib.path import Path

from nidt.draw.figure import Picture
from nidt.draw.layout import CARD_WIDTH, PAD, PLAIN, SPACING, Box, Node, PlacedCard, PlacedNode, lay_out
from nidt.draw.text import Block, Style

TITLE = Style(11, bold=True)
INK, MUTED, LINE, CARD, BORDER = "#1b2430", "#505c6b", "#8794a3", "#eef4fa", "#9db7d1"
ACCENT, ACCENT_FILL = "#c2570c", "#fff1e0"
MARGIN = 10.0


def draw_tree(root: Node, *, title: str = "", notes: Sequence[str] = ()) -> Picture:
    """A figure just large enough for the tree, with a title above it and notes below."""
    layout = lay_out(root)
    room = max(layout.width, CARD_WIDTH)
    above, below = TITLE.block([title], room), PLAIN.block(notes, room)
    width = max(layout.width, above.width, below.width)
    top = -(above.height + 2 * SPACING) if title else 0.0
    bottom = layout.height + (below.height + 2 * SPACING if notes else 0.0)

    size = (width + 2 * MARGIN) / 72, (bottom - top + 2 * MARGIN) / 72
    figure = Picture(figsize=size, dpi=120, facecolor="white")
    figure.set_layout_engine("none")
    axes = figure.add_axes((0, 0, 1, 1), xlim=(-MARGIN, width + MARGIN), ylim=(bottom + MARGIN, top - MARGIN))
    axes.set_axis_off()
    _write(axes, above, 0, top)
    _write(axes, below, 0, layout.height + 2 * SPACING, color=MUTED)
    for node in layout.nodes:
        _draw_node(axes, node, layout.indent)
    return figure


def _draw_node(axes: Axes, node: PlacedNode, indent: float) -> None:
    box, highlighted = node.box, node.highlighted
    if node.parent:
        trunk = node.parent.box.left + min(indent, node.parent.box.width) / 2
        _connect(
            axes, [(trunk, node.parent.box.middle), (trunk, box.middle), (box.left, box.middle)], highlighted
        )
    _frame(axes, box, "white", LINE, highlighted)
    _write(axes, node.label, box.left + PAD, box.top + PAD / 2)
    if node.card:
        _connect(axes, [(box.right, box.middle), (node.card.box.left, box.middle)], highlighted)
        _draw_card(axes, node.card, highlighted)


def _draw_card(axes: Axes, card: PlacedCard, highlighted: bool) -> None:
    def gid(part: str) -> str | None:
        return card.gid and f"{card.gid}-{part}"

    box = card.box
    left, top = box.left + PAD, box.top + PAD
    _frame(axes, box, CARD, BORDER, highlighted, card.gid)
    _write(axes, card.heading, left, top, gid=gid("heading"))
    _write(axes, card.aside, box.right - PAD, top, color=MUTED, ha="right", gid=gid("aside"))
    _write(axes, card.body, left, top + card.head_height + PAD / 2, gid=gid("text"))


def _connect(axes: Axes, points: list[tuple[float, float]], highlighted: bool) -> None:
    color, width, zorder = (ACCENT, 2.0, 2) if highlighted else (LINE, 0.9, 1)
    axes.add_artist(PathPatch(Path(points), fill=False, ec=color, lw=width, joinstyle="round", zorder=zorder))


def _frame(axes: Axes, box: Box, fill: str, edge: str, highlighted: bool, gid: str | None = None) -> None:
    fill, edge, width = (ACCENT_FILL, ACCENT, 1.5) if highlighted else (fill, edge, 0.7)
    shape = (box.left, box.top), box.width, box.height, "round,pad=0,rounding_size=3"
    axes.add_artist(FancyBboxPatch(*shape, fc=fill, ec=edge, lw=width, zorder=3, gid=gid))


def _write(axes: Axes, block: Block, x: float, top: float, **options: Any) -> None:
    if block.text:
        defaults: dict[str, Any] = {"color": INK, "ha": "left", "va": "top", "zorder": 4}
        axes.text(x, top, block.text, **block.style.options | defaults | options)
