"""Translating between the user's units and the standardised ones in which leaves are fitted.

A design has the columns [1 | basis | network outputs, embeddings]. Coefficients always have its full width,
with zeros where a column is not used.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from nidt.losses import Loss, Scaling
from nidt.model.fitted import CHUNK_ROWS
from nidt.model.network import Network


class Features(Protocol):
    """What a formula is linear in, such as a `Basis`."""

    def __len__(self) -> int: ...

    def expand(self, values: np.ndarray) -> np.ndarray: ...


@dataclass(frozen=True)
class Units:
    loss: Loss
    scaling: Scaling
    basis: Features
    network: Network | None

    @property
    def n_formula(self) -> int:
        """How many of the design's columns a formula has."""
        return 1 + len(self.basis)

    def design(self, values: np.ndarray, neural: np.ndarray | None = None) -> np.ndarray:
        """`neural` holds the network's columns, for a caller that already has them."""

        def chunk(rows: slice) -> np.ndarray:
            blocks = [np.ones((len(values[rows]), 1)), self.basis.expand(values[rows])]
            if self.network is not None:
                shift, scale = self._neural_units
                columns = self.network.forward(values[rows]) if neural is None else neural[rows]
                blocks.append((columns - shift) / scale)
            return np.hstack(blocks)

        size = CHUNK_ROWS if self.network and neural is None else 4 * CHUNK_ROWS
        starts = range(0, max(len(values), 1), size)
        return np.ascontiguousarray(np.concatenate([chunk(slice(start, start + size)) for start in starts]))

    def neural(self, design: np.ndarray) -> np.ndarray:
        """The network's columns of a design, as the network gave them."""
        shift, scale = self._neural_units
        return design[:, self.n_formula :] * scale + shift

    def to_score(self, prediction: np.ndarray) -> np.ndarray:
        return (self.loss.apply_link(prediction) - self.scaling.center[0]) / self.scaling.scale

    def to_score_gap(self, gap: float) -> float:
        """Under a curved link this holds at the typical prediction, or at the steepest probability."""
        slope = self.loss.link_slope(self.loss.inverse_link(np, self.scaling.center))[0]
        return float(gap / (self.scaling.scale * max(slope, 1e-300)))

    def for_model(self, coefficients: np.ndarray) -> np.ndarray:
        """Leaves' coefficients that give the model's own scores, from the network's own columns."""
        result = coefficients * self.scaling.scale
        result[:, 0] += self.scaling.center
        if self.network is not None:
            shift, scale = self._neural_units
            result[:, self.n_formula :] /= scale[:, None]
            result[:, 0] -= shift @ result[:, self.n_formula :]
        return result

    @cached_property
    def _neural_units(self) -> tuple[np.ndarray, np.ndarray]:
        """The shift and scale that standardise the network's columns; embeddings already are."""
        assert self.network is not None
        center = self.scaling.center
        is_score = self.network.to_scores(len(center)).any(axis=1)
        shift = np.zeros(self.network.width)
        shift[: len(center)] = center
        return shift, np.where(is_score, self.scaling.scale, 1.0)
