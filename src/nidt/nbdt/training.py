"""Fine-tuning: the last layer on cached features and then, if asked, the whole network."""

import math
from collections.abc import Iterable, Sized
from typing import Any, Literal

import torch
from rich.console import Console
from rich.progress import Progress
from torch import Tensor, nn
from torch.nn.functional import linear, one_hot

from nidt.nbdt.batches import read_batch
from nidt.nbdt.classifier import in_mode
from nidt.nbdt.loss import TreeSupervisionLoss
from nidt.nbdt.routed import RoutedClassifier

HEAD_BATCH = 256
HEAD_STEPS = 1000  # the head takes this many steps, or HEAD_EPOCHS passes over the rows if that is more
HEAD_EPOCHS = 10
HEAD_RATE = 0.1  # in units of the spread of the layer's weights
LEAST_LOGIT = 0.25  # weights count as large enough to give logits of this spread, so a blank layer learns too
BIAS_INPUT = 10  # the bias learns like the weight of a feature with this many times the usual spread
LARGEST_BLEND = 0.5


def fine_tune(
    tree: RoutedClassifier,
    loader: Iterable[Any],
    *,
    train: Literal["head", "all"],
    distil: float,
    head_steps: int | None,
    epochs: int,
    learning_rate: float,
    progress: bool,
    random_state: int,
) -> None:
    if train not in ("head", "all"):
        raise ValueError(f"train must be 'head' or 'all', not {train!r}.")
    if not 0 <= distil <= 1:
        raise ValueError(f"distil must be between 0 and 1, not {distil}.")
    if head_steps is not None and head_steps < (0 if train == "all" else 1):
        raise ValueError(f"head_steps={head_steps} is too few for train={train!r}.")
    if epochs < 1 or not learning_rate > 0:
        raise ValueError(f"epochs and learning_rate must be positive, not {epochs} and {learning_rate}.")
    if train == "all" and not isinstance(loader, Sized):
        raise TypeError("train='all' needs a loader with a length, which can be read more than once.")
    if head_steps != 0 and not isinstance(tree.head.weight, nn.Parameter):
        raise ValueError(
            f"The weight of the layer {tree.layer!r} is computed, as by weight_norm or pruning, so it "
            "cannot be fitted alone. Make it a plain parameter, or skip the head with "
            "train='all', head_steps=0."
        )
    if train == "all":
        _check_trainable(tree)
    console = Console(stderr=True)
    shown = progress and (console.is_terminal or console.is_jupyter)
    with Progress(console=console, disable=not shown) as bar, torch.enable_grad():
        if head_steps != 0:
            features, labels = _cache_features(tree, bar.track(loader, description="Reading features"))
            steps = head_steps or max(HEAD_STEPS, math.ceil(HEAD_EPOCHS * len(labels) / HEAD_BATCH))
            _fit_head(tree, features, labels, distil, steps, torch.Generator().manual_seed(random_state), bar)
        if train == "all":
            _fit_network(tree, loader, epochs, learning_rate, bar)


def _check_trainable(tree: RoutedClassifier) -> None:
    types = {each.dtype for each in tree.parameters() if each.requires_grad}
    if not types:
        raise ValueError("train='all' has nothing to train: every parameter is frozen.")
    if torch.float16 in types:  # AdamW's squared gradients underflow, and it divides by zero
        raise ValueError("train='all' cannot train float16 weights. Call tree.float() first.")


@torch.no_grad()
def _cache_features(tree: RoutedClassifier, loader: Iterable[Any]) -> tuple[Tensor, Tensor]:
    """Return what the last layer is fed for each row, and the labels, both in main memory."""
    features: list[Tensor] = []
    labels: list[Tensor] = []
    seen: dict[str, Tensor] = {}
    hook = tree.head.register_forward_hook(lambda _, given, out: seen.update(input=given[0], output=out))
    with hook, in_mode(tree, training=False):
        for raw in loader:
            batch = read_batch(raw, len(tree.classes), tree.head.weight.device)
            logits = tree.logits(*batch.inputs, **batch.keywords)
            if not logits.isfinite().all():
                raise ValueError(f"The logits of batch {len(labels)} are not finite: check its inputs.")
            if not seen or not _same_softmax(seen["output"], logits):
                raise ValueError(
                    f"The classifier's logits are not the output of the layer {tree.layer!r}. Name the right "
                    "one with layer=, or skip the head with train='all', head_steps=0."
                )
            if len(logits) != len(batch.labels):
                raise ValueError(
                    f"Batch {len(labels)} has {len(logits)} rows but {len(batch.labels)} labels."
                )
            # The features are copied, since a view of one token would keep the whole sequence alive.
            features.append(seen["input"].flatten(1).to("cpu", torch.float32, copy=True))
            labels.append(batch.labels.cpu())
    if not labels:
        raise ValueError("The loader gave no batches.")
    return torch.cat(features), torch.cat(labels)


def _same_softmax(output: Tensor, logits: Tensor) -> bool:
    output = output.flatten(1)
    return output.shape == logits.shape and output.float().softmax(1).allclose(
        logits.float().softmax(1), atol=1e-2 if logits.element_size() == 2 else 1e-4
    )


def _fit_head(
    tree: RoutedClassifier,
    features: Tensor,
    labels: Tensor,
    distil: float,
    steps: int,
    generator: torch.Generator,
    bar: Progress,
) -> None:
    """Fit the paths to a mix of the labels and the layer's present softmax.

    Each row is blended with another at random: the softmax can be asked anywhere, and rows between
    classes show the tree where the boundaries lie. Centring the features speeds up the fit.
    """
    head, device = tree.head, tree.head.weight.device
    old_weight = head.weight.detach().float()
    has_bias = head.bias is not None
    old_bias = head.bias.detach().float() if has_bias else old_weight.new_zeros(len(old_weight))
    centre = features.mean(0) if has_bias else features.new_zeros(features.shape[1])
    features = features.sub_(centre)
    spread = float(features.std(correction=0)) or 1.0
    bias_input = BIAS_INPUT * spread if has_bias else 0.0
    weight_scale = max(float(old_weight.std()), LEAST_LOGIT / (spread * math.sqrt(head.in_features)))
    centre = centre.to(device)
    old_bias = old_bias + old_weight @ centre

    weight, shift = old_weight.clone().requires_grad_(), torch.zeros_like(old_bias).requires_grad_()
    optimiser = torch.optim.Adam([weight, shift], HEAD_RATE * weight_scale)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1.0, 0.0, steps)
    loss = TreeSupervisionLoss(tree, network_weight=(0, 0))
    for _ in bar.track(range(steps), description="Fitting the head"):
        rows, others = torch.randint(len(labels), (2, HEAD_BATCH), generator=generator)
        blend = LARGEST_BLEND * torch.rand(HEAD_BATCH, 1, generator=generator)
        mixed = features[rows].lerp(features[others], blend).to(device)
        truth = one_hot(labels[rows].to(device), len(tree.classes)).float()
        targets = truth.lerp(linear(mixed, old_weight, old_bias).softmax(1), distil)
        _step(loss(linear(mixed, weight, old_bias + bias_input * shift), targets), optimiser, schedule)
    with torch.no_grad():
        head.weight.copy_(weight)
        if has_bias:
            head.bias.copy_(old_bias + bias_input * shift - weight @ centre)


def _fit_network(
    tree: RoutedClassifier, loader: Any, epochs: int, learning_rate: float, bar: Progress
) -> None:
    steps = epochs * len(loader)
    if steps == 0:
        raise ValueError("The loader gave no batches.")
    optimiser = torch.optim.AdamW([each for each in tree.parameters() if each.requires_grad], learning_rate)
    warm_up = math.ceil(steps / 10)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min((step + 1) / warm_up, 1 - step / steps)
    )
    loss = TreeSupervisionLoss(tree)
    batches = (raw for _ in range(epochs) for raw in loader)
    with in_mode(tree, training=True):
        for step, raw in enumerate(bar.track(batches, total=steps, description="Fitting the network")):
            batch = read_batch(raw, len(tree.classes), tree.head.weight.device)
            logits = tree.logits(*batch.inputs, **batch.keywords)
            _step(loss(logits, batch.labels, min(step / steps, 1)), optimiser, schedule)
    optimiser.zero_grad()


def _step(
    loss: Tensor, optimiser: torch.optim.Optimizer, schedule: torch.optim.lr_scheduler.LRScheduler
) -> None:
    if not loss.isfinite():
        raise FloatingPointError("The loss is not finite: check the inputs, or lower learning_rate.")
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
    schedule.step()
