"""The gap between groups' mean predictions, with an interval that holds for all pairs at once.

Each pair gets a t interval with unequal variances and the smaller group's degrees of freedom, and
the pairs share the risk equally (Bonferroni). The largest gap lies between the largest of the
lower ends and the largest of the upper ends.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from nidt.certify.results import Gap, Group, Predictor
from nidt.certify.rows import Rows
from nidt.model.groups import group_means, group_rows, mean_errors
from nidt.schema import bin_codes, bin_labels

FEWEST_ROWS = 30  # below this a mean is too far from normal for a t interval to be trusted


class Grouping(NamedTuple):
    groups: np.ndarray  # -1 for a missing value
    names: list[str]
    absent: tuple[str, ...] = ()


def grouping_of(rows: Rows, columns: Sequence[str], bins: Sequence[float] = ()) -> Grouping:
    schema, training = rows.model.schema, rows.model.columns
    absent = []
    for j in map(schema.position, columns):
        column, cells, ends = schema.columns[j], rows.values[:, j], np.r_[training.low[j], training.high[j]]
        labels = column.levels
        if column.kind != "category":
            labels, cells, ends = bin_labels(bins), bin_codes(bins, cells), bin_codes(bins, ends)
        absent += [
            label for code, label in enumerate(labels) if ends[0] <= code <= ends[1] and code not in cells
        ]
    return Grouping(*group_rows(schema, rows.values, columns, bins), tuple(absent))


def measure_gap(rows: Rows, grouping: Grouping, predictor: Predictor, confidence: float) -> Gap:
    groups, names, absent = grouping
    prediction, weight = rows.predictions[predictor], rows.weight
    means, outcomes, errors = (
        group_means(groups, each, weight)
        for each in (prediction[:, -1], rows.target[:, -1], rows.model.loss.error(prediction, rows.target))
    )
    counts, small = np.bincount(groups + 1)[1:], _effective_sizes(groups, weight) < FEWEST_ROWS
    listed = zip(names, *(each.tolist() for each in (counts, small, means, outcomes, errors)), strict=True)
    return Gap(
        _range(means),
        *gap_interval(groups, prediction[:, -1], weight, confidence),
        _range(outcomes),
        tuple(Group(*each) for each in listed),
        absent,
        int((groups < 0).sum()),
    )


def gap_interval(
    groups: np.ndarray, values: np.ndarray, weight: np.ndarray, confidence: float
) -> tuple[float, float | None]:
    """A pair with a small group says nothing, so it adds nothing below and leaves no bound above."""
    sizes = _effective_sizes(groups, weight)
    large = sizes >= FEWEST_ROWS
    if large.sum() < 2:
        return 0.0, None
    sizes, means = sizes[large], group_means(groups, values, weight)[large]
    # A group may by chance lack its rare extreme rows, so its variance counts one more of them.
    reach = np.maximum(values.max() - means, means - values.min())
    variances = mean_errors(groups, values, weight)[large] ** 2 * sizes / (sizes - 1) + (reach / sizes) ** 2
    first, second = np.triu_indices(len(sizes), 1)
    quantile = -stdtrit(np.minimum(sizes[first], sizes[second]) - 1, (1 - confidence) / (2 * len(first)))
    gaps = np.abs(means[first] - means[second])
    margins = quantile * np.sqrt(variances[first] + variances[second])
    return float((gaps - margins).max(initial=0)), float((gaps + margins).max()) if large.all() else None


def _effective_sizes(groups: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """How many rows of equal weight would give as precise a mean (Kish)."""
    return np.round(np.bincount(groups + 1, weight)[1:] ** 2 / np.bincount(groups + 1, weight**2)[1:], 6)


def _range(means: np.ndarray) -> float:
    return float(np.ptp(means)) if len(means) else 0.0
