"""The gap between groups' mean predictions, with an interval that holds for all pairs at once.

Each group's mean gets an interval, and a pair's is built from those two by squaring and adding their
margins (Newcombe). The pairs share the risk equally (Bonferroni). The largest gap lies between the largest
of the lower ends and the largest of the upper ends. With many classes, the classes share the risk too.
"""

import itertools
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from nidt.constraints import GroupGap
from nidt.data.schema import bin_codes, bin_labels
from nidt.evaluation.certify.means import FEWEST_ROWS, Sample, bounded_interval
from nidt.evaluation.certify.results import Gap, Group, Measure
from nidt.evaluation.rows import Predictor, Rows
from nidt.losses import ClassLoss
from nidt.model.groups import gap_groups, gap_measure, group_means, group_rows


class Grouping(NamedTuple):
    groups: np.ndarray  # -1 for a missing value, or a row that is not counted
    names: list[str]
    absent: tuple[str, ...] = ()
    among: Literal["all", "positives"] = "all"


def grouping_of(rows: Rows, columns: Sequence[str], bins: Sequence[float] = ()) -> Grouping:
    groups, names = group_rows(rows.model.schema, rows.values, columns, bins)
    return Grouping(groups, names, _absent(rows, groups, columns, bins))


def constrained_gap(rows: Rows, constraint: GroupGap, predictor: Predictor, confidence: float) -> Gap:
    """The gap that a GroupGap bounds, measured as training measured it."""
    groups, names = gap_groups(constraint, rows.model.schema, rows.values, rows.target)
    grouping = Grouping(
        groups, names, _absent(rows, groups, constraint.columns, constraint.bins), constraint.among
    )
    measured = gap_measure(constraint, rows.model.loss, rows.predictions[predictor])
    return _gap(rows, grouping, predictor, measured[:, None], constraint.on, confidence)


def measure_gap(
    rows: Rows, grouping: Grouping, predictor: Predictor, confidence: float, on: Measure = "predictions"
) -> Gap:
    loss, measured = rows.model.loss, rows.predictions[predictor]
    if on == "decisions":
        assert isinstance(loss, ClassLoss)
        measured = np.eye(len(loss.classes))[loss.decide(measured), -loss.n_outputs :]
    return _gap(rows, grouping, predictor, measured, on, confidence)


def gap_interval(
    groups: np.ndarray, sample: Sample, confidence: float, *, is_share: bool = False
) -> tuple[float, float | None]:
    """With `is_share`, values can be anything from 0 to 1.

    A pair with a small group says nothing, so it adds nothing below and leaves no bound above.
    """
    by_group = _by_group(groups, sample)
    large = [each for each in by_group if each.effective_rows >= FEWEST_ROWS]
    if len(large) < 2:
        return 0.0, None
    tail = (1 - confidence) / (len(large) * (len(large) - 1))
    means = np.array([each.mean for each in large])
    # A row that a group lacks may lie as far from its mean as any row of the sample does, on either side.
    reach = np.maximum(sample.values.max() - means, means - sample.values.min())
    ranges = [(0.0, 1.0)] * len(large) if is_share else zip(means - reach, means + reach, strict=True)
    lowers, uppers = np.transpose(
        [bounded_interval(each, low, high, tail) for each, (low, high) in zip(large, ranges, strict=True)]
    )
    first, second = np.nonzero(~np.eye(len(large), dtype=bool))
    differences, down, up = means[first] - means[second], means - lowers, uppers - means
    lower = (differences - np.hypot(down[first], up[second])).max(initial=0)
    upper = (differences + np.hypot(up[first], down[second])).max()
    return float(lower), float(upper) if len(large) == len(by_group) else None


def _by_group(groups: np.ndarray, sample: Sample) -> list[Sample]:
    return [sample.take(np.flatnonzero(groups == group)) for group in range(groups.max(initial=-1) + 1)]


def _gap(
    rows: Rows, grouping: Grouping, predictor: Predictor, measured: np.ndarray, on: Measure, confidence: float
) -> Gap:
    """`measured` has a column for each output, and the groups are described by the one that differs most."""
    groups, names, absent, among = grouping
    loss, weight, n_outputs = rows.model.loss, rows.weight, measured.shape[1]
    widest = int(np.argmax([_range(group_means(groups, each, weight)) for each in measured.T]))
    shared = 1 - (1 - confidence) / n_outputs
    samples = [Sample(each, weight, rows.copies) for each in measured.T]
    lowers, uppers = zip(
        *(gap_interval(groups, each, shared, is_share=isinstance(loss, ClassLoss)) for each in samples),
        strict=True,
    )
    error = loss.error(rows.predictions[predictor], rows.target)
    means, outcomes, errors = (
        group_means(groups, each, weight) for each in (measured[:, widest], rows.target[:, widest], error)
    )
    counts = np.bincount(groups + 1)[1:]
    small = np.array([each.effective_rows < FEWEST_ROWS for each in _by_group(groups, samples[0])])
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
    """The combinations of values from training that no counted row has."""
    schema, training = rows.model.schema, rows.model.columns
    trained, found = [], []
    for j in map(schema.position, columns):
        column, cells = schema.columns[j], rows.values[groups >= 0, j]
        labels, ends = column.levels, np.r_[training.low[j], training.high[j]]
        if column.kind != "category":
            labels, cells, ends = bin_labels(bins), bin_codes(bins, cells), bin_codes(bins, ends)
        trained.append({code: label for code, label in enumerate(labels) if ends[0] <= code <= ends[1]})
        found.append(cells.tolist())
    present = set(zip(*found, strict=True))
    return tuple(
        ", ".join(labels[code] for labels, code in zip(trained, codes, strict=True))
        for codes in itertools.product(*trained)
        if codes not in present
    )


def _range(means: np.ndarray) -> float:
    return float(np.ptp(means)) if len(means) else 0.0
