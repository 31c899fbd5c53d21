"""What the tree needs to know about someone else's classifier: its last layer, classes and logits."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from torch import Tensor, nn


def find_layer(classifier: nn.Module, name: str | None, outputs: int | None) -> str:
    """Check the name of the final linear layer, or choose the last one that has `outputs` outputs."""
    modules = dict(classifier.named_modules())
    last_name, last = list(modules.items())[-1]
    if isinstance(last, nn.Softmax | nn.Sigmoid):
        # Only in a Sequential is the module declared last sure to run last.
        is_sure = isinstance(modules[last_name.rpartition(".")[0]], nn.Sequential)
        if is_sure or name is None:
            advice = "" if is_sure else " If the output does not pass through it, give layer=."
            raise ValueError(
                f"The classifier must return logits: remove its final {type(last).__name__}.{advice}"
            )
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


@contextmanager
def in_mode(module: nn.Module, *, training: bool) -> Iterator[None]:
    """Switch to training or evaluation, then give every submodule its own mode back."""
    before = {each: each.training for each in module.modules()}
    module.train(training)
    try:
        yield
    finally:
        for each, was_training in before.items():
            each.training = was_training
