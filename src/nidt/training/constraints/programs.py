"""The paper's quadratic programs (Eq. 4 and 5), which hold a leaf to a constraint on its training rows."""

import itertools
from typing import NamedTuple

import numpy as np

from nidt.data.sampling import subsample
from nidt.training.leaves.inequalities import Inequalities, RowInequalities
from nidt.training.leaves.posing import PosedFit

GUARDED_ROWS = 10_000  # for each program; behind a guard, a sample shapes a leaf as well as all rows do


class Programs(NamedTuple):
    """Each holds one program, or none if the model has no such constraint."""

    bounds: tuple[RowInequalities, ...]
    flips: tuple[RowInequalities, ...]


def leaf_programs(posed: PosedFit) -> Programs:
    return Programs(_bound_program(posed), _flip_program(posed))


def _bound_program(posed: PosedFit) -> tuple[RowInequalities, ...]:
    """Eq. 4: the score of each row that meets a condition stays within its bounds."""
    data, guard = posed.context.data, posed.context.guard
    if not guard.bounds:
        return ()
    low, high = (posed.units.to_score(each[:, 0]) for each in guard.row_bounds(data.values[data.fit_rows]))
    # A bound at the very end of a link's range, such as a probability of 1, is left to the guard.
    low, high = np.where(low < np.inf, low, -np.inf), np.where(high > -np.inf, high, np.inf)
    rows = np.flatnonzero(np.isfinite(low) | np.isfinite(high))
    if posed.context.settings.guard:
        rows = subsample(rows, GUARDED_ROWS)
    return (RowInequalities(Inequalities(posed.problem.design[rows], low[rows], high[rows]), rows),)


def _flip_program(posed: PosedFit) -> tuple[RowInequalities, ...]:
    """Eq. 5: each row's score differs by at most the gap between any two values of a column."""
    data, guard, settings = posed.context.data, posed.context.guard, posed.context.settings
    variants = np.nan_to_num(guard.variants[0], nan=-1)
    pairs = [
        (first, second, posed.units.to_score_gap(gap))
        for axes, gap in guard.gaps
        for first, second in itertools.combinations(range(len(variants)), 2)
        if not np.delete(variants[first] != variants[second], axes).any()
    ]
    if not pairs or settings.loss.n_outputs > 1:
        return ()
    owner = rows = np.arange(data.fit_rows.stop)
    if settings.guard:
        rows = subsample(rows, GUARDED_ROWS // len(pairs) + 1)
        # A formula's gaps are the same in every row, so one row serves any leaf that the sample misses.
        owner = np.concatenate([[-1], rows[1:]])
    designs = list(map(posed.units.design, guard.in_variants(data.values[rows])))
    matrix = np.vstack([designs[first] - designs[second] for first, second, _ in pairs])
    gaps = np.repeat([gap for _, _, gap in pairs], len(rows))
    return (RowInequalities(Inequalities(matrix, -gaps, gaps), np.tile(owner, len(pairs))),)
