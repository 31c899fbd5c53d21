"""What the settings allow a tree: its columns, its search, the size of its leaves and its depth."""

import math

import numpy as np

from nidt.training.context import FitContext
from nidt.training.settings import Settings
from nidt.training.tree.binning import bin_columns
from nidt.training.tree.cuts import SearchSpace
from nidt.training.tree.growth import SizeLimits
from nidt.training.tree.search import BinnedSearch


def search_space(
    context: FitContext, values: np.ndarray, total: float, default_min_leaf: float
) -> SearchSpace:
    """`total` is the weight of the rows that the tree grows on."""
    schema, columns = context.data.schema, np.array(context.roles.splits, np.int64)
    return SearchSpace(
        schema,
        values,
        context.columns.typical,
        columns,
        bin_columns(schema, values, columns),
        _in_rows(context.settings.min_samples_leaf or 0, total) or default_min_leaf,
        context.holdout.observation_weight,
    )


def greedy_search(settings: Settings) -> BinnedSearch:
    return BinnedSearch(settings.max_bins) if settings.max_bins else BinnedSearch()


def size_limits(settings: Settings, total: float) -> SizeLimits:
    min_split = _in_rows(settings.min_samples_split or 0, total)
    return SizeLimits(
        math.inf if settings.max_leaves is None else settings.max_leaves,
        math.inf if settings.max_depth is None else settings.max_depth,
        min_split if min_split > 2 else 0,  # any two rows can be split, however little they weigh
    )


def usual_min_leaf(context: FitContext, total: float) -> float:
    share = min(0.015, 0.25 / (context.settings.max_leaves or 50))
    if context.settings.is_banded:  # a leaf has just one number to fit
        share = min(0.003, 0.03 / (context.settings.max_leaves or 50))
    return max(min(20 * context.holdout.observation_weight, total / 8), share * total)


def _in_rows(size: float, total: float) -> float:
    """As in scikit-learn, a float is a share of the rows."""
    return math.ceil(size * total) if isinstance(size, float) else size
