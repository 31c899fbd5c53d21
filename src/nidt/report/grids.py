"""Tables of a model's amounts, with a column for each output."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from nidt.explain import scores
from nidt.explain.page import amount_text
from nidt.explain.typeset import GROUPED
from nidt.model.fitted import Model

MOST_CLASSES = 4  # side by side; more would not fit a phone
MOST_BASE_LEVELS = 8  # named one by one; more are "any other"


@dataclass(frozen=True)
class Row:
    label: str
    cells: list[str]
    is_base: bool = False  # it is what the table's other rows are measured from
    is_total: bool = False
    details: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Grid:
    headings: list[str]
    rows: list[Row]


def amount_noun(model: Model) -> str:
    if model.points is not None:
        return "points"
    return "factor" if model.loss.link == "log" else "amount"


def amount_cells(model: Model, amounts: np.ndarray) -> list[str]:
    return [amount_text(model, amount, GROUPED) for amount in amounts.tolist()]


def output_slices(model: Model) -> list[slice]:
    """The outputs that share a table."""
    parts = np.array_split(np.arange(model.n_outputs), -(-model.n_outputs // MOST_CLASSES))
    return [slice(part[0], part[-1] + 1) for part in parts]


def by_output(model: Model, heading: str, rows: Sequence[Row]) -> list[Grid]:
    """A table for each of `output_slices`, from rows that have a cell for each output."""
    names = scores.classes(model) if model.n_outputs > 1 else [amount_noun(model).capitalize()]
    return [
        Grid([heading, *names[part]], [replace(row, cells=row.cells[part]) for row in rows])
        for part in output_slices(model)
    ]
