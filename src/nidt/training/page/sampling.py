"""Sampling a large table for a page. Rows that say more, such as the rare claims, are likelier to stay."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nidt.training.context import FitContext
from nidt.training.holdout import Holdout


class Sample(NamedTuple):
    rows: np.ndarray
    stands_for: np.ndarray  # how many rows each one stands for
    variance_ratio: float = 1.0  # the variance of an estimate from these rows, over that from all


def draw(context: FitContext, rows: np.ndarray, size: float) -> Sample:
    """About `size` of the rows."""
    if len(rows) <= size:
        return Sample(rows, np.ones(len(rows)))
    data, loss = context.data, context.settings.loss
    weight, target = data.loss_weight[rows], loss.working_target(data.target[rows], context.scaling)
    pull = weight * np.abs(loss.descent(np, context.scaling.start[None], target)).sum(axis=1) + 1e-12
    share = (pull / pull.sum() + weight / weight.sum()) / 2
    chance = np.minimum(size * share, 1)
    is_kept = np.random.default_rng([context.settings.seed, len(rows)]).random(len(rows)) < chance
    return Sample(rows[is_kept], 1 / chance[is_kept], float((pull**2 / chance).sum() / (pull**2).sum()))


def in_content_order(context: FitContext, most_rows: float) -> FitContext:
    """The training rows, or a sample of them, and then the validation rows.

    Their order follows from their contents, so that rounding errors do not depend on how a table is sorted.
    """
    holdout = context.holdout

    def ordered(rows: np.ndarray) -> np.ndarray:
        return rows[np.argsort(context.row_keys[rows], kind="stable")]

    sample = draw(context, ordered(holdout.train), most_rows)
    held_out = ordered(holdout.validation) if len(holdout.refit) else holdout.validation
    data = context.data.take(np.concatenate([sample.rows, held_out]))
    data = replace(data, weight=data.weight * np.concatenate([sample.stands_for, np.ones(len(held_out))]))
    train, validation = np.split(np.arange(len(data.values)), [len(sample.rows)])
    each_weighs = holdout.observation_weight * sample.variance_ratio
    if context.data.groups is None and (copies := context.data.copy_group) is not None:
        each_weighs *= len(copies) / len(np.unique(copies))  # rows that differ only in a marker are one
    groups = np.arange(len(validation))
    if len(holdout.refit) and context.data.split_groups is not None:
        groups = np.unique(context.data.split_groups[held_out], return_inverse=True)[1]
    holdout = Holdout(
        train,
        validation,
        validation[: len(holdout.refit)],
        each_weighs,
        holdout.n_held_out,
        validation_groups=groups,
    )
    return replace(context, data=data, holdout=holdout, row_keys=np.arange(data.fit_rows.stop))
