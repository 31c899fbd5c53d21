"""The network's forward pass. NumPy runs it for users, and torch differentiates it in training."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal

import numpy as np
from msgspec.structs import replace
from typing_extensions import assert_never

from nidt.data.schema import Schema
from nidt.model.arrays import Array, Fitted, namespace, require, require_array, require_indices
from nidt.model.basis import Basis
from nidt.networks import Activation

Encoding = Literal["plain", "ramps", "waves"]
ColumnsByField = Mapping[str, Iterable[int] | None]  # None where they are unknown

ACTIVATIONS: dict[str, Callable[[Any, Array], Array]] = {
    "relu": lambda xp, x: xp.maximum(x, 0.0),
    "elu": lambda xp, x: xp.where(x > 0, x, xp.exp(xp.minimum(x, 0.0)) - 1),
    "tanh": lambda xp, x: xp.tanh(x),
    "silu": lambda xp, x: x / (1 + xp.exp(xp.minimum(-x, 60.0))),
}


class Part(Fitted, frozen=True):
    """A part of the network. Proofs rest on the columns that it reads, so each field must declare them."""

    def columns_read(self) -> frozenset[int] | None:
        """The table columns whose values can move the output, or None if any field leaves that open.

        Whether a value is missing does not count as its value.
        """
        declared, columns = self._columns_by_field(), set[int]()
        for field in self.__struct_fields__:
            if (read := declared.get(field)) is None:
                return None
            columns.update(map(int, read))
        return frozenset(columns)

    def _columns_by_field(self) -> ColumnsByField:
        return {}


class Inputs(Part, frozen=True):
    """Turns the encoded table into what the first layer sees.

    Every encoding starts with the basis under a smooth clip at 3, and a learnt score for each
    level of a large category. "ramps" adds a ramp for each quantile band and each jump of a
    number, and "waves" adds waves along the numbers' quantiles, which are sums of their ramps.
    """

    basis: Basis
    scored: np.ndarray  # (s,) table columns
    level_scores: np.ndarray  # (s, most levels + 2); the last entry is for a missing value
    banded: np.ndarray  # (b,) terms of the basis
    band_start: np.ndarray  # (b, bands)
    band_slope: np.ndarray  # (b, bands); 0 pads a number with few values
    frequencies: np.ndarray  # (waves, b): turns for each band passed
    phases: np.ndarray  # (waves, 1)
    steps: Basis

    def _check(self) -> None:
        require_array("inputs.scored", self.scored, "i", None)
        require_array("inputs.level_scores", self.level_scores, "f", len(self.scored), None)
        require_array("inputs.banded", self.banded, "i", None)
        require_indices("inputs.banded", self.banded, len(self.basis))
        require_array("inputs.band_start", self.band_start, "f", len(self.banded), None)
        require_array("inputs.band_slope", self.band_slope, "f", *self.band_start.shape)
        require(len(self.banded) or not len(self.steps), "inputs.steps has no numbers to act on")
        require_array("inputs.phases", self.phases, "f", None, 1)
        require_array("inputs.frequencies", self.frequencies, "f", len(self.phases), len(self.banded))
        require(self.frequencies.any(axis=1).all(), "inputs.frequencies has a wave that never moves")

    def _columns_by_field(self) -> ColumnsByField:
        return {
            "basis": self.basis.columns_that_matter(),
            "scored": self.scored,
            "banded": self.basis.select(self.banded).columns_that_matter(),  # for ramps and for waves
            "steps": self.steps.columns_that_matter(),
            **dict.fromkeys(("level_scores", "band_start", "band_slope", "frequencies", "phases"), ()),
        }

    def sources(self, encoding: Encoding) -> np.ndarray:
        """The table column behind each feature; -1 for a wave across several."""
        numbers = first_columns(self.basis)[self.banded]
        match encoding:
            case "plain":
                extras = []
            case "ramps":
                extras = [numbers.repeat(self.band_start.shape[1]), first_columns(self.steps)]
            case "waves":
                extras = []
                if len(self.phases):
                    moves = self.frequencies != 0
                    extras.append(np.where(moves.sum(axis=1) == 1, numbers[moves.argmax(axis=1)], -1))
            case _:
                assert_never(encoding)
        return np.concatenate([first_columns(self.basis), self.scored, *extras])

    def width(self, encoding: Encoding) -> int:
        return len(self.sources(encoding))

    def encode(
        self, values: Array, encodings: Sequence[Encoding], dtype: Any = None
    ) -> dict[Encoding, Array]:
        """For each encoding, an array of shape (width, rows). Training asks for a lower precision."""
        xp = namespace(values)

        def cast(array: Array) -> Array:
            return xp.asarray(array) if dtype is None else xp.asarray(array, dtype=dtype, order="C")

        scaled = cast(xp.clip(xp.matrix_transpose(self.basis.expand(values)), -1e15, 1e15))
        plain = [scaled / xp.sqrt(1 + scaled * scaled / 9)]
        for column, scores in zip(self.scored.tolist(), self.level_scores, strict=True):
            code = xp.where(xp.isnan(values[:, column]), len(scores) - 1.0, values[:, column])
            plain.append(xp.take(cast(scores), xp.astype(code, xp.int64))[None, :])
        extras: dict[Encoding, list[Array]] = {"plain": [], "ramps": [], "waves": []}
        if len(self.banded) and set(encodings) != {"plain"}:
            numbers = xp.take(scaled, xp.asarray(self.banded), axis=0)[:, None, :]
            start, slope = cast(self.band_start[..., None]), cast(self.band_slope[..., None])
            ramps = xp.clip((numbers - start) * slope, 0.0, 1.0)
            if "ramps" in encodings:
                extras["ramps"].append(xp.reshape(ramps, (self.band_start.size, -1)))
                extras["ramps"].append(cast(xp.matrix_transpose(self.steps.expand(values))))
            if "waves" in encodings:
                turns = cast(self.frequencies) @ xp.sum(ramps, axis=1) + cast(self.phases)
                extras["waves"].append(_wave(xp, turns))
        return {encoding: xp.concat(plain + extras[encoding], axis=0) for encoding in encodings}


class Pack(Part, frozen=True):
    """Members of one shape, evaluated together with batched matrix products."""

    encoding: Encoding
    activation: Activation
    weights: tuple[np.ndarray, ...]  # each (members, out, in)
    biases: tuple[np.ndarray, ...]  # each (members, out, 1)

    def _columns_by_field(self) -> ColumnsByField:
        return dict.fromkeys(("encoding", "activation", "weights", "biases"), ())

    def check(self, width: int) -> int:
        """Check that the layers chain from `width` inputs; return the units of all last layers."""
        require(len(self.weights) == len(self.biases) > 1, "a network lacks layers")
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
        weights[0], biases[0] = (xp.reshape(first, (-1, first.shape[2])) for first in (weights[0], biases[0]))
        last = hidden(xp, features, weights, biases, lambda x: ACTIVATIONS[self.activation](xp, x))
        return xp.reshape(last, (self.biases[-1].size, -1))


class MonotonePart(Part, frozen=True):
    """The output's monotone part: ramps of the Monotone columns, times slopes that the others set."""

    ramps: Basis
    readout: np.ndarray  # (units, members * ramps)
    bias: np.ndarray
    mix: np.ndarray  # (members, ramps); its sign is each ramp's direction

    def _check(self) -> None:
        require_array("slopes.mix", self.mix, "f", None, len(self.ramps))
        require_array("slopes.readout", self.readout, "f", None, self.mix.size)
        require_array("slopes.bias", self.bias, "f", self.mix.size)

    def _columns_by_field(self) -> ColumnsByField:
        return {"ramps": self.ramps.columns_that_matter(), **dict.fromkeys(("readout", "bias", "mix"), ())}

    def forward(self, values: Array, units: Array) -> Array:
        xp = namespace(values)
        raw = xp.reshape(units @ xp.asarray(self.readout) + xp.asarray(self.bias), (-1, *self.mix.shape))
        ramps = self.ramps.expand(values)[:, None, :] * xp.asarray(self.mix)
        return xp.sum(monotone_sum(xp, raw, ramps), axis=1)


class Network(Part, frozen=True):
    """Gives the outputs and the embeddings, as one linear readout of the last layers, then any monotone part.

    Without `inputs`, the units are a user's own embeddings, which follow the table's columns.
    """

    inputs: Inputs | None
    packs: tuple[Pack, ...]
    readout: np.ndarray  # (units, outputs + embeddings)
    bias: np.ndarray
    slopes: MonotonePart | None = None

    def _check(self) -> None:
        require((self.inputs is None) == (not self.packs), "the network lacks inputs or layers")
        inputs = self.inputs
        units = sum(pack.check(inputs.width(pack.encoding)) for pack in self.packs) if inputs else None
        require_array("network.readout", self.readout, "f", units, None)
        require_array("network.bias", self.bias, "f", self.readout.shape[1])

    def _columns_by_field(self) -> ColumnsByField:
        return {
            "inputs": None if self.inputs is None else _read_by([self.inputs]),  # an embedder can read any
            "packs": _read_by(self.packs),
            "slopes": () if self.slopes is None else _read_by([self.slopes]),
            **dict.fromkeys(("readout", "bias"), ()),
        }

    def columns_read_freely(self) -> frozenset[int] | None:
        """`columns_read` without those that only the monotone part reads."""
        return None if self.columns_read() is None else replace(self, slopes=None).columns_read()

    def check_against(self, schema: Schema, n_outputs: int) -> None:
        require(len(self.bias) >= n_outputs, "the network lacks outputs")
        if self.slopes is not None:
            self.slopes.ramps.check_against(schema)
            require(len(self.slopes.readout) == len(self.readout), "the slopes do not fit the network")
        if self.inputs is not None:
            self.inputs.basis.check_against(schema)
            self.inputs.steps.check_against(schema)
            require_indices("inputs.scored", self.inputs.scored, len(schema.columns))
            for column in (schema.columns[j] for j in self.inputs.scored):
                fits = (
                    column.kind == "category" and len(column.levels) + 2 <= self.inputs.level_scores.shape[1]
                )
                require(fits, "inputs.level_scores does not fit its column")

    @property
    def width(self) -> int:
        return len(self.bias) if self.slopes is None else len(self.bias) + 1

    def to_scores(self, n_outputs: int) -> np.ndarray:
        """The matrix that turns what `forward` gives into the network's own scores."""
        matrix = np.eye(self.width, n_outputs)
        matrix[len(self.bias) :] = 1
        return matrix

    def forward(self, values: Array) -> Array:
        """Shape (rows, width)."""
        xp = namespace(values)
        if self.inputs is None:
            units = values[:, values.shape[1] - len(self.readout) :]
        else:
            units = last_units(self.inputs, self.packs, values)
        linear = units @ xp.asarray(self.readout) + xp.asarray(self.bias)
        return (
            linear if self.slopes is None else xp.concat([linear, self.slopes.forward(values, units)], axis=1)
        )


def first_columns(basis: Basis) -> np.ndarray:
    """The column behind each of a network's terms, which read one each."""
    return np.array([term.columns[0] for term in basis.terms], np.int64)


def _read_by(parts: Iterable[object]) -> set[int] | None:
    columns: set[int] = set()
    for part in parts:
        if not isinstance(part, Part) or (read := part.columns_read()) is None:
            return None
        columns |= read
    return columns


def monotone_sum(xp: Any, raw_slopes: Array, ramps: Array) -> Array:
    """The sum over the last axis of softplus(raw slope) * ramp, which cannot fall as a ramp rises."""
    softplus = xp.logaddexp(raw_slopes, xp.zeros_like(raw_slopes))
    return xp.sum(softplus * ramps, axis=-1, keepdims=True)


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
    affine: Callable[[Array, Array, Array], Array] = lambda bias, weight, state: weight @ state + bias,
) -> Array:
    """From features of shape (in, rows) to the last layers, shape (members, width, rows).

    Members share their input, so their first layers come stacked as one: (members * width, in).
    Training passes torch's fused operations as `activate` and `affine`.
    """
    members = weights[-1].shape[0]
    state = affine(biases[0], weights[0], features)
    state = activate(xp.reshape(state, (members, weights[0].shape[0] // members, -1)))
    for weight, bias in zip(weights[1:], biases[1:], strict=True):
        state = activate(affine(bias, weight, state))
    return state


def _wave(xp: Any, turns: Array) -> Array:
    """A triangle wave from -1 to 1: it trains as well as a sine, at a tenth of the cost in float64."""
    return 4 * xp.abs(turns - xp.round(turns)) - 1
