"""What the hidden sheet holds: the model as it was exported, and the words that its tables were given.

Edits are found by comparing the Page sheet with these, so a later nidt may word its labels differently.
"""

import base64
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import msgspec

from nidt import storage
from nidt.editing.workbook.labels import Label
from nidt.editing.workbook.layout import Block

MARK, LAYOUT_VERSION = "nidt workbook", 1
CELL_CHARACTERS = 8_000


class TableWords(msgspec.Struct, frozen=True):
    title: Label
    headings: tuple[str, ...]
    labels: tuple[Label, ...]
    counts: tuple[float | None, ...]  # of rows, as shown; they tell whether a sort moved whole rows


def model_cells(saved: storage.Saved) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        storage.save(saved, file := Path(folder, "model"))
        return _to_cells(file.read_bytes())


def model_from(cells: Sequence[str], name: str) -> storage.Saved:
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "model")).write_bytes(_from_cells(cells, name))
        return storage.load(file, name=name)


def word_cells(tables: Sequence[TableWords]) -> list[str]:
    return _to_cells(msgspec.json.encode(tables))


def words_from(cells: Sequence[str], name: str) -> list[TableWords]:
    try:
        return msgspec.json.decode(_from_cells(cells, name), type=list[TableWords])
    except msgspec.DecodeError as error:
        raise ValueError(f"{name} is damaged: {error}.") from None


def as_worded(blocks: Sequence[Block], tables: Sequence[TableWords], name: str) -> list[Block]:
    sizes = [(len(block.rows), len(block.rows), len(block.headings)) for block in blocks[:-1]]
    if sizes != [(len(each.labels), len(each.counts), len(each.headings)) for each in tables[:-1]]:
        raise ValueError(f"{name} is damaged: its tables do not fit its model.")
    worded = []
    for block, words in zip(blocks, tables, strict=True):
        rows = block.rows[:1] * len(words.labels) if block.kind == "constraints" else block.rows
        rows = tuple(replace(row, label=label) for row, label in zip(rows, words.labels, strict=True))
        worded.append(replace(block, title=words.title, headings=words.headings, rows=rows))
    return worded


def _to_cells(content: bytes) -> list[str]:
    text = base64.b64encode(content).decode()
    return [text[start : start + CELL_CHARACTERS] for start in range(0, len(text), CELL_CHARACTERS)]


def _from_cells(cells: Sequence[str], name: str) -> bytes:
    try:
        return base64.b64decode("".join(cells), validate=True)
    except ValueError:
        raise ValueError(f"{name} is damaged: a cell of it was changed.") from None
