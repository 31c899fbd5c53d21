"""From the text of a condition to its tree. Only the syntax listed here is accepted."""

import ast
import itertools
import re
import warnings
from functools import lru_cache

import numpy as np

from nidt.constraints.conditions import (
    ARITHMETIC,
    Arithmetic,
    Compare,
    Comparison,
    Condition,
    IsMissing,
    Join,
    Name,
    Not,
    Operation,
    Quantity,
)

MAX_LENGTH = 10_000
MAX_DEPTH = 40

_OPERATORS: dict[type, Operation] = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "**"}
_COMPARISONS: dict[type, Comparison] = {
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.Eq: "==",
    ast.NotEq: "==",
}
_MIRRORED: dict[Comparison, Comparison] = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "=="}
# Text in quotes is matched too, so that a backquote or a name inside it is left alone.
_TOKEN = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|`((?:``|[^`])+)`|(?<![\w.])([^\W\d]\w*)|(\#)""")
_WORDS = {"and", "or", "not", "in", "is", "None", "True", "False"}

Operand = Quantity | float | str


@lru_cache(maxsize=256)
def parse(text: str) -> Condition:
    try:
        if len(text) > MAX_LENGTH:
            raise ValueError(f"it is longer than {MAX_LENGTH:,} characters")
        return _Parser(text).condition
    except SyntaxError as error:
        hint = "Compare with ==, put text in 'quotes' and put names with spaces in `backquotes`"
        problem = f"{error.msg.split('.')[0]}. {hint}"
    except (RecursionError, MemoryError):
        problem = f"it is nested more than {MAX_DEPTH} deep"
    except (ValueError, OverflowError) as error:
        problem = str(error)
    raise ValueError(f"Cannot read the condition {text[:200]!r}: {problem}.")


class _Parser:
    def __init__(self, text: str) -> None:
        # Every name is swapped for a placeholder, since Python would change some and reject others.
        self.names: list[str] = []
        source = " ".join(_TOKEN.sub(self._placeholder, text).strip().splitlines())
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            self.condition = self._condition(ast.parse(source, mode="eval").body, 0)

    def _placeholder(self, match: re.Match[str]) -> str:
        if match[3]:
            raise ValueError("put a name that has # in `backquotes`")
        if match[2] in _WORDS:
            return match[0]
        if not (match[1] or match[2]):
            return f" {match[0]} "  # the spaces keep Python from seeing triple quotes
        self.names.append(match[2] or match[1].replace("``", "`"))
        return f" _{len(self.names) - 1} "

    def _condition(self, node: ast.expr, depth: int) -> Condition:
        if depth > MAX_DEPTH:
            raise RecursionError
        match node:
            case ast.BoolOp(op=op, values=values):
                parts = tuple(self._condition(value, depth + 1) for value in values)
                return Join("and" if isinstance(op, ast.And) else "or", parts)
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return Not(self._condition(operand, depth + 1))
            case ast.Compare(left=first, ops=ops, comparators=rest):
                links = zip(itertools.pairwise([first, *rest]), ops, strict=True)
                return Join("and", tuple(self._link(left, op, right, depth) for (left, right), op in links))
        if isinstance(name := self._operand(node, depth), Name):
            return Compare(name, "==", "True")
        raise ValueError("each part must be a comparison or a true-or-false column")

    def _link(self, left: ast.expr, op: ast.cmpop, right: ast.expr, depth: int) -> Condition:
        subject = self._compared(left, depth)
        test: Condition
        if isinstance(op, ast.In | ast.NotIn):
            if not isinstance(right, ast.List | ast.Tuple | ast.Set) or not right.elts:
                raise ValueError("`in` needs a list of values, such as ['a', 'b']")
            test = Join(
                "or", tuple(_compare(subject, "==", self._compared(item, depth)) for item in right.elts)
            )
        elif isinstance(op, ast.Is | ast.IsNot):
            if not (isinstance(subject, Name) and isinstance(right, ast.Constant) and right.value is None):
                raise ValueError("`is` only tests for a missing value, as in `bmi is None`")
            test = IsMissing(subject)
        else:
            test = _compare(subject, _COMPARISONS[type(op)], self._compared(right, depth))
        return Not(test) if isinstance(op, ast.NotIn | ast.IsNot | ast.NotEq) else test

    def _compared(self, node: ast.expr, depth: int) -> Operand:
        """A long integer stays one, since as a float it could name another level than was written."""
        operand = self._operand(node, depth)
        literal = node.operand if isinstance(node, ast.UnaryOp) else node
        if isinstance(literal, ast.Constant) and type(literal.value) is int and literal.value > 2**53:
            return ast.literal_eval(node)
        return operand

    def _operand(self, node: ast.expr, depth: int) -> Operand:
        if depth > MAX_DEPTH:
            raise RecursionError
        match node:
            case ast.Name(id=placeholder) if re.fullmatch(r"_\d+", placeholder):
                return Name(self.names[int(placeholder[1:])])
            case ast.Constant(value=bool() | str() as value):
                return str(value)
            case ast.Constant(value=int() | float() as value):
                return _finite(float(value))
            case ast.Constant(value=None):
                raise ValueError("test for a missing value with `is None` or `is not None`")
            case ast.UnaryOp(op=ast.USub() | ast.UAdd() as op, operand=operand):
                return _arithmetic(
                    "*", -1.0 if isinstance(op, ast.USub) else 1.0, self._operand(operand, depth + 1)
                )
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
                operands = self._operand(left, depth + 1), self._operand(right, depth + 1)
                return _arithmetic(_OPERATORS[type(op)], *operands)
            case ast.Call(func=ast.Name() as name, args=[argument], keywords=[]):
                if self._operand(name, depth) == Name("abs"):
                    return _arithmetic("abs", self._operand(argument, depth + 1))
        raise ValueError("it may only use comparisons, and, or, not, in, is None, + - * / ** and abs()")


def _arithmetic(operator: Operation, *operands: Operand) -> Operand:
    numeric = tuple(operand for operand in operands if not isinstance(operand, str))
    if len(numeric) < len(operands):
        raise ValueError("it does arithmetic on text")
    if not all(isinstance(operand, float) for operand in numeric):
        return Arithmetic(operator, numeric)
    with np.errstate(all="ignore"):
        return _finite(float(ARITHMETIC[operator](*np.array(numeric))))


def _compare(left: Operand, operator: Comparison, right: Operand) -> Compare:
    if isinstance(left, int | float | str):
        if isinstance(right, int | float | str):
            raise ValueError("it compares two constants. Put a column's name in `backquotes`, not 'quotes'")
        return Compare(right, _MIRRORED[operator], left)
    if isinstance(right, int | float | str):
        return Compare(left, operator, right)
    return Compare(Arithmetic("versus", (left, right)), operator, 0.0)


def _finite(number: float) -> float:
    if not np.isfinite(number):
        raise ValueError("it has a number that is not finite")
    return number
