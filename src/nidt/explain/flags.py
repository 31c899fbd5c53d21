"""Inputs that a model cannot take at face value, and what it does with them."""

import numpy as np

from nidt.data.schema import Kind
from nidt.model.curves import Bands, Curve, Table, curves_of
from nidt.model.expression import HasLevel
from nidt.model.fitted import Model
from nidt.model.terms import Level
from nidt.wording import cell, printable

SELDOM_MISSING = "which it seldom or never was in training"
RARE = "has a value that was rare or absent in training"


def missing(model: Model, values: np.ndarray) -> np.ndarray:
    return (np.isnan(values) | _coded(model, values)) & _columns_of(model, "number", "date", "category")


def clamped(model: Model, values: np.ndarray) -> np.ndarray:
    outside = (values < model.columns.low) | (values > model.columns.high)
    return outside & ~_coded(model, values) & _columns_of(model, "number", "date")


def unseen(model: Model, values: np.ndarray) -> np.ndarray:
    n_levels = np.array([len(column.levels) for column in model.schema.columns])
    outside = (values < model.columns.low) | (values > model.columns.high) | (values >= n_levels)
    return outside & _columns_of(model, "category")


def shown(model: Model, j: int, value: float) -> str:
    """A value without the digits that are noise beside the range of its column."""
    return cell(model.schema.columns[j], value, 1e-6 * (model.columns.high[j] - model.columns.low[j]))


def typical(model: Model, j: int) -> str:
    tolerance = 1e-3 * (model.columns.high[j] - model.columns.low[j])
    return cell(model.schema.columns[j], float(model.columns.typical[j]), tolerance)


def notes(model: Model, row: np.ndarray) -> list[str]:
    """One sentence for each flagged value of an encoded row."""
    flagged = missing(model, row) | clamped(model, row) | unseen(model, row)
    columns = np.flatnonzero(flagged).tolist()
    if model.page is None:
        return [_note(model, j, float(row[j])) for j in columns]
    return [_page_note(model, j, row) for j in columns]


def _page_note(model: Model, j: int, row: np.ndarray) -> str:
    """What is odd about a value, and what the curves of the row's leaf do with it."""
    column, value = model.schema.columns[j], float(row[j])
    if np.isnan(value):
        fact = "is missing" if model.columns.had_missing[j] else f"is missing, {SELDOM_MISSING}"
    elif _coded(model, row)[j]:
        meaning = "a special code" if value in column.special else "a code that counts as missing"
        fact = f"is {cell(column, value)}, {meaning}"
    elif column.kind == "category":
        fact = RARE
    else:
        fact = _outside_range(model, j, value)
    read = float(model.as_read(row[None])[0, j])
    leaf = model.tree.route(row[None])[0]
    curves = (curve for curve in curves_of(model.page, j) if model.tree.leaves_under(curve.node)[leaf])
    handling = dict.fromkeys(_handling(model, curve, j, read) for curve in curves)
    told = list(handling) or ["no curve reads it here"]
    if model.has_correction and clamped(model, row)[j]:
        told.append(f"in the correction it is clamped to {_nearer_end(model, j, value)}")
    return f"{printable(column.name)} {fact}; {', and '.join(told)}."


def _handling(model: Model, curve: Curve, j: int, value: float) -> str:
    if isinstance(curve, Table):
        entry = curve.entry[-1 if np.isnan(value) else int(value)]
        alike = np.flatnonzero(curve.entry[: int(model.columns.high[j]) + 1] == entry)
        named = [code for code in alike.tolist() if code < len(model.schema.columns[j].levels)]
        return (
            f"its table counts it as {shown(model, j, named[0])}"
            if named
            else "its table has an entry for that"
        )
    if isinstance(curve, Bands):
        is_apart = np.isnan(value) or value in curve.codes
        return "its table has an entry for that" if is_apart else "it falls in the nearest band"
    subject, term = "a composite" if curve.is_composite else "its curve", curve.inputs[curve.columns.index(j)]
    if isinstance(term, Level):
        is_counted = term.with_missing if np.isnan(value) else term.first <= value <= term.last
        return f"{subject} {'counts' if is_counted else 'does not count'} it as {shown(model, j, term.first)}"
    if not term.is_missing(np.array([value]))[0]:
        held = np.clip(value, term.low, term.high)
        held = held if curve.is_composite else held.clip(curve.knots[0], curve.knots[-1])
        return f"{subject} counts it as {shown(model, j, float(held))}"
    if curve.missing is not None or value in curve.own_codes:
        return "its curve has an entry for that"
    return f"{subject} counts it as {shown(model, j, term.if_missing)}"


def _note(model: Model, j: int, value: float) -> str:
    column = model.schema.columns[j]
    name, usual = printable(column.name), typical(model, j)
    if np.isnan(value):
        if not model.columns.had_missing[j]:
            return f"{name} is missing, {SELDOM_MISSING}; formulas count it as {usual}."
        return f"{name} is missing; formulas count it as {usual}, plus any term for a missing value."
    if column.kind == "category":
        stand_in = _stand_in(model, j, value) or usual
        return f"{name} {RARE}; formulas count it as {stand_in}."
    return f"{name} {_outside_range(model, j, value)}; it is clamped to {_nearer_end(model, j, value)}."


def _nearer_end(model: Model, j: int, value: float) -> str:
    return shown(model, j, np.clip(value, model.columns.low[j], model.columns.high[j]))


def _outside_range(model: Model, j: int, value: float) -> str:
    low, high = (shown(model, j, end[j]) for end in (model.columns.low, model.columns.high))
    return f"is {cell(model.schema.columns[j], value)}, outside the training range of {low} to {high}"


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


def _coded(model: Model, values: np.ndarray) -> np.ndarray:
    return np.zeros(values.shape, bool) if model.page is None else model.page.is_coded(values)


def _columns_of(model: Model, *kinds: Kind) -> np.ndarray:
    return np.array([column.is_used and column.kind in kinds for column in model.schema.columns])
