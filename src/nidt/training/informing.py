"""Getting the network that informs a tree: by training one, reusing one or wrapping the user's."""

import warnings
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace
from scipy.linalg import eigh
from sklearn.linear_model import RidgeCV
from sklearn.utils.validation import check_memory

from nidt.model.network import Network
from nidt.networks import Embedder
from nidt.schema import Schema
from nidt.training.data import Data, Progress, Settings
from nidt.training.holdout import Holdout


@dataclass(frozen=True, eq=False, repr=False)
class TrainedNetwork:
    """A fitted model's `network_`. Pass it as `network=` to fit another tree without training."""

    network: Network
    schema: Schema
    embedder: object
    n_outputs: int
    seed: int  # with the next, repeats the validation split
    validation_fraction: float | None
    data_digest: str

    def __sklearn_clone__(self) -> "TrainedNetwork":
        return self

    def __repr__(self) -> str:
        return f"TrainedNetwork(embedding_size={len(self.network.bias) - self.n_outputs})"


def informing_network(
    standard: Data, holdout: Holdout, settings: Settings, center: np.ndarray, scale: float, progress: Progress
) -> Network | None:
    """`standard` has the standardised target; the network's outputs are in the user's units."""
    declared = settings.network
    if declared is None:
        return None
    if isinstance(declared, TrainedNetwork):
        return declared.network
    if isinstance(declared, Embedder):
        network = _linear_head(standard, holdout, declared.embedding_size)
    else:
        from nidt.training.network.ensemble import train_network  # torch is slow to import

        train = check_memory(settings.memory).cache(train_network, ignore=["threads", "progress"])
        network = train(
            standard,
            holdout,
            declared,
            settings.loss,
            settings.seed,
            settings.device,
            settings.threads,
            progress,
        )
    readout, bias, outputs = network.readout.copy(), network.bias.copy(), slice(len(center))
    readout[:, outputs] *= scale
    bias[outputs] = bias[outputs] * scale + center
    return replace(network, readout=readout, bias=bias)


def with_embeddings(
    units: np.ndarray, head: np.ndarray, bias: np.ndarray, size: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Extend a head on `units` by their leading principal components, or by themselves if `size` is None."""
    mean = units.mean(axis=0)
    centered = units - mean
    if size is None:
        projection = np.diag(1 / np.where(centered.std(axis=0) > 1e-9, centered.std(axis=0), np.inf))
    elif size == 0:
        projection = np.zeros((len(mean), 0))
    else:
        last = len(mean) - 1
        variance, axes = eigh(
            centered.T @ centered / len(units), subset_by_index=(max(last - size + 1, 0), last)
        )
        kept = np.flatnonzero(variance > max(1e-10 * variance[-1], 1e-300))[::-1]
        projection = axes[:, kept] / np.sqrt(variance[kept])
    return np.hstack([head, projection]), np.concatenate([bias, -mean @ projection])


def _linear_head(standard: Data, holdout: Holdout, embedding_size: int) -> Network:
    units = standard.values[holdout.train, len(standard.schema.columns) :]
    alphas = (units.var(axis=0).mean() or 1.0) * np.logspace(-4, 4, 9)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # leave-one-out divides by zero on a single row
        ridge = RidgeCV(alphas).fit(units, standard.target[holdout.train], standard.weight[holdout.train])
    head = ridge.coef_.reshape(-1, units.shape[1]).T
    return Network(None, (), *with_embeddings(units, head, np.atleast_1d(ridge.intercept_), embedding_size))
