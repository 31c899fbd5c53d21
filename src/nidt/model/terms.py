"""The kinds of term that formulas and a network's inputs are built from. Each kind is one class.

A term turns an encoded row into one number. Prediction, proofs, the model file and every printout know a
term only by the methods of `_Term`, so a new kind needs only its class and its place in `Term`.
"""

import itertools
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import ClassVar, Literal, get_args

import msgspec
import numpy as np
from typing_extensions import Self

from nidt.data.schema import Schema
from nidt.model.arrays import Array, namespace, require
from nidt.model.expression import Clamped, Expression, HasLevel, IsMissing, Logarithm, Sum

Evaluator = Callable[[Array], Array]
Direction = Literal[-1, 0, 1]


class _Term(msgspec.Struct, frozen=True, tag_field="kind", forbid_unknown_fields=True):
    """A term's fields are saved in the model file as they are, with its tag as `kind`."""

    in_formula: ClassVar[bool] = True  # if not, the rules list the term in their notes

    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)

    @property
    @abstractmethod
    def columns(self) -> tuple[int, ...]:
        """Every column that the term reads. Proofs rest on this list being whole."""
        raise NotImplementedError

    @classmethod
    @abstractmethod
    def evaluator(cls, terms: Sequence[Self]) -> Evaluator:
        """A function from encoded rows to the values of all these terms, shape (rows, terms).

        The ONNX export traces it, so it keeps to the Array API and never branches on a row's values.
        """
        raise NotImplementedError

    @abstractmethod
    def expression(self) -> Expression:
        """The same value as a tree, for text, pictures and SQL."""
        raise NotImplementedError

    @abstractmethod
    def check(self, schema: Schema) -> None:
        """Raise ValueError unless the fields fit the columns, which are known to exist."""
        raise NotImplementedError

    def direction(self, column: int) -> Direction | None:
        """How the term moves as one of its columns rises: up, down, or 0 if the value does not matter.

        Codes are no quantities, and do not count. None means unknown.
        Such a term is kept off Monotone columns, and would leave them unproved.
        """
        return None


class _OneColumn(_Term, frozen=True):
    column: int

    @property
    def columns(self) -> tuple[int, ...]:
        return (self.column,)


class Slope(_OneColumn, frozen=True, tag="slope"):
    """A number or a date, held within [low, high]."""

    low: float
    high: float
    if_missing: float
    codes: tuple[float, ...] = ()  # such as -999: they count as missing

    @classmethod
    def evaluator(cls, terms: Sequence[Self]) -> Evaluator:
        read = _reader(terms)
        low, high, if_missing = np.array([(each.low, each.high, each.if_missing) for each in terms], float).T
        codes = _codes_of(terms)

        def evaluate(values: Array) -> Array:
            xp, cells = namespace(values), read(values)
            clamped = xp.minimum(xp.maximum(cells, xp.asarray(low)), xp.asarray(high))
            return xp.where(_is_missing(cells, codes), xp.asarray(if_missing), clamped)

        return evaluate

    def is_missing(self, cells: Array) -> Array:
        return _is_missing(cells, np.array(self.codes, float))

    def expression(self) -> Expression:
        return Clamped(self.column, self.low, self.high, self.if_missing, self.codes)

    def check(self, schema: Schema) -> None:
        column, ends = schema.columns[self.column], (self.low, self.if_missing, self.high)
        require(self.low <= self.if_missing <= self.high, f"a slope on {column.name!r} has an empty range")
        is_number = column.kind != "category" or self.low == self.high  # a constant reads nothing
        require(
            is_number and column.can_hold(*ends, *self.codes),
            f"a slope does not fit the column {column.name!r}",
        )

    def direction(self, column: int) -> Direction | None:
        return 0 if self.low == self.high else 1


class Log(Slope, frozen=True, tag="log"):
    """The natural logarithm of a positive number that is held within [low, high]."""

    @classmethod
    def evaluator(cls, terms: Sequence[Self]) -> Evaluator:
        clamped = Slope.evaluator(terms)
        return lambda values: namespace(values).log(clamped(values))

    def expression(self) -> Expression:
        return Logarithm(Clamped(self.column, self.low, self.high, self.if_missing, self.codes))

    def check(self, schema: Schema) -> None:
        Slope.check(self, schema)
        require(self.low > 0, f"a logarithm does not fit the column {schema.columns[self.column].name!r}")


class Level(_OneColumn, frozen=True, tag="level"):
    """1 where a category's code is from `first` to `last`."""

    first: int
    last: int
    with_missing: bool = False

    @classmethod
    def evaluator(cls, terms: Sequence[Self]) -> Evaluator:
        read = _reader(terms)
        first, last = np.array([(each.first, each.last) for each in terms], float).T
        if_missing = np.where([each.with_missing for each in terms], first, -1.0)

        def evaluate(values: Array) -> Array:
            xp, cells = namespace(values), read(values)
            codes = xp.where(xp.isnan(cells), xp.asarray(if_missing), cells)
            return xp.astype((codes >= xp.asarray(first)) & (codes <= xp.asarray(last)), xp.float64)

        return evaluate

    def expression(self) -> Expression:
        has_level = HasLevel(self.column, range(self.first, self.last + 1))
        return Sum((has_level, IsMissing(self.column))) if self.with_missing else has_level

    def check(self, schema: Schema) -> None:
        column = schema.columns[self.column]
        fits = column.kind == "category" and 0 <= self.first <= self.last <= len(column.levels)
        require(fits, f"a level does not fit the column {column.name!r}")


class Unseen(Level, frozen=True, tag="unseen"):
    """The levels that training never met. Its coefficient makes them count as the column's average."""

    in_formula: ClassVar[bool] = False


class Missing(_OneColumn, frozen=True, tag="missing"):
    """1 where a cell is missing, or is one of `codes`."""

    codes: tuple[float, ...] = ()

    @classmethod
    def evaluator(cls, terms: Sequence[Self]) -> Evaluator:
        read, codes = _reader(terms), _codes_of(terms)

        def evaluate(values: Array) -> Array:
            xp = namespace(values)
            return xp.astype(_is_missing(read(values), codes), xp.float64)

        return evaluate

    def expression(self) -> Expression:
        return IsMissing(self.column, self.codes)

    def check(self, schema: Schema) -> None:
        """A cell of any column can be missing."""

    def direction(self, column: int) -> Direction | None:
        return 0


Term = Slope | Log | Level | Unseen | Missing


def kind_order(term: Term) -> int:
    """A sorting key that brings terms of one kind together, so that they are evaluated at once."""
    return get_args(Term).index(type(term))


def _codes_of(terms: Sequence[Slope | Missing]) -> np.ndarray:
    """Shape (most codes, terms), padded with NaN."""
    return np.array(list(itertools.zip_longest(*(each.codes for each in terms), fillvalue=np.nan)), float)


def _is_missing(cells: Array, codes: np.ndarray) -> Array:
    xp = namespace(cells)
    is_missing = xp.isnan(cells)
    for code in codes:
        is_missing = is_missing | (cells == xp.asarray(code))
    return is_missing


def _reader(terms: Sequence[_OneColumn]) -> Evaluator:
    """A function that gives each term's cells, shape (rows, terms)."""
    columns = np.array([each.column for each in terms], np.int64)

    def read(values: Array) -> Array:
        xp = namespace(values)
        # NumPy's `take` would first copy all of a table that is stored by column.
        return values[:, columns] if xp is np else xp.take(values, xp.asarray(columns), axis=1)

    return read
