"""How much each column moves the predictions."""

import pandas as pd

from nidt.model.fitted import Model


def importance_frame(model: Model) -> pd.DataFrame:
    """A line for every input, the most important first."""
    printed = model.printed_columns
    correction_only = [
        model.has_correction and column.is_used and j not in printed
        for j, column in enumerate(model.schema.columns)
    ]
    frame = pd.DataFrame(
        {
            "column": model.schema.names,
            "importance": model.summary.importance,
            "correction_only": correction_only,
            "in_bounds": [j in model.guard.tested_columns for j in range(len(correction_only))],
        }
    )
    return frame.sort_values("importance", ascending=False, kind="stable", ignore_index=True)
