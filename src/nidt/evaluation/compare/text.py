"""A comparison in words."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from nidt.evaluation.compare.moves import size_text
from nidt.evaluation.compare.results import Differences
from nidt.evaluation.layout import aligned, paragraph
from nidt.evaluation.metrics import figure
from nidt.wording import percent

MOST_SWAPS = 8


def describe(found: Differences) -> str:
    sections = [
        [f"The new model against the old, on {found.rows:,} row{'' if found.rows == 1 else 's'}."],
        ["No outcomes were given, so there are no scores."]
        if found.scores is None
        else _scores(found.scores),
        _totals(found.totals, "Total" if found.swaps is None else "Expected count of class"),
        _dislocation(found),
        () if found.swaps is None else _swaps(found.swaps),
        _segments(found, found.segments, "Segments that move most"),
        *(_segments(found, rows, f"By {name}") for name, rows in found.by.groupby("column", sort=False)),
        map(paragraph, found.notes),
    ]
    return "\n\n".join(filter(None, map("\n".join, sections)))


def _signed(value: float) -> str:
    return f"+{figure(value)}" if value > 0 else figure(value + 0.0)


def _scores(scores: pd.DataFrame) -> Iterator[str]:
    lines = []
    for each in scores.itertuples():
        interval = f"{_signed(each.low)} to {_signed(each.high)}"
        if np.isnan(each.low):
            interval = "outcomes do not vary" if np.isnan(each.change) else "too few rows"
        lines.append(
            [each.name, figure(each.old), figure(each.new), _signed(each.change), interval, each.verdict]
        )
    yield aligned(["Score", "Old", "New", "Change", "95% interval", ""], lines)


def _totals(totals: pd.DataFrame, title: str) -> Iterator[str]:
    lines = []
    for each in totals.itertuples():
        change = _signed(each.change) if np.isnan(each.relative) else f"{each.relative:+.2%}"
        actual = [] if np.isnan(each.actual) else [figure(each.actual)]
        lines.append([each.name, figure(each.old), figure(each.new), change, *actual])
    yield aligned([title, "Old", "New", "Change", "Actual"][: len(lines[0])], lines)


def _dislocation(found: Differences) -> Iterator[str]:
    bands = found.dislocation[found.dislocation["rows"] > 0]
    header = [f"Change in {found.subject}", "Rows", "Share", "Of the weight"]
    width = 3 if np.allclose(bands["share"], bands["weight_share"]) else 4
    lines = [[b.name, f"{b.rows:,}", percent(b.share), percent(b.weight_share)] for b in bands.itertuples()]
    yield aligned(header[:width], (line[:width] for line in lines))


def _swaps(swaps: pd.DataFrame) -> Iterator[str]:
    if swaps.empty:
        yield "No decision changes."
        return
    lines = [
        [
            each.name,
            f"{each.rows:,}",
            percent(each.share),
            *([percent(each.now_right)] if each.now_right >= 0 else []),
        ]
        for each in swaps.head(MOST_SWAPS).itertuples()
    ]
    yield aligned(["Decisions that change", "Rows", "Share", "Now right"][: len(lines[0])], lines)
    if len(swaps) > MOST_SWAPS:
        yield f"and {swaps['rows'].iloc[MOST_SWAPS:].sum():,} more rows between other classes."


def _segments(found: Differences, segments: pd.DataFrame, title: str) -> Iterator[str]:
    lines = []
    for each in segments.itertuples():
        means = [figure(each.old), figure(each.new), size_text(each.change, found.unit, signed=True)]
        actual = [] if np.isnan(each.actual) else [figure(each.actual)]
        lines.append([f"{each.column}: {each.name}", f"{each.rows:,}", *means, *actual])
    if lines:
        outcome = f"Share of class {found.totals['name'].iloc[0]}" if found.unit == "points" else "Actual"
        yield aligned([title, "Rows", "Old", "New", "Change", outcome][: len(lines[0])], lines)
