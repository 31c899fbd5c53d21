"""Feeding a pack: encoded, centred and shuffled rows as tensors."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
import torch

from nidt.data.sampling import subsample
from nidt.model.basis import Basis
from nidt.model.fitted import CHUNK_ROWS
from nidt.model.network import Inputs
from nidt.training.data import Data
from nidt.training.network.recipes import Recipe
from nidt.training.network.terms import are_numbers

BLOCK_CELLS = 2**25  # encoded features held at once
STATISTICS_ROWS = 4096
RELEVANCE_STEPS = 200
RELEVANCE_FLOOR = 6.0  # shared among the columns, since one can matter through interactions alone


class Batch(NamedTuple):
    features: torch.Tensor  # (rows, width)
    target: torch.Tensor
    weight: torch.Tensor
    ramps: torch.Tensor  # of the Monotone columns, signed
    offset: torch.Tensor  # (rows, 1), or (rows, 0) without one


@dataclass(frozen=True)
class Feed:
    data: Data
    rows: np.ndarray
    inputs: Inputs
    unseen_scores: np.ndarray
    ramps: Basis
    ramp_scale: np.ndarray
    recipe: Recipe
    device: torch.device

    def batches(self, rng: np.random.Generator) -> Iterator[Batch]:
        size, n_rows = self.recipe.batch, len(self.rows)
        n_blocks = -(-n_rows // max(BLOCK_CELLS // self.inputs.width(self.recipe.encoding), 8 * size))
        whole = self._training_rows(np.arange(n_rows)) if n_blocks == 1 else None
        while True:
            for positions in np.array_split(rng.permutation(n_rows), n_blocks):
                block = whole or self._training_rows(np.sort(positions))
                order = torch.from_numpy(rng.permutation(len(positions))).to(self.device)
                # Rows are gathered a few batches at a time: fewer calls, and still within the cache.
                for group in order[: len(order) // size * size].split(4 * size):
                    gathered = (tensor.index_select(0, group).split(size) for tensor in block)
                    yield from itertools.starmap(Batch, zip(*gathered, strict=True))

    def held_out(self, rows: np.ndarray) -> Batch:
        return self._batch(self._features(rows), rows)

    def fold(self, weight: np.ndarray, bias: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A first layer that acts on the raw features as the trained one does on the adjusted ones."""
        mean, scale, mixing = self._adjustment
        weight = weight.copy()
        weight[:, :, : len(mixing)] = weight[:, :, : len(mixing)] @ mixing.T
        weight *= scale
        return weight, bias - weight @ mean[:, None]

    def _features(self, rows: np.ndarray) -> np.ndarray:
        encoding, values = self.recipe.encoding, self.data.values[rows]
        features = np.empty((len(rows), self.inputs.width(encoding)), np.float32)
        for start in range(0, len(rows), CHUNK_ROWS):
            chunk = slice(start, start + CHUNK_ROWS)
            features[chunk] = self.inputs.encode(values[chunk], [encoding], np.float32)[encoding].T
        return features

    def _training_rows(self, positions: np.ndarray) -> Batch:
        return self._batch(self._training_features(positions), self.rows[positions])

    def _training_features(self, positions: np.ndarray) -> np.ndarray:
        features, first = self._features(self.rows[positions]), len(self.inputs.basis)
        features[:, first : first + len(self.unseen_scores)] = self.unseen_scores[:, positions].T
        return features

    def _batch(self, features: np.ndarray, rows: np.ndarray) -> Batch:
        mean, scale, mixing = (array.astype(np.float32) for array in self._adjustment)
        features -= mean
        features *= scale
        features[:, : len(mixing)] = features[:, : len(mixing)] @ mixing
        ramps = self.ramps.expand(self.data.values[rows]) * self.ramp_scale
        offsets = np.flatnonzero([column.offset for column in self.data.schema.columns])
        arrays = (
            features,
            self.data.target[rows],
            self.data.weight[rows] / self.data.weight[rows].mean(),
            ramps,
            self.data.values[np.ix_(rows, offsets)],
        )
        return Batch(*(torch.as_tensor(array, dtype=torch.float32, device=self.device) for array in arrays))

    @cached_property
    def _adjustment(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Training sees `(features - mean) * scale`, with the numbers then multiplied by `mixing`."""
        positions = subsample(len(self.rows), STATISTICS_ROWS)
        sample = self._training_features(positions)
        mean = sample.mean(axis=0)
        sample -= mean
        n_numbers = int(are_numbers(self.inputs.basis).sum())
        scale, mixing = np.ones(sample.shape[1]), np.zeros((0, 0))
        scale[:n_numbers] = 1 / np.maximum(sample[:, :n_numbers].std(axis=0), 0.3)
        if self.recipe.focus:
            rows, source = self.rows[positions], self.inputs.sources(self.recipe.encoding)
            single = slice(np.count_nonzero(source >= 0))
            scale[single] *= _relevance(
                sample[:, single], self.data.target[rows], self.data.weight[rows], source[single]
            )
        if self.recipe.whiten and 0 < n_numbers <= 1024:
            numbers = sample[:, :n_numbers] * scale[:n_numbers]
            variance, axes = np.linalg.eigh(numbers.T @ numbers / len(numbers))
            mixing = axes / np.sqrt(np.maximum(variance, 0) + self.recipe.whiten) @ axes.T
        return mean.astype(float), scale, mixing


def _relevance(
    features: np.ndarray, target: np.ndarray, weight: np.ndarray, source: np.ndarray
) -> np.ndarray:
    """A factor for each centred feature, from what its table column gains in stagewise regression."""
    root = np.sqrt(weight / weight.sum(), dtype=np.float32)[:, None]
    features = features * root
    features /= np.linalg.norm(features, axis=0) + 1e-9
    products = features.T @ ((target - np.average(target, axis=0, weights=weight)) * root).astype(np.float32)
    gains = np.zeros(source.max() + 1)
    correlations = cache(lambda feature: features.T @ features[:, feature])
    for _ in range(RELEVANCE_STEPS):
        explained = np.einsum("fk,fk->f", products, products)
        best = int(explained.argmax())
        gains[source[best]] += explained[best]
        products -= 0.15 * np.outer(correlations(best), products[best])
    floor = np.clip(RELEVANCE_FLOOR / len(gains), 0.1, 0.6)
    factor = ((gains / (gains.max() or 1.0)) ** 0.35 + floor)[source]
    return factor / np.sqrt(np.mean(factor**2))
