"""Small charts in a grid, on one vertical scale. Sizes are in points."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from nidt.draw.canvas import ACCENT, INK, LINE, MUTED, write
from nidt.draw.text import Block, Style

NAME, CAPTION, TICK = Style(9, bold=True), Style(7), Style(7)
SERIES = (
    "#2b6a9b",
    "#3a9a6b",
    "#8a5cb8",
    "#c9a227",
    "#c4477a",
    "#3aa6b9",
    "#7a5c3e",
    "#5c6672",
    "#8fb339",
    "#1d2f6f",
)
PANEL, GRID = "#f6f9fc", "#e1e8f0"
CHART_WIDTH, CHART_HEIGHT, ACROSS, DOWN = 150.0, 88.0, 14.0, 14.0
MOST_ACROSS, LONGEST_LABEL = 4, 24


@dataclass(frozen=True)
class Chart:
    """Points, of which the first `n_joined` make a line. If none do, they are bars."""

    name: str
    captions: Sequence[Sequence[str]]  # paragraphs, as phrases to keep whole
    positions: Sequence[float]
    labels: Sequence[str]
    heights: np.ndarray  # (positions, series)
    n_joined: int
    mark: float | None = None  # the position to highlight
    mark_heights: Sequence[float] = ()
    mark_text: str = ""


@dataclass(frozen=True)
class Scale:
    low: float
    high: float
    ticks: Mapping[float, str]


class _PlacedChart:
    def __init__(self, chart: Chart) -> None:
        self.chart = chart
        self.mark_text = NAME.block([chart.mark_text], CHART_WIDTH)
        self.name = NAME.block([chart.name], CHART_WIDTH - self.mark_text.width - 4)
        self.caption = CAPTION.block(chart.captions, CHART_WIDTH, indent="   ")
        self.head = self.name.height + self.caption.height + 5
        first, last = chart.positions[0], chart.positions[-1]
        margin = 0.6
        if chart.n_joined:
            # An end's label stays out of the next chart's way.
            inset = np.clip(max(_width(chart.labels[0]), _width(chart.labels[-1])) / 2 - 4, 12, 40)
            margin = (last - first) * inset / (CHART_WIDTH - 2 * inset) or 1.0
        self.limits = first - margin, last + margin
        self.is_slanted = False
        self.ticks = self._line_ticks() if chart.n_joined else self._bar_ticks()
        blocks = [TICK.block(label.split("\n"), math.inf) for label in self.ticks.values()]
        self.foot = 5 + max(0.72 * each.width + 6 if self.is_slanted else each.height for each in blocks)
        self.overhang = 0.0  # of slanted labels, beyond the chart's left edge
        if self.is_slanted:
            lefts = (np.array(list(self.ticks)) - self.limits[0]) * CHART_WIDTH / np.ptp(self.limits)
            self.overhang = float(max(0.72 * np.array([each.width for each in blocks]) - lefts))

    def _line_ticks(self) -> dict[float, str]:
        """The labels that have room, the ends first."""
        chart, per_unit = self.chart, CHART_WIDTH / (self.limits[1] - self.limits[0])
        ticks: dict[float, str] = {}
        taken: list[tuple[float, float]] = []
        for index in dict.fromkeys([len(chart.labels) - 1, 0, chart.n_joined - 1, *range(chart.n_joined)]):
            middle, half = chart.positions[index] * per_unit, _width(chart.labels[index]) / 2 + 2
            if all(abs(middle - other) >= half + other_half for other, other_half in taken):
                taken.append((middle, half))
                ticks[chart.positions[index]] = chart.labels[index]
        return ticks

    def _bar_ticks(self) -> dict[float, str]:
        chart, slot = self.chart, CHART_WIDTH / (self.limits[1] - self.limits[0]) - 2
        labels = [TICK.block([label], slot).text for label in chart.labels]
        words = (word for label in chart.labels for word in label.split(" "))
        if any(_width(word) > slot for word in words) or any(label.count("\n") > 2 for label in labels):
            self.is_slanted, labels = True, [_shortened(label) for label in chart.labels]
        step = math.ceil(9 / (slot + 2))  # slanted labels any closer would touch
        return dict(zip(chart.positions[::step], labels[::step], strict=True))


class ChartGrid:
    def __init__(self, charts: Sequence[Chart], scale: Scale, series: Sequence[str]) -> None:
        placed, self.scale = [_PlacedChart(chart) for chart in charts], scale
        across = math.ceil(len(placed) / math.ceil(len(placed) / MOST_ACROSS)) if placed else 1
        self.rows = [placed[start : start + across] for start in range(0, len(placed), across)]
        scale_width = max(map(_width, scale.ticks.values()), default=0.0) + 8
        self.left = max([scale_width, *(row[0].overhang for row in self.rows)])
        self.width = self.left + across * (CHART_WIDTH + ACROSS) - ACROSS / 2 if placed else 0.0
        self.keys: list[tuple[Block, float, float]] = []  # each series' name, with its left and its top
        left, top, self.keys_height = self.left, 0.0, 0.0
        for name in series:
            key = NAME.block([f"\N{BLACK CIRCLE} {name}"], CHART_WIDTH)
            if left + key.width > self.width:
                left, top = self.left, self.keys_height
            self.keys.append((key, left, top))
            left, self.keys_height = left + key.width + ACROSS, max(self.keys_height, top + key.height + 8)
        self.height = self.keys_height + sum(map(_row_height, self.rows))

    def draw(self, canvas: Axes, top: float) -> None:
        """The axes of chart i have the gid "chart-i"."""
        lefts = [self.left + index * (CHART_WIDTH + ACROSS) for index in range(MOST_ACROSS)]
        for index, (key, left, key_top) in enumerate(self.keys):
            write(canvas, key, left, top + key_top, color=_color(index))
        top += self.keys_height
        for row_index, row in enumerate(self.rows):
            head = max(each.head for each in row)
            for index, (left, each) in enumerate(zip(lefts, row, strict=False)):
                start = top + head - each.head
                write(canvas, each.name, left, start)
                write(canvas, each.mark_text, left + CHART_WIDTH, start, color=ACCENT, ha="right")
                write(canvas, each.caption, left, start + each.name.height + 1, color=MUTED)
                corners = [(left, top + head + CHART_HEIGHT), (left + CHART_WIDTH, top + head)]
                (x0, y0), (x1, y1) = canvas.transLimits.transform(corners)
                gid = f"chart-{row_index * len(self.rows[0]) + index}"
                axes = canvas.figure.add_axes((x0, y0, x1 - x0, y1 - y0), facecolor=PANEL, gid=gid)
                _draw_axes(axes, each, self.scale, has_scale=index == 0)
                _draw_marks(axes, each.chart)
            top += _row_height(row)


def _row_height(row: Sequence[_PlacedChart]) -> float:
    return max(each.head for each in row) + CHART_HEIGHT + max(each.foot for each in row) + DOWN


def _draw_axes(axes: Axes, placed: _PlacedChart, scale: Scale, *, has_scale: bool) -> None:
    slant: dict[str, Any] = (
        {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if placed.is_slanted else {}
    )
    axes.spines[:].set_visible(False)
    axes.tick_params(length=2, width=0.6, pad=2, color=LINE, labelcolor=INK)
    axes.tick_params("y", length=0, pad=4, labelleft=has_scale, labelcolor=MUTED)
    axes.set_xticks(list(placed.ticks), list(placed.ticks.values()), **TICK.options, **slant)
    axes.set_yticks(list(scale.ticks), list(scale.ticks.values()), **TICK.options)
    axes.set(xlim=placed.limits, ylim=(scale.low, scale.high), axisbelow=True)
    axes.grid(axis="y", color=GRID, linewidth=0.6)
    axes.axhline(0, color=LINE, linewidth=0.7, zorder=1)


def _draw_marks(axes: Axes, chart: Chart) -> None:
    positions, joined, n_series = np.array(chart.positions, float), chart.n_joined, chart.heights.shape[1]
    width = 0.0 if joined else min(0.66, 0.17 * len(positions)) / n_series
    shifts = (np.arange(n_series) - (n_series - 1) / 2) * width  # the series' bars stand side by side
    for index, heights in enumerate(chart.heights.T):
        color = _color(index)
        if joined:
            if n_series == 1:
                axes.fill_between(positions[:joined], heights[:joined], color=color, alpha=0.13, lw=0)
            axes.plot(positions[:joined], heights[:joined], "o-", color=color, lw=1.6, ms=3.2)
            axes.plot(positions[joined:], heights[joined:], "o", color=color, mfc="white", ms=4.2)
        else:
            middles = positions + shifts[index]
            axes.bar(middles, heights, width, color=color, alpha=0.4, lw=0, zorder=2)
            axes.hlines(heights, middles - width / 2, middles + width / 2, color=color, lw=1.6, zorder=2)
    if chart.mark is not None:
        marks = chart.mark + shifts
        axes.plot(marks, chart.mark_heights, "o", color=ACCENT, mec="white", ms=7, zorder=5, gid="mark")


def _color(series: int) -> str:
    return SERIES[series % len(SERIES)]


def _width(label: str) -> float:
    return TICK.block([label], math.inf).width


def _shortened(label: str) -> str:
    return (
        label
        if len(label) <= LONGEST_LABEL
        else f"{label[: LONGEST_LABEL - 12]}\N{HORIZONTAL ELLIPSIS}{label[-11:]}"
    )
