"""Drawing a sample from a table in partitions."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd

Trait: TypeAlias = Callable[[pd.DataFrame], pd.Series]

MOST_VALUES = 512  # a trait with more is a measurement, whose values need not all be in the sample


def sample_of(frame: dd.DataFrame, most_rows: int, seed: int, traits: Sequence[Trait] = ()) -> pd.DataFrame:
    """Each row has the same chance, so the order of the rows and the sizes of the files do not matter.

    A row is then added for each value of the `traits` that chance left out.
    """
    if not (n_rows := len(frame)):
        raise ValueError("X has no rows, or none with any weight or exposure.")
    share, draw = most_rows / n_rows, dask.delayed(_drawn)
    parts = dask.compute(
        *(draw(part, share, (seed, at), traits) for at, part in enumerate(frame.to_delayed()))
    )
    drawn, spare = zip(*parts, strict=True)
    rows = pd.concat([part for part in (*drawn, *spare) if len(part)] or drawn, ignore_index=True)
    return rows[(np.arange(len(rows)) < sum(map(len, drawn))) | _shows_new_value(rows, traits)]


def _drawn(
    rows: pd.DataFrame, share: float, seed: tuple[int, int], traits: Sequence[Trait]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    is_drawn = np.random.default_rng(seed).random(len(rows)) < share
    return rows[is_drawn], rows[_shows_new_value(rows, traits)]


def _shows_new_value(rows: pd.DataFrame, traits: Sequence[Trait]) -> np.ndarray:
    is_new = np.zeros(len(rows), bool)
    for trait in traits:
        if (is_first := ~trait(rows).duplicated().to_numpy()).sum() <= MOST_VALUES:
            is_new |= is_first
    return is_new
