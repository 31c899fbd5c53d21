"""A page's curves in SQL: a named value for each composite, and a CASE for each curve."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from nidt.export.sql_dialects import case, nested
from nidt.export.sql_query import Query
from nidt.export.sql_terms import is_missing, render
from nidt.model.curves import Bands, Curve, Line, Table
from nidt.model.terms import Slope
from nidt.model.tree import Tree

_Branch = tuple[str, str]  # a condition, and the amount where it is the first to hold


@dataclass(frozen=True)
class CurveSteps:
    query: Query
    tree: Tree
    leaf: str  # the SQL for a row's leaf

    def amount(self, curve: Curve, output: int, value_of: Callable[[int], str]) -> str:
        """What the curve adds. `value_of` gives the SQL for a column's encoded value."""
        if isinstance(curve, Table):
            branches, otherwise = self._table(curve, output, value_of(curve.column))
        elif isinstance(curve, Bands):
            branches, otherwise = self._bands(curve, output, value_of(curve.column))
        else:
            branches = list(self._line(curve, output, value_of))
            otherwise = self.query.dialect.number(curve.heights[-1, output])
        return self.query.let("curve", case("", [*self._elsewhere(curve), *branches], otherwise))

    def known_amount(self, curve: Curve, output: int, row: np.ndarray) -> str:
        """What the curve adds if its columns hold the values of one encoded row."""
        return case("", self._elsewhere(curve), self.query.dialect.number(curve.at(row)[0, output]))

    def _elsewhere(self, curve: Curve) -> list[_Branch]:
        if not curve.node:
            return []
        first, last = np.flatnonzero(self.tree.leaves_under(curve.node))[[0, -1]]
        return [(f"{self.leaf} NOT BETWEEN {first} AND {last}", self.query.dialect.number(0))]

    def _table(self, table: Table, output: int, code: str) -> tuple[list[_Branch], str]:
        """The entry with the most levels is the ELSE."""
        number, entries = self.query.dialect.number, table.entry[:-1]
        amounts, widest = table.amounts[:, output], np.bincount(entries).argmax()
        branches = [(f"{code} IS NULL", number(amounts[table.entry[-1]]))]
        for entry in np.setdiff1d(entries, widest):
            codes = ", ".join(map(str, np.flatnonzero(entries == entry).tolist()))
            branches.append((f"{code} IN ({codes})", number(amounts[entry])))
        return branches, number(amounts[widest])

    def _bands(self, bands: Bands, output: int, cell: str) -> tuple[list[_Branch], str]:
        """The highest band is the ELSE."""
        sql = self.query.dialect
        *amounts, missing = map(sql.number, bands.amounts[bands.entry, output])
        coded = zip(bands.codes, amounts[bands.n_bands :], strict=True)
        branches = [
            (f"{cell} IS NULL", missing),
            *((f"{cell} = {sql.exact(code)}", each) for code, each in coded),
        ]
        below = zip(bands.edges.tolist(), amounts, strict=False)
        return [*branches, *((f"{cell} < {sql.exact(edge)}", each) for edge, each in below)], amounts[
            len(bands.edges)
        ]

    def _line(self, line: Line, output: int, value_of: Callable[[int], str]) -> Iterator[_Branch]:
        """The branches up to the last point."""
        sql, position = self.query.dialect, self._position(line, value_of)
        if not line.is_composite:
            (term,) = line.inputs
            assert isinstance(term, Slope)
            for at, code in enumerate(line.own_codes, start=-len(line.own_codes)):
                yield f"{value_of(term.column)} = {sql.exact(code)}", sql.number(line.entries[at, output])
            blank = np.full((1, term.column + 1), np.nan)
            yield is_missing(sql, value_of(term.column), term.codes), sql.number(line.at(blank)[0, output])
        knots = [
            sql.exact(knot) for knot in line.knots.tolist()
        ]  # a jump can lie between neighbouring floats
        heights = [sql.number(height) for height in line.heights[:, output]]
        yield f"{position} <= {knots[0]}", heights[0]
        for at, slope in enumerate(line.slopes[:, output]):
            rise = f" + ({position} - {knots[at]}) * {sql.number(slope)}" if slope else ""
            yield f"{position} < {knots[at + 1]}", heights[at] + rise

    def _position(self, line: Line, value_of: Callable[[int], str]) -> str:
        sql, first = self.query.dialect, line.inputs[0]
        inputs = [render(sql, term.expression(), value_of) for term in line.inputs]
        if line.is_composite:
            parts = (
                f"{sql.number(weight)} * {each}" for weight, each in zip(line.weights, inputs, strict=True)
            )
            return self.query.let("composite", nested(parts, "\n      + "))
        assert isinstance(first, Slope)
        if first.low <= line.knots[0] and line.knots[-1] <= first.high:  # flat beyond, so no clamp is needed
            return value_of(first.column)
        return self.query.let("clamped", inputs[0])
