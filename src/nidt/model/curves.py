"""The curves of a page: what each column or composite adds to the score.

A curve serves the rows under one node of the tree. Most belong to node 0, and so serve every row.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from msgspec.structs import replace
from typing_extensions import Self

from nidt.data.schema import Column, Schema
from nidt.model.arrays import (
    Array,
    Fitted,
    namespace,
    pick_per_row,
    read_only,
    require,
    require_array,
    require_indices,
)
from nidt.model.basis import Basis
from nidt.model.terms import Direction, Level, Log, Slope, kind_order
from nidt.model.tree import Tree


class Line(Fitted, frozen=True, tag_field="type", tag="line"):
    """Points joined by straight lines, flat beyond the ends, along one column or along a composite."""

    node: int
    inputs: tuple[Slope | Log | Level, ...]  # several make a composite
    weights: np.ndarray  # of the inputs; 1 for a single column
    knots: np.ndarray
    heights: np.ndarray  # (knots, outputs)
    missing: np.ndarray | None = None  # (outputs,): a single column's own entry for a missing value
    special: np.ndarray | None = None  # (codes, outputs): if given, its codes do not count as missing

    def _check(self) -> None:
        require_array("curve.weights", self.weights, "f", len(self.inputs))
        require_array("curve.knots", self.knots, "f", None)
        require_array("curve.heights", self.heights, "f", len(self.knots), None)
        require(len(self.inputs) and len(self.knots), "a curve is empty")
        require((self.knots[:-1] < self.knots[1:]).all(), "a curve's points are out of order")
        with np.errstate(all="ignore"):
            is_finite = np.isfinite(np.diff(self.knots)).all() and np.isfinite(self.slopes).all()
        require(is_finite, "a curve's slopes are not finite")
        if self.missing is not None:
            require_array("curve.missing", self.missing, "f", self.n_outputs)
        if self.special is not None:
            require_array("curve.special", self.special, "f", len(self.own_codes), self.n_outputs)
        is_column = len(self.inputs) == 1 and type(self.inputs[0]) is Slope and self.weights[0] == 1
        require(
            is_column or (self.is_composite and len(self.entries) == len(self.knots)),
            "a curve does not fit its inputs",
        )

    def check_against(self, schema: Schema) -> None:
        self._inputs.check_against(schema)
        for term in self.inputs:
            column = schema.columns[term.column]
            fits = column.is_used and isinstance(term, Level) == (column.kind == "category")
            require(fits, f"a curve does not fit the column {column.name!r}")
        require(
            self.is_composite or schema.columns[self.columns[0]].can_hold(*self.knots.tolist()),
            "a curve's points do not fit its column",
        )

    @property
    def is_composite(self) -> bool:
        return len(self.inputs) > 1

    @property
    def columns(self) -> tuple[int, ...]:
        return tuple(term.column for term in self.inputs)

    @property
    def n_outputs(self) -> int:
        return int(self.heights.shape[1])

    @property
    def own_codes(self) -> tuple[float, ...]:
        """Those that have entries in `special`."""
        return self.inputs[0].codes if self.special is not None and isinstance(self.inputs[0], Slope) else ()

    @property
    def slopes(self) -> np.ndarray:
        """From each point to the next, shape (knots - 1, outputs)."""
        return np.diff(self.heights, axis=0) / np.diff(self.knots)[:, None]

    def parts(self, values: np.ndarray) -> np.ndarray:
        """What each input adds to a row's position along the curve, shape (rows, inputs)."""
        return self._inputs.expand(values) * self.weights

    def at(self, values: np.ndarray) -> np.ndarray:
        """Shape (rows, outputs), whatever node the rows are in."""
        position = self.parts(values).sum(axis=1)
        amounts = np.column_stack([np.interp(position, self.knots, heights) for heights in self.heights.T])
        if self.missing is not None:
            amounts[self.is_missing(values)] = self.missing
        for at, code in enumerate(self.own_codes):
            amounts[values[:, self.columns[0]] == code] = self.entries[at - len(self.own_codes)]
        return amounts

    @property
    def entries(self) -> np.ndarray:
        """Every amount that it lists, shape (entries, outputs): the heights, `missing` and `special`."""
        return np.vstack([each for each in (self.heights, self.missing, self.special) if each is not None])

    def with_entries(self, entries: np.ndarray) -> "Line":
        return replace(
            self,
            heights=entries[: len(self.knots)],
            missing=None if self.missing is None else entries[len(self.knots)],
            special=None if self.special is None else entries[len(entries) - len(self.own_codes) :],
        )

    def entry_shares(self, values: np.ndarray) -> np.ndarray:
        """How much of each entry each row takes, shape (rows, entries)."""
        return self.with_entries(np.eye(len(self.entries))).at(values)

    def is_missing(self, values: Array) -> Array:
        """Where a single column's cell is missing, or holds a code that counts as missing."""
        slope = self.inputs[0]
        assert isinstance(slope, Slope)
        return slope.is_missing(values[:, slope.column])

    def direction(self, column: int) -> Direction | None:
        """How every output moves as one of the curve's columns rises; None if it can move either way."""
        rises = np.sign(np.diff(self.heights, axis=0))
        pulls = self._inputs.directions(column) * np.sign(self.weights)
        return _direction_of(np.outer(pulls, rises))

    @cached_property
    def _inputs(self) -> Basis:
        return Basis.unscaled(self.inputs)


class Lookup(Fitted, frozen=True, tag_field="type"):
    """A curve that sorts a column's values into slots, and gives each slot one of its amounts."""

    node: int
    column: int
    entry: np.ndarray  # for each slot, its row of `amounts`; the last slot is for a missing value
    amounts: np.ndarray  # (entries, outputs)

    def _check(self) -> None:
        require_array("table.entry", self.entry, "i", None)
        require_array("table.amounts", self.amounts, "f", None, None)
        require_indices("table.entry", self.entry, len(self.amounts))

    @property
    def columns(self) -> tuple[int, ...]:
        return (self.column,)

    @property
    def n_outputs(self) -> int:
        return int(self.amounts.shape[1])

    def at(self, values: np.ndarray) -> np.ndarray:
        """Shape (rows, outputs), whatever node the rows are in."""
        return self.amounts[self.entry[self.slots(values)]]

    @property
    def entries(self) -> np.ndarray:
        return self.amounts

    def with_entries(self, entries: np.ndarray) -> Self:
        return replace(self, amounts=entries)

    def entry_shares(self, values: np.ndarray) -> np.ndarray:
        return self.entry[self.slots(values), None] == np.arange(len(self.amounts))

    def slots(self, values: Array) -> Array:
        """Each row's position in `entry`."""
        raise NotImplementedError

    def _column_in(self, schema: Schema) -> Column:
        require(0 <= self.column < len(schema.columns), "a table's column is out of range")
        return schema.columns[self.column]


class Table(Lookup, frozen=True, tag="table"):
    """Of a category. Its slots are the levels, any other value, and a missing one."""

    def check_against(self, schema: Schema) -> None:
        column = self._column_in(schema)
        fits = column.is_used and column.kind == "category" and len(self.entry) == len(column.levels) + 2
        require(fits, f"a table does not fit the column {column.name!r}")

    def slots(self, values: Array) -> Array:
        xp, cells = namespace(values), values[:, self.column]
        return xp.astype(xp.where(xp.isnan(cells), len(self.entry) - 1.0, cells), xp.int64)

    def direction(self, column: int) -> Direction | None:
        return None if column == self.column else 0


class Bands(Lookup, frozen=True, tag="bands"):
    """Of a number or a date. Its slots are the bands, the `codes`, and a missing value."""

    edges: np.ndarray  # each starts a band, and the first band lies below them all
    codes: tuple[float, ...] = ()

    def _check(self) -> None:
        super()._check()
        require_array("bands.edges", self.edges, "f", len(self.entry) - len(self.codes) - 2)
        require((self.edges[:-1] < self.edges[1:]).all(), "a table's bands are out of order")

    def check_against(self, schema: Schema) -> None:
        column = self._column_in(schema)
        fits = column.is_used and column.kind != "category" and column.can_hold(*self.edges, *self.codes)
        require(fits, f"a table's bands do not fit the column {column.name!r}")

    @property
    def n_bands(self) -> int:
        return len(self.edges) + 1

    def slots(self, values: Array) -> Array:
        xp, cells = namespace(values), values[:, self.column]
        slots = xp.zeros_like(cells)
        for edge in self.edges:
            slots = slots + xp.astype(cells >= xp.asarray(edge), xp.float64)
        for slot, code in enumerate(self.codes, start=self.n_bands):
            slots = xp.where(cells == xp.asarray(code), float(slot), slots)
        return xp.astype(xp.where(xp.isnan(cells), len(self.entry) - 1.0, slots), xp.int64)

    def direction(self, column: int) -> Direction | None:
        steps = np.diff(self.amounts[self.entry[: self.n_bands]], axis=0)
        return _direction_of(steps) if column == self.column else 0


Curve = Line | Table | Bands


def _direction_of(changes: np.ndarray) -> Direction | None:
    signs = set(np.sign(changes).ravel().tolist()) - {0.0}
    if not signs:
        return 0
    return 1 if signs == {1.0} else -1 if signs == {-1.0} else None


class Page(Fitted, frozen=True):
    """What a page adds to its leaves' formulas: a base, and an amount from each curve."""

    base: np.ndarray  # (outputs,)
    curves: tuple[Curve, ...]

    def _check(self) -> None:
        require_array("page.base", self.base, "f", None)
        require(all(each.n_outputs == len(self.base) for each in self.curves), "a curve lacks outputs")

    def check_against(self, schema: Schema, tree: Tree, n_outputs: int) -> None:
        require(len(self.base) == n_outputs, "the page does not fit the loss")
        for curve in self.curves:
            require(0 <= curve.node < len(tree.left), "a curve's node is out of range")
            curve.check_against(schema)

    @cached_property
    def missing_codes(self) -> dict[int, list[float]]:
        """For each column that has any, the values that its curves read as codes, not as quantities."""
        codes: dict[int, list[float]] = {}
        lines = (curve for curve in self.curves if isinstance(curve, Line))
        for each in (*self.curves, *(term for line in lines for term in line.inputs)):
            if isinstance(each, Slope | Bands) and each.codes:
                codes[each.column] = sorted({*codes.get(each.column, ()), *each.codes})
        return codes

    def is_coded(self, values: np.ndarray) -> np.ndarray:
        """Which cells of encoded rows hold such a value."""
        is_coded = np.zeros(values.shape, bool)
        for j, codes in self.missing_codes.items():
            is_coded[..., j] = np.isin(values[..., j], codes)
        return is_coded


def curves_of(page: Page | None, column: int) -> list[Curve]:
    """The curves that read a column; none without a page."""
    return [] if page is None else [curve for curve in page.curves if column in curve.columns]


class PageSum:
    """A page's total for many rows at once. It keeps to the Array API, so the ONNX export can trace it.

    A line is its first height plus a ramp for each segment, so one product sums all lines in every leaf.
    """

    def __init__(self, page: Page, tree: Tree) -> None:
        lines = [curve for curve in page.curves if isinstance(curve, Line)]
        inputs = sorted(dict.fromkeys(term for line in lines for term in line.inputs), key=kind_order)
        self._inputs, self._shape = Basis.unscaled(inputs), (tree.n_leaves, len(page.base))
        self._weights = np.zeros((len(lines), len(inputs)))
        for weights, line in zip(self._weights, lines, strict=True):
            np.add.at(weights, [inputs.index(term) for term in line.inputs], line.weights)
        self._line = np.repeat(np.arange(len(lines)), [len(line.knots) - 1 for line in lines])
        self._low = _joined([line.knots[:-1] for line in lines])[:, None]
        self._high = _joined([line.knots[1:] for line in lines])[:, None]

        def by_leaf(curve: Curve, amounts: np.ndarray) -> np.ndarray:
            """Shape (leaves, *amounts.shape), and zero in the leaves that the curve does not serve."""
            return np.multiply.outer(tree.leaves_under(curve.node), amounts)

        slopes = [by_leaf(line, line.slopes.T) for line in lines]
        self._slopes = np.concatenate([np.zeros((*self._shape, 0)), *slopes], axis=2)
        self._start = sum(
            (by_leaf(line, line.heights[0]) for line in lines), np.zeros(self._shape) + page.base
        )
        blank = np.full((1, 1 + max((j for line in lines for j in line.columns), default=0)), np.nan)
        self._missing = [
            (line, read_only(by_leaf(line, line.missing - _at_stand_in(line, blank))))
            for line in lines
            if line.missing is not None
        ]
        self._special = [
            (line.columns[0], code, read_only(by_leaf(line, amounts - line.at(blank)[0])))
            for line in lines
            if line.special is not None
            for code, amounts in zip(line.own_codes, line.special, strict=True)
        ]
        self._tables = [
            (table, read_only(by_leaf(table, table.amounts[table.entry]).reshape(-1, len(page.base))))
            for table in page.curves
            if isinstance(table, Lookup)
        ]
        for name, value in vars(self).items():
            setattr(self, name, read_only(value))

    def __call__(self, values: Array, leaf: Array) -> Array:
        """Shape (rows, outputs)."""
        xp = namespace(values)
        total = xp.take(xp.asarray(self._start), leaf, axis=0)
        if len(self._line):
            total = total + self._ramps(values, leaf)
        for line, change in self._missing:
            is_missing = xp.astype(line.is_missing(values), xp.float64)[:, None]
            total = total + is_missing * xp.take(xp.asarray(change), leaf, axis=0)
        for j, code, change in self._special:
            is_code = xp.astype(values[:, j] == xp.asarray(np.float64(code)), xp.float64)[:, None]
            total = total + is_code * xp.take(xp.asarray(change), leaf, axis=0)
        for table, amounts in self._tables:
            total = total + xp.take(
                xp.asarray(amounts), leaf * len(table.entry) + table.slots(values), axis=0
            )
        return xp.reshape(total, (-1, self._shape[1]))  # tracing forgets the number of outputs

    def _ramps(self, values: Array, leaf: Array) -> Array:
        xp, (n_leaves, n_outputs) = namespace(values), self._shape
        positions = xp.asarray(self._weights) @ xp.matrix_transpose(self._inputs.expand(values))
        ramps = xp.take(positions, xp.asarray(self._line), axis=0) - xp.asarray(self._low)
        ramps = xp.minimum(xp.maximum(ramps, 0.0), xp.asarray(self._high - self._low))
        sums = xp.matrix_transpose(ramps) @ xp.asarray(self._slopes.reshape(-1, len(self._line)).T)
        return pick_per_row(xp.reshape(sums, (-1, n_leaves, n_outputs)), leaf)


def _at_stand_in(line: Line, blank: np.ndarray) -> np.ndarray:
    return replace(line, missing=None, special=None).at(blank)[0]


def _joined(arrays: Sequence[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.zeros(0), *arrays])
