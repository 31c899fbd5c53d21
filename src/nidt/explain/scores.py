"""What a model's score is called, and how it becomes a prediction, in words."""

import numpy as np
from typing_extensions import assert_never

from nidt.losses import ClassLoss, Huber, Squared, Tweedie, has_exposure
from nidt.model.fitted import Model
from nidt.model.points import PointScale
from nidt.wording import level, number, printable


def classes(model: Model) -> list[str]:
    """The labels as they are printed; none for a regressor."""
    return [level(str(label)) for label in model.loss.classes] if isinstance(model.loss, ClassLoss) else []


def output_class(model: Model, output: int) -> str:
    return classes(model)[output if model.n_outputs > 1 else 1]


def predicted(model: Model, output: int = 0) -> str:
    """The name of a prediction."""
    if classes(model):
        return f"P({output_class(model, output)})"
    target = printable(model.target)
    return f"{target} per unit of exposure" if has_exposure(model.loss) else target


def score(model: Model, output: int = 0) -> str:
    """The name of the scale on which parts add up."""
    match link := model.loss.link:
        case "logit":
            return f"log-odds({output_class(model, output)})"
        case "softmax":
            return f"score({output_class(model, output)})"
        case "log" | "sqrt":
            return f"{link}({predicted(model)})"
        case "identity" | "share":
            return predicted(model, output)
        case _:
            assert_never(link)


def formula_gives(model: Model, output: int = 0) -> str:
    """The left side of a printed formula. Under a log link it multiplies, and so gives the prediction."""
    if model.points is not None:
        return "points"
    return predicted(model) if model.loss.link == "log" else score(model, output)


def lists_shares(model: Model) -> bool:
    """Whether a leaf is printed as a list of the classes' shares, in place of a formula for each."""
    return model.loss.link == "share" and model.n_outputs > 1


def link_text(model: Model) -> str:
    """From the score to the prediction; empty if they are the same."""
    match link := model.loss.link:
        case "logit":
            return "1 / (1 + exp(-log-odds))"
        case "softmax":
            return "exp(score) / the sum of exp(score) over all classes"
        case "log":
            return "exp(score)"
        case "sqrt":
            return "max(score, 0) ^ 2"
        case "identity" | "share":
            return ""
        case _:
            assert_never(link)


def points_link(scale: PointScale) -> str:
    """From a scorecard's points to the probability."""
    doublings = f"(points - {number(scale.base_points)}) / {number(scale.points_to_double)}"
    return f"1 / (1 + {number(scale.base_odds)} * 2 ^ ({doublings}))"


def decision_text(model: Model) -> str:
    loss, names = model.loss, classes(model)
    assert isinstance(loss, ClassLoss)
    if not loss.is_binary:
        return "The decision is the likeliest class."
    return f"The decision is {names[1]} if {predicted(model)} > {number(loss.threshold)}, else {names[0]}."


def notes(model: Model) -> list[str]:
    """How to get from the printed formulas to a prediction."""
    loss = model.loss
    if model.points is not None:
        return [f"{predicted(model)} = {points_link(model.points)}.", decision_text(model)]
    if isinstance(loss, ClassLoss):
        name = predicted(model) if loss.is_binary else "P(class)"
        meaning = f"= {link_text(model)}" if link_text(model) else "is its probability, from the leaf's rows"
        return [f"{name} {meaning}.", decision_text(model)]
    if isinstance(loss, Tweedie):
        return ["Multiply by a row's exposure for its expected total."] if loss.per_exposure else []
    if isinstance(loss, Squared | Huber):
        return _transform_notes(model, loss)
    assert_never(loss)


def _transform_notes(model: Model, loss: Squared | Huber) -> list[str]:
    match loss.transform:
        case "sqrt":
            return [f"{predicted(model)} is the square of the formula, or 0 where the formula is negative."]
        case "log":
            centre = "a geometric mean" if isinstance(loss, Squared) else "a typical value"
            return [f"The formulas are fitted to {score(model)}, so they give {centre}, not the mean."]
        case None:
            return []
        case _:
            assert_never(loss.transform)


def correction_size(model: Model, size: float, digits: int) -> str:
    """The size of a neural correction, in the terms of the printed formula."""
    if model.loss.link == "log":
        return f"a factor of {number(1 + float(f'{np.expm1(min(size, 700)):.{digits}g}'), 1e-12)}"
    return number(float(f"{size:.{digits}g}"))
