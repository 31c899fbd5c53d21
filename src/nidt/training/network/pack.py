"""Training one pack of members together."""

import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch

from nidt.losses import Loss
from nidt.model.network import Pack, hidden, monotone_sum
from nidt.training.network.batches import Batch, Feed
from nidt.training.network.recipes import Recipe

MASK_SHIFTS = 4096
WARM_UP = 0.05


class TrainedPack(NamedTuple):
    pack: Pack
    head: np.ndarray  # (members, outputs + ramps, width)
    head_bias: np.ndarray  # (members, outputs + ramps, 1)
    held_out_scores: np.ndarray  # (members, rows, outputs)


def train_pack(
    feed: Feed,
    held_out: Batch | None,
    loss: Loss,
    start: np.ndarray,
    rng: np.random.Generator,
    report: Callable[[float], None],
) -> TrainedPack:
    """Each member ends with the weights at which its own validation loss was lowest, or else its last."""
    recipe = feed.recipe
    n_inputs, n_outputs = feed.inputs.width(recipe.encoding), len(start)
    members = _Members(recipe, n_inputs, n_outputs + len(feed.ramps), rng, feed.device)
    members.unpack(members.flat)[-1][:, :n_outputs, 0] = torch.as_tensor(start, device=feed.device)
    best, averaged = members.flat.clone(), members.flat.clone()
    best_loss = torch.full((len(recipe.dropout),), torch.inf, dtype=torch.float32, device=feed.device)
    interval, stale = max(recipe.steps // recipe.checks, 1), 0
    averaging = min(8 / interval, 1.0) if recipe.tuned else 1.0
    for step, batch in enumerate(itertools.islice(feed.batches(rng), recipe.steps), start=1):
        members.step(batch, loss, step)
        remaining = recipe.steps - step
        if remaining % 4 == 0 or remaining % interval == 0:
            averaged.lerp_(members.flat, averaging)
        if remaining % interval == 0 and held_out is None:
            best = averaged
            report(step / recipe.steps)
        elif remaining % interval == 0 and held_out is not None:
            current = (
                loss.comparison_value(torch, members.scores(averaged, held_out), held_out.target)
                @ held_out.weight
            )
            better = current < best_loss
            better[-1] |= recipe.keep_last
            best_loss = torch.where(better, current, best_loss)
            for kept, part in zip(members.unpack(best), members.unpack(averaged), strict=True):
                kept[better] = part[better]
            stale = 0 if better.any() else stale + 1
            report(step / recipe.steps)
            if stale >= recipe.patience:
                break
    report(1.0)
    *layers, head, head_bias = (part.cpu().double().numpy() for part in members.unpack(best))
    layers[0], layers[1] = feed.fold(layers[0], layers[1])
    pack = Pack(recipe.encoding, recipe.activation, tuple(layers[::2]), tuple(layers[1::2]))
    if held_out is None:
        return TrainedPack(pack, head, head_bias, np.zeros((len(head), 0, n_outputs)))
    return TrainedPack(pack, head, head_bias, members.scores(best, held_out).cpu().double().numpy())


class _Members:
    """All parameters lie in one flat tensor, layer after layer.

    AdamW is then a handful of operations with a rate for each parameter and a decay for each
    member; torch's own costs more per step than these small layers, and a second to import.
    """

    def __init__(
        self, recipe: Recipe, n_inputs: int, n_outputs: int, rng: np.random.Generator, device: torch.device
    ) -> None:
        self.recipe, self.rng, n_members = recipe, rng, len(recipe.dropout)
        self.activation = getattr(torch.nn.functional, recipe.activation)
        self.shapes: list[tuple[int, int, int]] = []
        initial, rates, decays = [], [], []
        sizes = [n_inputs, *recipe.widths, n_outputs]
        for layer, (fan_in, fan_out) in enumerate(itertools.pairwise(sizes), start=1):
            hidden_layer = layer < len(sizes) - 1
            weight_rate = 8 / np.sqrt(max(fan_in, 16)) if recipe.tuned else 1.0
            for columns, spread, rate, decay in (
                (fan_in, fan_in**-0.5, weight_rate, 8.0),
                (1, 0.3, 1.0, 0.0),
            ):
                self.shapes.append((n_members, fan_out, columns))
                draw = rng.standard_normal(n_members * fan_out * columns) * spread
                initial.append(draw if hidden_layer else np.zeros_like(draw))
                rates.append(np.full(n_members * fan_out * columns, rate))
                decays.append(np.repeat(recipe.decay, fan_out * columns) * decay)

        def tensor(array: np.ndarray) -> torch.Tensor:
            return torch.as_tensor(array, dtype=torch.float32, device=device)

        self.flat, self.inverse_rate = tensor(np.hstack(initial)), tensor(1 / np.concatenate(rates))
        self.decay = tensor(np.concatenate(decays))
        self.floor = 1e-6 * self.inverse_rate
        self.momentum, self.square, self.gradient, self.scratch = torch.zeros(
            (4, *self.flat.shape), dtype=torch.float32, device=device
        )
        self.parameters = [part.detach().requires_grad_() for part in self._layers(self.flat)]
        # Drawing a mask costs as much as the layer, so masks are windows into one long draw.
        dropout = np.array(recipe.dropout)[:, None]
        draw = rng.random((n_members, max(recipe.widths) * recipe.batch + MASK_SHIFTS), np.float32)
        self.masks = tensor((draw >= dropout) / (1 - dropout)) if dropout.any() else None

    def unpack(self, flat: torch.Tensor) -> list[torch.Tensor]:
        parts = flat.split([math.prod(shape) for shape in self.shapes])
        return [part.view(shape) for part, shape in zip(parts, self.shapes, strict=True)]

    def _layers(self, flat: torch.Tensor) -> list[torch.Tensor]:
        weight, bias, *rest = self.unpack(flat)
        return [weight.flatten(0, 1), bias.flatten(0, 1), *rest]

    def scores(self, flat: torch.Tensor, batch: Batch) -> torch.Tensor:
        parameters, parts = self._layers(flat), zip(*(tensor.split(512) for tensor in batch), strict=True)
        return torch.cat([self._forward(parameters, Batch(*part), self.activation) for part in parts], dim=1)

    def step(self, batch: Batch, loss: Loss, step: int) -> None:
        scores = self._forward(self.parameters, batch, self._activate_and_drop)
        descent = loss.descent(torch, scores.detach(), batch.target) * batch.weight[:, None]
        directions = torch.autograd.grad((scores * descent).sum(), self.parameters)
        torch.cat([direction.reshape(-1) for direction in directions], out=self.gradient)

        recipe, rate, beta2 = self.recipe, self.recipe.rate, 0.999
        if recipe.tuned:
            done, beta2 = step / (recipe.steps + 1), 0.95
            rate *= min(done / WARM_UP, (1 - done) / (1 - WARM_UP))
        if step % 4 == 0:
            self.flat.addcmul_(self.flat, self.decay, value=-4 * rate)
        if step % 64 == 0:  # keeps the moments of idle units from becoming slow subnormal numbers
            self.momentum.add_(1e-20)
            self.square.add_(1e-30)
        self.momentum.lerp_(self.gradient, 0.1)
        self.square.mul_(beta2).addcmul_(self.gradient, self.gradient, value=1 - beta2)
        torch.addcmul(
            self.floor, torch.sqrt(self.square, out=self.scratch), self.inverse_rate, out=self.scratch
        )
        self.flat.addcdiv_(
            self.momentum, self.scratch, value=rate * (1 - beta2**step) ** 0.5 / (1 - 0.9**step)
        )

    def _forward(
        self, parameters: list[torch.Tensor], batch: Batch, activate: Callable[..., torch.Tensor]
    ) -> torch.Tensor:
        """Shape (members, rows, outputs)."""
        *layers, head, head_bias = parameters
        units = hidden(torch, batch.features.T, layers[::2], layers[1::2], activate, _affine)
        heads = torch.baddbmm(head_bias, head, units).mT
        if batch.ramps.shape[1]:
            heads = heads[:, :, :1] + monotone_sum(torch, heads[:, :, 1:], batch.ramps)
        return heads + batch.offset if batch.offset.shape[1] else heads

    def _activate_and_drop(self, state: torch.Tensor) -> torch.Tensor:
        state = self.activation(state)
        if self.masks is None:
            return state
        strides = self.masks.stride(0), state.shape[2], 1
        return state * self.masks.as_strided(state.shape, strides, int(self.rng.random() * MASK_SHIFTS))


def _affine(bias: torch.Tensor, weight: torch.Tensor, state: torch.Tensor) -> torch.Tensor:
    return (torch.addmm if weight.ndim == 2 else torch.baddbmm)(bias, weight, state)
