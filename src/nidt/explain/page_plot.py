"""A page's curves as small charts."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from matplotlib.ticker import MaxNLocator

from nidt.draw import Chart, Scale
from nidt.explain.branches import conditions_text, node_paths
from nidt.explain.notation import TYPESET
from nidt.explain.page import MISSING, Entry, NamedCurve, amount_text, composite_sum
from nidt.model.curves import Bands, Curve, Line, Table
from nidt.model.fitted import Model

MOST_BARS = 24
LONGEST_LIST = 24  # in characters, of the levels under one bar


def curve_charts(model: Model, curves: Sequence[NamedCurve], row: np.ndarray | None) -> list[Chart]:
    """A chart for each curve. An encoded row is marked on the curves that serve it."""
    paths, tree, charts = node_paths(model), model.tree, []
    for each in curves:
        curve, captions = each.curve, []
        if each.composite:
            first, *others = composite_sum(model, each.composite, TYPESET)
            captions.append([f"= {first}", *others])
        if curve.node:
            captions.append([f"only if {conditions_text(paths[curve.node])}"])
        served = row if row is not None and tree.leaves_under(curve.node)[tree.route(row)[0]] else None
        if isinstance(curve, Table | Bands):
            charts.append(_bars(model, each, curve, captions, served))
        else:
            charts.append(_line(model, each, curve, captions, served))
    if model.points is None:
        return charts
    # More points mean a lower score, and are drawn higher.
    return [
        replace(each, heights=-each.heights, mark_heights=[-h for h in each.mark_heights]) for each in charts
    ]


def common_scale(model: Model, charts: Sequence[Chart]) -> Scale:
    """Round ticks that span every chart. Factors lie on a logarithmic axis."""
    heights = np.concatenate([np.zeros(1), *(chart.heights.ravel() for chart in charts)])
    low, high = (float(heights.min()), float(heights.max())) if heights.any() else (-1.0, 1.0)
    ticks = np.asarray(MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(low, high))
    if model.loss.link == "log" and 2 < high - low < 6:
        ticks = np.log(np.outer(10.0 ** np.arange(-3, 3), [1, 2, 5])).ravel()
    elif model.loss.link == "log":
        ticks = np.log([_round_factor(factor) for factor in np.exp(ticks).tolist()])
    elif model.points is not None:
        size = -model.points.per_log_odds
        ticks = np.asarray(MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(size * low, size * high)) / size
    margin = 0.08 * (high - low)
    shown = [float(f"{tick:.14g}") for tick in ticks.tolist() if low - margin <= tick <= high + margin]
    sign = 1 if model.points is None else -1
    return Scale(
        low - margin, high + margin, {tick: amount_text(model, sign * tick, TYPESET) for tick in shown}
    )


def _round_factor(factor: float) -> float:
    """Near 1, it keeps the first digit of the difference from 1."""
    return 1 + float(f"{factor - 1:.1g}") if 0.5 < factor < 2 else float(f"{factor:.1g}")


def _line(
    model: Model, each: NamedCurve, line: Line, captions: list[list[str]], row: np.ndarray | None
) -> Chart:
    positions, labels = line.knots.tolist(), [entry.keys[0] for entry in each.entries]
    labels = [label.replace("-", TYPESET.minus, 1) if label[0] == "-" else label for label in labels]
    apart = 0.28 * (positions[-1] - positions[0]) or 1.0
    positions += [positions[-1] + count * apart for count in range(1, len(labels) - len(positions) + 1)]
    mark = None
    if row is not None:
        if (cell := row[0, line.columns[0]]) in line.own_codes:
            mark = positions[len(line.knots) + line.own_codes.index(cell)]
        elif line.missing is not None and line.is_missing(row)[0]:
            mark = positions[-1]
        else:
            mark = float(np.clip(line.parts(row).sum(), line.knots[0], line.knots[-1]))
    heights = np.array([entry.amounts for entry in each.entries])
    marked = _marked(model, line, row)
    return Chart(each.name, captions, positions, labels, heights, len(line.knots), mark, *marked)


def _bars(
    model: Model, each: NamedCurve, table: Table | Bands, captions: list[list[str]], row: np.ndarray | None
) -> Chart:
    entries, had_missing = list(each.entries), bool(model.columns.had_missing[table.column])
    if not had_missing:
        entries = [entry for entry in entries if entry.keys != (MISSING,)] or entries
    if len(entries) > MOST_BARS:
        captions = [*captions, [f"the {MOST_BARS} largest of {len(entries):,} entries"]]
        largest = np.argsort([-np.abs(entry.amounts).max() for entry in entries], kind="stable")[:MOST_BARS]
        entries = [entries[index] for index in sorted(largest)]
    mark = None
    if row is not None:
        code, other = int(table.slots(row)[0]), len(table.entry) - 2
        is_listed = any(code in entry.codes for entry in each.entries)
        mark = next(
            (at for at, entry in enumerate(entries) if (code if is_listed else other) in entry.codes), None
        )
    labels = [_bar_label(entry, had_missing) for entry in entries]
    heights = np.array([entry.amounts for entry in entries])
    return Chart(
        each.name, captions, range(len(entries)), labels, heights, 0, mark, *_marked(model, table, row)
    )


def _bar_label(entry: Entry, had_missing: bool) -> str:
    keys = [key for key in entry.keys if had_missing or key != MISSING] or [MISSING]
    listed = ", ".join(keys)
    return listed if len(keys) == 1 or len(listed) <= LONGEST_LIST else f"{keys[0]} and {len(keys) - 1} more"


def _marked(model: Model, curve: Curve, row: np.ndarray | None) -> tuple[list[float], str]:
    """The row's amounts, and a single one as text."""
    if row is None:
        return [], ""
    amounts = curve.at(row)[0].tolist()
    if len(amounts) > 1:
        return amounts, ""
    if model.loss.link == "log":
        return amounts, f"{TYPESET.times}{np.exp(amounts[0]):.3g}"
    return amounts, amount_text(model, amounts[0] if model.points else float(f"{amounts[0]:.3g}"), TYPESET)
