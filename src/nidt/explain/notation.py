"""A term's expression as people read it."""

import re
from typing import NamedTuple

from typing_extensions import assert_never

from nidt.model.expression import (
    Clamped,
    Constant,
    Expression,
    HasLevel,
    Indicator,
    IsMissing,
    Logarithm,
    Product,
    Sum,
)
from nidt.model.fitted import Model
from nidt.wording import level, level_names, number, printable


class Signs(NamedTuple):
    times: str
    minus: str

    def number(self, value: float) -> str:
        return self.minus + number(-value) if value < 0 else number(value)

    def plus_or_minus(self, value: float) -> str:
        """As in "+ 3" or "- 3"."""
        return f"{self.minus if value < 0 else '+'} {number(abs(value))}"


_READS_AS_ARITHMETIC = re.compile(r"[*^<>=]| [-+/] ")

TYPED = Signs("*", "-")
TYPESET = Signs("\N{MULTIPLICATION SIGN}", "\N{MINUS SIGN}")


def label(model: Model, expression: Expression, signs: Signs = TYPED) -> str:
    """The expression on its own, such as `age` or `region is north`."""
    match expression:
        case Constant(value):
            return signs.number(value)
        case Clamped(column):
            return _clamped(model, expression, printable(model.schema.columns[column].name), signs)
        case Logarithm(of):
            return f"ln({factor(model, of, signs)})"
        case HasLevel(column) | IsMissing(column):
            return f"{printable(model.schema.columns[column].name)} is {level_key(model, expression)}"
        case Sum(parts):
            return " ".join(
                [factor(model, parts[0], signs), *(_added(model, part, signs) for part in parts[1:])]
            )
        case Product(parts):
            return f" {signs.times} ".join(factor(model, part, signs) for part in parts)
        case _:
            assert_never(expression)


def factor(model: Model, expression: Expression, signs: Signs) -> str:
    """The expression as one unit of a longer one. A test stands in square brackets."""
    if isinstance(expression, Clamped):
        return _clamped(model, expression, name_in_formula(model, expression.column), signs)
    text = label(model, expression, signs)
    if isinstance(expression, Indicator):
        return f"[{text}]"
    return text if isinstance(expression, Constant | Logarithm) else f"({text})"


def name_in_formula(model: Model, column: int) -> str:
    """In backquotes, as in a `when=` condition, if the name could be taken for a part of the formula."""
    name = printable(model.schema.columns[column].name)
    return f"`{name}`" if _READS_AS_ARITHMETIC.search(name) else name


def level_key(model: Model, test: Indicator) -> str:
    """The value of its column that makes a test true."""
    if isinstance(test, IsMissing):
        return "missing"
    if is_pooled(model, test):
        return "rare"
    return level(level_names(model.schema.columns[test.column])[test.codes[0]])


def is_pooled(model: Model, test: Indicator) -> bool:
    """Whether a test is for the levels that are too rare to be named."""
    n_levels = len(model.schema.columns[test.column].levels)
    return isinstance(test, HasLevel) and (len(test.codes) > 1 or test.codes[0] == n_levels)


def _added(model: Model, part: Expression, signs: Signs) -> str:
    return (
        signs.plus_or_minus(part.value) if isinstance(part, Constant) else f"+ {factor(model, part, signs)}"
    )


def _clamped(model: Model, value: Clamped, name: str, signs: Signs) -> str:
    """The ends of the training range are left to the notes."""
    text = f"days({name})" if model.schema.columns[value.column].kind == "date" else name
    if value.low > model.columns.low[value.column]:
        text = f"max({text}, {signs.number(value.low)})"
    if value.high < model.columns.high[value.column]:
        text = f"min({text}, {signs.number(value.high)})"
    return text
