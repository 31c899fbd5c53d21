"""Rewriting a table so that each row is one independent observation, whatever form its evidence came in.

Copies of a row become one row of their joint weight, and a row that sums up many people becomes many.
Every later step can then split rows freely, and count them as evidence.
"""

from dataclasses import replace

import numpy as np

from nidt.data.copies import CELL_ROWS, Copies, find_copies, hash_rows, is_grid
from nidt.data.errors import warn
from nidt.losses import Loss, Tweedie
from nidt.training.data import Data

MOST_EXPANDED_ROWS = 200_000
MOST_EXPOSURE_PIECES = 20_000
HEAVIEST = 0.99  # the quantile of the weights beyond which they do not lower the count of effective rows


def as_observations(data: Data, loss: Loss, seed: int) -> Data:
    rows = np.arange(len(data.values))
    own, supplied = rows[data.own], rows[data.own.stop :]
    if (data.repeats == 1).all() and len(np.unique(hash_rows(data.values.T))) == len(rows):
        return _split_exposure(data, loss, seed)
    copies = _copies(data, data.own)
    source, weight = _pieces(data, own, copies)
    if len(supplied):
        hashes = hash_rows([*data.values.T, *data.target.T])
        supplied = supplied[~np.isin(hashes[supplied], hashes[copies.first[~copies.recurs]])]
        if len(supplied):
            supplied, supplied_weight = _pieces(data, supplied, _copies(data, supplied))
            weight = np.concatenate([weight, supplied_weight])
        else:
            message = "Every row of X_val is a copy of a row of X, so rows of X are held out in its place."
            warn(message)
    observed = replace(
        data.take(np.concatenate([source, supplied])),
        weight=weight,
        family=copies.sides(source),
        n_supplied=len(supplied),
    )
    return _split_exposure(observed, loss, seed)


def observation_weight(data: Data) -> float:
    """The weight that one observation's worth of evidence has.

    It is the mean weight where heavier rows scatter less, as under exposure. Where they scatter alike, as
    under sampling weights, uneven weights hold less evidence, and it rises to Kish's figure.
    """
    weight, target = data.weight[data.own], data.target[data.own]
    if not np.ptp(weight):
        return float(weight[0])
    weight = np.minimum(weight, np.quantile(weight, HEAVIEST, method="lower"))
    scatter = weight * np.sum((target - np.average(target, axis=0, weights=weight)) ** 2, axis=1)
    return float(max(weight @ (scatter / (scatter.sum() or 1.0)), weight.mean()))


def _copies(data: Data, rows: np.ndarray | slice) -> Copies:
    return find_copies(data.values[rows], data.target[rows], data.repeats[rows])


def _pieces(data: Data, rows: np.ndarray, copies: Copies) -> tuple[np.ndarray, np.ndarray]:
    """For each observation, the one of `rows` that stands for it, and its weight."""
    block = max(copies.observations.sum() / max(MOST_EXPANDED_ROWS, len(rows)), 1.0)
    n_pieces = np.ceil(copies.observations / block).astype(np.int64)
    distinct_row = np.repeat(np.arange(len(n_pieces)), n_pieces)
    place = np.arange(len(distinct_row)) - (n_pieces.cumsum() - n_pieces)[distinct_row]
    # The pieces are dealt out among the equal rows by their repeats, so that each keeps its group and weight.
    by_distinct_row = np.argsort(copies.distinct_row, kind="stable")
    count = np.bincount(copies.distinct_row, data.repeats[rows])
    reach = (data.repeats[rows] / count[copies.distinct_row])[by_distinct_row].cumsum()
    dealt = by_distinct_row[np.searchsorted(reach, distinct_row + (place + 0.5) / n_pieces[distinct_row])]
    source = rows[np.where(n_pieces[distinct_row] > 1, dealt, copies.first[distinct_row])]
    share = data.weight[source] / data.repeats[source]
    total = np.bincount(copies.distinct_row, data.weight[rows])
    weight = share * (total / np.bincount(distinct_row, share))[distinct_row]
    order = np.argsort(source, kind="stable")
    return source[order], weight[order]


def _split_exposure(data: Data, loss: Loss, seed: int) -> Data:
    """Cut the cells of a summed-up tariff into pieces, since a whole cell is too much to hold out."""
    if data.exposure_per_weight is None or data.n_supplied or not isinstance(loss, Tweedie):
        return data
    exposure, n_cells = data.weight * data.exposure_per_weight, len(data.values)
    totals = data.target[:, 0] * exposure
    is_count = loss.power == 1 and np.allclose(totals, totals.round())
    evidence = totals.sum() if is_count else exposure.sum()
    if evidence < CELL_ROWS * n_cells or n_cells > MOST_EXPOSURE_PIECES // CELL_ROWS:
        return data
    if len(np.unique(hash_rows(data.values.T))) < n_cells or not is_grid(data.values):
        return data
    n_pieces = np.ceil(min(evidence, MOST_EXPOSURE_PIECES) * data.weight / data.weight.sum()).astype(np.int64)
    cell = np.repeat(np.arange(n_cells), n_pieces)
    pieces = replace(data.take(cell), weight=(data.weight / n_pieces)[cell])
    if not is_count:
        return pieces
    # A Poisson count that is dealt out at random gives independent Poisson counts.
    rng = np.random.default_rng(seed)
    counts = [
        rng.multinomial(round(total), np.full(n, 1 / n)) for total, n in zip(totals, n_pieces, strict=True)
    ]
    return replace(pieces, target=(np.concatenate(counts) / (exposure / n_pieces)[cell])[:, None])
