"""Turning a page of bands into whole points."""

import itertools

import numpy as np
from msgspec.structs import replace

from nidt.editing.revision import made_up_rows, revised, widened_gaps
from nidt.losses import LogLoss
from nidt.model.curves import Line
from nidt.model.fitted import Model
from nidt.model.limits import whole_points
from nidt.model.linear import LinearForm
from nidt.model.points import PointScale
from nidt.wording import number, percent, rough

# Where rounding would take a GroupGap past its limit, all amounts are first drawn in by one of these.
SHRINKS = (1.0, 0.99, 0.98, 0.96, 0.93, 0.9)


def scorecard(model: Model, scale: PointScale) -> Model:
    """`model` is a page without a correction."""
    assert model.page is not None
    if not (isinstance(model.loss, LogLoss) and model.loss.is_binary):
        raise ValueError("A scorecard needs two classes.")
    if any(isinstance(curve, Line) for curve in model.page.curves):
        raise ValueError("A scorecard needs bands, and this page has lines. Fit with shape='bands'.")
    if model.schema.offset is not None:
        raise ValueError("A scorecard cannot have an offset, since its points would not be whole.")
    if both := sorted(model.guard.tested_columns & set(model.guard.columns)):
        raise ValueError(
            f"A bound tests {model.schema.names[both[0]]!r}, which a FlipGap limits too. Together they would "
            "give predictions that are no whole number of points."
        )
    form, rows = LinearForm(replace(model, points=scale)), made_up_rows(model)
    _require_room(form.model, model)
    mean_design = form.design(model.as_read(rows)).mean(axis=0)
    for shrink in SHRINKS:
        amounts = whole_points(form, shrink * form.amounts, np.zeros(len(form.amounts), bool))
        amounts[0] += mean_design @ (form.amounts - amounts)  # so that the average score stays
        card = form.with_amounts(scale.rounded(amounts))
        if not (widened := list(widened_gaps(model, card))):
            card = revised(model, card, [_cost(model, card, scale, rows)])
            # Half a point changes neither what the rows showed nor how uncertain an amount is.
            return replace(card, covariance=model.covariance, experience=model.experience)
    raise ValueError(f"In whole points, the page would break {widened[0][0]}. Raise points_to_double.")


def _require_room(card: Model, model: Model) -> None:
    """Bounds that only just left room for each other may leave none for a whole number."""
    pairs = zip(model.guard.bounds, card.guard.bounds, strict=True)
    for ((floor, _), (whole_floor, _)), ((ceiling, _), (whole_ceiling, _)) in itertools.permutations(
        pairs, 2
    ):
        if floor.low <= ceiling.high and whole_floor.low > whole_ceiling.high:
            raise ValueError(
                f"No whole number of points lies between {floor} and {ceiling}. Raise points_to_double."
            )


def _cost(model: Model, card: Model, scale: PointScale, rows: np.ndarray) -> str:
    loss = model.loss
    assert isinstance(loss, LogLoss)
    exact, whole = (each.parts(rows) for each in (model, card))
    moves = np.abs(scale.per_log_odds * (whole.score - exact.score))
    changed = np.mean(loss.decide(exact.prediction) != loss.decide(whole.prediction))
    before, after = (loss.probabilities(each.prediction).clip(1e-15) for each in (exact, whole))
    divergence = max(float(np.mean((before * np.log(before / after)).sum(axis=1))), 0.0)
    return (
        f"Rounded to whole points: {number(scale.base_points)} at odds of {number(scale.base_odds)} to 1, "
        f"and {number(scale.points_to_double)} more for twice the odds. On made-up rows like those of "
        f"training, rounding moves a total by {moves.mean():.1f} points on average and {moves.max():.1f} at "
        f"most, changes {percent(float(changed))} of decisions, "
        f"and adds {rough(divergence, 1)} to the log loss."
    )
