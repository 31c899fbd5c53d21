"""One prediction as the lines that a person reads: the one source of its text, HTML and waterfall."""

import math
from dataclasses import dataclass
from html import escape
from typing import Literal

from rich.cells import cell_len

from nidt.explain.formulas import wrap_phrases

MOST_LISTED = 20  # columns


@dataclass(frozen=True)
class Step:
    """A "total" is the sum so far. Any other kind adds `amount` to it."""

    kind: Literal["total", "term", "correction", "guard"]
    label: str
    amount: float
    remark: str = ""
    shown: str = ""  # set after the link, where amounts leave the scale of the score


@dataclass(frozen=True)
class Account:
    title: str
    path: str
    formula: tuple[str, ...]  # phrases, between which a line may break
    correction: str  # the last line of the working by hand, if the model has one
    steps: tuple[Step, ...]
    notes: tuple[str, ...]
    scale: float
    baseline_note: str
    axis: str = ""  # the name of the score, if that is not the prediction
    threshold: float | None = None  # the score at which the decision changes
    reasons: str = ""

    def pooled(self, max_terms: int) -> list[Step]:
        """The steps, with the smaller terms as one. Terms follow the baseline, the largest first."""
        steps, n_terms = self.steps, sum(step.kind == "term" for step in self.steps)
        if n_terms <= max_terms + 1:
            return list(steps)
        rest = steps[1 + max_terms : 1 + n_terms]
        pool = Step("term", f"{len(rest)} other columns", sum(step.amount for step in rest))
        return [*steps[: 1 + max_terms], pool, *steps[1 + n_terms :]]

    def figure(self, step: Step) -> str:
        return step.shown or figure(step.amount, self.scale, signed=step.kind != "total")

    def text(self) -> str:
        steps = self.pooled(MOST_LISTED)
        figures = [self.figure(step) for step in steps]
        labels = [step.label if step.kind == "total" else f"  {step.label}" for step in steps]
        width = max(map(cell_len, labels)) + 2 + max(map(len, figures))
        lines = [
            f"{label}{amount:>{width - cell_len(label)}}  {step.remark}".rstrip()
            for step, label, amount in zip(steps, labels, figures, strict=True)
        ]
        working = [f"By hand: {self.path}", wrap_phrases(self.formula).lstrip(), self.correction]
        notes = [f"Note: {note}" for note in self.notes]
        return "\n  ".join(filter(None, [self.title, *lines, self.reasons, *working, *notes]))

    def html(self) -> str:
        rows = "".join(
            f'<tr style="font-weight:{"bold" if step.kind == "total" else "normal"}">'
            f'<td style="text-align:left">{escape(step.label)}</td>'
            f'<td style="text-align:right;font-variant-numeric:tabular-nums">{self.figure(step)}</td>'
            f'<td style="text-align:left;font-weight:normal">{escape(step.remark)}</td></tr>'
            for step in self.pooled(MOST_LISTED)
        )
        notes = "".join(f"<li>{escape(note)}</li>" for note in self.notes)
        return (
            f"<p><b>{escape(self.title)}</b></p><table>{rows}</table>"
            + (f"<p>{escape(self.reasons)}</p>" if self.reasons else "")
            + f"<p>By hand: {escape(self.path)}<br><code>{escape(' '.join(self.formula))}</code>"
            + f"<br>{escape(self.correction)}</p>"
            + (f"<ul>{notes}</ul>" if notes else "")
        )


def figure(amount: float, scale: float, *, signed: bool = False) -> str:
    """Amounts share their decimals, about a thousandth of `scale`, so that a column of them adds up."""
    decimals, sign = max(0, 2 - math.floor(math.log10(scale))), "+" if signed and amount else ""
    return f"{amount + 0.0:{sign},.{decimals}f}" if 1e-6 < scale < 1e12 else f"{amount:{sign}.4g}"
