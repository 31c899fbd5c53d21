"""A blank figure to write on. One unit of its axes is one point, and y runs down the page."""

from typing import Any

from matplotlib.axes import Axes

from nidt.draw.figure import Picture
from nidt.draw.text import Block

INK, MUTED, LINE, CARD, BORDER = "#1b2430", "#505c6b", "#8794a3", "#eef4fa", "#9db7d1"
ACCENT, ACCENT_FILL = "#c2570c", "#fff1e0"
MARGIN = 10.0


def blank_canvas(width: float, top: float, bottom: float) -> tuple[Picture, Axes]:
    size = (width + 2 * MARGIN) / 72, (bottom - top + 2 * MARGIN) / 72
    figure = Picture(figsize=size, dpi=120, facecolor="white")
    figure.set_layout_engine("none")
    axes = figure.add_axes((0, 0, 1, 1), xlim=(-MARGIN, width + MARGIN), ylim=(bottom + MARGIN, top - MARGIN))
    axes.set_axis_off()
    return figure, axes


def write(axes: Axes, block: Block, x: float, top: float, **options: Any) -> None:
    if block.text:
        defaults: dict[str, Any] = {"color": INK, "ha": "left", "va": "top", "zorder": 4}
        axes.text(x, top, block.text, **block.style.options | defaults | options)
