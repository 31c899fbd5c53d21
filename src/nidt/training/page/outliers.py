"""Telling gross outliers, which Huber loss is to ignore, from a far group that a column explains."""

from typing import NamedTuple

import numpy as np

from nidt.losses import Huber
from nidt.training.page.inputs import Inputs

GROSS = 2 * Huber.FAR  # an error of this size, in robust standard deviations of the target
N_BANDS, FEWEST_IN_GROUP = 16, 8


class FarRows(NamedTuple):
    """Both mark rows that lie far from the network's prediction."""

    is_outlier: np.ndarray
    is_in_group: np.ndarray  # with most rows of one level or one band of a column, all on the same side


def far_rows(inputs: Inputs, errors: np.ndarray) -> FarRows:
    side, is_in_group = np.sign(errors) * (np.abs(errors) > GROSS), np.zeros(len(errors), bool)
    if side.any():
        ends = np.linspace(0, 1, N_BANDS + 1)[1:-1]
        bands = (np.quantile(cells, ends).searchsorted(cells) for cells in inputs.numbers)
        for group in (*bands, *inputs.codes):
            totals = np.bincount(group, side)
            is_far = np.abs(totals) >= np.maximum(np.bincount(group) / 2, FEWEST_IN_GROUP)
            is_in_group |= is_far[group] & (side == np.sign(totals)[group])
    # A group seldom ends just where a band does, so it takes in the rows that are as far as its own.
    for each in np.unique(side[is_in_group]):
        sizes = each * errors[is_in_group & (side == each)]
        is_in_group |= (side == each) & (each * errors <= 2 * np.median(sizes))
    return FarRows((side != 0) & ~is_in_group, is_in_group)
