"""Summing up the training rows as a `Population`."""

import numpy as np
from scipy.special import ndtri
from sklearn.utils.extmath import randomized_svd

from nidt.data.sampling import subsample
from nidt.data.schema import Column
from nidt.model.population import FEWEST_ROWS, Histogram, Population
from nidt.training.columns import missing_codes
from nidt.training.data import Data
from nidt.wording import rounded

MEASURED_ROWS, RELATED_ROWS = 100_000, 4096
N_BINS = 50
MOST_FACTORS = 32


def measure_population(data: Data) -> Population:
    rows = subsample(data.fit_rows.stop, MEASURED_ROWS)
    repeats, weight = data.repeats[rows], data.weight[rows]
    repeats = repeats * (data.repeats[data.fit_rows].sum() / repeats.sum())
    histograms = [
        _histogram(column, data.values[rows, j], repeats, weight)
        for j, column in enumerate(data.schema.columns)
    ]
    related = subsample(rows, RELATED_ROWS)
    scores = np.array(
        [_normal_scores(each)[each.bin_of(data.values[related, j])] for j, each in enumerate(histograms)]
    )
    upper, value, counts, weights = map(np.concatenate, zip(*histograms, strict=True))
    start = np.cumsum([0, *(len(each.rows) for each in histograms)])
    loadings = _loadings(scores, data.weight[related])
    return Population(start, upper, np.nan_to_num(value), counts, weights, loadings, len(rows))


def _histogram(column: Column, cells: np.ndarray, repeats: np.ndarray, weight: np.ndarray) -> Histogram:
    is_present = ~np.isnan(cells)
    if column.kind == "category":
        value = np.arange(len(column.levels) + 1.0)
        upper = value[:-1] + 0.5
    elif is_present.any():
        upper, value = _bins(np.sort(cells[is_present]), column.special)
    else:
        upper, value = np.zeros(0), np.zeros(1)
    empty = np.zeros(len(value) + 1)
    histogram = Histogram(np.r_[upper, 0.0, 0.0], np.r_[value, np.nan], empty, empty)
    rows, weights = (np.bincount(histogram.bin_of(cells), each, len(empty)) for each in (repeats, weight))
    return histogram._replace(rows=rows, weight=weights)


def _bins(ordered: np.ndarray, special: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The edges between bins of about equal size, and a short number near each one's mean.

    A value that many rows share has a bin to itself, apart from neighbours too few for a bin of their own.
    """
    first = np.flatnonzero(np.r_[True, ordered[1:] != ordered[:-1]])
    counts = np.diff(np.r_[first, len(ordered)])
    is_common = counts >= len(ordered) / N_BINS
    size = max(counts[~is_common].sum() / max(N_BINS - is_common.sum(), N_BINS / 2), FEWEST_ROWS)
    is_alone = counts >= (FEWEST_ROWS if len(first) <= N_BINS else size)
    is_alone |= np.isin(ordered[first], special or missing_codes(ordered))
    starts_bin = is_alone | np.r_[True, is_alone[:-1] | (np.diff(first // size) > 0)]
    starts = [0]
    for start in first[starts_bin].tolist():
        is_by_code = start > 0 and (ordered[start] in special or ordered[start - 1] in special)
        if is_by_code or min(start - starts[-1], len(ordered) - start) >= FEWEST_ROWS:
            starts.append(start)
    upper, value, is_whole = [], [], bool((ordered[first] == ordered[first].round()).all())
    for cells, following in zip(np.split(ordered, starts[1:]), [*starts[1:], None], strict=True):
        mean = float(cells[0] + (cells - cells[0]).mean())
        middle = cells[len(cells) // 2]
        if np.count_nonzero(cells != middle) < min(FEWEST_ROWS, len(cells) / 2):
            value.append(middle)
        else:
            value.append(round(mean) if is_whole else rounded(mean, 0.02 * (cells[-1] - cells[0])))
        if following is not None:
            gap = ordered[following] - cells[-1]
            upper.append(min(max(cells[-1] + gap / 2, cells[-1]), np.nextafter(ordered[following], -np.inf)))
    return np.array(upper, float), np.array(value, float)


def _normal_scores(histogram: Histogram) -> np.ndarray:
    """The mean of a standard normal variable over each bin's share of it, and 0 for missing values."""
    share = np.r_[histogram.weight[:-1] / (histogram.weight[:-1].sum() or 1.0), 0]
    density = np.exp(-(ndtri(np.r_[0, share.cumsum()].clip(0, 1)) ** 2) / 2) / np.sqrt(2 * np.pi)
    return np.where(share > 1e-9, -np.diff(density) / share.clip(1e-9), 0.0)


def _loadings(scores: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """`scores` has shape (columns, rows). Dividing by variances makes up for what ties weaken."""
    share = weight / weight.sum()
    scores = scores - (scores @ share)[:, None]
    covariance = scores * share @ scores.T
    variance = np.diag(covariance).clip(0.2, 1)
    correlation = (covariance / np.outer(variance, variance)).clip(-1, 1)
    np.fill_diagonal(correlation, 1)
    factors, strengths, others = randomized_svd(correlation, min(len(scores), MOST_FACTORS), random_state=0)
    strengths *= np.sign((factors * others.T).sum(axis=0))  # these are eigenvalues, so some can be negative
    # What the weakest factor explains is left to each column's own noise, or independent ones would be tied.
    loadings = factors * np.sqrt((strengths - max(strengths.min(), 0)).clip(0))
    return loadings / np.maximum(np.linalg.norm(loadings, axis=1, keepdims=True), 1.0)
