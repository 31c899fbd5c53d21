"""Putting one row of a breakdown into words: its amounts by column, and its working by hand."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from nidt.explain import flags, scores
from nidt.explain.account import Account, Step, figure
from nidt.explain.branches import Branch
from nidt.explain.breakdown import Breakdown
from nidt.explain.formulas import flattened
from nidt.explain.notation import TYPED
from nidt.explain.page import NamedCurve, named_curves, printed_total, printed_value
from nidt.explain.rules import Rules
from nidt.losses import ClassLoss
from nidt.model.fitted import Model
from nidt.model.points import PointScale
from nidt.wording import number, printable, probability, rough

SHARES = "Each column's amount is its share of the difference from there, splits and composites included."
POINTS_SCALE = 10.0  # gives shares of whole points one decimal


def baseline_note(model: Model) -> str:
    if model.population is not None and not model.population.n_rows:
        return f"The baseline is the result for a typical row.\n{SHARES}"
    if model.loss.link == "log":
        what = "the geometric mean of the predictions in training"
    elif model.points is not None:
        what = "the average of the points in training"
    elif scores.link_text(model):
        what = f"the average {scores.score(model) if model.n_outputs == 1 else 'score'} in training"
    else:
        what = "the average prediction in training"
    is_guarded = model.guard.bounds or model.guard.flips
    return f"The baseline is {what}{', before constraints' if is_guarded else ''}.\n{SHARES}"


def _in_points(account: Account, scale: PointScale) -> Account:
    def converted(step: Step) -> Step:
        if step.shown:  # it comes after the link
            return (
                replace(step, remark=scores.points_link(scale))
                if step.remark and step.kind == "total"
                else step
            )
        if step.kind == "total":
            label = step.label if step is account.steps[0] else "points"
            return replace(step, label=label, amount=float(scale.of_score(step.amount)))
        return replace(step, amount=step.amount * scale.per_log_odds)

    threshold = None if account.threshold is None else float(scale.of_score(account.threshold))
    steps = tuple(map(converted, account.steps))
    return replace(account, steps=steps, scale=POINTS_SCALE, axis="points", threshold=threshold)


class Narrator:
    def __init__(self, found: Breakdown) -> None:
        self._found, self._model, self._rules = found, found.model, Rules(found.model)
        self._curves = named_curves(found.model) if found.model.page else ()
        self._printed = found.model.printed_columns

    def account(self, i: int, output: int | None, reasons: list[str]) -> Account:
        """The steps from baseline to prediction for the row at position `i`, for text and plots to show."""
        found, model, loss = self._found, self._model, self._model.loss
        prediction, rule = found.prediction[i], self._rules[found.leaf[i]]
        k = int(prediction.argmax()) if output is None else output
        path = " and ".join(self._as_met(condition, i) for condition in rule.conditions)
        title = f"{scores.predicted(model, k)} = {self._outcome(prediction[k])}"
        threshold, why = None, ""
        if isinstance(loss, ClassLoss):
            decision = scores.classes(model)[loss.decide(prediction[None])[0]]
            if loss.is_binary:
                if (prediction == found.unguarded[i]).all():  # or else the score does not settle it
                    threshold = float(loss.apply_link(np.array(loss.threshold)))
                title += f", threshold {number(loss.threshold)}"
            else:
                other = next(c for c in np.argsort(-prediction, kind="stable").tolist() if c != k)
                title += f", {scores.predicted(model, other)} = {self._outcome(prediction[other])}"
            title = f"{printable(model.target)} is {decision} ({title})"
            if reasons:
                why = (
                    ("Most points lost: " if model.points else f"Main reasons for {decision}: ")
                    + "; ".join(reasons)
                    + "."
                )
        account = Account(
            f"Row {found.rows[i]}: {title}",
            f"Leaf {rule.leaf}, " + (f"because {path}" if path else "the only one"),
            self._formula_phrases(i, k) if model.page is None else self._page_phrases(i, k),
            self._correction(i, k),
            tuple(self._steps(i, k)),
            tuple(flags.notes(model, found.values[i, : len(found.columns)])),
            model.scale,
            baseline_note(model),
            scores.score(model, k) if scores.link_text(model) else "",
            threshold,
            why,
        )
        return account if model.points is None else _in_points(account, model.points)

    def _formula_phrases(self, i: int, k: int) -> tuple[str, ...]:
        rule, has_link = self._rules[self._found.leaf[i]], bool(scores.link_text(self._model))
        return "Formula:", *flattened(
            self._rules.equation(rule, k) if has_link else rule.formulas[k].written()
        )

    def _page_phrases(self, i: int, k: int) -> tuple[str, ...]:
        """What the row reads off the page: the base, an amount from each curve, and its leaf's amount."""
        model, leaf = self._model, self._found.leaf[i]
        assert model.page is not None
        row, base = model.as_read(self._found.values[i : i + 1]), model.page.base[k]
        read = [
            (self._curve_name(each), each.curve.at(row)[0, k])
            for each in self._curves
            if model.tree.leaves_under(each.curve.node)[leaf]
        ]
        read.append(("leaf", model.formulas[leaf, 0, k]))
        if (j := model.schema.offset) is not None:
            read.append((printable(model.schema.names[j]), row[0, j]))
        start = self._as_factor(base, sign="") or figure(base, model.scale)
        if model.points is not None:
            start = number(printed_total(model, base))

        def added(amount: float) -> str:
            if model.points is not None:
                return TYPED.plus_or_minus(printed_value(model, amount))
            return (
                self._as_factor(amount) or f"{'-' if amount < 0 else '+'} {figure(abs(amount), model.scale)}"
            )

        return (
            "Page:",
            f"{scores.formula_gives(model, k)} =",
            f"{start} (base)",
            *(f"{added(amount)} ({name})" for name, amount in read if amount),
        )

    def _curve_name(self, named: NamedCurve) -> str:
        name = f"composite {named.name}" if named.composite else named.name
        return f"{name}, in this branch" if named.curve.node else name

    def _outcome(self, amount: float, *, signed: bool = False) -> str:
        """An amount in the units of the prediction."""
        loss = self._model.loss
        if loss.link == "identity":
            return figure(amount, self._model.scale, signed=signed)
        plus = "+" if signed else ""
        sign = "-" if amount < 0 else plus
        if isinstance(loss, ClassLoss):
            return sign + probability(abs(amount), loss.threshold if loss.is_binary and not signed else None)
        return sign + rough(abs(amount), 4)

    def _as_met(self, condition: Branch, i: int) -> str:
        """A condition as this row meets it. The other levels that would pass are left to `rules()`."""
        j = self._model.schema.position(condition.column.name)
        value = float(self._found.values[i, j])
        fact = f"{printable(condition.column.name)} is {flags.shown(self._model, j, value)}"
        if condition.codes is None and not np.isnan(value):
            return f"{fact} ({replace(condition, missing=False).text()})"
        n_levels = sum(code < len(condition.column.levels) for code in condition.codes or ())
        is_listed = n_levels > 1 and value < len(condition.column.levels)
        return f"{fact} (one of {n_levels} values that lead here)" if is_listed else fact

    def _correction(self, i: int, k: int) -> str:
        model, amount = self._model, self._found.correction[i, k]
        if not model.has_correction:
            return ""
        cap = f", capped at {number(model.max_correction or 0)}" if self._found.capped[i, k] else ""
        return (
            f"Neural correction: {self._as_factor(amount) or figure(amount, model.scale, signed=True)}{cap}"
        )

    def _steps(self, i: int, k: int) -> Iterator[Step]:
        found, model = self._found, self._model
        baseline, added = found.baseline[i, k], found.contributions[i, :, k]
        yield Step("total", "baseline", baseline, self._as_factor(baseline, sign=""))
        for j in sorted(np.flatnonzero(found.is_read).tolist(), key=lambda j: -abs(added[j])):
            value = float(found.values[i, j])
            verb = "is" if np.isnan(value) else "="
            label = f"{printable(found.columns[j])} {verb} {flags.shown(model, j, value)}"
            remarks = [self._as_factor(added[j]), f"typical: {flags.typical(model, j)}"]
            remarks += [] if j in self._printed else ["only through the correction"]
            remark = "; ".join(filter(None, remarks))
            yield Step("term", f"{label} (clamped)" if found.clamped[i, j] else label, added[j], remark)
        if found.has_unshared:
            amount = found.unshared[i, k]
            yield Step("correction", "neural correction", amount, self._as_factor(amount))
        link = scores.link_text(model)
        moves = [
            Step("guard", f"{part} adjustment", moved[i, k], cause[i])
            for part, moved, cause in found.guard_moves
            if moved[i, k]
        ]
        name = scores.predicted(model, k) if scores.classes(model) else "prediction"
        if link:
            yield Step(
                "total", scores.score(model, k) if scores.classes(model) else "score", found.score[i, k]
            )
        linked = Step("total", f"{name} before constraints" if moves else name, found.unguarded[i, k], link)
        for step in [linked, *moves, Step("total", name, found.prediction[i, k])] if moves else [linked]:
            yield (
                replace(step, shown=self._outcome(step.amount, signed=step.kind != "total")) if link else step
            )

    def _as_factor(self, amount: float, sign: str = "* ") -> str:
        """Under a log link, what an amount multiplies the prediction by; otherwise empty."""
        loss = self._model.loss
        return f"{sign}{rough(loss.inverse_link(np, amount), 4)}" if loss.link == "log" else ""
