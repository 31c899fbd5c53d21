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

from nidt.explain import amounts, causes, flags, reasons, scores
from nidt.explain.account import BASELINE, PAGE_BASELINE, Account, Step, figure
from nidt.explain.branches import Branch
from nidt.explain.formulas import flattened
from nidt.explain.rules import Rules
from nidt.losses import ClassLoss
from nidt.model.curves import Curve
from nidt.model.fitted import CHUNK_ROWS, Model
from nidt.wording import number, printable, probability, rough

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SHOWN_ROWS = SHOWN_REASONS = 3


@dataclass(frozen=True, repr=False, eq=False)
class Explanation:
    """Why each row got its prediction. Print it, index it by row, or call `to_frame()` or `plot()`.

    Amounts have shape (rows, outputs), and `contributions` has shape (rows, columns, outputs).
    """

    model: Model
    rows: np.ndarray  # positions in X, which indexing keeps
    values: np.ndarray  # the encoded rows
    leaf: np.ndarray
    baseline: np.ndarray  # the leaf's formula, and any page, at typical values and reference levels
    contributions: np.ndarray  # what each column's value adds to that
    formula: np.ndarray
    score: np.ndarray
    unguarded: np.ndarray
    evened: np.ndarray  # after FlipGap, before Bounds
    prediction: np.ndarray

    @property
    def columns(self) -> list[str]:
        return self.model.schema.names

    @property
    def baseline_note(self) -> str:
        """What the baseline is, in words."""
        return BASELINE if self.model.page is None else PAGE_BASELINE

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
        """Shape (rows, columns): blanks, and codes that count as missing."""
        return flags.missing(self.model, self._cells)

    @cached_property
    def unseen(self) -> np.ndarray:
        """Shape (rows, columns): categories that were rare or absent in training."""
        return flags.unseen(self.model, self._cells)

    @property
    def decision(self) -> np.ndarray:
        """A classifier's class for each row."""
        return np.array(self._class_loss.classes)[self._class_loss.decide(self.prediction)]

    def reasons(self, k: int = 4) -> pd.DataFrame:
        """Up to `k` reasons for each row's decision, the strongest first.

        `push` is how far a reason moves the score toward the decision and away from the class
        `against`, the next likeliest. The leaf's conditions are one reason, measured from the average
        leaf. So are the neural correction and a constraint. What pushes the other way is left out.
        """
        if operator.index(k) < 1:
            raise ValueError(f"k must be at least 1, not {k}.")
        loss = self._class_loss
        against, push = reasons.pushes(
            self.model,
            loss,
            baseline=self.baseline,
            contributions=self.contributions,
            correction=self.correction,
            unguarded=self.unguarded,
            after_flips=self.evened,
            prediction=self.prediction,
        )
        order = np.argsort(-push, axis=1, kind="stable")[:, :k]
        row, rank = np.nonzero(np.take_along_axis(push, order, axis=1) > 1e-9 * self.model.scale)
        source = order[row, rank]
        part = np.array(["term"] * len(self.columns) + list(reasons.OTHER_PARTS), object)[source]
        column = np.array(self.columns + [""] * len(reasons.OTHER_PARTS), object)[source]
        paths = np.array([rule.conditions_text() for rule in self._rules.rules], object)
        text = np.select(
            [part == "path", part == "flip gap", part == "bound"],
            [paths[self.leaf[row]], self.flip_cause[row], self.bound_cause[row]],
            "neural correction",
        )
        is_term = part == "term"
        names = np.array([f"{printable(name)} is " for name in self.columns], object)
        text[is_term] = names[source[is_term]] + self._value_texts(row[is_term], source[is_term])
        head = {"row": self.rows[row], "decision": self.decision[row]}
        head |= {"against": np.array(loss.classes)[against[row]], "rank": rank + 1}
        return pd.DataFrame(
            head | {"part": part, "column": column, "reason": text, "push": push[row, source]}
        )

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
        blocks = [account.html() for account in self[:SHOWN_ROWS].accounts()]
        blocks += [f"<p>{escape(line)}</p>" for line in self._closing(SHOWN_ROWS)]
        # The classes keep notebooks from reading text between two dollar signs as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(blocks)}</div>'

    def to_text(self, max_rows: int | None = None) -> str:
        return "\n\n".join([*self[:max_rows].row_texts(), "\n".join(self._closing(max_rows))])

    def row_texts(self) -> list[str]:
        """The text of each row, without the closing remark that `to_text` adds."""
        return [account.text() for account in self.accounts()]

    def to_frame(self) -> pd.DataFrame:
        """One line for each part of each prediction. A row's amounts sum to its prediction.

        Those before a "link" line sum to the score. With many classes, each class has its own lines.
        A column has a line if the leaf's formula or curves use it, or if its value is flagged.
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
        frame = frame.reset_index(drop=True)
        if model.n_outputs == 1:
            return frame.drop(columns="class")
        return frame.assign(**{"class": np.array(self._class_loss.classes)[frame["class"]]})

    def plot(self, row: int = 0, *, label: Any = None, max_terms: int = 12) -> "Figure":
        """A waterfall from the leaf's baseline to one row's prediction. Smaller terms share a bar.

        With more than two classes, it shows the score of the class `label`, by default the decision.
        """
        from nidt.explain.waterfall import waterfall

        if max_terms < 1:
            raise ValueError(f"max_terms must be at least 1, not {max_terms}.")
        output = None
        if label is not None:
            if self.model.n_outputs == 1:
                raise ValueError("label is for classifiers with more than two classes.")
            if label not in (labels := self._class_loss.classes):
                raise ValueError(f"label must be one of {list(labels)}, not {label!r}.")
            output = labels.index(label)
        return waterfall(self[self._position(row)].account(0, output), max_terms)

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
        return Rules(self.model)

    @property
    def _class_loss(self) -> ClassLoss:
        if not isinstance(self.model.loss, ClassLoss):
            raise ValueError("Only a classifier has decisions and reasons. For a regressor, call to_frame().")
        return self.model.loss

    @property
    def _has_link(self) -> bool:
        return bool(scores.link_text(self.model)) or not np.allclose(self.score, self.unguarded, 0, 1e-12)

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
        for rule in self._rules.rules:
            used[rule.leaf, [j for each in rule.formula_terms for j in each.term.columns]] = True
        for curve in self.model.page.curves if self.model.page else ():
            used[np.ix_(self.model.tree.leaves_under(curve.node), np.array(curve.columns))] = True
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
        head = {"row": self.rows[at], "leaf": self.leaf[at], "class": output, "part": part}
        body = {"column": column, "value": value, "amount": amount.ravel(), "note": note}
        return pd.DataFrame(head | body, index=at)

    def _closing(self, shown: int | None) -> list[str]:
        if not len(self):
            return ["An explanation of no rows."]
        if shown is None or shown >= len(self):
            return [self.baseline_note]
        return [self.baseline_note, f"Showing {shown} of {len(self):,} rows; index it, or call to_frame()."]

    def accounts(self) -> Iterator[Account]:
        return (self.account(i) for i in range(len(self)))

    def account(self, i: int, output: int | None = None) -> Account:
        """The steps from baseline to prediction for the row at position `i`, for text and plots to show."""
        model, loss, rule = self.model, self.model.loss, self._rules[self.leaf[i]]
        k = int(self.prediction[i].argmax()) if output is None else output
        path = " and ".join(self._reason(condition, i) for condition in rule.conditions)
        title = f"{scores.predicted(model, k)} = {self._outcome(self.prediction[i, k])}"
        threshold, why = None, ""
        if isinstance(loss, ClassLoss):
            decision = scores.classes(model)[loss.decide(self.prediction[i : i + 1])[0]]
            if loss.is_binary:
                threshold = float(loss.apply_link(np.array(loss.threshold)))
                title += f", threshold {number(loss.threshold)}"
            else:
                other = next(c for c in np.argsort(-self.prediction[i], kind="stable").tolist() if c != k)
                title += f", {scores.predicted(model, other)} = {self._outcome(self.prediction[i, other])}"
            title = f"{printable(model.target)} is {decision} ({title})"
            if top := self[i].reasons(SHOWN_REASONS)["reason"].tolist():
                why = f"Main reasons for {decision}: " + "; ".join(top) + "."
        has_link = bool(scores.link_text(model))
        return Account(
            f"Row {self.rows[i]}: {title}",
            f"Leaf {rule.leaf}, " + (f"because {path}" if path else "the only one"),
            self._formula_phrases(i, k) if model.page is None else self._page_phrases(i, k),
            tuple(self._steps(i, k)),
            tuple(flags.notes(model, self._cells[i])),
            model.scale,
            scores.score(model, k) if has_link else "",
            threshold,
            why,
            self.baseline_note,
        )

    def _formula_phrases(self, i: int, k: int) -> tuple[str, ...]:
        rule, has_link = self._rules[self.leaf[i]], bool(scores.link_text(self.model))
        return "Formula:", *flattened(
            self._rules.equation(rule, k) if has_link else rule.formulas[k].written()
        )

    def _page_phrases(self, i: int, k: int) -> tuple[str, ...]:
        """What the row reads off the page: the base, an amount from each curve, and its leaf's amount."""
        model, leaf = self.model, self.leaf[i]
        assert model.page is not None
        row, base = amounts.as_read(model, self.values[i : i + 1]), model.page.base[k]
        read = [(self._curve_name(each), each.at(row)[0, k]) for each in amounts.curves_in_leaf(model, leaf)]
        if model.formulas[:, :, k].any():
            read.append(("leaf", np.r_[1, model.basis.expand(row)[0]] @ model.formulas[leaf, :, k]))

        def added(amount: float) -> str:
            return (
                self._as_factor(amount) or f"{'-' if amount < 0 else '+'} {figure(abs(amount), model.scale)}"
            )

        return (
            "Page:",
            f"{scores.formula_gives(model, k)} =",
            f"{self._as_factor(base, sign='') or figure(base, model.scale)} (base)",
            *(f"{added(amount)} ({name})" for name, amount in read),
        )

    def _curve_name(self, curve: Curve) -> str:
        names = ", ".join(printable(self.columns[j]) for j in dict.fromkeys(curve.columns))
        name = f"composite of {names}" if len(curve.columns) > 1 else names
        return f"{name}, in this branch" if curve.node else name

    def _outcome(self, amount: float, *, signed: bool = False) -> str:
        """An amount in the units of the prediction."""
        loss = self.model.loss
        if loss.link == "identity":
            return figure(amount, self.model.scale, signed=signed)
        plus = "+" if signed else ""
        sign = "-" if amount < 0 else plus
        if isinstance(loss, ClassLoss):
            return sign + probability(abs(amount), loss.threshold if loss.is_binary and not signed else None)
        return sign + rough(abs(amount), 4)

    def _reason(self, condition: Branch, i: int) -> str:
        """A condition as this row meets it. The other levels that would pass are left to `rules()`."""
        j = self.model.schema.position(condition.column.name)
        value = float(self.values[i, j])
        fact = f"{printable(condition.column.name)} is {flags.shown(self.model, j, value)}"
        if condition.codes is None and not np.isnan(value):
            return f"{fact} ({replace(condition, missing=False).text()})"
        n_levels = sum(code < len(condition.column.levels) for code in condition.codes or ())
        is_listed = n_levels > 1 and value < len(condition.column.levels)
        return f"{fact} (one of {n_levels} values that lead here)" if is_listed else fact

    def _steps(self, i: int, k: int) -> Iterator[Step]:
        model, added = self.model, self.contributions[i, :, k]
        yield Step("total", "baseline", self.baseline[i, k], self._as_factor(self.baseline[i, k], sign=""))
        used = np.flatnonzero(self._in_formula[self.leaf[i]] | (added != 0)).tolist()
        for j in sorted(used, key=lambda j: -abs(added[j])):
            column, value = model.schema.columns[j], float(self.values[i, j])
            usual = flags.typical(model, j, model.columns.mean)
            remark = f"{'reference' if column.kind == 'category' else 'typical'}: {usual}"
            remark = _joined(self._as_factor(added[j]), remark)
            label = (
                f"{printable(column.name)} {'is' if np.isnan(value) else '='} {flags.shown(model, j, value)}"
            )
            yield Step("term", f"{label} (clamped)" if self.clamped[i, j] else label, added[j], remark)
        link, later = scores.link_text(model), []
        if model.has_correction:
            cap = f"capped at {number(model.max_correction or 0)}" if self.capped[i, k] else ""
            remark = _joined(self._as_factor(self.correction[i, k]), cap)
            later.append(Step("correction", "neural correction", self.correction[i, k], remark))
        moves = [
            Step("guard", f"{part} adjustment", moved[i, k], cause[i])
            for part, moved, cause in self._guard_moves
            if moved[i, k]
        ]
        if used and (later or (moves and not link)):
            yield Step("total", "formula" if model.page is None else "page", self.formula[i, k])
        yield from later
        name = scores.predicted(model, k) if scores.classes(model) else "prediction"
        end = Step("total", name, self.prediction[i, k])
        if not link:
            yield from (*moves, end)
            return
        yield Step("total", scores.score(model, k) if scores.classes(model) else "score", self.score[i, k])
        linked = Step("total", f"{name} before constraints" if moves else name, self.unguarded[i, k], link)
        for step in [linked, *moves, end] if moves else [linked]:
            yield replace(step, shown=self._outcome(step.amount, signed=step.kind != "total"))

    def _as_factor(self, amount: float, sign: str = "* ") -> str:
        """Under a log link, what an amount multiplies the prediction by; otherwise empty."""
        loss = self.model.loss
        return f"{sign}{rough(loss.inverse_link(np, amount), 4)}" if loss.link == "log" else ""


def _joined(*remarks: str) -> str:
    return "; ".join(remark for remark in remarks if remark)


def explain(model: Model, X: Any) -> Explanation:
    values = model.encode(X)
    n_rows, n_outputs = len(values), model.n_outputs
    # Only the terms that some formula uses are multiplied out, and then summed by column.
    in_use = np.flatnonzero(model.formulas[:, 1:].any(axis=(0, 2)))
    used, by_column = model.basis.select(in_use).column_shares()
    coefficients = model.formulas[:, 1 + in_use].transpose(2, 0, 1).copy()  # (outputs, leaves, terms)

    reference = model.basis.expand(model.columns.mean[None])[0]
    leaf = np.empty(n_rows, np.int64)
    contributions = np.zeros((n_outputs, len(model.schema.columns), n_rows))  # unused columns stay untouched
    stages = np.empty((5, n_rows, n_outputs))
    for start in range(0, n_rows, CHUNK_ROWS):
        rows = slice(start, start + CHUNK_ROWS)
        parts = model.parts(values[rows])
        leaf[rows] = parts.leaf
        terms = coefficients[:, parts.leaf] * (parts.design[:, 1 + in_use] - reference[in_use])
        contributions[:, used, rows] = by_column @ terms.transpose(0, 2, 1)
        stages[:, rows] = parts.formula, parts.score, parts.unguarded, parts.after_flips, parts.prediction
    for j, added in amounts.curve_contributions(model, values, leaf):
        contributions[:, j] += added.T
    baseline = amounts.leaf_baselines(model)[leaf]
    return Explanation(model, np.arange(n_rows), values, leaf, baseline, contributions.T, *stages)
