"""Predictions taken apart into amounts that add up.

score      = baseline + contributions.sum(axis=1) + correction       on the score's scale
unguarded  = inverse_link(score)
prediction = unguarded + flip_adjustment + bound_adjustment          in the user's units
"""

import operator
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from nidt.explain import causes, flags
from nidt.explain.account import BASELINE, Account, Step, figure
from nidt.explain.rules import Condition, Rules, make_rules
from nidt.model.fitted import CHUNK_ROWS, Model
from nidt.wording import number, printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SHOWN_ROWS = 3


@dataclass(frozen=True, repr=False, eq=False)
class Explanation:
    """Why each row got its prediction. Print it, index it by row, or call `to_frame()` or `plot()`.

    Amounts have shape (rows, outputs), and `contributions` has shape (rows, columns, outputs).
    """

    model: Model
    rows: np.ndarray  # positions in X, which indexing keeps
    values: np.ndarray  # the encoded rows
    leaf: np.ndarray
    baseline: np.ndarray  # the leaf's formula at typical values and reference levels
    contributions: np.ndarray  # what each column's own value adds to that
    formula: np.ndarray
    score: np.ndarray
    unguarded: np.ndarray
    evened: np.ndarray
    prediction: np.ndarray

    @property
    def columns(self) -> list[str]:
        return self.model.schema.names

    @property
    def correction(self) -> np.ndarray:
        return self.score - self.formula

    @property
    def capped(self) -> np.ndarray:
        """Where `max_correction` cut the correction short."""
        cap = self.model.max_correction or np.inf
        return (self.score >= self.formula + cap) | (self.score <= self.formula - cap)

    @property
    def flip_adjustment(self) -> np.ndarray:
        return self.evened - self.unguarded

    @property
    def bound_adjustment(self) -> np.ndarray:
        return self.prediction - self.evened

    @cached_property
    def flip_cause(self) -> np.ndarray:
        """For each row, the FlipGap behind its adjustment as text, or ""."""
        return causes.flip_causes(self.model, self.values, self.flip_adjustment)

    @cached_property
    def bound_cause(self) -> np.ndarray:
        """For each row, the Bounds behind its adjustment and any FlipGap that carried it, or ""."""
        return causes.bound_causes(self.model, self.values, self.bound_adjustment)

    @cached_property
    def clamped(self) -> np.ndarray:
        """Shape (rows, columns): numbers and dates outside the training range."""
        return flags.clamped(self.model, self._cells)

    @cached_property
    def missing(self) -> np.ndarray:
        """Shape (rows, columns)."""
        return flags.missing(self.model, self._cells)

    @cached_property
    def unseen(self) -> np.ndarray:
        """Shape (rows, columns): categories that were rare or absent in training."""
        return flags.unseen(self.model, self._cells)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: Any) -> "Explanation":
        """Select by position, slice, list or mask. One row is still an Explanation, of length one."""
        chosen = [self._position(rows)] if np.isscalar(rows) else rows
        return Explanation(self.model, *(getattr(self, field.name)[chosen] for field in fields(self)[1:]))

    def __iter__(self) -> Iterator["Explanation"]:
        return (self[row] for row in range(len(self)))

    def __repr__(self) -> str:
        return self.to_text(SHOWN_ROWS)

    def _repr_html_(self) -> str:
        blocks = [account.html() for account in self[:SHOWN_ROWS]._accounts()]
        blocks += [f"<p>{escape(line)}</p>" for line in self._closing(SHOWN_ROWS)]
        # The classes keep notebooks from reading text between two dollar signs as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(blocks)}</div>'

    def to_text(self, max_rows: int | None = None) -> str:
        blocks = [account.text() for account in self[:max_rows]._accounts()]
        return "\n\n".join([*blocks, "\n".join(self._closing(max_rows))])

    def to_frame(self) -> pd.DataFrame:
        """One line for each part of each prediction. A row's amounts sum to its prediction.

        A column has a line if the leaf's formula uses it or its value is flagged.
        """
        every, model = np.arange(len(self)), self.model
        row, j = np.nonzero(self._in_formula[self.leaf] | self.clamped | self.missing | self.unseen)
        marks = [mask[row, j] for mask in (self.clamped, self.missing, self.unseen)]
        term = {
            "column": np.array(self.columns, object)[j],
            "value": self._value_texts(row, j),
            "note": np.select(marks, ["clamped", "missing", "unseen"], ""),
        }
        blocks = [
            self._lines("baseline", every, self.baseline),
            self._lines("term", row, self.contributions[row, j], **term),
        ]
        if model.has_correction:
            note = np.where(self.capped.any(axis=1), "capped", "")
            blocks.append(self._lines("correction", every, self.correction, note=note))
        if self._has_link:
            blocks.append(self._lines("link", every, self.unguarded - self.score))
        for part, moved, cause in self._guard_moves:
            row = np.flatnonzero(moved.any(axis=1))
            blocks.append(self._lines(part, row, moved[row], note=cause[row]))
        frame = pd.concat([block for block in blocks if len(block)] or blocks[:1]).sort_index(kind="stable")
        return frame.reset_index(drop=True).drop(columns=["output"] * (model.n_outputs == 1))

    def plot(self, row: int = 0, *, output: int = 0, max_terms: int = 12) -> "Figure":
        """A waterfall from the leaf's baseline to one row's prediction. Smaller terms share a bar."""
        from nidt.explain.waterfall import waterfall

        if max_terms < 1:
            raise ValueError(f"max_terms must be at least 1, not {max_terms}.")
        return waterfall(self[self._position(row)]._account(0, output), max_terms)

    def _position(self, row: Any) -> int:
        if not -len(self) <= (position := operator.index(row)) < len(self):
            raise IndexError(
                f"There is no row {position}: the explanation has {len(self):,}, counted from 0."
            )
        return position

    @property
    def _cells(self) -> np.ndarray:
        return self.values[:, : len(self.columns)]  # a user's own embeddings may follow

    @cached_property
    def _rules(self) -> Rules:
        return make_rules(self.model)

    @cached_property
    def _has_link(self) -> bool:
        return not np.array_equal(self.score, self.unguarded)

    @cached_property
    def _guard_moves(self) -> list[tuple[str, np.ndarray, np.ndarray]]:
        return [
            ("flip gap", self.flip_adjustment, self.flip_cause),
            ("bound", self.bound_adjustment, self.bound_cause),
        ]

    @cached_property
    def _in_formula(self) -> np.ndarray:
        """Shape (leaves, columns)."""
        used = np.zeros((len(self.model.formulas), len(self.columns)), bool)
        leaf, piece = np.nonzero(self.model.formulas[:, 1:].any(axis=2))
        used[leaf, self.model.basis.column[piece]] = True
        return used

    def _value_texts(self, row: np.ndarray, j: np.ndarray) -> np.ndarray:
        texts = np.empty(len(row), object)
        for column in np.unique(j).tolist():
            distinct, which = np.unique(self.values[row[j == column], column], return_inverse=True)
            shown = [flags.shown(self.model, column, value) for value in distinct.tolist()]
            texts[j == column] = np.array(shown, object)[which]
        return texts

    def _lines(self, part: str, row: np.ndarray, amount: np.ndarray, **texts: np.ndarray) -> pd.DataFrame:
        line, output = np.indices(amount.shape).reshape(2, -1)
        column, value, note = (
            texts[key][line] if key in texts else "" for key in ("column", "value", "note")
        )
        at = row[line]
        head = {"row": self.rows[at], "leaf": self.leaf[at], "output": output, "part": part}
        body = {"column": column, "value": value, "amount": amount.ravel(), "note": note}
        return pd.DataFrame(head | body, index=at)

    def _closing(self, shown: int | None) -> list[str]:
        if not len(self):
            return ["An explanation of no rows."]
        hidden = 0 if shown is None else len(self) - shown
        return [BASELINE] + [f"Showing {shown} of {len(self):,} rows; index it, or call to_frame()."] * (
            hidden > 0
        )

    def _accounts(self) -> Iterator[Account]:
        return (self._account(i, k) for i in range(len(self)) for k in range(self.model.n_outputs))

    def _account(self, i: int, k: int) -> Account:
        model, rules, rule = self.model, self._rules, self._rules[self.leaf[i]]
        target = printable(model.target) + f"[{k}]" * (model.n_outputs > 1)
        reasons = " and ".join(self._reason(condition, i) for condition in rule.conditions)
        return Account(
            f"Row {self.rows[i]}: {target} = {figure(self.prediction[i, k], model.scale)}",
            f"Leaf {rule.leaf}, " + (f"because {reasons}" if reasons else "the only one"),
            ("Formula:", *rules.formula(rule, k)),
            tuple(self._steps(i, k)),
            tuple(flags.notes(model, self._cells[i])),
            model.scale,
        )

    def _reason(self, condition: Condition, i: int) -> str:
        """A condition as this row meets it. The other levels that would pass are left to `rules()`."""
        j = self.model.schema.position(condition.column.name)
        value = float(self.values[i, j])
        fact = f"{printable(condition.column.name)} is {flags.shown(self.model, j, value)}"
        if condition.codes is None and not np.isnan(value):
            return f"{fact} ({replace(condition, missing=False).text()})"
        n_levels = sum(code < len(condition.column.levels) for code in condition.codes or ())
        is_listed = n_levels > 1 and value < len(condition.column.levels)
        return fact + f" (one of {n_levels} values that lead here)" * is_listed

    def _steps(self, i: int, k: int) -> Iterator[Step]:
        model, amounts = self.model, self.contributions[i, :, k]
        yield Step("total", "baseline", self.baseline[i, k])
        used = np.flatnonzero(self._in_formula[self.leaf[i]]).tolist()
        for j in sorted(used, key=lambda j: -abs(amounts[j])):
            column, value = model.schema.columns[j], float(self.values[i, j])
            remark = f"{'reference' if column.kind == 'category' else 'typical'}: {flags.typical(model, j)}"
            label = (
                f"{printable(column.name)} {'is' if np.isnan(value) else '='} {flags.shown(model, j, value)}"
            )
            yield Step("term", label + " (clamped)" * bool(self.clamped[i, j]), amounts[j], remark)
        later = []
        if model.has_correction:
            remark = f"capped at {number(model.max_correction or 0)}" * bool(self.capped[i, k])
            later.append(Step("correction", "neural correction", self.correction[i, k], remark))
        if self._has_link:
            later.append(Step("total", "score", self.score[i, k]))
            later.append(Step("link", "to the prediction's units", self.unguarded[i, k] - self.score[i, k]))
        for part, moved, cause in self._guard_moves:
            if moved[i, k]:
                later.append(Step("guard", f"{part} adjustment", moved[i, k], cause[i]))
        if later and used:
            yield Step("total", "formula", self.formula[i, k])
        yield from later
        yield Step("total", "prediction", self.prediction[i, k])


def explain(model: Model, X: Any) -> Explanation:
    values = model.encode(X)
    n_rows, n_outputs = len(values), model.n_outputs
    # Only the pieces that some formula uses are multiplied out, and then summed by column.
    pieces = np.flatnonzero(model.formulas[:, 1:].any(axis=(0, 2)))
    used, of_piece = np.unique(model.basis.column[pieces], return_inverse=True)
    by_column = np.eye(len(used))[:, of_piece]
    coefficients = model.formulas[:, 1 + pieces].transpose(2, 0, 1).copy()  # (outputs, leaves, pieces)

    leaf = np.empty(n_rows, np.int64)
    contributions = np.zeros((n_outputs, len(model.schema.columns), n_rows))  # unused columns stay untouched
    stages = np.empty((5, n_rows, n_outputs))
    for start in range(0, n_rows, CHUNK_ROWS):
        rows = slice(start, start + CHUNK_ROWS)
        parts = model.parts(values[rows])
        leaf[rows] = parts.leaf
        terms = coefficients[:, parts.leaf] * parts.design[:, 1 + pieces]
        contributions[:, used, rows] = by_column @ terms.transpose(0, 2, 1)
        stages[:, rows] = parts.formula, parts.score, parts.unguarded, parts.evened, parts.prediction
    baseline = model.formulas[leaf, 0]
    return Explanation(model, np.arange(n_rows), values, leaf, baseline, contributions.T, *stages)
