"""Formulas that take a row's leaf and amounts from the Page sheet, in the units that are printed there."""

from collections.abc import Mapping, Sequence

import numpy as np

from nidt.editing.workbook.formulas import BLANK, Place, Steps, constant, last_match, literal
from nidt.editing.workbook.labels import slot_labels
from nidt.editing.workbook.layout import LABEL, LOWEST, POSITION, VALUE, code_label, is_held
from nidt.editing.workbook.units import SERIAL_OF_1970, holds_dates, multiplies, to_position
from nidt.explain.page import MISSING
from nidt.model.curves import Bands, Line, Table
from nidt.model.fitted import Model
from nidt.model.terms import Level, Log, Slope

Cells = Mapping[int, str]  # each column's encoded value


class Tables:
    def __init__(self, steps: Steps, model: Model, places: Sequence[Place]) -> None:
        self.steps, self.model = steps, model
        self._places = {(place.block.kind, place.block.curve): place for place in places}
        self.neutral = "1" if multiplies(model) else "0"

    def base(self) -> str:
        return self._places["base", None].cell(0, VALUE)

    def leaf(self, cells: Cells, node: int = 0) -> str:
        tree = self.model.tree
        if tree.is_leaf[node]:
            return str(tree.leaf_of_node[node])
        left, right = (self.leaf(cells, int(side[node])) for side in (tree.left, tree.right))
        return self.steps.let("leaf", f"IF({self._goes_left(cells, node)},{left},{right})")

    def leaf_amount(self, leaf: str) -> str:
        place, start = self._places["leaves", None], f'"Leaf "&{leaf}&":"'
        is_own = f"EXACT(LEFT({place.span(LABEL)},LEN({start})),{start})*ISNUMBER({place.span(VALUE)})"
        return last_match(is_own, place.span(VALUE))

    def amount(self, at: int, cells: Cells, leaf: str) -> str:
        """What curve `at` gives the row, which outside its node is nothing."""
        assert self.model.page is not None
        curve = self.model.page.curves[at]
        if isinstance(curve, Table):
            labels = self.steps.listed(slot_labels(self.model.schema.columns[curve.column]))
            label = self.steps.let("level", f"INDEX({labels},{self._slot(cells, curve.column)}+1)")
            amount = self._places["levels", at].labelled(label)
        elif isinstance(curve, Bands):
            amount = self._of_bands(curve, self._places["bands", at], cells[curve.column])
        elif curve.is_composite:
            weights = self._places["weights", at]
            parts = (
                f"{weights.cell(row, VALUE)}*{self._input(term, cells[term.column])}"
                for row, term in enumerate(curve.inputs)
            )
            amount = self._between(self._places["points", at], self.steps.let("sum", "+".join(parts)))
        else:
            amount = self._of_line(curve, self._places["points", at], cells[curve.columns[0]])
        if not curve.node:
            return amount
        served = np.flatnonzero(self.model.tree.leaves_under(curve.node))
        return f"IF(AND({leaf}>={served[0]},{leaf}<={served[-1]}),{amount},{self.neutral})"

    def _slot(self, cells: Cells, j: int) -> str:
        return f"IF({cells[j]}={BLANK},{len(self.model.schema.columns[j].levels) + 1},{cells[j]})"

    def _goes_left(self, cells: Cells, node: int) -> str:
        tree, place = self.model.tree, self._places["splits", None]
        j, if_missing = int(tree.column[node]), int(tree.missing_left[node])
        if start := tree.level_start[node]:
            sides = tree.level_left[start:][: len(self.model.schema.columns[j].levels) + 1]
            sides_by_slot = self.steps.listed([*sides.astype(int).tolist(), if_missing])
            return f"INDEX({sides_by_slot},{self._slot(cells, j)}+1)"
        at, row = next((at, row) for at, row in enumerate(place.block.rows) if row.slot == node)
        if row.position is None:  # it parts only the missing values
            return f"IF({cells[j]}={BLANK},{if_missing},{int(tree.threshold[node] > 0)})"
        return f"IF({cells[j]}={BLANK},{if_missing},{cells[j]}<={place.cell(at, POSITION)})"

    def _of_bands(self, bands: Bands, place: Place, cell: str) -> str:
        passed = self.steps.let("edges", f"IF({cell}={BLANK},0,{place.count_up_to(cell)})")
        in_band = place.value_at(f"SMALL({place.span(POSITION)},{passed})")
        amount = f"IF({passed}=0,{place.labelled(literal(LOWEST))},{in_band})"
        amount = f"IF({cell}={BLANK},{place.labelled(literal(MISSING))},{amount})"
        return self._with_codes(place, bands.column, bands.codes, cell, amount)

    def _of_line(self, line: Line, place: Place, cell: str) -> str:
        slope = line.inputs[0]
        assert isinstance(slope, Slope)
        amount = self._between(
            place, self.steps.let("position", self._number(slope, cell, held=is_held(line)))
        )
        if line.missing is not None:
            label = next(row.label.text for row in place.block.rows if row.slot == len(line.knots))
            amount = f"IF({self._is_missing(slope, cell)},{place.labelled(literal(label))},{amount})"
        return self._with_codes(place, slope.column, line.own_codes, cell, amount)

    def _with_codes(self, place: Place, j: int, codes: Sequence[float], cell: str, amount: str) -> str:
        if not codes:
            return amount
        column, steps = self.model.schema.columns[j], self.steps
        labels = steps.listed(code_label(column, code) for code in codes)
        label = steps.let("code", f"IFERROR(INDEX({labels},MATCH({cell},{steps.listed(codes)},0)),{BLANK})")
        return f"IF({label}={BLANK},{amount},{place.labelled(label)})"

    def _between(self, place: Place, position: str) -> str:
        let, knots = self.steps.let, place.span(POSITION)
        passed = let("points", place.count_up_to(position))
        left = let("left", f"SMALL({knots},MAX({passed},1))")
        right = let("right", f"SMALL({knots},MIN({passed}+1,COUNT({knots})))")
        share = f"IF({left}={right},0,({position}-{left})/({right}-{left}))"
        start, end = place.value_at(left), place.value_at(right)
        if multiplies(self.model):
            return f"{start}*({end}/{start})^{share}"
        return f"{start}+({end}-{start})*{share}"

    def _input(self, term: Slope | Level, cell: str) -> str:
        if isinstance(term, Level):
            is_in = f"IF(AND({cell}>={term.first},{cell}<={term.last}),1,0)"
            return self.steps.let("input", f"IF({cell}={BLANK},{int(term.with_missing)},{is_in})")
        number = self._number(term, cell, held=True)
        if holds_dates(self.model.schema.columns[term.column]):
            number += f"-{SERIAL_OF_1970}"
        return self.steps.let("input", f"LN({number})" if isinstance(term, Log) else number)

    def _number(self, slope: Slope, cell: str, *, held: bool) -> str:
        column = self.model.schema.columns[slope.column]
        low, high, stand_in = (
            constant(to_position(column, value)) for value in (slope.low, slope.high, slope.if_missing)
        )
        value = f"MIN(MAX({cell},{low}),{high})" if held else cell
        return f"IF({self._is_missing(slope, cell)},{stand_in},{value})"

    def _is_missing(self, slope: Slope, cell: str) -> str:
        return f"OR({','.join(f'{cell}={each}' for each in (BLANK, *map(constant, slope.codes)))})"
