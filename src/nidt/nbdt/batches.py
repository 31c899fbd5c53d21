"""Reading the batches of a user's data loader."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor


@dataclass(frozen=True)
class Batch:
    inputs: list[Any]
    keywords: dict[str, Any]
    labels: Tensor


def read_batch(batch: Any, classes: int, device: torch.device) -> Batch:
    """Split a batch into the classifier's arguments and the labels, on `device`."""
    if isinstance(batch, Mapping) and "labels" in batch:
        keywords = dict(batch)
        inputs, labels = [], keywords.pop("labels")
    elif isinstance(batch, tuple | list) and len(batch) >= 2:
        *inputs, labels = batch
        keywords = dict(inputs.pop()) if isinstance(inputs[-1], Mapping) else {}
    else:
        raise TypeError(
            "Each batch must be (inputs, labels) or a dict with a 'labels' key, "
            f"but got a {type(batch).__name__} that is neither."
        )
    labels = torch.as_tensor(labels)
    if labels.ndim != 1 or labels.is_floating_point():
        raise ValueError(f"Labels must be class indices, not {labels.dtype} of shape {tuple(labels.shape)}.")
    labels = labels.long()
    if (outside := (labels < 0) | (labels >= classes)).any():
        raise ValueError(f"Labels must be from 0 to {classes - 1}, but one is {int(labels[outside][0])}.")

    def move(value: Any) -> Any:
        return value.to(device) if isinstance(value, Tensor) else value

    return Batch(list(map(move, inputs)), {key: move(value) for key, value in keywords.items()}, move(labels))
