"""Making a level that training never met count as its column's average.

Such a level takes the larger side of each split and has no term, so it would count as a common level.
Each leaf gets one more number for it, found by hiding the column in training rows: the shift that
brings their total prediction back to what it was.
"""

import numpy as np
from msgspec.structs import replace

from nidt.constraints import GroupGap
from nidt.data.sampling import subsample
from nidt.model.basis import Basis
from nidt.model.fitted import Model
from nidt.model.terms import Unseen
from nidt.training.data import Data
from nidt.training.leaves.shifts import Totals, cap_window, scores_of

SAMPLED_CELLS, FEWEST_ROWS, MOST_ROWS = 12_000, 400, 4_000
TELLING_SHARE = 0.01  # of the rows: rare levels that have this many show what a new level is like


def with_average_for_unseen(model: Model, data: Data) -> Model:
    first_unseen = first_unseen_codes(model, data)
    if not first_unseen:
        return model
    rows = rows_to_hide(data, len(first_unseen))
    values, loss = data.values[rows], model.loss
    known = scores_of(model, values)
    window = cap_window(model, known.formula)
    known_score = known.full if window is None else known.full.clip(*window)

    terms, formula_shifts, full_shifts = [], [], []
    for j, code in first_unseen.items():
        hidden = values.copy()
        hidden[:, j] = code
        scores = scores_of(model, hidden)
        totals = Totals(loss, model.scale, scores.leaf, model.tree.n_leaves, data.weight[rows])
        formula_shift = np.zeros((model.tree.n_leaves, model.n_outputs))  # a page has its own amounts
        if model.page is None:
            formula_shift = totals.shifts(scores.formula, loss.inverse_link(np, known.formula))
        window = cap_window(model, scores.formula + formula_shift[scores.leaf])
        full_shift = formula_shift
        if model.has_correction:
            full_shift = totals.shifts(scores.full, loss.inverse_link(np, known_score), window=window)
        if formula_shift.any() or full_shift.any():
            terms.append(Unseen(j, code, len(model.schema.columns[j].levels)))
            formula_shifts.append(formula_shift)
            full_shifts.append(full_shift)
    if not terms:
        return model

    def widened(coefficients: np.ndarray, shifts: list[np.ndarray]) -> np.ndarray:
        return np.insert(coefficients, [1 + len(model.basis)] * len(shifts), np.stack(shifts, axis=1), axis=1)

    full_leaves = None if model.full_leaves is None else widened(model.full_leaves, full_shifts)
    return replace(
        model,
        basis=model.basis + Basis.unscaled(terms),
        formulas=widened(model.formulas, formula_shifts),
        full_leaves=full_leaves,
    )


def rows_to_hide(data: Data, n_columns: int) -> np.ndarray:
    return subsample(data.fit_rows.stop, int(np.clip(SAMPLED_CELLS / n_columns, FEWEST_ROWS, MOST_ROWS)))


def first_unseen_codes(model: Model, data: Data) -> dict[int, int]:
    """For each category that the model reads, the least code that is to count as the average."""
    read = model.basis.columns_that_matter() | set(model.tree.column[~model.tree.is_leaf].tolist())
    read |= {j for curve in (model.page.curves if model.page else ()) for j in curve.columns}
    # Constraints that rest on the training rows were met with the rare levels as they are.
    keeps_rare = any(isinstance(each, GroupGap) or not model.guarded for each in model.constraints)
    codes = {}
    for j, column in enumerate(model.schema.columns):
        if column.kind != "category" or column.edges or j in model.guard.columns:
            continue
        if not (j in read or (model.has_correction and column.is_used)):
            continue
        other = len(column.levels)
        if model.columns.high[j] < other:
            codes[j] = int(model.columns.high[j]) + 1
        elif not keeps_rare:
            rare = np.average(data.values[data.fit_rows, j] == other, weights=data.weight[data.fit_rows])
            codes |= {j: other} if rare < TELLING_SHARE else {}
    return codes
