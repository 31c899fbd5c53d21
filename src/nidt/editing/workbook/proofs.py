"""Proving the constraints again after an edit, and naming the cells that break one.

Bounds need no proof: the guard holds any page to them.
"""

from nidt.constraints import Constraint, FlipGap, Monotone
from nidt.editing.revision import widened_gaps
from nidt.editing.workbook.cells import Cell, CellError
from nidt.editing.workbook.edits import Edits
from nidt.editing.workbook.layout import VALUE
from nidt.evaluation.certify.structure import monotone_flaws
from nidt.explain.sentences import limit_sentence
from nidt.model.limits import amount_limits
from nidt.model.linear import LinearForm
from nidt.wording import rough


def require_constraints(edits: Edits) -> None:
    before, after = edits.before, edits.after

    def broken(cells: list[Cell], constraint: Constraint, detail: str = "") -> CellError:
        return CellError(cells, f"this breaks {constraint}. {limit_sentence(after, constraint)}{detail}")

    form, allowed = LinearForm(after), _shortfalls(LinearForm(before))
    for limit in amount_limits(form):
        slack = 1e-9 * after.scale if isinstance(limit.constraint, FlipGap) else 0.0
        if limit.shortfall(form.amounts) > allowed.get(limit.constraint, 0.0) + slack:
            rows = [typed for entry in (*limit.larger, *limit.smaller) for typed in edits.groups[entry]]
            cells = [typed.cells[VALUE] for typed in rows if typed.is_changed]
            raise broken(cells or _edited_cells(edits, limit.constraint), limit.constraint)
    for constraint in after.constraints:
        if isinstance(constraint, Monotone):
            old, new = (set(monotone_flaws(each, constraint, "predict")) for each in (before, after))
            if new - old:
                raise broken(_edited_cells(edits, constraint), constraint)
    for constraint, gap in widened_gaps(before, after):
        cells = [cell for table in edits.tables for cell in table.edited_cells]
        raise broken(
            cells, constraint, f" On rows like those of training, the gap would be about {rough(gap)}."
        )


def _shortfalls(form: LinearForm) -> dict[Constraint, float]:
    """A fitted page may show a little more than a FlipGap, which the guard then takes away."""
    worst: dict[Constraint, float] = {}
    for limit in amount_limits(form):
        if isinstance(limit.constraint, FlipGap):
            worst[limit.constraint] = max(worst.get(limit.constraint, 0.0), limit.shortfall(form.amounts))
    return worst


def _edited_cells(edits: Edits, constraint: Constraint) -> list[Cell]:
    """Those in the tables that read the constraint's columns, or else all."""
    model, names = edits.after, getattr(constraint, "columns", ())
    assert model.page is not None
    columns = set(map(model.schema.position, names))
    related = [
        cell
        for table in edits.tables
        if table.block.curve is not None
        and columns.intersection(model.page.curves[table.block.curve].columns)
        for cell in table.edited_cells
    ]
    return related or [cell for table in edits.tables for cell in table.edited_cells]
