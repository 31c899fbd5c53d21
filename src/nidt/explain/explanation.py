"""What `explain` returns: a breakdown that can be printed, indexed, tabulated and drawn."""

import operator
from collections.abc import Iterator
from dataclasses import fields
from functools import cached_property
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from nidt.explain import scores
from nidt.explain.account import Account
from nidt.explain.breakdown import Breakdown
from nidt.explain.narration import Narrator, baseline_note
from nidt.explain.reasons import Texts, reason_frame
from nidt.losses import ClassLoss
from nidt.model.fitted import Model

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SHOWN_ROWS = SHOWN_REASONS = 3


class Explanation(Breakdown):
    """Why each row got its prediction. Print it, index it by row, or call `to_frame()` or `plot()`.

    Amounts have shape (rows, outputs), and `contributions` has shape (rows, columns, outputs).
    """

    @property
    def baseline_note(self) -> str:
        """What the baseline is, in words."""
        return baseline_note(self.model)

    def reasons(self, k: int = 4, *, codes: Texts = None, wording: Texts = None) -> pd.DataFrame:
        """Up to `k` reasons for each row's decision, the strongest first, and at most one for a column.

        A column is a reason if its amount, `push`, favours the decision over `against`, and if changing
        its value to `reference` would move this row's prediction the other way. A regressor's decision
        is the side of the baseline that the row is on.

        Parameters
        ----------
        k : int, default=4
        codes, wording : dict, optional
            Your own code or sentence for a column, as in {"income": "R01"}. A key can also be a column
            with a direction or a level, such as ("income", "low") or ("housing", "rent").
        """
        return reason_frame(self, k, codes, wording)

    def __getitem__(self, rows: Any) -> "Explanation":
        """Select by position, slice, list or mask. One row is still an Explanation, of length one."""
        chosen = [self._position(rows)] if np.isscalar(rows) else rows
        part = Explanation(self.model, *(getattr(self, field.name)[chosen] for field in fields(self)[1:]))
        if "contributions" in vars(self):
            vars(part)["contributions"] = self.contributions[chosen]
        return part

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
        A column has a line if the model reads it, or if its value is flagged.
        """
        every, model = np.arange(len(self)), self.model
        row, j = np.nonzero(self.is_read | self.clamped | self.missing | self.unseen)
        marks = [mask[row, j] for mask in (self.clamped, self.missing, self.unseen)]
        term = {
            "column": np.array(self.columns, object)[j],
            "value": self.value_texts(self.values[row, j], j),
            "note": np.select(marks, ["clamped", "missing", "unseen"], ""),
        }
        blocks = [
            self._lines("baseline", every, self.baseline),
            self._lines("term", row, self.contributions[row, j], **term),
        ]
        if self.has_unshared:
            blocks.append(self._lines("correction", every, self.unshared))
        if scores.link_text(model) or not np.allclose(self.score, self.unguarded, 0, 1e-12):
            blocks.append(self._lines("link", every, self.unguarded - self.score))
        for part, moved, cause in self.guard_moves:
            row = np.flatnonzero(moved.any(axis=1))
            blocks.append(self._lines(part, row, moved[row], note=cause[row]))
        frame = pd.concat([block for block in blocks if len(block)] or blocks[:1]).sort_index(kind="stable")
        frame = frame.reset_index(drop=True)
        if model.n_outputs == 1:
            return frame.drop(columns="class")
        return frame.assign(**{"class": np.array(self._classes)[frame["class"]]})

    def plot(self, row: int = 0, *, label: Any = None, max_terms: int = 12) -> "Figure":
        """A waterfall from the baseline to one row's prediction. Smaller terms share a bar.

        With more than two classes, it shows the score of the class `label`, by default the decision.
        """
        from nidt.explain.waterfall import waterfall

        if max_terms < 1:
            raise ValueError(f"max_terms must be at least 1, not {max_terms}.")
        output = None
        if label is not None:
            if self.model.n_outputs == 1:
                raise ValueError("label is for classifiers with more than two classes.")
            if label not in (labels := self._classes):
                raise ValueError(f"label must be one of {list(labels)}, not {label!r}.")
            output = labels.index(label)
        return waterfall(self[self._position(row)].account(0, output), max_terms)

    def accounts(self) -> Iterator[Account]:
        return (self.account(i) for i in range(len(self)))

    def account(self, i: int, output: int | None = None) -> Account:
        """The lines of the row at position `i`, for the class `output` or else for the decision."""
        return self._narrator.account(i, output, self._main_reasons.get(i, []))

    @cached_property
    def _narrator(self) -> Narrator:
        return Narrator(self)

    @cached_property
    def _main_reasons(self) -> dict[int, list[str]]:
        """By position. Row numbers will not do, since indexing can repeat one."""
        if not self._classes:
            return {}
        by_position = self[:]
        vars(by_position).update(rows=np.arange(len(self)), contributions=self.contributions)
        return by_position.reasons(SHOWN_REASONS).groupby("row")["reason"].agg(list).to_dict()

    @property
    def _classes(self) -> tuple[Any, ...]:
        return self.model.loss.classes if isinstance(self.model.loss, ClassLoss) else ()

    def _position(self, row: Any) -> int:
        if not -len(self) <= (position := operator.index(row)) < len(self):
            raise IndexError(
                f"There is no row {position}: the explanation has {len(self):,}, counted from 0."
            )
        return position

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


def explain(model: Model, X: Any) -> Explanation:
    values = model.encode(X)
    leaf, stages = np.empty(len(values), np.int64), np.empty((5, len(values), model.n_outputs))
    for start in range(0, len(values), size := model.chunk_rows()):
        rows = slice(start, start + size)
        parts = model.parts(values[rows])
        leaf[rows] = parts.leaf
        stages[:, rows] = parts.formula, parts.score, parts.unguarded, parts.after_flips, parts.prediction
    return Explanation(model, np.arange(len(values)), values, leaf, *stages)
