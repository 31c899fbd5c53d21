"""Warning of a Monotone constraint that holds back an effect which the training rows plainly show."""

import numpy as np
from scipy.optimize import isotonic_regression

from nidt.constraints import Monotone
from nidt.data.errors import warn
from nidt.data.sampling import subsample
from nidt.losses import ClassLoss
from nidt.model.fitted import PAGE_ROWS, Model, in_chunks
from nidt.training.context import FitContext

SAMPLE_ROWS = 20_000
# A strong effect explains this share of a constant's loss, and is this many deviations beyond chance.
STRONG_SHARE, CLEARLY = 0.01, 6.0


def warn_of_erased_effects(model: Model, context: FitContext) -> None:
    """Each bin of the column gets the amount that fits it best, with and without the constraint."""
    data, loss, scaling = context.data, model.loss, context.scaling
    if not context.roles.directions:
        return
    assert model.population is not None
    rows = subsample(data.fit_rows.stop, SAMPLE_ROWS)
    values, target = data.values[rows], loss.working_target(data.target[rows], scaling)
    weight = data.loss_weight[rows] / context.holdout.observation_weight

    def standardised(values: np.ndarray) -> np.ndarray:
        return (in_chunks(model.formula_score, values, PAGE_ROWS) - scaling.center) / scaling.scale

    score = standardised(values)
    descent, curvature = (
        weight * loss.descent(np, score, target)[:, 0],
        weight * loss.curvature(score, target),
    )
    noise, constant_loss = (
        descent @ descent / curvature.sum(),
        weight @ loss.value(np, scaling.start[None], target),
    )
    for j, sign in context.roles.directions.items():
        column, at_typical = model.schema.columns[j], values.copy()
        at_typical[:, j] = model.columns.typical[j]
        wanted = descent + curvature * (score - standardised(at_typical))[:, 0]
        is_counted = column.is_quantity(values[:, j])
        bins = np.unique(model.population.histogram(j).bin_of(values[is_counted, j]), return_inverse=True)[1]
        if not len(bins):
            continue
        sizes = np.bincount(bins, curvature[is_counted]) + noise + 1e-300
        free = np.bincount(bins, wanted[is_counted]) / sizes
        lost = sizes @ (free - isotonic_regression(free, weights=sizes, increasing=sign > 0).x) ** 2
        lost -= noise * len(sizes)
        if lost > max(STRONG_SHARE * constant_loss, CLEARLY * noise * np.sqrt(2 * len(sizes))):
            what = f"the probability of {loss.classes[1]!r}" if isinstance(loss, ClassLoss) else model.target
            warn(
                f"{Monotone(column.name, increasing=sign > 0)} erases a strong effect: in some or all of its "
                f"range, {what} {'falls' if sign > 0 else 'rises'} as {column.name!r} rises. That explains "
                f"about {lost / constant_loss:.0%} of the variation in the outcome. Check the direction"
                f"{', positive_class' if isinstance(loss, ClassLoss) else ''} and any codes, such as -9, "
                "which a page's special= sets apart."
            )
