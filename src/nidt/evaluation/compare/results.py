"""What a comparison finds."""

from dataclasses import dataclass

import pandas as pd

from nidt.evaluation.compare.moves import Unit


@dataclass(frozen=True, repr=False, eq=False)
class Differences:
    rows: int
    subject: str  # what the rows' and the segments' `old` and `new` hold
    unit: Unit  # of their `change`
    scores: pd.DataFrame | None  # None without outcomes
    totals: pd.DataFrame
    dislocation: pd.DataFrame
    swaps: pd.DataFrame | None  # None for regressors
    segments: pd.DataFrame
    by: pd.DataFrame
    changes: pd.DataFrame  # a line for each row
    notes: tuple[str, ...]
