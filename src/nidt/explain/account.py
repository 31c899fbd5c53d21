"""One prediction as the lines that a person reads: the one source of its text, HTML and waterfall."""

import math
from dataclasses import dataclass
from html import escape
from typing import Literal

from rich.cells import cell_len

from nidt.explain.formulas import wrap_phrases

BASELINE = "The baseline is the leaf's formula at typical values: means, and each column's reference level."
PAGE_BASELINE = (
    "The baseline is the page, in the row's leaf, at typical values: means, and reference levels.\n"
    "Each column's amount is measured from there. A composite's is shared among its columns."
)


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
    steps: tuple[Step, ...]
    notes: tuple[str, ...]
    scale: float
    axis: str = ""  # the name of the score, if that is not the prediction
    threshold: float | None = None  # the score at which the decision changes
    reasons: str = ""
    baseline_note: str = BASELINE

    def figure(self, step: Step) -> str:
        return step.shown or figure(step.amount, self.scale, signed=step.kind != "total")

    def text(self) -> str:
        figures = [self.figure(step) for step in self.steps]
        labels = [step.label if step.kind == "total" else f"  {step.label}" for step in self.steps]
        width = max(map(cell_len, labels)) + 2 + max(map(len, figures))
        lines = [
            f"{label}{amount:>{width - cell_len(label)}}  {step.remark}".rstrip()
            for step, label, amount in zip(self.steps, labels, figures, strict=True)
        ]
        reasons = [self.reasons] if self.reasons else []
        notes = [*reasons, *(f"Note: {note}" for note in self.notes)]
        return "\n  ".join([self.title, self.path, wrap_phrases(self.formula).lstrip(), *lines, *notes])

    def html(self) -> str:
        rows = "".join(
            f'<tr style="font-weight:{"bold" if step.kind == "total" else "normal"}">'
            f'<td style="text-align:left">{escape(step.label)}</td>'
            f'<td style="text-align:right;font-variant-numeric:tabular-nums">{self.figure(step)}</td>'
            f'<td style="text-align:left;font-weight:normal">{escape(step.remark)}</td></tr>'
            for step in self.steps
        )
        notes = "".join(f"<li>{escape(note)}</li>" for note in self.notes)
        return (
            f"<p><b>{escape(self.title)}</b><br>{escape(self.path)}<br>"
            f"<code>{escape(' '.join(self.formula))}</code></p>"
            f"<table>{rows}</table>"
            + (f"<p>{escape(self.reasons)}</p>" if self.reasons else "")
            + (f"<ul>{notes}</ul>" if notes else "")
        )


def figure(amount: float, scale: float, *, signed: bool = False) -> str:
    """Amounts share their decimals, about a thousandth of `scale`, so that a column of them adds up."""
    decimals, sign = max(0, 2 - math.floor(math.log10(scale))), "+" if signed and amount else ""
    return f"{amount + 0.0:{sign},.{decimals}f}" if 1e-6 < scale < 1e12 else f"{amount:{sign}.4g}"
