"""Formulas that tell a user at once of the commonest faults in an edited table. Loading checks far more."""

from collections.abc import Iterator

from nidt.constraints import Monotone
from nidt.editing.workbook.formulas import BLANK, Place, literal
from nidt.editing.workbook.layout import LABEL, POSITION, VALUE, Block, curve_column
from nidt.editing.workbook.units import multiplies
from nidt.model.fitted import Model

STATUS = "$A$2"  # holds the first table's fault, if any has one


def table_check(model: Model, place: Place, following: Block) -> str:
    """Text that names the fault, or BLANK."""
    formula = BLANK
    for is_faulty, fault in reversed(list(_faults(model, place, following))):
        formula = f"IF({is_faulty},{literal(f'{place.block.name}: {fault}.')},{formula})"
    return formula


def _faults(model: Model, place: Place, following: Block) -> Iterator[tuple[str, str]]:
    block, positions, values = place.block, place.span(POSITION), place.span(VALUE)
    height = f"ROWS({place.span(LABEL)})"
    is_shifted = f"OR(ROWS({positions})<>{height},ROWS({values})<>{height})"
    yield is_shifted, "cells were inserted or deleted. Undo that, and use whole rows"
    n_headings = sum(bool(text) for each in (block, following) for text in each.headings[:2])
    n_values = sum(row.value is not None for row in block.rows if not row.is_step)
    n_positions = sum(row.position is not None for row in block.rows)
    has_text = f"COUNTA({positions},{values})-COUNT({positions},{values})<>{n_headings}"
    yield has_text, "a cell holds something other than a number"
    if block.has_steps:
        is_uneven = f"SUMPRODUCT(ISNUMBER({positions})*(1-ISNUMBER({values})))>0"
        miscounted = f"OR(COUNT({values})-COUNT({positions})<>{n_values},{is_uneven})"
    else:
        miscounted = f"OR(COUNT({values})<>{n_values},COUNT({positions})<>{n_positions})"
    yield miscounted, "a number is missing, or is one too many"
    if block.has_amounts and multiplies(model):
        yield f'COUNTIF({values},"<=0")>0', "a factor must be above zero"
    if not block.has_steps:
        return
    (position, next_position), (value, next_value) = _neighbours(positions), _neighbours(values)
    is_followed = f"ISNUMBER({next_position})*ISNUMBER"
    yield (
        f"SUMPRODUCT({is_followed}({position})*({next_position}<={position}))>0",
        "the rows must rise in order",
    )
    if rises := _direction(model, block):
        goes_against = f"{next_value}{'<' if rises > 0 else '>'}{value}"
        fault = f"a constraint says that the numbers must not {'fall' if rises > 0 else 'rise'}"
        yield f"SUMPRODUCT({is_followed}({value})*({goes_against}))>0", fault


def _neighbours(span: str) -> tuple[str, str]:
    """A range without its last cell, and without its first."""
    return f"INDEX({span},1):INDEX({span},ROWS({span})-1)", f"INDEX({span},2):INDEX({span},ROWS({span}))"


def _direction(model: Model, block: Block) -> int:
    """Which way Monotone lets a column's printed numbers move. Points move against the prediction."""
    assert block.curve is not None
    column = curve_column(model, block.curve)
    for constraint in model.constraints:
        if isinstance(constraint, Monotone) and column is not None and column.name in constraint.columns:
            return 1 if constraint.increasing == (model.points is None) else -1
    return 0
