"""Each column's effect as a small chart, on one scale, with its band and its rows."""

import math
import textwrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from nidt.draw.canvas import INK, MUTED
from nidt.draw.charts import GRID, SERIES
from nidt.draw.figure import Picture
from nidt.draw.text import Style
from nidt.explain import scores
from nidt.explain.effects import Effect, effects, positions_of
from nidt.model.fitted import Model
from nidt.wording import cell, number, printable

ACROSS, MOST_CHARTS, MOST_LEVELS, LONGEST_LABEL = 3, 12, 16, 16
NAME, TEXT, TICK = Style(10, bold=True), Style(8.5), Style(8)
ROWS_COLOR = "#c9d1d9"


def plot_effects(model: Model, columns: Any, level: float) -> Figure:
    if columns is None:
        ranked = positions_of(model, None)
        tested = [j for j in ranked if j in model.guard.tested_columns]  # a bound's effect has no importance
        others = [j for j in ranked if model.summary.importance[j] and j not in tested]
        chosen = [*tested, *others][:MOST_CHARTS] or ranked[:1]
        moving = [j for j in ranked if j in chosen]
        columns = [model.schema.names[j] for j in moving]
    shown = list(effects(model, columns, level))
    if not shown:
        raise ValueError("There is no column to plot.")
    across = min(len(shown), ACROSS)
    down = math.ceil(len(shown) / across)
    figure = Picture(
        figsize=(max(3.3 * across, 5.5), 2.7 * down + 1), facecolor="white", layout="constrained"
    )
    heights = np.concatenate([np.r_[each.effect, each.low, each.high] for each in shown])
    # A band over a handful of rows can be wide enough to flatten every curve.
    largest = max(float(np.abs(each.effect).max()) for each in shown) or 1.0
    low, high = max(np.nanmin(heights), -1.5 * largest), min(np.nanmax(heights), 1.5 * largest)
    span = (high - low) or 1.0
    for index, each in enumerate(shown):
        axes = figure.add_subplot(down, across, index + 1, ylim=(low - 0.24 * span, high + 0.06 * span))
        _draw(axes, model, each, span)
    predicted = "the probability" if model.n_outputs > 1 else scores.predicted(model)
    figure.suptitle(f"How {predicted} moves with each column", color=INK, **Style(12, bold=True).options)
    footer = "Lines and dots show the average change."
    if model.covariance is not None:
        footer += (
            f" Bands are {100 * level:g}% intervals for the printed numbers: they leave out the choice of "
            "columns, curves and splits, and any correction."
        )
    if np.isfinite(shown[0].rows).any():
        footer += " Grey bars count the rows."
    figure.supxlabel(textwrap.fill(footer, int(13 * figure.get_figwidth())), color=MUTED, **TEXT.options)
    if model.n_outputs > 1:
        handles = [
            figure.axes[0].plot([], [], color=SERIES[k % len(SERIES)])[0] for k in range(model.n_outputs)
        ]
        legend = figure.legend(handles, scores.classes(model), loc="outside right upper", frameon=False)
        for text in legend.get_texts():
            text.set(**TEXT.options)
    return figure


def _draw(axes: Axes, model: Model, each: Effect, span: float) -> None:
    codes = model.page.missing_codes.get(each.position, []) if model.page else []
    is_apart = np.isnan(each.values) | np.isin(each.values, codes) | (each.column.kind == "category")
    joined, apart = np.flatnonzero(~is_apart), np.flatnonzero(is_apart)
    title = printable(each.column.name)
    if len(apart) > MOST_LEVELS:
        title += f" ({MOST_LEVELS} commonest of {len(apart):,})"
        apart = apart[np.argsort(-np.nan_to_num(each.rows[apart]), kind="stable")[:MOST_LEVELS]]
    if each.column.kind == "category" and not each.column.edges:
        apart = apart[np.argsort(each.effect[apart, 0], kind="stable")]
    along = each.values[joined]
    step = (np.ptp(along) / 4 or 1.0) if len(along) else 1.0
    places = (along[-1] if len(along) else 0.0) + step * np.arange(1, len(apart) + 1)

    for k, (effect, low, high) in enumerate(zip(each.effect.T, each.low.T, each.high.T, strict=True)):
        color = SERIES[k % len(SERIES)]
        axes.fill_between(along, low[joined], high[joined], color=color, alpha=0.2, linewidth=0)
        axes.plot(along, effect[joined], color=color, marker="o" if len(along) < 8 else "", markersize=4)
        axes.vlines(places, low[apart], high[apart], color=color)
        axes.plot(places, effect[apart], "o", color=color, markersize=4)
    axes.axhline(0, color=MUTED, linewidth=0.6, zorder=1)
    _draw_rows(axes, along, each.rows[joined], places, each.rows[apart], step)

    ticks = _ticks(each, along)
    labels = [cell(each.column, tick, 1e-6 * step) for tick in [*ticks, *each.values[apart].tolist()]]
    labels = [label if len(label) <= LONGEST_LABEL else label[: LONGEST_LABEL - 1] + "…" for label in labels]
    is_crowded = max(map(len, labels), default=0) * len(labels) > 36
    slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
    axes.set_xticks([*ticks, *places], labels, **slant, **TICK.options)
    axes.yaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(
        FuncFormatter(lambda tick, _: ("+" if tick > 1e-6 * span else "") + number(tick, 1e-6 * span))
    )
    if model.has_correction and each.position not in model.printed_columns:
        title += ", only through the correction"
    axes.set_title(NAME.block([title], 190).text, loc="left", color=INK, **NAME.options)
    axes.tick_params(length=0, labelsize=TICK.size, labelcolor=MUTED)
    axes.set(facecolor="white", axisbelow=True)
    axes.grid(axis="y", color=GRID)
    axes.spines[:].set_visible(False)


def _draw_rows(
    axes: Axes,
    along: np.ndarray,
    rows_along: np.ndarray,
    places: np.ndarray,
    rows_apart: np.ndarray,
    step: float,
) -> None:
    """A histogram along the foot of the chart."""
    width = step / 4 if len(along) else 0.6 * step
    if len(along) > 16:
        edges, ends = (
            np.linspace(along[0], along[-1], 17),
            np.r_[along[0], (along[:-1] + along[1:]) / 2, along[-1]],
        )
        rows_along = np.diff(np.interp(edges, ends, np.r_[0, np.nan_to_num(rows_along).cumsum()]))
        along = (edges[:-1] + edges[1:]) / 2
    elif len(along) > 1:
        width = min(width, float(np.diff(along).min()))
    rows = np.nan_to_num(np.r_[rows_along, rows_apart])
    heights = 0.15 * rows / (rows.max() or 1.0)
    axes.bar(
        np.r_[along, places], heights, 0.9 * width, color=ROWS_COLOR, transform=axes.get_xaxis_transform()
    )


def _ticks(each: Effect, along: np.ndarray) -> list[float]:
    if len(along) < 4:
        return along.tolist()
    ticks = np.asarray(MaxNLocator(4, integer=each.column.kind == "date").tick_values(along[0], along[-1]))
    return ticks[(ticks >= along[0] - 0.03 * np.ptp(along)) & (ticks <= along[-1])].tolist()
