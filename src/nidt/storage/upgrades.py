"""Bringing an old file's description up to the current format, one format at a time.

A step edits plain JSON and uses neither records nor runtime classes, so later changes leave it as it is.
It checks what it reads; the records check the rest.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from nidt.model.arrays import require, require_array
from nidt.storage.container import Arrays, find_array

Description = dict[str, Any]


def upgrade(description: Any, arrays: Arrays, version: int) -> Any:
    for step in STEPS[version - 1 :]:
        step(_object(description, "the description"), arrays)
    return description


def _from_format_1(saved: Description, arrays: Arrays) -> None:
    model = _part(saved, "model")
    require(model.pop("embedder") is None, "it has an embedder")
    model["full_leaves"] = model.pop("fulls")
    model.update(page=None, page_weights=None, correction=None, background=None, covariance=None)
    model.update(experience=[], groups=[], norms=[], points=None, locked=None, history=[])
    columns = _part(model, "columns")
    columns["had_missing"] = columns.pop("had_gaps")
    model["population"] = _population_of_one(find_array(arrays, columns["typical"]), arrays)
    for column in _parts(_part(model, "schema"), "columns"):
        column.update(exact=False, zone=None, duration=False, missing_share=0.0, rare_share=0.0)
        column.update(special=[], offset=False)
    _part(model, "sketch")["counts_repeated"] = False
    if model["intervals"] is not None:
        _part(model, "intervals")["lowest"] = None
    model["constraints"] = [_with_format_1_defaults(each) for each in _parts(model, "constraints")]
    for basis in _format_1_bases(model):
        basis["terms"] = _format_1_terms(basis, arrays)
    _clear_format_1_settings(_part(saved, "parameters"), model)


# The step at position 0 leads from format 1 to format 2, and so on.
STEPS: tuple[Callable[[Description, Arrays], None], ...] = (_from_format_1,)


def _with_format_1_defaults(constraint: Description) -> Description:
    defaults: dict[str, Description] = {
        "Bounds": {"when": None, "lower": None, "upper": None, "if_missing": "error"},
        "Monotone": {"increasing": True},
        "FlipGap": {"bins": []},
        "GroupGap": {"bins": [], "feature": True, "on": "predictions", "among": "all"},
    }
    return defaults.get(str(constraint["type"]), {}) | constraint


def _population_of_one(typical: np.ndarray, arrays: Arrays) -> Description:
    """Format 1 knows only a typical row. Each column gets a bin for its value, and an empty one."""
    require_array("columns.typical", typical, "f", None)
    size = len(typical)
    fields = {
        "start": 2 * np.arange(size + 1),
        "upper": np.zeros(2 * size),
        "value": typical.repeat(2),
        "rows": np.zeros(2 * size),
        "weight": np.tile([1.0, 0.0], size),
        "loadings": np.zeros((size, 0)),
    }
    arrays.update({f"population.{name}": array for name, array in fields.items()})
    return {name: f"population.{name}" for name in fields} | {"n_rows": 0}


def _format_1_bases(model: Description) -> list[Description]:
    bases = [_part(model, "basis")]
    if model["network"] is not None:
        network = _part(model, "network")
        inputs = _part(network, "inputs")
        bases += [_part(inputs, "basis"), _part(inputs, "steps")]
        if network["slopes"] is not None:
            bases.append(_part(_part(network, "slopes"), "ramps"))
    return bases


def _format_1_terms(basis: Description, arrays: Arrays) -> list[Description]:
    """Format 1 has an array for each field of the terms. Their names are taken out of `basis`."""
    fields = {name: find_array(arrays, basis.pop(name)) for name in ("kind", "column", "low", "high")}
    fields["center"] = find_array(arrays, basis["center"])
    for name, array in fields.items():
        require_array(f"basis.{name}", array, "i" if name in ("kind", "column") else "f", fields["kind"].size)
    return list(map(_format_1_term, *map(np.ndarray.tolist, fields.values())))


def _format_1_term(kind: int, column: int, low: float, high: float, center: float) -> Description:
    if kind == 0:
        return {"kind": "slope", "column": column, "low": low, "high": high, "if_missing": center}
    if kind == 1:
        codes = {"first": math.ceil(low), "last": math.floor(high)}
        return {"kind": "level", "column": column, **codes, "with_missing": False}
    if kind == 2:
        return {"kind": "missing", "column": column}
    raise ValueError(f"format 1 has no term of kind {kind}")


def _clear_format_1_settings(settings: Description, model: Description) -> None:
    """Drop the settings that had no effect. A fit now refuses them, so the model could not be refitted."""
    published = settings.get("algorithm") == "published"
    constant = model["network"] is None and (
        settings.get("leaf_model") == "constant" or (settings.get("max_terms") == 0 and not published)
    )
    cart = constant and _part(model, "loss")["type"] in ("squared", "gini")
    had_no_effect = {
        "alpha": not published,
        "tweedie_power": settings.get("loss") != "tweedie",
        "lookahead": published or cart,
        "l1_ratio": constant,
    }
    for name, unused in had_no_effect.items():
        if unused:
            settings.pop(name, None)
    if settings.get("min_samples_split") == 2:  # which stood for the algorithm's own default
        settings["min_samples_split"] = None


def _part(owner: Description, field: str) -> Description:
    return _object(owner[field], repr(field))


def _parts(owner: Description, field: str) -> list[Description]:
    require(isinstance(owner[field], list), f"{field!r} is not a list")
    return [_object(item, f"an entry of {field!r}") for item in owner[field]]


def _object(value: Any, what: str) -> Description:
    if not isinstance(value, dict):
        raise ValueError(f"{what} is not a JSON object")
    return value
