"""Writing the Score sheet, and the hidden lists that its formulas look things up in."""

from typing import Any

import numpy as np

from nidt.data.dates import DAY, EPOCH, wall_clock
from nidt.data.schema import Column
from nidt.editing.workbook import LOOKUPS, SCORE
from nidt.editing.workbook.formulas import BLANK, THIS_ROW
from nidt.editing.workbook.score import Score, Shown
from nidt.editing.workbook.sheets import (
    ALERT,
    EDITABLE,
    HEADING,
    QUIET,
    RIGHT,
    RULED,
    Sheet,
    Style,
    date_style,
)
from nidt.editing.workbook.units import to_position
from nidt.wording import level_names

MOST_ROWS, FEWEST_ROWS, MOST_FORMULAS = 200, 10, 40_000
RESULT: Style = RULED | RIGHT | {"bold": True, "bg_color": "#E8F0F9"}


def write_score_sheets(book: Any, score: Score) -> None:
    sheet, steps = Sheet(book, SCORE), score.steps
    n_rows = min(max(MOST_FORMULAS // (steps.first_column + len(steps.columns)), FEWEST_ROWS), MOST_ROWS)
    for at, j in enumerate(score.inputs):
        _write_input(sheet, score, at, j, n_rows)
    shown = [
        *((each, RESULT, HEADING | RIGHT) for each in score.results),
        (score.note, RULED | ALERT | {"bold": False, "indent": 1}, HEADING | {"indent": 1}),
        *((each, RULED | QUIET, HEADING | RIGHT | {"bg_color": "#6B7785"}) for each in score.parts),
        *((Shown(topic, formula, ""), {}, {}) for topic, formula in steps.columns),
    ]
    for column, (each, style, heading) in enumerate(shown, start=len(score.inputs)):
        formula = each.formula
        if column != steps.first_column:
            formula = f"IF({score.is_filled},{formula},{BLANK})"
        sheet.put(0, column, each.heading, heading)
        for row in range(1, n_rows + 1):
            result = each.example if row == 1 else ""
            sheet.calculate(row, column, formula.replace(THIS_ROW, str(row + 1)), result, style)
        width = 34 if each is score.note else _width(each.heading)
        sheet.raw.set_column(column, column, width, None, {"hidden": column >= steps.first_column})
    sheet.put(n_rows + 1, 0, "For more rows, copy a whole row and insert it above this one.", QUIET)
    sheet.raw.set_row(0, 32)
    sheet.raw.freeze_panes(1, 0)
    sheet.raw.hide_gridlines(2)
    sheet.raw.set_landscape()
    sheet.raw.fit_to_pages(1, 0)
    sheet.raw.repeat_rows(0)

    lookups = Sheet(book, LOOKUPS)
    for items, column in steps.lists.items():
        for row, item in enumerate(items):
            lookups.put(row, column, item)
    lookups.raw.hide()


def _write_input(sheet: Sheet, score: Score, at: int, j: int, n_rows: int) -> None:
    column, style = score.model.schema.columns[j], EDITABLE
    example = _example(column, float(score.typical[j]))
    if column.kind == "date":
        style = style | date_style(float(example))
    elif isinstance(example, str):
        style = style | {
            "num_format": "@",
            "indent": 1,
        }  # or a spreadsheet would make a date of the level 1-2
        choices = score.steps.listed(sorted(level_names(column), key=str.casefold))
        rule = {"validate": "list", "source": f"={choices}", "show_error": False}
        sheet.raw.data_validation(1, at, n_rows, at, rule)
    sheet.put(0, at, column.name, HEADING | ({"indent": 1} if isinstance(example, str) else RIGHT))
    for row in range(1, n_rows + 1):
        sheet.put(row, at, example if row == 1 else None, style)
    sheet.raw.set_column(at, at, max(_width(column.name), 17 if column.kind == "date" else 0))


def _example(column: Column, value: float) -> str | float:
    """What to type for an encoded value."""
    if column.edges:
        return column.edges[int(value) - 1] if value else column.edges[0] - 1
    if column.kind == "category":
        return level_names(column)[int(value)] if column.levels else ""
    if column.kind == "date":
        moment = EPOCH + np.timedelta64(round(value * 86_400e3), "ms")
        value = float((wall_clock(moment, column.zone) - EPOCH) / DAY)
    return to_position(column, value)


def _width(heading: str) -> int:
    return min(max(len(heading) + 3, 12), 22)
