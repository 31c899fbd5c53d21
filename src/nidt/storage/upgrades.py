"""Rewriting the description in an older file as the current format has it."""

from typing import Any

import numpy as np

Description = dict[str, Any]


def upgrade(description: Description, arrays: dict[str, np.ndarray], version: int) -> Description:
    if version == 1:
        _from_format_1(description["model"], arrays)
    return description


def _from_format_1(model: Description, arrays: dict[str, np.ndarray]) -> None:
    model["full_leaves"] = model.pop("fulls")
    columns = model["columns"]
    columns["had_missing"], columns["mean"] = columns.pop("had_gaps"), columns["typical"]
    places = [(model, "basis")]
    if network := model["network"]:
        places += [(network["inputs"], "basis"), (network["inputs"], "steps")]
        places += [(network["slopes"], "ramps")] if network["slopes"] else []
    for owner, field in places:
        old = owner[field]
        pieces = zip(
            *(arrays[old[name]].tolist() for name in ("kind", "column", "low", "high", "center")), strict=True
        )
        owner[field] = {
            "terms": [_term(*piece) for piece in pieces],
            "center": old["center"],
            "scale": old["scale"],
        }


def _term(kind: int, column: int, low: float, high: float, center: float) -> Description:
    if kind == 0:
        return {"kind": "slope", "column": column, "low": low, "high": high, "if_missing": center}
    if kind == 1:
        return {"kind": "level", "column": column, "first": int(low), "last": int(high)}
    return {"kind": "missing", "column": column}
