"""One prediction as a waterfall. Lengths are in points, so that the figure grows with its text."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator
from typing_extensions import assert_never

from nidt.draw.figure import Picture
from nidt.draw.text import Block, Style
from nidt.explain.account import Account, Step
from nidt.wording import number

MARGIN, SPACING, LABELS, BARS, ROW, BAR, AXIS = 14, 10, 220, 320, 25, 14, 30
INK, FAINT, RULE = "#1f2328", "#59636e", "#e3e6ea"
RAISES, LOWERS, NEURAL, GUARD = "#d55e00", "#0072b2", "#8a63b8", "#59636e"
TITLE, BODY, BOLD, SMALL = Style(13, bold=True), Style(10), Style(10, bold=True), Style(8.5)


def waterfall(account: Account, max_terms: int) -> Figure:
    steps = account.pooled(max_terms)
    styles = [BOLD if step.kind == "total" else BODY for step in steps]
    labels = [style.block([step.label], LABELS) for step, style in zip(steps, styles, strict=True)]
    remarks = [SMALL.block([step.remark], LABELS) for step in steps]
    amounts = [style.block([account.figure(step)], LABELS) for step, style in zip(steps, styles, strict=True)]
    heights = [max(ROW, a.height + b.height + SPACING) for a, b in zip(labels, remarks, strict=True)]
    label_end = MARGIN + max(block.width for block in labels + remarks)
    amount_end = label_end + 2 * SPACING + max(block.width for block in amounts)
    width = amount_end + SPACING + BARS + MARGIN

    room = (width - 2 * MARGIN) / 1.04
    title, path = TITLE.block([account.title], room), BODY.block([account.path], room)
    closing = account.baseline_note.splitlines()
    footer = SMALL.block(
        [account.reasons, *account.notes, account.formula, account.correction, *closing], room, "    "
    )
    top = MARGIN + title.height + path.height + 2 * SPACING
    edges = top + np.cumsum([0, *heights])
    # Steps after the link are in other units, so the axis ends above them.
    n_bars = sum(not step.shown for step in steps)
    axis_at, middles = edges[n_bars], (edges[:-1] + edges[1:]) / 2
    middles[n_bars:] += AXIS / 2
    height = edges[-1] + AXIS + footer.height + MARGIN
    figure = Picture(figsize=(width / 72, height / 72), facecolor="white")

    def write(block: Block, x: float, y: float, color: str = INK, align: str = "left") -> None:
        place = x / width, 1 - y / height
        figure.text(*place, block.text, color=color, ha=align, va="top", **block.style.options)

    write(title, MARGIN, MARGIN)
    write(path, MARGIN, MARGIN + title.height + SPACING / 2)
    write(footer, MARGIN, edges[-1] + AXIS, FAINT)
    for middle, label, remark, amount in zip(middles, labels, remarks, amounts, strict=True):
        start = middle - (label.height + remark.height) / 2
        write(label, MARGIN, start)
        if remark.text:
            write(remark, MARGIN, start + label.height + 1, FAINT)
        write(amount, amount_end, middle - amount.height / 2, align="right")

    axes = figure.add_axes(
        ((amount_end + SPACING) / width, 1 - axis_at / height, BARS / width, (axis_at - top) / height)
    )
    _draw_bars(axes, steps[:n_bars], middles[:n_bars])
    axis = account.axis
    if account.threshold is not None:
        axes.plot([account.threshold] * 2, [top, axis_at], color=INK, linewidth=0.9, linestyle="--")
        axis += "; the decision changes at the dashed line"
    axes.set_ylim(axis_at, top)
    _draw_axis(axes, account.scale)
    if axis:
        write(SMALL.block([axis], BARS), amount_end + SPACING + BARS / 2, axis_at + AXIS / 2, FAINT, "center")
    return figure


def _draw_bars(axes: Axes, steps: Sequence[Step], middles: np.ndarray) -> None:
    """A total is a dot: a bar from zero would dwarf the steps, and one from elsewhere would mislead."""
    level = steps[0].amount
    for index, (step, y) in enumerate(zip(steps, middles, strict=True)):
        if index:
            axes.plot([level, level], [middles[index - 1], y], color=FAINT, linewidth=0.7, zorder=2)
        if step.kind == "total":
            level = step.amount
            axes.plot(level, y, "o", color=_color(step), markersize=7, zorder=4)
        else:
            axes.barh(y, step.amount, BAR, level, color=_color(step), zorder=3)
            level += step.amount


def _color(step: Step) -> str:
    match step.kind:
        case "total":
            return INK
        case "term":
            return RAISES if step.amount > 0 else LOWERS
        case "correction":
            return NEURAL
        case "guard":
            return GUARD
        case _:
            assert_never(step.kind)


def _draw_axis(axes: Axes, scale: float) -> None:
    low, high = axes.dataLim.intervalx
    margin = max(0.1 * (high - low), 0.01 * scale)
    axes.set_xlim(low - margin, high + margin)

    def label(tick: float, _: int) -> str:
        whole = margin >= 100 and abs(tick) < 1e15  # whole ticks get thousands separators, as amounts do
        return f"{tick + 0.0:,.0f}" if whole else number(tick, 1e-6 * margin)

    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(FuncFormatter(label))
    axes.tick_params(length=0, labelsize=SMALL.size, labelcolor=FAINT)
    axes.set(yticks=[], facecolor="white", axisbelow=True)
    axes.grid(axis="x", color=RULE)
    axes.spines[:].set_visible(False)
