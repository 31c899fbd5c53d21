"""Giving a level that training never met the amount that makes it count as its column's average."""

import numpy as np
from msgspec.structs import replace

from nidt.model.curves import Curve, Table
from nidt.model.fitted import Model, in_chunks
from nidt.training.leaves.shifts import Totals
from nidt.training.leaves.unseen import first_unseen_codes, rows_to_hide
from nidt.training.page.writing import Writer


def with_unseen_amounts(model: Model, writer: Writer, step: float) -> Model:
    """With the column hidden in training rows, the amount brings their total back to what it was."""
    assert model.page is not None
    data, loss, curves = writer.context.data, model.loss, list(model.page.curves)
    if not (first_unseen := first_unseen_codes(model, data)):
        return model
    rows = rows_to_hide(data, len(first_unseen))
    known = loss.inverse_link(np, in_chunks(model.formula_score, data.values[rows]))
    overall = Totals(loss, model.scale, np.zeros(len(rows), np.int64), 1, data.weight[rows])
    for j, code in first_unseen.items():
        n_levels = len(model.schema.columns[j].levels)
        at = next((at for at, curve in enumerate(curves) if _is_main_table(curve, j)), len(curves))
        hidden = data.values[rows]
        hidden[:, j] = code
        shift = overall.shifts(in_chunks(model.formula_score, hidden), known)
        table = curves[at] if at < len(curves) else Table(0, j, np.zeros(n_levels + 2, np.int64), 0 * shift)
        assert isinstance(table, Table)
        amount, entry = writer.rounded(table.amounts[table.entry[code]] + shift, step), table.entry.copy()
        if (amount != table.amounts[table.entry[code]]).any():
            entry[code:-1] = len(table.amounts)
            curves[at : at + 1] = [replace(table, entry=entry, amounts=np.vstack([table.amounts, amount]))]
    return replace(model, page=replace(model.page, curves=tuple(curves)))


def _is_main_table(curve: Curve, column: int) -> bool:
    return isinstance(curve, Table) and curve.column == column and curve.node == 0
