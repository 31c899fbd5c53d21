"""Keeping figures about a few people out of a file that will be passed around."""

import numpy as np
from matplotlib.ticker import MaxNLocator
from msgspec.structs import replace

from nidt.evaluation.certify.results import Gap

FEWEST_SHOWN = 10


def redact_gap(gap: Gap, fewest: int) -> Gap:
    """A gap that ends at a tiny group would give that group's mean away."""
    groups = tuple(group for group in gap.groups if group.rows >= fewest)
    means = [(group.mean_prediction, group.mean_outcome) for group in groups] or [(0.0, 0.0)]
    observed, outcomes = np.ptp(means, axis=0).tolist()
    return replace(gap, groups=groups, observed=observed, outcomes=outcomes)


def equal_bins(values: np.ndarray, fewest: int, most_bins: int = 10) -> list[np.ndarray]:
    """Row positions in order of value, in bins of about equal size and at least `fewest` rows."""
    return np.array_split(np.argsort(values, kind="stable"), np.clip(len(values) // fewest, 1, most_bins))


def pooled_edges(values: np.ndarray, fewest: int, most_bins: int = 24) -> np.ndarray:
    """Round inner edges for a histogram whose end bins are open and whose bins hold `fewest` rows or more."""
    ordered, edges, used = np.sort(values), [], 0
    for edge in MaxNLocator(most_bins).tick_values(*np.quantile(values, [0.01, 0.99])):
        below = int(np.searchsorted(ordered, edge))
        if below - used >= fewest and len(values) - below >= fewest:
            edges.append(edge)
            used = below
    return np.array(edges)
