"""The groups that a sensitive column divides rows into."""

from collections.abc import Sequence

import numpy as np

from nidt.constraints import GroupGap
from nidt.data.schema import Schema, bin_codes, bin_labels
from nidt.losses import ClassLoss, Loss


def group_rows(
    schema: Schema, values: np.ndarray, columns: Sequence[str], bins: Sequence[float] = ()
) -> tuple[np.ndarray, list[str]]:
    """Each row's group, and the names of the groups that occur. A row with a missing value has group -1."""
    codes, labels = [], []
    for position in map(schema.position, columns):
        column, cells = schema.columns[position], values[:, position]
        if column.kind != "category" and not bins:
            raise ValueError(f"{column.name!r} is not a category. Give bins to cut it into groups.")
        codes.append(cells if column.kind == "category" else bin_codes(bins, cells))
        labels.append((*column.levels, "(other)") if column.kind == "category" else bin_labels(bins))
    known = ~np.isnan(codes).any(axis=0)
    sizes = [len(names) for names in labels]
    found, inverse = np.unique(
        np.ravel_multi_index(np.array(codes)[:, known].astype(int), sizes), return_inverse=True
    )
    groups = np.full(len(values), -1)
    groups[known] = inverse
    combinations = zip(*np.unravel_index(found, sizes), strict=True)
    return groups, [
        ", ".join(names[code] for names, code in zip(labels, each, strict=True)) for each in combinations
    ]


def group_means(groups: np.ndarray, values: np.ndarray, weight: np.ndarray) -> np.ndarray:
    return np.bincount(groups + 1, values * weight)[1:] / np.bincount(groups + 1, weight)[1:]


def mean_errors(groups: np.ndarray, values: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """The standard error of each group's mean."""
    deviation = values - group_means(groups, values, weight)[groups]
    return (
        np.sqrt(np.bincount(groups + 1, (weight * deviation) ** 2)[1:]) / np.bincount(groups + 1, weight)[1:]
    )


def gap_groups(
    constraint: GroupGap, schema: Schema, values: np.ndarray, target: np.ndarray
) -> tuple[np.ndarray, list[str]]:
    """`group_rows` for the rows that a GroupGap is about; the others have group -1."""
    counted = target[:, 0] == 1 if constraint.among == "positives" else np.ones(len(values), bool)
    groups = np.full(len(values), -1)
    groups[counted], names = group_rows(
        schema, values if counted.all() else values[counted], constraint.columns, constraint.bins
    )
    return groups, names


def gap_measure(constraint: GroupGap, loss: Loss, prediction: np.ndarray) -> np.ndarray:
    """What a GroupGap averages in each row: the prediction, or the decision as 0 or 1."""
    if constraint.on == "decisions" and isinstance(loss, ClassLoss):
        return loss.decide(prediction).astype(float)
    return prediction[:, 0]
