"""Inputs that a model cannot take at face value, and what it does with them."""

import numpy as np

from nidt.data.schema import Kind
from nidt.model.expression import HasLevel
from nidt.model.fitted import Model
from nidt.wording import cell, printable


def missing(model: Model, values: np.ndarray) -> np.ndarray:
    return np.isnan(values) & _columns_of(model, "number", "date", "category")


def clamped(model: Model, values: np.ndarray) -> np.ndarray:
    outside = (values < model.columns.low) | (values > model.columns.high)
    return outside & _columns_of(model, "number", "date")


def unseen(model: Model, values: np.ndarray) -> np.ndarray:
    n_levels = np.array([len(column.levels) for column in model.schema.columns])
    outside = (values < model.columns.low) | (values > model.columns.high) | (values >= n_levels)
    return outside & _columns_of(model, "category")


def shown(model: Model, j: int, value: float) -> str:
    """A value without the digits that are noise beside the range of its column."""
    return cell(model.schema.columns[j], value, 1e-6 * (model.columns.high[j] - model.columns.low[j]))


def typical(model: Model, j: int, row: np.ndarray) -> str:
    column, value = model.schema.columns[j], float(row[j])
    value = np.floor(value) if column.kind == "date" else value
    return cell(column, value, 1e-3 * (model.columns.high[j] - model.columns.low[j]))


def notes(model: Model, row: np.ndarray) -> list[str]:
    """One sentence for each flagged value of an encoded row."""
    flagged = missing(model, row) | clamped(model, row) | unseen(model, row)
    return [_note(model, j, float(row[j])) for j in np.flatnonzero(flagged).tolist()]


def _note(model: Model, j: int, value: float) -> str:
    column = model.schema.columns[j]
    name, usual = printable(column.name), typical(model, j, model.columns.typical)
    if np.isnan(value):
        if not model.columns.had_missing[j]:
            return (
                f"{name} is missing, which it seldom or never was in training; formulas count it as {usual}."
            )
        return f"{name} is missing; formulas count it as {usual}, plus any term for a missing value."
    if column.kind == "category":
        stand_in = _stand_in(model, j, value) or usual
        return f"{name} has a value that was rare or absent in training; formulas count it as {stand_in}."
    low, high = (shown(model, j, end[j]) for end in (model.columns.low, model.columns.high))
    return (
        f"{name} is {cell(column, value)}, outside the training range of {low} to {high}; "
        f"it is clamped to {low if value < model.columns.low[j] else high}."
    )


def _stand_in(model: Model, j: int, code: float) -> str | None:
    """What a rare or unseen level counts as, unless that is the reference level."""
    acting = [
        term
        for term in model.basis.terms
        if isinstance(test := term.expression(), HasLevel) and test.column == j and code in test.codes
    ]
    if not acting:
        return None
    return "rare" if all(term.in_formula for term in acting) else "the column's average"


def _columns_of(model: Model, *kinds: Kind) -> np.ndarray:
    return np.array([column.feature and column.kind in kinds for column in model.schema.columns])
