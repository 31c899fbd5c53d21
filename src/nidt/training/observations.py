"""Rewriting a table so that each row is one independent observation, whatever form its evidence came in.

Copies of a row become one row of their joint weight, and a row that sums up many people becomes many.
Every later step can then split rows freely, and count them as evidence.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from nidt.data.copies import (
    CELL_ROWS,
    FEW_VALUES,
    Copies,
    find_copies,
    hash_rows,
    hidden_copies,
    is_grid,
    is_one_factor,
)
from nidt.data.errors import warn
from nidt.losses import Loss, Tweedie
from nidt.training.columns import quantities, typical_value
from nidt.training.data import Data

MOST_EXPANDED_ROWS = 50_000
MOST_CELL_PIECES, PIECES_PER_MEAN = 20_000, 50
ROWS_PER_CELL = 3  # with more, the rows of a cell can check each other as they are
FEWEST_SUPPLIED = 15
FEWEST_MISSING = 5
HEAVIEST = 0.99  # the quantile of the weights beyond which they do not lower the count of effective rows


def as_observations(data: Data, loss: Loss, seed: int) -> Data:
    if (data.repeats != 1).any() or len(np.unique(hash_rows(data.values.T))) < len(data.values):
        data = _merge_copies(data)
    copy_group = hidden_copies(data.schema, data.values[data.fit_rows], data.target[data.fit_rows])
    if copy_group is not None:
        data = replace(data, copy_group=copy_group)
    return _split_cells(data, loss, seed)


def fill_rare_missing(data: Data, columns: Iterable[int]) -> Data:
    """Give missing cells their column's typical value, if they are too few to show what they mean."""
    values, rows = data.values, data.fit_rows
    n_missing = np.count_nonzero(np.isnan(values[rows]), axis=0)
    for j in columns:
        if 0 < n_missing[j] < min(FEWEST_MISSING, 0.05 * rows.stop):
            values = values.copy(order="F") if values is data.values else values
            cells, weight = quantities(column := data.schema.columns[j], values[rows, j], data.weight[rows])
            if len(cells):
                values[np.isnan(values[:, j]), j] = typical_value(column, cells, weight)
    return data if values is data.values else replace(data, values=values)


def _merge_copies(data: Data) -> Data:
    rows = np.arange(len(data.values))
    fit_rows, supplied = rows[data.fit_rows], rows[data.fit_rows.stop :]
    copies = _copies(data, data.fit_rows)
    source, weight = _pieces(data, fit_rows, copies)
    if len(supplied):
        supplied = _without_copies(data, supplied, copies)
    if len(supplied):
        supplied, supplied_weight = _pieces(data, supplied, _copies(data, supplied))
        weight = np.concatenate([weight, supplied_weight])
    return replace(
        data.take(np.concatenate([source, supplied])),
        weight=weight,
        copy_group=copies.split_groups(source),
        n_supplied=len(supplied),
        shows_noise=not copies.are_clones,
    )


def observation_weight(data: Data) -> float:
    """The weight that one observation's worth of evidence has.

    It is the mean weight where heavier rows scatter less, as under exposure. Where they scatter alike, as
    under sampling weights, uneven weights hold less evidence, and it rises to Kish's figure.
    """
    weight, target = data.weight[data.fit_rows], data.target[data.fit_rows]
    if not np.ptp(weight):
        return float(weight[0])
    weight = np.minimum(weight, np.quantile(weight, HEAVIEST, method="lower"))
    scatter = weight * np.sum((target - np.average(target, axis=0, weights=weight)) ** 2, axis=1)
    return float(max(weight @ (scatter / (scatter.sum() or 1.0)), weight.mean()))


def _without_copies(data: Data, supplied: np.ndarray, copies: Copies) -> np.ndarray:
    """The supplied validation rows that copy no training row, or none if too few are left to validate."""
    hashes = hash_rows([*data.values.T, *data.target.T])
    new = supplied[~np.isin(hashes[supplied], hashes[copies.first[~copies.recurs]])]
    is_same_table = np.array_equal(np.sort(hashes[supplied]), np.sort(hashes[data.fit_rows]))
    if is_same_table or len(new) < min(len(supplied) / 2, FEWEST_SUPPLIED):
        warn("X_val is mostly copies of rows of X, so rows of X are held out in its place.")
        return supplied[:0]
    return new


def _copies(data: Data, rows: np.ndarray | slice) -> Copies:
    return find_copies(data.schema, data.values[rows], data.target[rows], data.repeats[rows])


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


def _split_cells(data: Data, loss: Loss, seed: int) -> Data:
    """Cut the rows of a summed-up tariff into pieces, since a whole cell is too much to hold out.

    A Poisson count that is dealt out at random gives independent Poisson counts. Other cells say nothing
    of their own noise, so where no other cell can stand in for them they are taken as exact.
    """
    weight, n_rows = data.weight[data.fit_rows], data.fit_rows.stop
    if data.exposure_per_weight is None or n_rows > MOST_CELL_PIECES // CELL_ROWS:
        return data
    cells = _cells(data)
    if n_rows > ROWS_PER_CELL * len(cells):
        return data
    exposure = weight * data.exposure_per_weight
    totals = data.target[data.fit_rows, 0] * exposure
    is_count = isinstance(loss, Tweedie) and loss.power == 1 and np.allclose(totals, totals.round())
    one_factor = is_one_factor(data.schema, len(cells))
    if is_count and totals.sum() >= CELL_ROWS * n_rows and (one_factor or is_grid(cells)):
        size = totals.sum()
    elif not is_count and one_factor:
        size = PIECES_PER_MEAN * n_rows
    else:
        return data

    n_pieces = np.ceil(min(size, MOST_CELL_PIECES) * weight / weight.sum()).astype(np.int64)
    n_pieces = np.concatenate([n_pieces, np.ones(data.n_supplied, np.int64)])
    source = np.repeat(np.arange(len(n_pieces)), n_pieces)
    pieces = replace(data.take(source), weight=(data.weight / n_pieces)[source])
    if not is_count:
        return replace(pieces, shows_noise=False)
    rng, target = np.random.default_rng(seed), pieces.target.copy()
    counts = [
        rng.multinomial(round(total), np.full(n, 1 / n)) for total, n in zip(totals, n_pieces, strict=False)
    ]
    target[pieces.fit_rows, 0] = np.concatenate(counts) / (
        pieces.weight[pieces.fit_rows] * data.exposure_per_weight
    )
    return replace(pieces, target=target, shows_noise=False)


def _cells(data: Data) -> np.ndarray:
    """The distinct combinations of the rating factors: categories, and numbers with few values that recur."""
    values, few = np.nan_to_num(data.values[data.fit_rows], nan=-1), min(FEW_VALUES, data.fit_rows.stop)
    factors = [
        j
        for j, column in enumerate(data.schema.columns)
        if column.kind == "category" or len(np.unique(values[:, j])) < few
    ]
    return np.unique(values[:, factors], axis=0) if factors else values[:0]
