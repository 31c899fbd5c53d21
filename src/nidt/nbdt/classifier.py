"""What the tree needs to know about someone else's classifier: its last layer, classes and logits."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn


def find_layer(classifier: nn.Module, name: str | None, outputs: int | None) -> str:
    """Check the name of the final linear layer, or choose the last one that has `outputs` outputs."""
    modules = dict(classifier.named_modules())
    if isinstance(last := list(modules.values())[-1], nn.Softmax | nn.Sigmoid):
        raise ValueError(f"The classifier must return logits: remove its final {type(last).__name__}.")
    widths = {key: module.out_features for key, module in modules.items() if isinstance(module, nn.Linear)}
    if not widths:
        raise ValueError(
            f"The classifier must end in a linear layer, but {type(classifier).__name__} has none."
        )
    if name is not None and name not in widths:
        raise ValueError(f"layer={name!r} is not a linear layer. The last ones are {list(widths)[-3:]}.")
    candidates = list(widths) if name is None else [name]
    fitting = [key for key in candidates if outputs in (None, widths[key])]
    if not fitting:
        key = candidates[-1]
        raise ValueError(f"There are {outputs} classes, but the layer {key!r} has {widths[key]} outputs.")
    return fitting[-1]


def declared_classes(classifier: nn.Module) -> list[str] | None:
    """Return the labels in a Hugging Face model's configuration."""
    labels = getattr(getattr(classifier, "config", None), "id2label", None)
    return [labels[index] for index in sorted(labels)] if labels else None


def logits_of(output: Any, classes: int) -> Tensor:
    """Take the logits from a tensor, or from an output with a `logits` key or attribute."""
    logits = output.get("logits") if isinstance(output, Mapping) else getattr(output, "logits", output)
    if not isinstance(logits, Tensor):
        raise TypeError(
            f"The classifier must return logits or an object with them, not {type(output).__name__}."
        )
    if logits.ndim != 2 or logits.shape[1] != classes:
        raise ValueError(f"Expected logits of shape (batch, {classes}), but got {tuple(logits.shape)}.")
    return logits
