"""Writing a workbook."""

import io
import os
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from nidt import storage
from nidt.editing.revision import page_alone
from nidt.editing.workbook import NEEDS_EXTRA, PAGE, SCORED_SHEET, STORED, stored
from nidt.editing.workbook.figures import Figures
from nidt.editing.workbook.layout import Block, blocks_of
from nidt.editing.workbook.sheets import Sheet
from nidt.files import atomic_path
from nidt.model.fitted import Model

try:
    import xlsxwriter

    from nidt.editing.workbook.page_sheet import PageSheet
    from nidt.editing.workbook.score import Score
    from nidt.editing.workbook.score_sheet import write_score_sheets
except ModuleNotFoundError as error:
    raise ImportError(NEEDS_EXTRA) from error


def page_for_workbook(model: Model, *, formula_only: bool) -> Model:
    if model.n_outputs > 1:
        raise ValueError("A workbook holds one score, so it cannot hold a model of more than two classes.")
    page = page_alone(model, "A workbook", formula_only=formula_only)
    return replace(page, network=None, full_leaves=None, page_weights=None)


def write_workbook(
    saved: storage.Saved, path: str | os.PathLike[str], experience: tuple[np.ndarray, ...] | None = None
) -> None:
    """The model is one that `page_for_workbook` returned. `experience` is shown in place of its own."""
    if Path(path).suffix.lower() != ".xlsx":
        raise ValueError(f"Cannot write {path}: a workbook's name ends in .xlsx.")
    model, content = saved.model, io.BytesIO()
    blocks, figures = blocks_of(model), Figures(model, experience or model.experience)
    book = xlsxwriter.Workbook(content, {"in_memory": True})
    page = PageSheet(book, model, blocks, figures, _source(model, experience))
    page.write()
    book.define_name(SCORED_SHEET, f"={PAGE}!$A:$A")
    write_score_sheets(book, Score(model, page.places))
    _write_stored(Sheet(book, STORED), saved, [_words(block, figures) for block in blocks])
    book.close()
    with atomic_path(path) as temporary:
        temporary.write_bytes(content.getvalue())


def _source(model: Model, experience: tuple[np.ndarray, ...] | None) -> str:
    if experience:
        return "Actual and expected are totals over the rows given at export."
    if model.experience:
        return "Actual and expected are totals over the rows of the last fit."
    return "Actual and expected are not known for this page: export it with rows to see them."


def _words(block: Block, figures: Figures) -> stored.TableWords:
    experience = (figures.experience(block, row) for row in block.rows)
    counts = tuple(None if each is None else each[0] for each in experience)
    return stored.TableWords(block.title, block.headings, tuple(row.label for row in block.rows), counts)


def _write_stored(sheet: Sheet, saved: storage.Saved, tables: list[stored.TableWords]) -> None:
    sheet.put(0, 0, stored.MARK)
    sheet.put(0, 1, stored.LAYOUT_VERSION)
    for column, cells in enumerate((stored.model_cells(saved), stored.word_cells(tables))):
        for row, text in enumerate(cells, start=1):
            sheet.put(row, column, text)
    sheet.raw.protect()
    sheet.raw.hide()
