"""A page's curves as numbered tables."""

from dataclasses import dataclass

import numpy as np

from nidt.data.schema import MIN_LEVEL_ROWS, range_labels
from nidt.explain.branches import node_paths
from nidt.explain.notation import label
from nidt.explain.page import ANY_OTHER, MISSING, Entry, NamedCurve, level_text
from nidt.explain.rules import Rules
from nidt.explain.sentences import branch_words, listed
from nidt.explain.typeset import exact, value_text
from nidt.model.curves import Bands, Line, Table
from nidt.model.fitted import Model
from nidt.model.terms import Level, Log, Slope
from nidt.report.grids import MOST_BASE_LEVELS, Grid, Row, amount_cells, by_output, output_slices
from nidt.report.sketches import Scale, Sketch
from nidt.wording import level_names, printable


@dataclass(frozen=True)
class Panel:
    grid: Grid
    sketch: Sketch | None
    bars: list[tuple[float, float]]  # one for each row, or none


@dataclass(frozen=True)
class Exhibit:
    number: int
    curve: NamedCurve
    name: str
    conditions: list[str]  # none if it serves every row
    weights: Grid | None  # of a composite
    panels: list[Panel]
    notes: list[str]


def exhibits(rules: Rules) -> list[Exhibit]:
    """Those for every row come first, and then those of the tree's branches, in the tree's order."""
    model, scale, paths = (
        rules.model,
        Scale(rules.curves, -1 if rules.model.points else 1),
        node_paths(rules.model),
    )
    curves = sorted((each for each in rules.curves if each.entries), key=lambda each: each.curve.node)
    return [
        Exhibit(
            number,
            each,
            f"Sum {each.name}" if each.composite else _column_name(model, each.curve.columns[0]),
            [branch_words(model, branch) for branch in paths[each.curve.node]],
            _weights(model, each.composite) if each.composite else None,
            _panels(model, each, scale),
            _notes(model, each),
        )
        for number, each in enumerate(curves, 1)
    ]


def unseen_levels(rules: Rules) -> list[Grid]:
    model, rows = rules.model, []
    for each in rules.curves:
        if each.unseen is not None:
            name = _column_name(model, j := each.curve.columns[0])
            if model.schema.columns[j].rare_share > 0:
                name += f" (also a level seen in under {MIN_LEVEL_ROWS} rows)"
            rows.append(Row(name, amount_cells(model, each.unseen)))
    return by_output(model, "Column", rows) if rows else []


def input_words(model: Model, term: Slope | Level) -> str:
    if isinstance(term, Level):
        test = label(model, Level(term.column, term.first, term.last).expression())
        return f"1 if {test} or missing, else 0" if term.with_missing else f"1 if {test}, else 0"
    name = _column_name(model, term.column)
    if isinstance(term, Log):
        return f"log of {name}"
    return f"{name}, in days since 1970-01-01" if model.schema.columns[term.column].kind == "date" else name


def point_label(model: Model, curve: NamedCurve, position: float) -> str:
    return exact(position) if curve.composite else value_text(model, curve.curve.columns[0], position)


def _column_name(model: Model, j: int) -> str:
    return printable(model.schema.columns[j].name)


def _panels(model: Model, curve: NamedCurve, scale: Scale) -> list[Panel]:
    lines = [(key, entry) for entry in _all_entries(model, curve) for key in _keys(model, curve, entry)]
    has_order = not isinstance(curve.curve, Table) or model.schema.columns[curve.curve.column].edges
    if not has_order and model.n_outputs == 1:
        lines.sort(key=lambda line: (line[0] == MISSING, line[0] == ANY_OTHER, -line[1].amounts[0]))
    rows = [
        Row(key, amount_cells(model, entry.amounts), is_base=key != MISSING and not entry.amounts.any())
        for key, entry in lines
    ]
    points = {key: entry for key, entry in lines if entry.kind == "point"}
    has_bars = not points and model.n_outputs == 1
    grids = by_output(
        model, "Sum" if curve.composite else "Level" if isinstance(curve.curve, Table) else "Value", rows
    )
    return [
        Panel(
            grid,
            scale.sketch(list(points.values()), list(points), outputs) if len(points) > 1 else None,
            [scale.bar(float(entry.amounts[0])) for _, entry in lines] if has_bars else [],
        )
        for grid, outputs in zip(grids, output_slices(model), strict=True)
    ]


def _all_entries(model: Model, curve: NamedCurve) -> list[Entry]:
    """A branch's table leaves out the levels that take nothing, but they are its base."""
    entries, column = list(curve.entries), model.schema.columns[curve.curve.columns[0]]
    if not isinstance(curve.curve, Table) or any(ANY_OTHER in entry.keys for entry in entries):
        return entries
    codes = {code for entry in entries for code in entry.codes}
    rest = sorted(level_text(name) for code, name in enumerate(level_names(column)) if code not in codes)
    keys = (ANY_OTHER,) if len(rest) > MOST_BASE_LEVELS else tuple(rest)
    return [*entries, Entry(keys, np.zeros(model.n_outputs), "levels")]


def _keys(model: Model, curve: NamedCurve, entry: Entry) -> list[str]:
    """Each level gets a line of its own, so that none can be parted from its amount."""
    if entry.kind == "point":
        return [point_label(model, curve, entry.position)]
    if entry.kind == "band":
        return [_band_words(model, curve, entry)]
    if entry.kind == "special":
        return [f"code {point_label(model, curve, entry.position)}"]
    if entry.kind == "missing" and curve.slope:
        return [_missing_words(model, curve, curve.slope)]
    return list(entry.keys)


def _band_words(model: Model, curve: NamedCurve, entry: Entry) -> str:
    assert isinstance(curve.curve, Bands)
    edges = [point_label(model, curve, edge) for edge in curve.curve.edges.tolist()]
    return range_labels(edges)[entry.codes[0]] if edges else "any value"


def _weights(model: Model, line: Line) -> Grid:
    weights = zip(line.inputs, line.weights.tolist(), strict=True)
    return Grid(["Input", "Weight"], [Row(input_words(model, term), [exact(each)]) for term, each in weights])


def _notes(model: Model, curve: NamedCurve) -> list[str]:
    if (slope := curve.slope) is None:
        return []
    knots, notes = [entry.position for entry in curve.entries if entry.kind == "point"], []
    if len(knots) > 1 and (knots[0] < slope.low or knots[-1] > slope.high):
        low, high = (value_text(model, slope.column, end) for end in (slope.low, slope.high))
        notes.append(f"The value is first held within {low} to {high}.")
    if not any(entry.kind == "missing" for entry in curve.entries):
        stand_in = value_text(model, slope.column, slope.if_missing)
        notes.append(f"{_missing_words(model, curve, slope).capitalize()} counts as {stand_in}.")
    return notes


def _missing_words(model: Model, curve: NamedCurve, slope: Slope) -> str:
    codes = () if any(entry.kind == "special" for entry in curve.entries) else slope.codes
    return listed([MISSING, *(value_text(model, slope.column, code) for code in codes)], "or")
