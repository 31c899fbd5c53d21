"""How far each column has moved the predictions since training."""

import numpy as np
from msgspec.structs import replace

from nidt.evaluation.monitor.tally import RowSample
from nidt.model.fitted import Model
from nidt.shapley import Explainer, explainer_of

CORRECTED_ROWS = 32  # each takes hundreds of runs of the network
MADE_UP_ROWS = 4096


def effect_scale(model: Model) -> tuple[str, float]:
    """The unit of an effect, and how many of them make one of the score."""
    if model.points is not None:
        return "points", model.points.per_log_odds
    units = {"identity": model.target, "sqrt": f"sqrt({model.target})", "log": f"log({model.target})"}
    units |= {"logit": "log-odds", "softmax": "class scores", "share": "probability"}
    return units[model.loss.link], 1.0


def column_effects(model: Model, sample: RowSample, *, is_by_rows: bool) -> list[float | None]:
    """Each column's mean Shapley value, less its mean in training. Of many classes, the one most moved."""
    if not len(sample.keys):
        return [None] * len(model.schema.columns)
    values, weight, explainer = sample.values, sample.weight, explainer_of(model)
    alone = explainer
    if explainer.shares_correction:
        alone = Explainer(replace(model, max_correction=0.0, intervals=None))
    amounts = alone.amounts(values)
    means = np.average(amounts, axis=0, weights=weight)
    if explainer.shares_correction:  # a correction is slow to explain, but small, so a few rows will do
        few = slice(CORRECTED_ROWS)
        means += np.average(explainer.amounts(values[few]) - amounts[few], axis=0, weights=weight[few])
    if is_by_rows and not model.embedder:  # Shapley values average zero only under the training weights
        assert model.population is not None
        unweighted = replace(model.population, weight=model.population.rows)
        means -= alone.amounts(unweighted.made_up_rows(MADE_UP_ROWS)).mean(axis=0)
    means *= effect_scale(model)[1]
    return (means[np.arange(len(means)), np.abs(means).argmax(axis=1)] + 0.0).tolist()
