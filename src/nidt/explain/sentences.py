"""Constraints and conditions as sentences, for readers who do not program."""

from collections.abc import Sequence
from dataclasses import replace

from typing_extensions import assert_never

from nidt.constraints import Bounds, Constraint, FlipGap, GroupGap, Monotone
from nidt.constraints.conditions import Arithmetic, Compare, Condition, IsMissing, Join, Name, Not, Quantity
from nidt.constraints.parser import parse
from nidt.data.labels import label_of
from nidt.explain import scores
from nidt.explain.branches import Branch
from nidt.explain.notation import Signs
from nidt.explain.typeset import GROUPED, value_text
from nidt.model.fitted import Model
from nidt.model.tree import MISSING_APART
from nidt.wording import level, printable

_OF_NUMBERS = {"<": "is below", "<=": "is at most", ">": "is above", ">=": "is at least", "==": "is"}
_OF_DATES = {"<": "is before", "<=": "is on or before", ">": "is after", ">=": "is on or after", "==": "is"}


def prediction_name(model: Model) -> str:
    """It follows "the"."""
    if not scores.classes(model):
        return f"predicted {scores.predicted(model)}"
    return f"probability of {class_name(model, 0)}" if model.n_outputs == 1 else "probability of each class"


def class_name(model: Model, output: int) -> str:
    """In quotes, since a label such as 1 or "no" would otherwise read as a part of the sentence."""
    name = scores.output_class(model, output)
    return name if name.startswith('"') else f'"{name}"'


def listed(items: Sequence[str], word: str = "and") -> str:
    return f"{', '.join(items[:-1])} {word} {items[-1]}" if len(items) > 1 else "".join(items)


def limit_sentence(model: Model, constraint: Constraint, signs: Signs = GROUPED) -> str:
    """What the constraint asks for, whether or not it holds."""
    if isinstance(constraint, Bounds):
        return _bound_sentence(model, constraint, signs)
    subject, names = prediction_name(model), [printable(name) for name in constraint.columns]
    match constraint:
        case Monotone():
            move = "fall" if constraint.increasing else "rise"
            has_codes = any(each.special for each in model.schema.columns if each.name in constraint.columns)
            exempt = " Special codes lie outside this limit." if has_codes else ""
            return (
                f"The {subject} must not {move} as {listed(names, 'or')} rises, all else being equal.{exempt}"
            )
        case FlipGap():
            most = _limit(model, constraint.at_most, signs, " percentage points")
            return f"Changing only {listed(names, 'or')} must move the {subject} by at most {most}."
        case GroupGap():
            most = _limit(model, constraint.at_most, signs, " percentage points")
            what = f"average {subject}"
            if constraint.on == "decisions":
                what = f"share of rows decided as {class_name(model, 0)}"
            groups = f"Between groups by {listed(names)}"
            if constraint.among == "positives":
                groups += f", among rows that are truly {class_name(model, 0)}"
            return f"{groups}, the {what} must differ by at most {most}."
        case _:
            assert_never(constraint)


def enforced_limits(model: Model, signs: Signs = GROUPED) -> list[str]:
    """The constraints that the guard enforces, without which tables would not give the prediction."""
    enforced: list[Constraint] = [*model.guard.flips, *(bound for bound, _ in model.guard.bounds)]
    return [limit_sentence(model, each, signs) for each in enforced]


def branch_words(model: Model, branch: Branch) -> str:
    """One side of a split, which always says if missing values take it."""
    branch, j = replace(branch, had_missing=True), model.schema.position(branch.column.name)
    words = _OF_DATES if branch.column.kind == "date" else _OF_NUMBERS
    ends = [
        f"{words[operator].removeprefix('is ')} {value_text(model, j, end)}"
        for operator, end in ((">", branch.low), ("<=", branch.high))
        if abs(end) < MISSING_APART
    ]
    if not ends or branch.low >= min(branch.high, MISSING_APART) or branch.high <= -MISSING_APART:
        return branch.text()
    text = f"{printable(branch.column.name)} is {' and '.join(ends)}"
    return f"{text}, or missing" if branch.missing else text


def _bound_sentence(model: Model, bound: Bounds, signs: Signs) -> str:
    ends = [
        f"{words} {_limit(model, end, signs, '%')}"
        for words, end in (("at least", bound.lower), ("at most", bound.upper))
        if end is not None
    ]
    demand = f"{prediction_name(model)} must be {' and '.join(ends)}"
    if bound.when is None:
        return f"The {demand}."
    where = _condition(model, parse(bound.when), signs)
    if bound.if_missing == "apply":
        where += ", or a missing value leaves that open"
    return f"Where {where}, the {demand}."


def _limit(model: Model, size: float, signs: Signs, of_probability: str) -> str:
    if not scores.classes(model):
        return signs.number(size)
    text = signs.number(float(f"{100 * size:.12g}"))
    return text + (of_probability.removesuffix("s") if text == "1" else of_probability)


def _condition(model: Model, condition: Condition, signs: Signs, within: str = "") -> str:
    """`within` is the word that joins this condition to its neighbours."""
    match condition:
        case Join(parts=(only,)):
            return _condition(model, only, signs, within)
        case Join(word, parts):
            text = f" {word} ".join(_condition(model, part, signs, word) for part in parts)
            return text if within in ("", word) else f"({text})"
        case Not(Join(parts=(only,))):
            return _condition(model, Not(only), signs, within)
        case Not(Compare() as test):
            return _comparison(model, test, signs, "is not")
        case Not(IsMissing(quantity)):
            return f"{printable(quantity.column)} is not missing"
        case Not(part):
            return f"it is not true that ({_condition(model, part, signs)})"
        case IsMissing(quantity):
            return f"{printable(quantity.column)} is missing"
        case Compare():
            return _comparison(model, condition, signs, "is")
        case _:
            assert_never(condition)


def _comparison(model: Model, test: Compare, signs: Signs, verb: str) -> str:
    left, constant = test.quantity, test.constant
    words = _OF_DATES if isinstance(constant, str) else _OF_NUMBERS
    if isinstance(left, Arithmetic) and left.operator == "versus":
        subject, other = (_quantity(each, signs) for each in left.operands)
    elif isinstance(constant, str):
        subject, other = _quantity(left, signs), {"True": "yes", "False": "no"}.get(constant, level(constant))
    elif isinstance(left, Name):
        subject, j = printable(left.column), model.schema.position(left.column)
        is_number = model.schema.columns[j].kind == "number"
        other = value_text(model, j, constant, signs) if is_number else label_of(constant)
    else:
        subject, other = _quantity(left, signs), signs.number(constant)
    return f"{subject} {verb}{words[test.operator].removeprefix('is')} {other}"


def _quantity(quantity: Quantity | float, signs: Signs, *, is_part: bool = False) -> str:
    if isinstance(quantity, Name):
        return printable(quantity.column)
    if not isinstance(quantity, Arithmetic):
        return signs.number(quantity)
    if quantity.operator == "abs":
        return f"|{_quantity(quantity.operands[0], signs)}|"
    sign = {"*": signs.times, "-": signs.minus, "**": "^"}.get(quantity.operator, quantity.operator)
    text = f" {sign} ".join(_quantity(each, signs, is_part=True) for each in quantity.operands)
    return f"({text})" if is_part else text
