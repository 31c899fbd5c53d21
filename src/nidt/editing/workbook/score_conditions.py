"""`when=` conditions as formulas that give 1 for true, 0 for false and 0.5 for unknown."""

from typing_extensions import assert_never

from nidt.constraints.conditions import (
    Arithmetic,
    Compare,
    Condition,
    IsMissing,
    Join,
    Name,
    Not,
    Operation,
    Quantity,
)
from nidt.data.schema import Schema
from nidt.editing.workbook.formulas import BLANK, Steps, constant
from nidt.editing.workbook.score_tables import Cells
from nidt.editing.workbook.units import SERIAL_OF_1970, holds_dates

UNKNOWN = "0.5"
INFINITY = "1E+300"  # a cell cannot hold the real one


def truth(steps: Steps, schema: Schema, condition: Condition, cells: Cells) -> str:
    match condition:
        case Not(part):
            return f"(1-{truth(steps, schema, part, cells)})"
        case Join(word, parts):
            truths = ",".join(truth(steps, schema, part, cells) for part in parts)
            return steps.let("truth", f"{'MIN' if word == 'and' else 'MAX'}({truths})")
        case IsMissing(quantity):
            return f"IF({cells[schema.position(quantity.column)]}={BLANK},1,0)"
        case Compare(quantity, comparison, bound, unseen):
            value = _calculate(steps, schema, quantity, cells)
            unknown = f"{value}={BLANK}" if unseen is None else f"OR({value}={BLANK},{value}={unseen:.0f})"
            test = f"{value}{'=' if comparison == '==' else comparison}{constant(float(bound))}"
            return steps.let("truth", f"IF({unknown},{UNKNOWN},IF({test},1,0))")
        case _:
            assert_never(condition)


def _calculate(steps: Steps, schema: Schema, quantity: Quantity | float, cells: Cells) -> str:
    match quantity:
        case Name(name):
            cell = cells[j := schema.position(name)]
            if holds_dates(schema.columns[j]):
                return steps.let("days", f"IF({cell}={BLANK},{BLANK},{cell}-{SERIAL_OF_1970})")
            return cell
        case int() | float():
            return constant(quantity)
        case Arithmetic(operator, operands):
            texts = [_calculate(steps, schema, operand, cells) for operand in operands]
            a, b = texts[0], texts[-1]
            return steps.let(
                "quantity", f"IF(OR({a}={BLANK},{b}={BLANK}),{BLANK},{_operation(operator, a, b)})"
            )
        case _:
            assert_never(quantity)


def _operation(operator: Operation, a: str, b: str) -> str:
    """The operation as floats do it, with BLANK where they have no result."""
    a_is_infinite, b_is_infinite = (f"ABS({each})>={INFINITY}" for each in (a, b))
    any_infinite = f"OR({a_is_infinite},{b_is_infinite})"
    match operator:
        case "abs":
            return f"ABS({a})"
        case "versus":
            return f"{a}-{b}"
        case "+" | "-":
            result = f"{a}{operator}{b}"
            return f"IF({any_infinite},IF({result}=0,{BLANK},SIGN({result})*{INFINITY}),{result})"
        case "*":
            return f"IF({any_infinite},IF(OR({a}=0,{b}=0),{BLANK},SIGN({a})*SIGN({b})*{INFINITY}),{a}*{b})"
        case "/":
            infinite = f"IF({a}=0,{BLANK},SIGN({a})*IF({b}<0,-1,1)*{INFINITY})"
            by_infinite = f"IF({a_is_infinite},{BLANK},0)"
            return f"IF({b_is_infinite},{by_infinite},IF(OR({b}=0,{a_is_infinite}),{infinite},{a}/{b}))"
        case "**":
            finite = f"IF(AND({a}=0,{b}<0),{INFINITY},IF(AND({a}<0,{b}<>INT({b})),{BLANK},POWER({a},{b})))"
            return f"IF({b}=0,1,IF({any_infinite},NA(),{finite}))"
        case _:
            assert_never(operator)
