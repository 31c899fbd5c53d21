"""The Page sheet's tables, as blocks of rows. Writing and reading both start from this list."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from textwrap import wrap
from typing import Literal

import numpy as np

from nidt.data.schema import Column
from nidt.editing.workbook.labels import (
    Label,
    conditions,
    has_threshold,
    leaves_text,
    slot_labels,
    split_label,
)
from nidt.editing.workbook.units import amount_noun, holds_dates, to_position
from nidt.explain import scores
from nidt.explain.page import (
    MISSING,
    NamedCurve,
    input_name,
    missing_keys,
    named_curves,
    printed_total,
    printed_value,
    span_text,
)
from nidt.explain.page_notes import range_text
from nidt.explain.sentences import limit_sentence
from nidt.model.curves import Bands, Line, Table
from nidt.model.fitted import Model
from nidt.model.linear import LinearForm
from nidt.model.terms import Slope
from nidt.wording import cell, printable

LABEL, POSITION, VALUE, LOCK, ROWS = range(5)  # the sheet's first columns
LINE_WIDTH = 160
LOWEST, HISTORY = "lowest band", "History"

Kind = Literal["base", "levels", "bands", "points", "weights", "splits", "leaves", "constraints"]


@dataclass(frozen=True)
class Row:
    label: Label
    value: float | None = None  # as shown: an amount or a weight
    position: float | None = None  # as shown: an edge, a point or a threshold
    entry: int | None = None  # of its amount in the `LinearForm`
    slot: int | None = None  # in its table's experience; a split's node
    column: Column | None = None  # of its position

    @property
    def is_step(self) -> bool:
        """Whether it is a band with an edge or a point, of which users may have more or fewer."""
        return self.position is not None and self.entry is not None


@dataclass(frozen=True)
class Block:
    kind: Kind
    name: str  # in sentences
    title: Label
    headings: tuple[str, ...]  # over the positions, the values and the locks
    rows: tuple[Row, ...]
    curve: int | None = None

    @property
    def steps(self) -> list[Row]:
        return [row for row in self.rows if row.is_step]

    @property
    def has_steps(self) -> bool:
        return self.kind in ("bands", "points")

    @property
    def has_amounts(self) -> bool:
        return any(row.entry is not None for row in self.rows)


def blocks_of(model: Model) -> list[Block]:
    return list(_Layout(model).blocks())


def curve_column(model: Model, curve: int) -> Column | None:
    """The column along which a curve lies; None for a composite."""
    assert model.page is not None
    first, *others = model.page.curves[curve].columns
    return None if others else model.schema.columns[first]


def is_held(line: Line) -> bool:
    """Whether a single column's range cuts its line short. If not, the end points alone flatten it."""
    slope = line.inputs[0]
    assert isinstance(slope, Slope)
    return len(line.knots) > 1 and bool(line.knots[0] < slope.low or line.knots[-1] > slope.high)


def code_label(column: Column, code: float) -> str:
    return f"code {cell(column, code)}"


class _Layout:
    def __init__(self, model: Model) -> None:
        self.model, self.form, self.noun = model, LinearForm(model), amount_noun(model).capitalize()

    def blocks(self) -> Iterator[Block]:
        model, form = self.model, self.form
        base = Row(Label(scores.formula_gives(model)), printed_total(model, form.amounts[0, 0]), entry=0)
        yield Block("base", "Base", Label("Base"), ("", self.noun, "Lock"), (base,))
        curves = list(enumerate(named_curves(model)))
        for at, named in curves:
            if named.curve.node == 0:
                yield from self._curve(at, named)
        if model.tree.n_leaves > 1:
            splits = tuple(map(self._split, np.flatnonzero(~model.tree.is_leaf).tolist()))
            yield Block("splits", "Splits", Label("Splits"), ("Threshold", "", ""), splits)
        if model.tree.n_leaves > 1 or model.formulas.any():
            yield Block("leaves", "Leaves", Label("Leaves"), ("", self.noun, "Lock"), (*self._leaves(),))
        for at, named in curves:
            if named.curve.node:
                yield from self._curve(at, named)
        sentences = [limit_sentence(model, each) for each in model.constraints] or ["None."]
        lines = (line for each in sentences for line in wrap(each, LINE_WIDTH, subsequent_indent="    "))
        rows = tuple(Row(Label(line)) for line in lines)
        yield Block("constraints", "Constraints", Label("Constraints"), ("", "", ""), rows)

    def _amount(self, label: Label | str, entry: int, slot: int) -> Row:
        value = printed_value(self.model, self.form.amounts[entry, 0])
        return Row(Label(label) if isinstance(label, str) else label, value, entry=int(entry), slot=slot)

    def _curve(self, at: int, named: NamedCurve) -> Iterator[Block]:
        model, curve, start = self.model, named.curve, self.form.of_curve[at].start
        column = curve_column(model, at)
        name = printable(column.name) if column else f"Composite {named.name}"
        title = Label(name)
        if curve.node:
            name += f" in {leaves_text(model.tree, curve.node)}"
            title = conditions(model, curve.node, f"{name}: ")
        zone = " (UTC)" if column and holds_dates(column) and column.zone else ""
        if named.composite:
            heading = Label(f"{name}: the sum of weight x input")
            yield Block("weights", name, heading, ("", "Weight", ""), (*self._weights(named.composite),), at)
        if isinstance(curve, Table):
            rows = tuple(self._levels(curve, named, start))
            yield Block("levels", name, title, ("", self.noun, "Lock"), rows, at)
        elif isinstance(curve, Bands):
            rows = tuple(self._bands(curve, start))
            yield Block("bands", name, title, (f"Edge{zone}", self.noun, "Lock"), rows, at)
        else:
            rows = tuple(self._points(curve, column, start))
            yield Block("points", name, title, (f"Point{zone}", self.noun, "Lock"), rows, at)

    def _levels(self, table: Table, named: NamedCurve, start: int) -> Iterator[Row]:
        """Group by group, in the printed order. The guard reads a FlipGap column's odd values as a level."""
        model, j = self.model, table.column
        labels = slot_labels(model.schema.columns[j])
        other, missing = len(labels) - 2, len(labels) - 1
        listed = dict.fromkeys(code for entry in named.entries for code in entry.codes if code < other)
        unlisted = sorted(set(range(other)) - set(listed), key=labels.__getitem__)
        for slot in [*listed, *unlisted, other, missing]:
            is_known = model.columns.had_missing[j] if slot == missing else slot <= model.columns.high[j]
            if is_known or j not in model.guard.columns:
                yield self._amount(labels[slot], start + table.entry[slot], slot)
            else:
                yield Row(Label(f"{labels[slot]}: read as {labels[0]}"), slot=slot)

    def _bands(self, bands: Bands, start: int) -> Iterator[Row]:
        column, entries = self.model.schema.columns[bands.column], start + bands.entry
        yield self._amount(LOWEST, entries[0], 0)
        for slot, edge in enumerate(bands.edges.tolist(), start=1):
            row = self._amount("from", entries[slot], slot)
            yield replace(row, position=to_position(column, edge), column=column)
        labels = [*(code_label(column, code) for code in bands.codes), MISSING]
        for slot, label in enumerate(labels, start=bands.n_bands):
            yield self._amount(label, entries[slot], slot)

    def _points(self, line: Line, column: Column | None, start: int) -> Iterator[Row]:
        for slot, knot in enumerate(line.knots.tolist()):
            row = self._amount("at", start + slot, slot)
            yield replace(row, position=to_position(column, knot), column=column)
        if column is None:
            return
        slope = line.inputs[0]
        assert isinstance(slope, Slope)
        missing = MISSING if line.own_codes else " or ".join(missing_keys(column, slope))
        if line.missing is None:
            yield Row(Label(f"{missing}: read as {cell(column, slope.if_missing)}"))
        else:
            yield self._amount(missing, start + len(line.knots), len(line.knots))
        for slot, code in enumerate(line.own_codes, start=len(line.entries) - len(line.own_codes)):
            yield self._amount(code_label(column, code), start + slot, slot)
        if is_held(line):
            yield Row(Label(f"values are held within {span_text(column, slope)}"))

    def _weights(self, line: Line) -> Iterator[Row]:
        for term, weight in zip(line.inputs, line.weights.tolist(), strict=True):
            held = f", held within {range_text(self.model, term)}" if isinstance(term, Slope) else ""
            yield Row(Label(input_name(self.model, term) + held), weight)

    def _split(self, node: int) -> Row:
        tree, label = self.model.tree, Label(split_label(self.model, node))
        column, threshold = self.model.schema.columns[tree.column[node]], float(tree.threshold[node])
        if not has_threshold(self.model, node):
            return Row(label, slot=node)
        return Row(label, position=to_position(column, threshold), slot=node, column=column)

    def _leaves(self) -> Iterator[Row]:
        for leaf, node in enumerate(np.flatnonzero(self.model.tree.is_leaf).tolist()):
            label = conditions(self.model, node, f"Leaf {leaf}: ")
            yield self._amount(label, self.form.of_leaves.start + leaf, leaf)
