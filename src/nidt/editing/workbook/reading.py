"""Reading a workbook: its hidden model, with whatever was edited on the Page sheet."""

import os
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from nidt import storage
from nidt.editing.revision import revised
from nidt.editing.workbook import STORED, stored
from nidt.editing.workbook.cells import CellError, read_sheets
from nidt.editing.workbook.changes import Changes
from nidt.editing.workbook.edits import Edits
from nidt.editing.workbook.layout import blocks_of
from nidt.editing.workbook.matching import find_blocks
from nidt.editing.workbook.proofs import require_constraints
from nidt.model.fitted import Model


def read_workbook(path: str | os.PathLike[str]) -> storage.Saved:
    page, hidden = read_sheets(path)
    name = f"The hidden sheet {STORED} of {path}"
    saved, tables = _stored(hidden, name)
    model = saved.model
    blocks = stored.as_worded(blocks_of(model), tables, name)
    try:
        found = find_blocks(blocks, [words.counts for words in tables], page)
        return replace(saved, model=_edited(Edits(model, [Changes(model, each) for each in found])))
    except CellError as error:
        raise ValueError(f"{path}, {error}") from None


def _stored(rows: Sequence[tuple[Any, ...]], name: str) -> tuple[storage.Saved, list[stored.TableWords]]:
    if not rows or rows[0][0] != stored.MARK:
        raise ValueError(f"{name} is damaged or is not a nidt model.")
    if rows[0][1] != stored.LAYOUT_VERSION:
        raise ValueError(f"{name} has layout {rows[0][1]}, which this nidt does not know. Upgrade nidt.")
    model_cells, word_cells = ([str(row[at]) for row in rows[1:] if row[at] is not None] for at in range(2))
    saved = stored.model_from(model_cells, name)
    if saved.model.page is None or saved.model.n_outputs > 1 or saved.model.network is not None:
        raise ValueError(f"{name} is damaged: its model is not a page alone.")
    return saved, stored.words_from(word_cells, name)


def _edited(edits: Edits) -> Model:
    before, locks = edits.before, list(edits.lock_sentences())
    if changes := [sentence for table in edits.tables for sentence in table.sentences()]:
        require_constraints(edits)
        return revised(before, edits.after, [*changes, *locks])
    return replace(before, locked=edits.after.locked, history=(*before.history, *locks))
