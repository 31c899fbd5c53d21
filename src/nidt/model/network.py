"""The network's forward pass. NumPy runs it for users, and torch differentiates it in training."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from nidt.model.arrays import Array, Fitted, namespace, require, require_array, require_indices
from nidt.model.basis import Basis
from nidt.networks import Activation

Encoding = Literal["plain", "ramps", "waves"]

ACTIVATIONS: dict[str, Callable[[Any, Array], Array]] = {
    "relu": lambda xp, x: xp.maximum(x, 0.0),
    "elu": lambda xp, x: xp.where(x > 0, x, xp.exp(xp.minimum(x, 0.0)) - 1),
    "tanh": lambda xp, x: xp.tanh(x),
    "silu": lambda xp, x: x / (1 + xp.exp(xp.minimum(-x, 60.0))),
}


class Inputs(Fitted, frozen=True):
    """Turns the encoded table into what the first layer sees.

    Every encoding starts with the basis under a smooth clip at 3, and a learnt score for each
    level of a large category. "ramps" adds one ramp per quantile band of each number, and "waves"
    adds waves of the number's quantile, which is the mean of its ramps.
    """

    basis: Basis
    scored: np.ndarray  # (s,) table columns
    level_scores: np.ndarray  # (s, most levels + 2); the last entry is for a missing value
    banded: np.ndarray  # (b,) pieces of the basis
    band_start: np.ndarray  # (b, bands)
    band_slope: np.ndarray  # (b, bands); 0 pads a number with few values
    frequencies: np.ndarray  # (b, waves)
    phases: np.ndarray  # (waves,)

    def __post_init__(self) -> None:
        require_array("inputs.scored", self.scored, "i", None)
        require_array("inputs.level_scores", self.level_scores, "f", len(self.scored), None)
        require_array("inputs.banded", self.banded, "i", None)
        require_indices("inputs.banded", self.banded, len(self.basis))
        require_array("inputs.band_start", self.band_start, "f", len(self.banded), None)
        require_array("inputs.band_slope", self.band_slope, "f", *self.band_start.shape)
        require_array("inputs.phases", self.phases, "f", None)
        require_array("inputs.frequencies", self.frequencies, "f", len(self.banded), len(self.phases))

    def sources(self, encoding: Encoding) -> np.ndarray:
        """The table column behind each feature."""
        each = {"plain": 0, "ramps": self.band_start.shape[1], "waves": len(self.phases)}[encoding]
        return np.concatenate([self.basis.column, self.scored, self.basis.column[self.banded].repeat(each)])

    def width(self, encoding: Encoding) -> int:
        return len(self.sources(encoding))

    def encode(self, values: Array, encodings: Sequence[Encoding]) -> dict[Encoding, Array]:
        """For each encoding, an array of shape (width, rows)."""
        xp = namespace(values)
        scaled = xp.matrix_transpose(self.basis.expand(values))
        plain = [scaled / xp.sqrt(1 + scaled * scaled / 9)]
        for column, scores in zip(self.scored.tolist(), self.level_scores, strict=True):
            code = xp.where(xp.isnan(values[:, column]), len(scores) - 1.0, values[:, column])
            plain.append(xp.take(xp.asarray(scores), xp.astype(code, xp.int64))[None, :])
        extras: dict[Encoding, list[Array]] = {"plain": [], "ramps": [], "waves": []}
        if len(self.banded) and set(encodings) != {"plain"}:
            numbers = xp.take(scaled, xp.asarray(self.banded), axis=0)[:, None, :]
            start, slope = xp.asarray(self.band_start[..., None]), xp.asarray(self.band_slope[..., None])
            ramps = xp.clip((numbers - start) * slope, 0.0, 1.0)
            extras["ramps"].append(xp.reshape(ramps, (self.band_start.size, -1)))
            if "waves" in encodings:
                angle = xp.sum(ramps, axis=1, keepdims=True) * xp.asarray(self.frequencies[..., None])
                waves = _wave(xp, angle + xp.asarray(self.phases[:, None]))
                extras["waves"].append(xp.reshape(waves, (self.frequencies.size, -1)))
        return {encoding: xp.concat(plain + extras[encoding], axis=0) for encoding in encodings}


class Pack(Fitted, frozen=True):
    """Members of one shape, evaluated together with batched matrix products."""

    encoding: Encoding
    activation: Activation
    weights: tuple[np.ndarray, ...]  # each (members, out, in)
    biases: tuple[np.ndarray, ...]  # each (members, out, 1)

    def check(self, width: int) -> int:
        """Check that the layers chain from `width` inputs; return the units of all last layers."""
        require(len(self.weights) == len(self.biases) > 0, "a network lacks layers")
        members = None
        for weight, bias in zip(self.weights, self.biases, strict=True):
            require_array("network weight", weight, "f", members, None, width)
            members, width = weight.shape[:2]
            require_array("network bias", bias, "f", members, width, 1)
        return self.weights[-1][:, :, :1].size

    def units(self, features: Array) -> Array:
        """The last hidden layers of all members, shape (members * width, rows)."""
        xp = namespace(features)
        weights, biases = ([xp.asarray(array) for array in group] for group in (self.weights, self.biases))
        last = hidden(xp, features, weights, biases, lambda x: ACTIVATIONS[self.activation](xp, x))
        return xp.reshape(last, (last.shape[0] * last.shape[1], -1))


class Network(Fitted, frozen=True):
    """Gives the outputs followed by the embeddings, as one linear readout of the last layers.

    Without `inputs`, the units are a user's own embeddings, which follow the table's columns.
    """

    inputs: Inputs | None
    packs: tuple[Pack, ...]
    readout: np.ndarray  # (units, outputs + embeddings)
    bias: np.ndarray

    def __post_init__(self) -> None:
        require((self.inputs is None) == (not self.packs), "the network lacks inputs or layers")
        inputs = self.inputs
        units = sum(pack.check(inputs.width(pack.encoding)) for pack in self.packs) if inputs else None
        require_array("network.readout", self.readout, "f", units, None)
        require_array("network.bias", self.bias, "f", self.readout.shape[1])

    def forward(self, values: Array) -> Array:
        """Shape (rows, outputs + embeddings)."""
        xp = namespace(values)
        if self.inputs is None:
            units = values[:, values.shape[1] - len(self.readout) :]
        else:
            units = last_units(self.inputs, self.packs, values)
        return units @ xp.asarray(self.readout) + xp.asarray(self.bias)


def last_units(inputs: Inputs, packs: Sequence[Pack], values: Array) -> Array:
    """Shape (rows, units of all members)."""
    xp = namespace(values)
    features = inputs.encode(values, [pack.encoding for pack in packs])
    return xp.matrix_transpose(xp.concat([pack.units(features[pack.encoding]) for pack in packs], axis=0))


def hidden(
    xp: Any,
    features: Array,
    weights: Sequence[Array],
    biases: Sequence[Array],
    activate: Callable[[Array], Array],
) -> Array:
    """From features of shape (in, rows) to the last layers, shape (members, width, rows)."""
    members, width, _ = weights[0].shape
    # Members share their input, so their first layers are one plain matrix product.
    first = xp.reshape(weights[0], (members * width, -1)) @ features
    state = activate(xp.reshape(first, (members, width, -1)) + biases[0])
    for weight, bias in zip(weights[1:], biases[1:], strict=True):
        state = activate(weight @ state + bias)
    return state


def _wave(xp: Any, turns: Array) -> Array:
    """A triangle wave from -1 to 1: it trains as well as a sine, at a tenth of the cost in float64."""
    return 4 * xp.abs(turns - xp.round(turns)) - 1
