"""Getting the network that informs a tree: by training one, reusing one or wrapping the user's."""

import dataclasses
import warnings
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace
from sklearn.linear_model import RidgeCV
from sklearn.utils.validation import check_memory

from nidt.data.schema import Schema
from nidt.losses import Loss, has_exposure
from nidt.model.network import Network, first_columns
from nidt.model.summaries import ColumnSummary
from nidt.networks import Embedder
from nidt.training.context import FitContext
from nidt.training.data import Data
from nidt.training.holdout import Holdout
from nidt.training.network.embeddings import with_embeddings
from nidt.training.roles import Roles
from nidt.training.settings import Progress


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


def informing_network(context: FitContext, progress: Progress) -> Network | None:
    """The network trains on the standardised target, and gives its outputs in the user's units."""
    data, holdout, settings, roles = context.data, context.holdout, context.settings, context.roles
    summary, scaling = context.columns, context.scaling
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
    if (j := data.schema.offset) is not None:
        values = data.values.copy(order="F")
        values[:, j] /= scale
        standard = dataclasses.replace(standard, values=values)
    if isinstance(declared, Embedder):
        network = _linear_head(standard, holdout, settings.loss, scaling.start, declared.embedding_size)
    else:
        from nidt.training.network.ensemble import train_network  # torch is slow to import

        train = check_memory(settings.memory).cache(train_network, ignore=["threads", "progress"])
        network = train(
            data=standard,
            holdout=holdout,
            roles=dataclasses.replace(
                roles, splits=[], flipped=[]
            ),  # the cache's key holds only what matters
            summary=summary,
            declared=declared,
            loss=settings.loss,
            start=scaling.start,
            seed=settings.seed,
            device=settings.device,
            threads=settings.threads,
            progress=progress,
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
    if directions != wanted or reads is None or not reads <= set(roles.features) - set(roles.directions):
        raise ValueError(
            "The reused network was trained under other Monotone or FlipGap constraints than these."
        )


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
