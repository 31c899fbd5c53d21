"""The mean move in segments of the rows: those that the user asks for, and those that move most."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from nidt.data.dates import zone_of
from nidt.data.schema import Column
from nidt.evaluation.codes import codes_of
from nidt.evaluation.compare.moves import ROUNDING, Moves
from nidt.evaluation.compare.pair import Pair
from nidt.evaluation.segments import MOST_GROUPS, cut_points, named_cells, require_few_groups, segment_column
from nidt.model.norms import N_BANDS, band_numbers
from nidt.wording import cell

FIGURES = ["column", "name", "rows", "share", "old", "new", "change", "actual"]
MOST_SEGMENTS, MOST_OF_COLUMN = 8, 3
SMALLEST_SEGMENT = 10


def by_columns(pair: Pair, moves: Moves, names: Sequence[str]) -> pd.DataFrame:
    records: list[tuple] = []
    for name in names:
        cells = named_cells(pair.table, name, "by")
        if cells.dtype.kind == "M" and len(pd.unique(cells)) > MOST_GROUPS:
            column = Column(name, "date", zone=zone_of(cells))
            records += _means(pair, moves, name, *_segments(column, column.encode(cells), n_bands=4))
            continue
        column = segment_column(name, cells, pair.weight, cut_points(name, cells))
        require_few_groups(name, len(column.levels), "by")
        codes = np.nan_to_num(column.encode(cells), nan=len(column.levels)).astype(int)
        found = list(_means(pair, moves, name, codes, [*column.levels, "missing"]))
        if not column.edges and cells.dtype.kind in "iuf":  # levels come with the commonest first
            found.sort(key=lambda record: np.inf if record[1] == "missing" else float(record[1]))
        records += found
    return pd.DataFrame(records, columns=FIGURES)


def largest_moves(pair: Pair, moves: Moves) -> pd.DataFrame:
    """Among the levels, the tenths and the codes of each column that either model reads."""
    read: dict[str, tuple[Column, np.ndarray]] = {}
    codes: dict[str, list[float]] = {}
    for model, values in zip(pair.models, pair.values, strict=True):
        for j, column in enumerate(model.schema.columns):
            if column.is_used:
                read[column.name] = column, values[:, j]
                codes.setdefault(column.name, []).extend(codes_of(model, j))
    records = [
        record
        for name, (column, cells) in read.items()
        for record in _means(pair, moves, name, *_segments(column, cells, codes[name]))
    ]
    frame = pd.DataFrame(records, columns=FIGURES)
    noise = ROUNDING * (moves.old.std() if moves.unit == "amount" else 1.0)
    frame = frame[(frame["rows"] >= SMALLEST_SEGMENT) & (frame["change"].abs() > noise)]
    frame = frame.sort_values("change", key=np.abs, ascending=False, kind="stable")
    return frame.groupby("column").head(MOST_OF_COLUMN).head(MOST_SEGMENTS).reset_index(drop=True)


def _segments(
    column: Column, cells: np.ndarray, apart: Sequence[float] = (), n_bands: int = N_BANDS
) -> tuple[np.ndarray, list[str]]:
    """Each row's segment, and their names. Each value `apart` has its own, and missing ones have the last."""
    apart = [] if column.kind == "category" else sorted(set(apart))
    is_filled = ~(np.isnan(cells) | np.isin(cells, apart))
    distinct, place, counts = np.unique(cells[is_filled], return_inverse=True, return_counts=True)
    is_listed = column.kind == "category" or len(distinct) <= N_BANDS
    band = np.arange(len(distinct)) if is_listed else band_numbers(counts, n_bands)
    lows, highs = (distinct[np.diff(band, **{end: -1}) != 0] for end in ("prepend", "append"))
    names = [
        " to ".join(dict.fromkeys(cell(column, end, 0.01 * min(high - low, abs(end))) for end in (low, high)))
        for low, high in zip(lows.tolist(), highs.tolist(), strict=True)
    ]
    codes = np.full(len(cells), len(names) + len(apart))
    codes[is_filled] = band[place]
    for value in apart:
        codes[cells == value] = len(names)
        names.append(cell(column, value))
    return codes, [*names, "missing"]


def _means(pair: Pair, moves: Moves, column: str, codes: np.ndarray, names: list[str]) -> Iterator[tuple]:
    rows, weight = (np.bincount(codes, each, len(names)) for each in (pair.weight > 0, pair.weight))
    found = np.flatnonzero(rows)

    def mean(values: np.ndarray) -> np.ndarray:
        return np.bincount(codes, pair.weight * values, len(names))[found] / weight[found]

    old, new, actual = mean(moves.old), mean(moves.new), np.full(len(found), np.nan)
    if pair.target is not None and pair.target.shape[1] == 1:
        actual = mean(pair.target[:, 0])
    figures = (rows[found].astype(int), rows[found] / rows.sum(), old, new, moves.between(old, new), actual)
    return ((column, names[code], *each) for code, *each in zip(found, *figures, strict=True))
