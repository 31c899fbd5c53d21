"""The gap between groups' mean predictions, with an interval that holds for all pairs at once.

Each pair gets a t interval with unequal variances and the smaller group's degrees of freedom, and
the pairs share the risk equally (Bonferroni). The largest gap lies between the largest of the
lower ends and the largest of the upper ends. With many classes, the classes share the risk too.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import stdtrit

from nidt.certify.results import Gap, Group, Measure, Predictor
from nidt.certify.rows import Rows
from nidt.constraints import GroupGap
from nidt.data.schema import bin_codes, bin_labels
from nidt.losses import ClassLoss
from nidt.model.groups import group_means, group_rows, limit_groups, limit_measure, mean_errors

FEWEST_ROWS = 30  # below this a mean is too far from normal for a t interval to be trusted


class Grouping(NamedTuple):
    groups: np.ndarray  # -1 for a missing value, or a row that is not counted
    names: list[str]
    absent: tuple[str, ...] = ()
    among: Literal["all", "positives"] = "all"


def grouping_of(rows: Rows, columns: Sequence[str], bins: Sequence[float] = ()) -> Grouping:
    groups, names = group_rows(rows.model.schema, rows.values, columns, bins)
    return Grouping(groups, names, _absent(rows, groups, columns, bins))


def limit_gap(rows: Rows, limit: GroupGap, predictor: Predictor, confidence: float) -> Gap:
    """The gap that a limit is about, in the terms that training met it in."""
    groups, names = limit_groups(limit, rows.model.schema, rows.values, rows.target)
    grouping = Grouping(groups, names, _absent(rows, groups, limit.columns, limit.bins), limit.among)
    measured = limit_measure(limit, rows.model.loss, rows.predictions[predictor])
    return _gap(rows, grouping, predictor, measured[:, None], limit.on, confidence)


def measure_gap(
    rows: Rows, grouping: Grouping, predictor: Predictor, confidence: float, on: Measure = "predictions"
) -> Gap:
    loss, measured = rows.model.loss, rows.predictions[predictor]
    if on == "decisions":
        assert isinstance(loss, ClassLoss)
        measured = np.eye(len(loss.classes))[loss.decide(measured), -loss.n_outputs :]
    return _gap(rows, grouping, predictor, measured, on, confidence)


def gap_interval(
    groups: np.ndarray, values: np.ndarray, weight: np.ndarray, confidence: float, *, is_flag: bool = False
) -> tuple[float, float | None]:
    """A pair with a small group says nothing, so it adds nothing below and leaves no bound above."""
    sizes = _effective_sizes(groups, weight)
    large = sizes >= FEWEST_ROWS
    if large.sum() < 2:
        return 0.0, None
    sizes, means = sizes[large], group_means(groups, values, weight)[large]
    # A group may by chance lack its rare extreme rows, so its variance counts one more of them.
    low, high = (0, 1) if is_flag else (values.min(), values.max())
    reach = np.maximum(high - means, means - low)
    variances = mean_errors(groups, values, weight)[large] ** 2 * sizes / (sizes - 1) + (reach / sizes) ** 2
    first, second = np.triu_indices(len(sizes), 1)
    quantile = -stdtrit(np.minimum(sizes[first], sizes[second]) - 1, (1 - confidence) / (2 * len(first)))
    gaps = np.abs(means[first] - means[second])
    margins = quantile * np.sqrt(variances[first] + variances[second])
    return float((gaps - margins).max(initial=0)), float((gaps + margins).max()) if large.all() else None


def mean_interval(
    chosen: np.ndarray, values: np.ndarray, weight: np.ndarray, confidence: float, *, is_flag: bool
) -> tuple[float, float] | None:
    """For the chosen rows' mean of values that are not negative; None if the rows are too few."""
    groups = chosen.astype(int) - 1
    if not chosen.any() or (size := _effective_sizes(groups, weight).item()) < FEWEST_ROWS:
        return None
    mean = group_means(groups, values, weight).item()
    # One more extreme row is counted at its own weight, since a tiny exposure gives a huge rate.
    pull = max(mean, 1 - mean) * weight[chosen].max() if is_flag else (weight * np.abs(values - mean)).max()
    variance = mean_errors(groups, values, weight).item() ** 2 + (pull / weight[chosen].sum()) ** 2
    margin = float(-stdtrit(size - 1, (1 - confidence) / 2) * variance**0.5)
    return max(mean - margin, 0.0), min(mean + margin, 1.0 if is_flag else np.inf)


def _gap(
    rows: Rows, grouping: Grouping, predictor: Predictor, measured: np.ndarray, on: Measure, confidence: float
) -> Gap:
    """`measured` has a column for each output, and the groups are described by the one that differs most."""
    groups, names, absent, among = grouping
    loss, weight, n_outputs = rows.model.loss, rows.weight, measured.shape[1]
    widest = int(np.argmax([_range(group_means(groups, each, weight)) for each in measured.T]))
    shared = 1 - (1 - confidence) / n_outputs
    lowers, uppers = zip(
        *(gap_interval(groups, each, weight, shared, is_flag=on == "decisions") for each in measured.T),
        strict=True,
    )
    error = loss.error(rows.predictions[predictor], rows.target)
    means, outcomes, errors = (
        group_means(groups, each, weight) for each in (measured[:, widest], rows.target[:, widest], error)
    )
    counts, small = np.bincount(groups + 1)[1:], _effective_sizes(groups, weight) < FEWEST_ROWS
    listed = zip(names, *(each.tolist() for each in (counts, small, means, outcomes, errors)), strict=True)
    counted = rows.target[:, 0] == 1 if among == "positives" else True
    return Gap(
        observed=_range(means),
        lower=max(lowers),
        upper=None if None in uppers else max(uppers),
        outcomes=_range(outcomes),
        groups=tuple(Group(*each) for each in listed),
        absent=absent,
        ungrouped=int(((groups < 0) & counted).sum()),
        on=on,
        among=among,
        label=str(loss.classes[widest - n_outputs]) if isinstance(loss, ClassLoss) else None,
    )


def _absent(rows: Rows, groups: np.ndarray, columns: Sequence[str], bins: Sequence[float]) -> tuple[str, ...]:
    schema, training = rows.model.schema, rows.model.columns
    absent = []
    for j in map(schema.position, columns):
        column, cells = schema.columns[j], rows.values[groups >= 0, j]
        labels, ends = column.levels, np.r_[training.low[j], training.high[j]]
        if column.kind != "category":
            labels, cells, ends = bin_labels(bins), bin_codes(bins, cells), bin_codes(bins, ends)
        absent += [
            label for code, label in enumerate(labels) if ends[0] <= code <= ends[1] and code not in cells
        ]
    return tuple(absent)


def _effective_sizes(groups: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """How many rows of equal weight would give as precise a mean (Kish)."""
    return np.round(np.bincount(groups + 1, weight)[1:] ** 2 / np.bincount(groups + 1, weight**2)[1:], 6)


def _range(means: np.ndarray) -> float:
    return float(np.ptp(means)) if len(means) else 0.0
