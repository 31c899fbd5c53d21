"""What some rows show for each line of a page's tables: their count, weight, outcomes and predictions."""

import numpy as np

from nidt.model.curves import Curve, Line
from nidt.model.fitted import PAGE_ROWS, Model, in_chunks

FIGURES = ("rows", "weight", "actual", "expected")  # the last two are weighted sums


def measure_experience(
    model: Model, values: np.ndarray, target: np.ndarray, rows: np.ndarray, weight: np.ndarray
) -> tuple[np.ndarray, ...]:
    """For each curve and then for the leaves: an array of FIGURES by slot, under the page alone."""
    assert model.page is not None and model.n_outputs == 1
    tree, size = model.tree, model.chunk_rows(formula_only=True)
    expected = in_chunks(lambda chunk: model.parts(chunk, formula_only=True).prediction, values, size)
    figures = np.array([rows, weight, weight * target[:, 0], weight * expected[:, 0]])
    leaf = in_chunks(tree.route, values, PAGE_ROWS)

    def totals(slots: np.ndarray, size: int) -> np.ndarray:
        return np.column_stack([np.bincount(slots, each, size + 1)[:size] for each in figures])

    by_curve = []
    for curve in model.page.curves:
        slots = slots_of(curve, values)
        is_served = tree.leaves_under(curve.node)[leaf]
        by_curve.append(totals(np.where(is_served, slots, n_slots(curve)), n_slots(curve)))
    return (*by_curve, totals(leaf, tree.n_leaves))


def n_slots(curve: Curve) -> int:
    return len(curve.entries if isinstance(curve, Line) else curve.entry)


def slots_of(curve: Curve, values: np.ndarray) -> np.ndarray:
    """A line's slots are its entries, and a row counts toward the nearest."""
    if not isinstance(curve, Line):
        return curve.slots(values)
    return np.rint(curve.with_entries(np.arange(float(n_slots(curve)))[:, None]).at(values)[:, 0]).astype(int)
