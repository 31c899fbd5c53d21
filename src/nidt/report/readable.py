"""The part of a model that can be read: how to work it, its tables and its tree."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from nidt.explain import scores
from nidt.explain.branches import branches
from nidt.explain.notes import split_legend
from nidt.explain.page import printed_total
from nidt.explain.rules import Rules
from nidt.explain.sentences import branch_words, class_name, enforced_limits, prediction_name
from nidt.explain.typeset import GROUPED, exact, fixed, measured, percentage
from nidt.losses import ClassLoss, Huber, Squared, has_exposure
from nidt.model.curves import Line
from nidt.model.fitted import Model
from nidt.report import formula_tables, page_tables
from nidt.report.grids import Grid, Row, amount_cells, amount_noun, by_output
from nidt.report.page_tables import Exhibit
from nidt.report.ranges import ranges
from nidt.wording import printable


@dataclass(frozen=True)
class Branching:
    """A node of the tree."""

    condition: str
    tables: list[Exhibit]  # those that serve only the rows under it
    children: list["Branching"]
    leaf: int | None = None
    share: float = 0.0  # of the training rows, in a leaf
    amount: str = ""  # of a page's leaf, if it has just one


@dataclass(frozen=True)
class Readable:
    n_numbers: int
    steps: list[str]
    bases: list[Grid]  # with many classes, for the base and the leaves
    exhibits: list[Exhibit]
    unseen: list[Grid]
    tree: list[Branching]  # empty if there is nothing to follow
    ranges: Grid | None
    notes: list[str]


def readable_part(rules: Rules) -> Readable:
    model, exhibits = rules.model, page_tables.exhibits(rules)
    tree = _branching(rules, exhibits, 0, "Every row")
    shown = tree.children or ([tree] if model.page is None or model.formulas.any() else [])
    splits = [branch for rule in rules.rules for branch in rule.conditions]
    first_steps = _formula_steps(rules) if model.page is None else _page_steps(rules, exhibits, bool(shown))
    return Readable(
        rules.n_numbers,
        [*first_steps, *_last_steps(model)],
        _bases(model, bool(shown)),
        exhibits,
        page_tables.unseen_levels(rules),
        shown,
        ranges(rules),
        [*split_legend(splits), *formula_tables.rare_level_notes(rules), *map(printable, model.history)],
    )


def base_cells(model: Model) -> list[str]:
    assert model.page is not None
    return [exact(printed_total(model, base)) for base in model.page.base.tolist()]


def link_words(model: Model) -> str:
    """From the total of the amounts to the prediction; empty if they are the same."""
    if (scale := model.points) is not None:
        return (
            f"The total is the points. At {exact(scale.base_points)} points the odds are "
            f"{exact(scale.base_odds)} to 1 against {class_name(model, 0)}, and every "
            f"{exact(scale.points_to_double)} more double them."
        )
    return {
        "logit": f"The total is the log-odds. The probability is 1 / (1 + e^({GROUPED.minus}total)).",
        "softmax": "Each class's probability is e^(its total), divided by the sum of those for all classes.",
        "sqrt": "The prediction is the square of the total, or 0 if the total is negative.",
        "share": "The total, held within 0 and 1, is the probability."
        if model.n_outputs == 1
        else "The totals, held within 0 and 1 and scaled to add up to 1, are the probabilities.",
    }.get(model.loss.link, "")


def decision_words(model: Model) -> str:
    loss = model.loss
    assert isinstance(loss, ClassLoss)
    if not loss.is_binary:
        return "The decision is the likeliest class."
    threshold = exact(float(f"{100 * loss.threshold:.12g}"))
    return f"The decision is {class_name(model, 0)} where its probability is above {threshold}%."


def correction_size(model: Model, size: float) -> str:
    """On the scale of the tables."""
    if model.loss.link == "log":
        excess = float(np.expm1(min(size, 700)))
        return f"a factor of {measured(1 + excess, excess)}"
    return measured(size)


def correction_words(model: Model) -> list[str]:
    """The size of the correction and its gain, as they were measured in training."""
    sentences = []
    if summary := model.correction:
        typical, largest = (difference_words(model, each) for each in (summary.typical, summary.largest))
        what = "probability" if scores.classes(model) else "prediction"
        sentences.append(f"In training it moved a {what} by typically {typical} and at most {largest}.")
    if (cap := model.max_correction) is not None:
        sentences.append(f"It can never move the total by more than {correction_size(model, cap)}.")
    return sentences


def gain_words(model: Model) -> str:
    if not (summary := model.correction) or not summary.n_rows or not model.has_correction:
        return ""
    score = "R2" if isinstance(model.loss, Squared | Huber) else "the share of deviance explained"
    return (
        f"On rows held out in training, the correction gained {fixed(summary.gain, 3)} in {score}, "
        f"with a standard error of {fixed(summary.standard_error, 3)}."
    )


def difference_words(model: Model, size: float) -> str:
    """A difference between two predictions."""
    return difference_figure(model, size) + (" percentage points" if scores.classes(model) else "")


def difference_figure(model: Model, size: float) -> str:
    return percentage(size).removesuffix("%") if scores.classes(model) else measured(size)


def _branching(rules: Rules, exhibits: list[Exhibit], node: int, condition: str) -> Branching:
    model, tree = rules.model, rules.model.tree
    tables = [each for each in exhibits if node and each.curve.curve.node == node]
    if tree.is_leaf[node]:
        rule = rules[int(tree.leaf_of_node[node])]
        amount = amount_cells(model, rule.intercept)[0] if model.page and model.n_outputs == 1 else ""
        return Branching(condition, tables, [], rule.leaf, rule.share, amount)
    children = [
        _branching(rules, exhibits, int(child), f"If {branch_words(model, branch)}")
        for child, branch in zip((tree.left[node], tree.right[node]), branches(model, node), strict=True)
    ]
    return Branching(condition, tables, children)


def _bases(model: Model, has_tree: bool) -> list[Grid]:
    if model.page is None or model.n_outputs == 1:
        return []
    leaves = enumerate(model.formulas[:, 0] if has_tree else ())
    rows = [Row(f"Leaf {leaf}", amount_cells(model, amounts)) for leaf, amounts in leaves]
    return by_output(model, "Part", [Row("Base", base_cells(model)), *rows])


def _page_steps(rules: Rules, exhibits: list[Exhibit], has_tree: bool) -> Iterator[str]:
    model = rules.model
    noun, multiplies = amount_noun(model), model.loss.link == "log"
    verb = "Multiply by" if multiplies else "Add"
    if model.n_outputs == 1:
        yield f"Start from the base, {base_cells(model)[0]}."
    else:
        yield "Keep a total for each class. Start each from its base."
    if exhibits:
        reading = ""
        if any(isinstance(each.curve.curve, Line) for each in exhibits):
            between = "along a straight line"
            if multiplies:
                between = "geometrically, so that halfway from a factor of 1 to one of 4 is 2"
            reading = f" Between two values, read {between}; beyond the ends, take the end."
        yield (
            f"{verb} the {noun} from each table that applies.{reading} "
            "A base level, or one that is not listed, changes nothing."
        )
    if (j := model.schema.offset) is not None:
        offset = printable(model.schema.names[j])
        yield (
            f"Multiply by e to the power of the case's {offset}."
            if multiplies
            else f"Add the case's {offset}."
        )
    if page_tables.unseen_levels(rules):
        yield f"The exception is a level that training never saw: its {noun} is in a table of its own, below."
    if any(each.weights for each in exhibits):
        yield (
            "For the table of a sum, first multiply each of its inputs by its weight, and add them up. "
            "A log is the natural logarithm."
        )
    if has_tree:
        yield f"Follow the tree to a leaf, and {verb.lower()} its {noun}."


def _formula_steps(rules: Rules) -> Iterator[str]:
    model = rules.model
    yield "Follow the tree to a leaf, and start from the first line of its table."
    if not any(rule.formula_terms for rule in rules.rules):
        if any(rule.terms for rule in rules.rules):
            yield "The other lines apply only to a level that training never met."
        return
    if model.loss.link == "log":
        yield (
            'Multiply by the factor of each line that is true of the case. Where a line says "for each", '
            "raise its factor to that many units; below the value that it names, the units are negative."
        )
    else:
        yield (
            'Add the amount of each line that is true of the case. Where a line says "for each", '
            "multiply its amount by that many units."
        )


def _last_steps(model: Model) -> Iterator[str]:
    loss = model.loss
    if model.has_correction:
        yield "The model then applies its neural correction, which cannot be worked by hand."
    yield link_words(model) or f"The result is the {prediction_name(model)}."
    if sentences := enforced_limits(model):
        yield " ".join(["Move the result only as far as its limits demand.", *sentences])
    if isinstance(loss, ClassLoss):
        yield decision_words(model)
    elif has_exposure(loss):
        yield "Multiply by the case's exposure for its expected total."
