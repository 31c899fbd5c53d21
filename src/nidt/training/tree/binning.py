"""Each row's bin in each column that may be split on."""

import numpy as np

from nidt.data.sampling import subsample
from nidt.data.schema import Schema
from nidt.training.cutpoints import even_edges
from nidt.training.tree import kernels

N_BINS = 256
EDGE_SAMPLE = 100_000


def bin_columns(schema: Schema, values: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Shape (columns, rows), -1 for missing. Edges follow distinct values, not weights."""
    codes = np.empty((len(columns), len(values)), np.int32)
    sample = subsample(len(values), EDGE_SAMPLE)
    for j, out in zip(columns, codes, strict=True):
        cells = np.ascontiguousarray(values[:, j])
        if schema.columns[j].kind == "category":
            out[:] = np.nan_to_num(cells, nan=-1)
            continue
        ordered = np.sort(cells[sample])
        n_present = ordered.searchsorted(np.inf)
        distinct = even_edges(ordered[:n_present], N_BINS - 1) if n_present else ordered[:0]
        edges = np.full(N_BINS, np.inf)
        edges[: len(distinct)] = distinct
        kernels.bin_values(cells, edges, out)
    return codes
