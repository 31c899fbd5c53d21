"""The Score sheet's columns: inputs, results, what each table gave, and the hidden steps between them."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from typing_extensions import assert_never
from xlsxwriter.utility import xl_col_to_name

from nidt.editing.workbook import PAGE
from nidt.editing.workbook.formulas import BLANK, Place, Steps, constant, literal, own_cell
from nidt.editing.workbook.page_checks import STATUS
from nidt.editing.workbook.score_guard import GuardFormulas
from nidt.editing.workbook.score_inputs import encoded
from nidt.editing.workbook.score_tables import Cells, Tables
from nidt.editing.workbook.units import multiplies
from nidt.explain.page import printed_total, printed_value
from nidt.explain.sentences import listed
from nidt.losses import LARGEST_EXPONENT, ClassLoss
from nidt.model.fitted import Model
from nidt.model.outputs import named_outputs, output_table
from nidt.model.points import PROBABILITIES
from nidt.wording import printable


class Shown(NamedTuple):
    heading: str
    formula: str
    example: Any  # its result in the typical row, for a viewer that does not calculate


class Score:
    def __init__(self, model: Model, places: Sequence[Place]) -> None:
        self.model = model
        self.inputs = [j for j, column in enumerate(model.schema.columns) if column.is_used or column.offset]
        self.typical = typical_row(model)
        self._parts = model.parts(self.typical[None])
        self._blocks = [place.block for place in places if place.block.has_amounts]
        examples = {name: np.asarray(each).tolist()[0] for name, each in self._outputs().items()}
        self._is_guarded = bool(model.guard.flips or model.guard.bounds)
        self._first_part = len(self.inputs) + len(examples) + 1
        self.steps = Steps(self._first_part + len(self._blocks) + self._is_guarded)
        # Every step rests on this one, so any edit makes a spreadsheet calculate the whole row again.
        self.is_filled = self.steps.let(
            "filled",
            f"COUNTA({own_cell(0)}:{own_cell(max(len(self.inputs) - 1, 0))})+0*LEN({PAGE}!{STATUS})>0",
        )
        read = model.printed_columns | model.guard.tested_columns | set(model.guard.columns)
        self._cells = {
            j: encoded(self.steps, model, j, own_cell(at))
            for at, j in enumerate(self.inputs)
            if j in read or model.schema.columns[j].kind != "category"
        }
        self._tables = Tables(self.steps, model, places)
        self._guard = GuardFormulas(self.steps, model.guard, self._cells)
        self._leaf = self._tables.leaf(self._cells)
        self.parts = list(self._shown_parts())
        refusal = self._refusal()
        self.results = [
            Shown(name, f"IF({refusal}={BLANK},{formula},NA())", examples[name])
            for name, formula in self._results(self._prediction()).items()
        ]
        self.note = Shown("note", f"TRIM({refusal}&{self._unseen()})", "")

    def _outputs(self) -> dict[str, Any]:
        return output_table(self.model, self._parts.prediction)

    def _shown_parts(self) -> Iterator[Shown]:
        model, tables, leaf = self.model, self._tables, int(self._parts.leaf[0])
        assert model.page is not None
        cells, row = self._guard.as_read(), model.as_read(self.typical[None])
        for block in self._blocks:
            if block.kind == "base":
                yield Shown("base", tables.base(), printed_total(model, model.page.base[0]))
            elif block.curve is None:
                amount = model.formulas[leaf, 0, 0]
                yield Shown("from the leaf", tables.leaf_amount(self._leaf), printed_value(model, amount))
            else:
                curve = model.page.curves[block.curve]
                amount = curve.at(row)[0, 0] if model.tree.leaves_under(curve.node)[leaf] else 0.0
                formula = tables.amount(block.curve, cells, self._leaf)
                yield Shown(f"from {block.name}", formula, printed_value(model, amount))
        if self._is_guarded:
            yield Shown("before constraints", self._unguarded(), float(self._parts.unguarded[0, 0]))

    def _unguarded(self, variant: Cells | None = None) -> str:
        """The prediction from the amounts that are shown, or from others for another FlipGap variant."""
        model, steps, shared, varying = self.model, self.steps, [], []
        assert model.page is not None
        for at, block in enumerate(self._blocks, start=self._first_part):
            if block.curve is None or set(model.guard.columns).isdisjoint(
                model.page.curves[block.curve].columns
            ):
                shared.append(own_cell(at))
            elif variant is None:
                varying.append(own_cell(at))
            else:
                varying.append(steps.let("variant", self._tables.amount(block.curve, variant, self._leaf)))
        operator = "*" if multiplies(model) else "+"
        if (j := model.schema.offset) is not None:
            shared.append(f"EXP({self._cells[j]})" if multiplies(model) else self._cells[j])
        total = steps.let("total", steps.joined("total", operator, shared))
        return steps.let("linked", self._linked(f"({operator.join([total, *varying])})"))

    def _linked(self, total: str) -> str:
        if (scale := self.model.points) is not None:
            total = f"({total}/{constant(scale.per_log_odds)}+{constant(float(scale.to_score(0.0)))})"
        match link := self.model.loss.link:
            case "identity" | "log":
                return total
            case "sqrt":
                return f"MAX({total},0)^2"
            case "logit":
                return f"1/(1+EXP(MIN(-{total},{constant(LARGEST_EXPONENT)})))"
            case "share":
                return f"MIN(MAX({total},0),1)"
            case "softmax":
                raise AssertionError("A workbook holds a page of one output.")
            case _:
                assert_never(link)

    def _prediction(self) -> str:
        guard, prediction = self._guard, self._unguarded()
        if self.model.guard.flips:
            variants = self.model.guard.variants[0]
            prediction = guard.flipped([self._unguarded(guard.in_state(variant)) for variant in variants])
        return guard.bounded(prediction) if self.model.guard.bounds else prediction

    def _results(self, prediction: str) -> dict[str, str]:
        loss, points = self.model.loss, None
        if not isinstance(loss, ClassLoss):
            return named_outputs(loss, prediction)
        if (scale := self.model.points) is not None:
            held = f"MIN(MAX({prediction},{constant(PROBABILITIES[0])}),{constant(PROBABILITIES[1])})"
            zero, slope = constant(float(scale.of_score(0.0))), constant(scale.per_log_odds)
            points = f"ROUND({zero}+{slope}*LN({held}/(1-{held})),0)"
        first, second = (
            f"INDEX({self.steps.listed([each])},1)" if isinstance(each, str) else str(each).upper()
            for each in loss.classes
        )
        decision = f"IF({prediction}>{constant(loss.threshold)},{second},{first})"
        return named_outputs(loss, decision, [f"1-{prediction}", prediction], points=points)

    def _refusal(self) -> str:
        """Why Python would refuse the row, or the Page sheet; BLANK if it would not."""
        reasons = [f'IF({PAGE}!{STATUS}={BLANK},{BLANK},"A table on the {PAGE} sheet needs mending. ")']
        for j, cell in self._cells.items():
            is_needed = self.model.schema.columns[j].offset
            if_read = f'IF({cell}={BLANK},{self._name(j)}&" is needed. ",{BLANK})' if is_needed else BLANK
            reasons.append(f'IF(ISERROR({cell}),{self._name(j)}&" cannot be read. ",{if_read})')
        for is_undecided, names in self._guard.undecided():
            reason = literal(f"A bound on {listed([printable(name) for name in names])} cannot be decided. ")
            reasons.append(f"IFERROR(IF({is_undecided},{reason},{BLANK}),{reason})")
        return self.steps.let("refusal", self.steps.joined("refusal", "&", reasons))

    def _unseen(self) -> str:
        """A mistyped level is scored as one that training never met, which should not go unnoticed."""
        columns = self.model.schema.columns
        notes = [
            f'IFERROR(IF({cell}={len(columns[j].levels)},{self._name(j)}&" is not a known level. ",""),"")'
            for j, cell in self._cells.items()
            if columns[j].kind == "category"
        ]
        return self.steps.joined("note", "&", notes or [BLANK])

    def _name(self, j: int) -> str:
        return f"${xl_col_to_name(self.inputs.index(j))}$1"


def typical_row(model: Model) -> np.ndarray:
    """Each column's median or commonest level, and no offset."""
    row = model.columns.typical.copy()
    for j, column in enumerate(model.schema.columns):
        if column.offset or (column.kind == "category" and row[j] >= len(column.levels)):
            row[j] = 0
        elif column.kind == "date" and column.zone is None:
            row[j] = np.floor(row[j])
    return row
