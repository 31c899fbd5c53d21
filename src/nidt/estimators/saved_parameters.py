"""An estimator's parameters as the JSON of a model file, and back."""

import dataclasses
import datetime
from typing import Any

import numpy as np

from nidt.networks import MLP, Ensemble

_DECLARATIONS: dict[str, Any] = {kind.__name__: kind for kind in (Ensemble, MLP)}


def to_data(value: Any) -> Any:
    """A parameter as JSON can hold it. Live objects, such as a trained network, become None."""
    if type(value) in _DECLARATIONS.values():
        fields = {field.name: to_data(getattr(value, field.name)) for field in dataclasses.fields(value)}
        return {"type": type(value).__name__, **fields}
    if isinstance(value, dict):  # JSON would turn its keys into text
        return {"type": "dict", "items": to_data(value.items())}
    if isinstance(value, set | frozenset):  # whose order differs between processes
        value = sorted(value, key=repr)
    if isinstance(value, datetime.date | np.datetime64):  # a class label
        return str(value)
    if isinstance(value, str | bool | int | float | np.generic):
        return value
    return [to_data(item) for item in value] if np.iterable(value) and not callable(value) else None


def from_data(value: Any) -> Any:
    if isinstance(value, dict) and value.get("type") == "dict":
        return dict(value["items"])
    if isinstance(value, dict):
        fields = {name: from_data(item) for name, item in value.items() if name != "type"}
        return _DECLARATIONS[value["type"]](**fields)
    return [from_data(item) for item in value] if isinstance(value, list) else value
