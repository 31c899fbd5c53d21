"""Writing the Page sheet."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from textwrap import wrap
from typing import Any

from xlsxwriter.utility import xl_col_to_name

from nidt.editing.workbook import PAGE, SCORE
from nidt.editing.workbook.figures import Figures
from nidt.editing.workbook.formulas import BLANK, Place, last_match, literal, places_of
from nidt.editing.workbook.labels import Label
from nidt.editing.workbook.layout import HISTORY, LABEL, LINE_WIDTH, LOCK, POSITION, ROWS, VALUE, Block, Row
from nidt.editing.workbook.page_checks import STATUS, table_check
from nidt.editing.workbook.sheets import (
    ALERT,
    EDITABLE,
    HEADING,
    QUIET,
    RIGHT,
    RULED,
    TITLE,
    Sheet,
    Style,
    date_style,
)
from nidt.editing.workbook.units import amount_noun, holds_dates, multiplies
from nidt.explain import scores
from nidt.explain.page import named_curves
from nidt.explain.page_text import headline
from nidt.losses import has_exposure
from nidt.model.fitted import Model
from nidt.wording import printable

RATIO, LOW, HIGH, CHECK = ROWS + 4, ROWS + 5, ROWS + 6, ROWS + 7
LINE_HEIGHT = 15
WIDTHS = (50, 16, 13, 7, 10, 11, 13, 13, 10, 10, 10)
FIGURE = RULED | QUIET | RIGHT


class PageSheet:
    def __init__(
        self, book: Any, model: Model, blocks: Sequence[Block], figures: Figures, source: str
    ) -> None:
        """`source` says which rows the experience is of."""
        self.sheet, self.model, self.figures = Sheet(book, PAGE), model, figures
        paragraphs = _instructions(model, blocks, source)
        self._instructions = [line for each in paragraphs for line in wrap(each, LINE_WIDTH)]
        self.places = places_of(blocks, top=len(self._instructions) + 3)
        self._own_places = [replace(place, sheet="") for place in self.places]

    def write(self) -> None:
        sheet, places = self.sheet, self._own_places
        sheet.put(0, LABEL, f"Model of {scores.predicted(self.model)}", TITLE)
        checks = f"${xl_col_to_name(CHECK)}${places[0].top + 1}:${xl_col_to_name(CHECK)}${places[-1].top + 1}"
        sheet.raw.write_formula(
            STATUS, f"=IFERROR({last_match(f'LEN({checks})>0', checks)},{BLANK})", sheet.format(ALERT), ""
        )
        for at, line in enumerate(self._instructions, start=2):
            sheet.put(at, LABEL, line, QUIET)
        for place, following in itertools.pairwise(places):
            self._table(place)
            check = table_check(self.model, place, following.block)
            sheet.calculate(place.top, CHECK, f'IFERROR({check},"A table is damaged.")', "", ALERT)
        self._listing(
            places[-1].top, places[-1].block.name, [row.label.text for row in places[-1].block.rows]
        )
        history = self.model.history or ("No changes since the fit.",)
        lines = [
            line for each in history for line in wrap(printable(each), LINE_WIDTH, subsequent_indent="    ")
        ]
        self._listing(places[-1].end, HISTORY, lines)
        self._set_up(places[-1].end + len(lines))

    def _set_up(self, last_row: int) -> None:
        raw = self.sheet.raw
        for column, width in enumerate(WIDTHS):
            raw.set_column(column, column, width)
        raw.set_row(0, 26)
        raw.hide_gridlines(2)
        raw.freeze_panes(2, 0)
        raw.set_margins(0.5, 0.5)
        raw.fit_to_pages(1, 0)
        raw.print_area(0, 0, last_row, HIGH)
        raw.ignore_errors({"number_stored_as_text": "A1:A1048576"})

    def _listing(self, top: int, title: str, lines: Sequence[str]) -> None:
        for column in range(CHECK):
            self.sheet.put(top, column, title if column == LABEL else None, HEADING)
        for at, line in enumerate(lines, start=top + 1):
            self.sheet.put(at, LABEL, line)

    def _table(self, place: Place) -> None:
        block, weight = place.block, "Exposure" if has_exposure(self.model.loss) else "Weight"
        figures = ["Rows", weight, "Actual", "Expected", "Act./exp.", "95% low", "95% high"]
        headings = [*block.headings, *(figures if block.has_amounts else [""] * len(figures))]
        self._label(place.top, block.title, HEADING)
        for column, heading in enumerate(headings, start=POSITION):
            self.sheet.put(place.top, column, heading, HEADING | RIGHT)
        reference = self.figures.reference(block)
        for at, row in enumerate(block.rows, start=place.top + 1):
            self._inputs(at, block, row)
            self._figures(at, block, row, reference)
        self._validate(place)

    def _label(self, at: int, label: Label, style: Style) -> None:
        if (n_lines := len(wrap(label.text, WIDTHS[LABEL] - 6))) > 1:  # LibreOffice does not fit the height
            self.sheet.raw.set_row(at, min(LINE_HEIGHT * n_lines, 400))
        if label.parts:
            parts = (
                literal(part) if isinstance(part, str) else self._threshold(part) for part in label.parts
            )
            self.sheet.calculate(at, LABEL, "&".join(parts), label.text, style)
        else:
            self.sheet.put(at, LABEL, label.text, style)

    def _threshold(self, node: int) -> str:
        """As text. TEXT's codes for a year and a day depend on the user's language."""
        place = next(place for place in self._own_places if place.block.kind == "splits")
        at, row = next((at, row) for at, row in enumerate(place.block.rows) if row.slot == node)
        cell = place.cell(at, POSITION)
        if not (holds_dates(row.column) and date_style(row.position or 0)):
            return cell
        time = f'IF({cell}=INT({cell}),""," "&TEXT(HOUR({cell}),"00")&":"&TEXT(MINUTE({cell}),"00"))'
        return f'YEAR({cell})&"-"&TEXT(MONTH({cell}),"00")&"-"&TEXT(DAY({cell}),"00")&{time}'

    def _inputs(self, at: int, block: Block, row: Row) -> None:
        sheet = self.sheet
        self._label(at, row.label, RULED | {"text_wrap": True} | (RIGHT if block.has_steps else {}))
        if row.position is None:
            sheet.put(at, POSITION, None, RULED)
        else:
            as_date = date_style(row.position) if holds_dates(row.column) else {}
            sheet.put(at, POSITION, row.position, EDITABLE | as_date)
        sheet.put(at, VALUE, row.value, RULED if row.value is None else EDITABLE)
        if row.entry is None:
            sheet.put(at, LOCK, None, RULED)
        else:
            sheet.put(at, LOCK, "yes" if self.figures.locked[row.entry] else None, EDITABLE | RIGHT)

    def _figures(self, at: int, block: Block, row: Row, reference: int | None) -> None:
        for column in range(ROWS, CHECK):
            self.sheet.put(at, column, None, FIGURE)
        if (experience := self.figures.experience(block, row)) is not None:
            totals = self.figures.experience(self.places[0].block, self.places[0].block.rows[0]) or experience
            sizes = [1e4, 1e4 if totals[0] == totals[1] else totals[1] / 10, totals[2] / 10, totals[2] / 10]
            for column, (figure, size) in enumerate(zip(experience, sizes, strict=True), start=ROWS):
                self.sheet.put(at, column, figure, FIGURE | _digits(size))
            if min(experience[2:]) >= 0 and experience[3] > 0:
                self.sheet.put(at, RATIO, experience[2] / experience[3], FIGURE | {"num_format": "0%"})
        if row.entry is None or reference is None:
            return
        if row.entry == reference:
            self.sheet.put(at, LOW, "reference", FIGURE)
        elif ends := self.figures.interval(row.entry, reference):
            size = 1.0 if multiplies(self.model) else max(abs(each.value or 0) for each in block.rows)
            for column, end in zip((LOW, HIGH), ends, strict=True):
                self.sheet.put(at, column, end, FIGURE | _digits(size))

    def _validate(self, place: Place) -> None:
        """Refuse a slip as it is typed."""
        first, last, raw = place.top + 1, place.end - 1, self.sheet.raw
        if not place.block.has_amounts:
            return
        rule: dict[str, Any] = {"validate": "decimal", "criteria": ">", "value": -1e300}
        message = "An amount is a number."
        if self.model.points is not None:
            rule, message = (
                {"validate": "integer", "criteria": ">", "value": -(10**9)},
                "Points are whole numbers.",
            )
        elif multiplies(self.model):
            rule, message = rule | {"value": 0}, "A factor is a number above zero."
        raw.data_validation(first, VALUE, last, VALUE, rule | {"error_message": message})
        raw.data_validation(first, LOCK, last, LOCK, {"validate": "list", "source": ["yes", "no"]})


def _digits(size: float) -> Style:
    """A format that shows three or four digits of a number of this size."""
    decimals = min(max(3 - math.floor(math.log10(abs(size) or 1.0) + 0.5), 0), 12)
    return {"num_format": f"#,##0.{'0' * decimals}" if decimals else "#,##0"}


def _instructions(model: Model, blocks: Sequence[Block], source: str) -> Iterator[str]:
    kinds, noun = {block.kind for block in blocks}, "number" if model.points else amount_noun(model)
    formula = [f"{scores.formula_gives(model)} = the base", *headline(model, named_curves(model))[2:]]
    reading = [f"{' '.join(formula)}.", *scores.notes(model)]
    if "bands" in kinds:
        reading.append("A band runs from its edge to just below the next.")
    if "points" in kinds:
        how = "geometrically" if multiplies(model) else "along a straight line"
        reading.append(f"Between two points, read {how}; beyond the ends, take the end.")
    if "weights" in kinds:
        reading.append("In a sum, [...] is 1 if true and 0 if not, and days() counts from 1970-01-01.")
    if model.guard.flips or model.guard.bounds:
        reading.append("The result is then held to the constraints, which are listed under the tables.")
    yield " ".join(reading)
    steps = (
        " To add or drop a band or a point, insert or delete a whole row."
        if kinds & {"bands", "points"}
        else ""
    )
    yield (
        f"Edit the yellow cells, and try rows on the {SCORE} sheet.{steps} Levels with the same {noun} are "
        f"one group. A changed {noun} is locked against a refit, unless its Lock says no; yes locks an "
        "unchanged one. Keep your own notes to the right of column L."
    )
    yield f"{source} Intervals are against each table's reference. Grey figures do not follow your edits."
