"""Getting the network that informs a tree: by training one, reusing one or wrapping the user's."""

import dataclasses
import warnings
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace
from scipy.linalg import eigh
from sklearn.linear_model import RidgeCV
from sklearn.utils.validation import check_memory

from nidt.data.schema import Schema
from nidt.losses import Loss, Scaling, has_exposure
from nidt.model.network import Network, first_columns
from nidt.model.summaries import ColumnSummary
from nidt.networks import Embedder
from nidt.training.data import Data, Progress, Settings
from nidt.training.holdout import Holdout
from nidt.training.roles import Roles


@dataclass(frozen=True, eq=False, repr=False)
class TrainedNetwork:
    """A fitted model's `network_`. Pass it as `network=` to fit another tree without training."""

    network: Network
    schema: Schema
    embedder: object
    loss: Loss
    seed: int  # with the next, repeats the validation split
    validation_fraction: float | None
    rows_checksum: str

    def __sklearn_clone__(self) -> "TrainedNetwork":
        return self

    def __repr__(self) -> str:
        return f"TrainedNetwork(embedding_size={len(self.network.bias) - self.loss.n_outputs})"


def informing_network(
    data: Data,
    holdout: Holdout,
    settings: Settings,
    roles: Roles,
    summary: ColumnSummary,
    scaling: Scaling,
    progress: Progress,
) -> Network | None:
    """The network trains on the standardised target, and gives its outputs in the user's units."""
    declared = settings.network
    if declared is None:
        return None
    if data.embedder is not None and (roles.flipped or roles.directions):
        raise ValueError(
            "FlipGap and Monotone need to control what the network sees, so they cannot use an Embedder."
        )
    if isinstance(declared, TrainedNetwork):
        if _scores_of(declared.loss) != _scores_of(settings.loss):
            raise ValueError(
                "The reused network was trained for other classes, or under another link, than this model."
            )
        _require_same_roles(declared.network, roles, summary)
        return declared.network
    center, scale = scaling.center, scaling.scale
    target = settings.loss.working_target(data.target, scaling)
    standard = dataclasses.replace(
        data, target=target, weight=data.loss_weight, class_factor=None, row_numbers=None
    )
    if isinstance(declared, Embedder):
        network = _linear_head(standard, holdout, settings.loss, scaling.start, declared.embedding_size)
    else:
        from nidt.training.network.ensemble import train_network  # torch is slow to import

        train = check_memory(settings.memory).cache(train_network, ignore=["threads", "progress"])
        how = settings.loss, scaling.start, settings.seed, settings.device, settings.threads, progress
        network = train(
            standard, holdout, dataclasses.replace(roles, splits=[], flipped=[]), summary, declared, *how
        )
    readout, bias, outputs = network.readout.copy(), network.bias.copy(), slice(len(center))
    readout[:, outputs] *= scale
    bias[outputs] = bias[outputs] * scale + center
    slopes = network.slopes and replace(network.slopes, mix=network.slopes.mix * scale)
    return replace(network, readout=readout, bias=bias, slopes=slopes)


def _scores_of(loss: Loss) -> tuple[object, ...]:
    return loss.link, has_exposure(loss), getattr(loss, "classes", None)


def _require_same_roles(network: Network, roles: Roles, summary: ColumnSummary) -> None:
    if network.inputs is None:
        return
    directions = {}
    if network.slopes is not None:
        directions = dict(
            zip(first_columns(network.slopes.ramps), np.sign(network.slopes.mix.sum(axis=0)), strict=True)
        )
    wanted = {j: sign for j, sign in roles.directions.items() if summary.low[j] < summary.high[j]}
    reads = network.columns_read_freely()
    if directions != wanted or reads is None or not reads <= set(roles.terms) - set(roles.directions):
        raise ValueError(
            "The reused network was trained under other Monotone or FlipGap constraints than these."
        )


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


def _linear_head(
    standard: Data, holdout: Holdout, loss: Loss, start: np.ndarray, embedding_size: int
) -> Network:
    """Ridge regression on a user's embeddings, reweighted a few times if the loss is not quadratic."""
    units = standard.values[holdout.train, len(standard.schema.columns) :]
    target, weight = standard.target[holdout.train], standard.weight[holdout.train]
    ridge, score = RidgeCV((units.var(axis=0).mean() or 1.0) * np.logspace(-4, 4, 9)), start + 0 * target
    for _ in range(1 if loss.is_quadratic else 6):
        curvature = loss.curvature(score, target)
        if not loss.is_quadratic:  # bounds the step of a row that is confidently wrong
            curvature = np.maximum(curvature, np.abs(loss.descent(np, score, target)).max(axis=1) / 5)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", RuntimeWarning)  # leave-one-out divides by zero on a single row
            ridge.fit(units, score + loss.descent(np, score, target) / curvature[:, None], weight * curvature)
        score = ridge.predict(units).reshape(score.shape)
    head = ridge.coef_.reshape(-1, units.shape[1]).T
    return Network(None, (), *with_embeddings(units, head, np.atleast_1d(ridge.intercept_), embedding_size))
