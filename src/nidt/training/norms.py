"""Measuring a finished model's `Norms` on its training rows."""

import functools
import operator

import numpy as np
from msgspec.structs import replace

from nidt.data.sampling import subsample
from nidt.data.schema import FEW_LEVELS, MIN_LEVEL_ROWS
from nidt.losses import ClassLoss, Tweedie
from nidt.model.fitted import Model, in_chunks
from nidt.model.moments import Moments
from nidt.model.norms import CellMoments, Norms, band_edges, band_shares, measure_cells, rough_error
from nidt.training.data import Data

MEASURED_ROWS, BLOCK_ROWS = 32_768, 2048
SEARCH_COST = 3  # a number whose place was searched for overfits about as much as this many plain ones
NETWORK_COST = 3  # and the weight of a network's column, which saw the same rows, as this many of those
MOST_SLACK = 1.0


def measure_norms(model: Model, given: Data, observations: Data) -> tuple[Norms, ...]:
    """By weight, and then by rows if that differs, for new rows that come without weights or exposure."""
    rows = subsample(given.fit_rows.stop, MEASURED_ROWS)
    values, target, by_weight = given.values[rows], given.target[rows], given.weight[rows]
    predictions = model.predict_encoded(values)
    leaf = in_chunks(model.tree.route, values, BLOCK_ROWS)
    edges = band_edges(predictions, by_weight, model.guard.tolerance)
    unseen, evidence = _unseen_shares(observations), _kish(observations.weight[observations.fit_rows])
    copies = _kish(given.weight[given.fit_rows]) / evidence
    overfit = _overfit(model, target, evidence)
    center, unit = np.average(target, axis=0, weights=by_weight), model.outcome_scale[1]
    errors = [rough_error(model.loss, each, target, unit) for each in (predictions, center[None])]

    def under(weight: np.ndarray) -> Norms:
        weight = weight / weight.mean()
        blocks = (slice(start, start + BLOCK_ROWS) for start in range(0, len(rows), BLOCK_ROWS))
        cells = functools.reduce(
            operator.add, (measure_cells(model.ranges, values[each], weight[each]) for each in blocks)
        )
        # Copies among all the rows are mostly single in a sample of them.
        effective_rows = _kish(weight) / (1 + (copies - 1) * len(rows) / given.fit_rows.stop)
        inflation = max(_kish(weight) / effective_rows, 1.0)
        return Norms(
            effective_rows=effective_rows,
            center=center,
            cells=CellMoments(*(each.with_copies(inflation) for each in cells.parts)),
            unseen=np.minimum(cells.outside.mean + unseen, 1.0),
            edges=edges,
            bands=band_shares(edges, predictions, weight),
            leaves=np.bincount(leaf, weight / weight.sum(), model.tree.n_leaves),
            slack=min(overfit**2, MOST_SLACK),
            residual=Moments.of((target - predictions) / unit, weight).with_copies(inflation),
            least_skill=_least_skill(errors[0], errors[1], weight, overfit),
        )

    if not np.ptp(by_weight / given.repeats[rows]) > 1e-9:
        return (under(by_weight),)
    weighted, unweighted = under(by_weight), under(given.repeats[rows])
    least_skill = min(weighted.least_skill, unweighted.least_skill)
    return replace(weighted, least_skill=least_skill), replace(unweighted, least_skill=least_skill)


def _kish(weight: np.ndarray) -> float:
    return float(1 / np.sum((weight / weight.sum()) ** 2))


def _unseen_shares(data: Data) -> np.ndarray:
    """For each category, the share of rows whose level would be unknown without them (Good and Turing)."""
    weight = data.given_weight[data.fit_rows]
    shares = np.zeros(len(data.schema.columns))
    for j, column in enumerate(data.schema.columns):
        if column.kind == "category" and not column.edges:
            is_known = (cells := data.values[data.fit_rows, j]) < len(column.levels)
            codes, own = cells[is_known].astype(int), weight[is_known]
            is_lost = np.bincount(codes)[codes] == 1
            if column.rare_share or len(column.levels) > FEW_LEVELS:
                is_lost |= np.bincount(codes, own)[codes] - own < MIN_LEVEL_ROWS - 1e-9
            shares[j] = own[is_lost].sum() / weight.sum()
    return shares


def _overfit(model: Model, target: np.ndarray, effective_rows: float) -> float:
    """Roughly the share of the rows' evidence that the model's numbers have used up."""
    n_numbers = int(np.count_nonzero(model.formulas.any(axis=2))) + model.tree.n_leaves
    n_numbers += sum(len(curve.entries) for curve in (model.page.curves if model.page else ()))
    if model.has_correction and model.full_leaves is not None:
        n_numbers += NETWORK_COST * int(np.count_nonzero(model.full_leaves.any(axis=2)))
    if isinstance(loss := model.loss, ClassLoss):  # rare events hold less evidence than their rows suggest
        effective_rows *= min(1, 4 * (1 - loss.probabilities(target).mean(axis=0).max()))
    elif isinstance(loss, Tweedie):
        effective_rows *= min(1, 4 * np.mean(target > 0))
    return float(SEARCH_COST * n_numbers / max(effective_rows, 1))


def _least_skill(error: np.ndarray, null: np.ndarray, weight: np.ndarray, overfit: float) -> float:
    """The skill in training, less three standard errors and what overfitting adds (Akaike's FPE)."""
    if overfit >= 0.5 or not (mean_null := np.average(null, weights=weight)) > 1e-9:
        return 0.0
    left = np.average(error, weights=weight) / mean_null
    influence = Moments.of((error - left * null)[:, None] / mean_null, weight)
    left += 3 * np.sqrt(influence.row_variance / influence.effective_rows)[0]
    return float(max(1 - left * (1 + overfit) / (1 - overfit), 0.0))
