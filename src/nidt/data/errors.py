"""Errors that know their row, and warnings that point at the user's own line."""

import inspect
import warnings
from typing import Any, SupportsInt


class RowError(ValueError):
    """Reads as "{before} in row {row} (counting from 0){after}"."""

    def __init__(self, before: str, row: SupportsInt, after: str = ".") -> None:
        super().__init__(before, int(row), after)
        self.before, self.row, self.after = before, int(row), after

    def __str__(self) -> str:
        return f"{self.before} in row {self.row} (counting from 0){self.after}"


class UnreadCell(RowError):
    """The first of `count` cells that do not fit their column. `problem` is as in "is not a number"."""

    def __init__(self, what: str, cell: Any, row: int, problem: str, count: int) -> None:
        super().__init__(f"{what} has {cell!r}", row, f", which {problem}.")
        self.args = (what, cell, self.row, problem, count)  # pickling calls the class with these
        self.cell, self.problem, self.count = cell, problem, count


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith("nidt."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
