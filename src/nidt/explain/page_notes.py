"""The notes under a page: how to read it, what it leaves out, and whether it is the whole model."""

from collections.abc import Iterator, Sequence

from nidt.data.schema import MIN_LEVEL_ROWS
from nidt.explain import scores
from nidt.explain.branches import branches
from nidt.explain.formulas import Phrases
from nidt.explain.notes import constraints_heading, split_legend
from nidt.explain.page import NamedCurve, amount_text, column_name, composite_inputs, missing_keys, span_text
from nidt.losses import Huber, Squared
from nidt.model.curves import Bands, Line, Table
from nidt.model.fitted import Model
from nidt.model.terms import Level, Log, Slope
from nidt.wording import cell, printable, rough

MOST_CHANGES = 8


def page_notes(model: Model, curves: tuple[NamedCurve, ...], *, with_ranges: bool = True) -> list[Phrases]:
    """Paragraphs, each as the phrases between which a line may break."""
    sides = [side for node in (~model.tree.is_leaf).nonzero()[0].tolist() for side in branches(model, node)]
    reading = [*_reading(model, curves), *split_legend(sides), *scores.notes(model)]
    paragraphs = [
        " ".join(reading).split(" "),
        _ranges(model, curves) if with_ranges else [],
        _unseen(model, curves),
        correction_note(model).split(" "),
        _listing(constraints_heading(model), [printable(str(each)) for each in model.constraints]),
        *(printable(sentence).split(" ") for sentence in _history(model)),
    ]
    return [paragraph for paragraph in paragraphs if any(paragraph)]


def _history(model: Model) -> list[str]:
    if (n_earlier := len(model.history) - MOST_CHANGES) <= 1:
        return list(model.history)
    return [f"{n_earlier} earlier changes are not listed here.", *model.history[-MOST_CHANGES:]]


def correction_note(model: Model) -> str:
    """That the page is the whole model, or else the correction's size and what it gains."""
    summary, gain = model.correction, ""
    if summary is not None and summary.n_rows:
        measure = "R2" if isinstance(model.loss, Squared | Huber) else "D2"
        gain = (
            f"{round(summary.gain, 3) + 0.0:.3f} in {measure} (standard error {summary.standard_error:.3f})"
        )
    if not model.has_correction:
        return "This page is the whole model." + (f" A neural correction would gain {gain}." if gain else "")
    text = "The model adds a neural correction to this page"
    if summary is not None:
        unit = "probability" if scores.classes(model) else scores.predicted(model)
        text += f": in training, typically {rough(summary.typical, 2)} and at most {rough(summary.largest)}"
        text += f" in {unit}"
    if (cap := model.max_correction) is not None:
        scale = "" if model.loss.link == "log" else f" in {_score_name(model)}"
        text += f". Its cap is {scores.correction_size(model, cap, 6)}{scale}"
    return f"{text}. It gains {gain} on held-out rows." if gain else f"{text}. Its gain was not measured."


def _score_name(model: Model) -> str:
    return scores.score(model) if model.n_outputs == 1 else "each score"


def _reading(model: Model, curves: tuple[NamedCurve, ...]) -> Iterator[str]:
    multiplies, inputs = model.loss.link == "log", composite_inputs(curves)
    if any(isinstance(each.curve, Line) and len(each.curve.knots) > 1 for each in curves):
        how = "along a straight line"
        if multiplies:
            how = "geometrically (a straight line in the factors' logarithms)"
        yield f"Between two points, read {how}; beyond the ends, take the end."
    if any(isinstance(each.curve, Bands) for each in curves):
        yield "A band runs from its edge to just below the next."
    if any(isinstance(each.curve, Table) and each.entries for each in curves):
        yield f"A level that is not listed takes {amount_text(model, 0.0)}."
    if any(isinstance(term, Log) for term in inputs):
        yield "ln is the natural logarithm."
    if any(isinstance(term, Level) for term in inputs):
        yield "[...] is 1 where it is true, else 0."
    if any(model.schema.columns[term.column].kind == "date" for term in inputs):
        yield "days() counts the days since 1970-01-01."


def _ranges(model: Model, curves: tuple[NamedCurve, ...]) -> Phrases:
    items = [
        f"{column_name(model, term.column)} {range_text(model, term)}"
        for term in composite_inputs(curves)
        if isinstance(term, Slope)
    ]
    return _listing(
        "In the sums, a value outside its range counts as the nearer end:", list(dict.fromkeys(items))
    )


def range_text(model: Model, slope: Slope) -> str:
    column = model.schema.columns[slope.column]
    missing = " or ".join(missing_keys(column, slope))
    return f"{span_text(column, slope)}, {missing} as {cell(column, slope.if_missing)}"


def _unseen(model: Model, curves: tuple[NamedCurve, ...]) -> Phrases:
    items = []
    for each in curves:
        if each.unseen is not None:
            is_pooled = model.schema.columns[each.curve.columns[0]].rare_share > 0
            rare = f" (or seen in under {MIN_LEVEL_ROWS} rows)" if is_pooled else ""
            amounts = " / ".join(amount_text(model, amount) for amount in each.unseen.tolist())
            items.append(f"{each.name}{rare} {amounts}")
    order = ", class by class" if model.n_outputs > 1 else ""
    return _listing(f"A level unseen in training also takes{order}:", items)


def _listing(heading: str, items: Sequence[str]) -> Phrases:
    return [*heading.split(" "), *(f"{item};" for item in items[:-1]), f"{items[-1]}."] if items else []
