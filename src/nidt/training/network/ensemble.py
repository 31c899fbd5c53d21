"""Training all packs, weighting their members and compressing their embeddings."""

import itertools
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from msgspec.structs import replace
from scipy.linalg import block_diag
from scipy.optimize import minimize

from nidt.data.sampling import subsample
from nidt.losses import Loss
from nidt.model.fitted import in_chunks
from nidt.model.network import MonotonePart, Network, first_columns, last_units
from nidt.model.summaries import ColumnSummary
from nidt.networks import MLP, Ensemble
from nidt.training.data import Data
from nidt.training.holdout import Holdout
from nidt.training.network.batches import Feed
from nidt.training.network.embeddings import with_embeddings
from nidt.training.network.inputs import fit_inputs
from nidt.training.network.pack import TrainedPack, train_pack
from nidt.training.network.recipes import recipes
from nidt.training.network.terms import monotone_ramps
from nidt.training.roles import Roles
from nidt.training.settings import Progress
from nidt.training.threads import in_threads

RAMP_SCALE = 0.2
CHECK_ROWS = 8192
EMBEDDING_ROWS = 1024
EVEN_PULL = 30.0  # in rows: how strongly the members' weights are drawn toward equal
MIN_WEIGHT = 0.02  # lighter members are dropped

_lock = threading.Lock()
_thread_counts: list[int] = []  # one for each running fit


def train_network(
    data: Data,
    holdout: Holdout,
    roles: Roles,
    summary: ColumnSummary,
    declared: Ensemble | MLP,
    loss: Loss,
    start: np.ndarray,
    seed: int,
    device: str,
    threads: int,
    progress: Progress,
) -> Network:
    rows, n_outputs = holdout.train, data.target.shape[1]
    plan = recipes(declared, len(rows), loss)
    rows = subsample(rows, plan[0].steps * plan[0].batch, seed)  # no more than the steps can visit
    ramps = monotone_ramps(data.schema, data.values[data.fit_rows], summary, roles.directions)
    ramp_scale = RAMP_SCALE * np.array([roles.directions[j] for j in first_columns(ramps).tolist()])
    inputs, unseen_scores = fit_inputs(data, rows, summary, roles, plain=isinstance(declared, MLP))
    checked = subsample(holdout.validation, CHECK_ROWS, seed)
    place, stop = _device(device), threading.Event()
    done = [0.0] * len(plan)

    def train(index: int) -> TrainedPack:
        def report(share: float) -> None:
            if stop.is_set():
                raise InterruptedError
            done[index] = share
            progress("Training the network", sum(done) / len(done))

        feed = Feed(data, rows, inputs, unseen_scores, ramps, ramp_scale, plan[index], place)
        with _plain_torch(place):
            held_out = feed.held_out(checked) if len(checked) else None
            return train_pack(feed, held_out, loss, start, np.random.default_rng([seed, index]), report)

    # Packs share out the threads. Splitting one product among them would make results depend on n_jobs.
    with _restoring_torch_threads():
        trained = in_threads(train, range(len(plan)), threads, on_failure=stop.set)

    scores = np.concatenate([each.held_out_scores for each in trained])
    weights = _member_weights(scores, data.target[checked], data.weight[checked], loss)
    packs, kept, ends = [], weights > 0, np.cumsum([len(each.head) for each in trained])[:-1]
    for each, members in zip(trained, np.split(kept, ends), strict=True):
        if members.any():
            layers = {
                name: tuple(array[members] for array in getattr(each.pack, name))
                for name in ("weights", "biases")
            }
            packs.append(replace(each.pack, **layers))
    heads = list(itertools.compress((head.T for each in trained for head in each.head), kept))
    biases, weights = np.concatenate([each.head_bias[:, :, 0] for each in trained])[kept], weights[kept]
    head = np.vstack([share * head[:, :n_outputs] for share, head in zip(weights, heads, strict=True)])
    slopes = None
    if len(ramps):
        readout = block_diag(*(head[:, n_outputs:] for head in heads))
        slopes = MonotonePart(ramps, readout, biases[:, n_outputs:].ravel(), np.outer(weights, ramp_scale))
    sample = data.values[subsample(rows, EMBEDDING_ROWS, seed)]
    units = in_chunks(lambda values: last_units(inputs, packs, values), sample)
    size = None if isinstance(declared, MLP) else declared.embedding_size
    readout, bias = with_embeddings(units, head, weights @ biases[:, :n_outputs], size)
    return Network(inputs, tuple(packs), readout, bias, slopes)


def _member_weights(scores: np.ndarray, target: np.ndarray, weight: np.ndarray, loss: Loss) -> np.ndarray:
    """Non-negative weights that sum to one and minimise the validation loss."""
    n_members = len(scores)
    even = np.full(n_members, 1 / n_members)
    if not len(target):
        return even
    share = weight / weight.sum()
    reference = (loss.comparison_value(np, scores, target) @ share).min() + 1e-300
    pull = EVEN_PULL / len(target)

    def objective(mix: np.ndarray) -> tuple[float, np.ndarray]:
        mixed = np.tensordot(mix, scores, 1)
        slope = -2 * np.tensordot(scores, loss.descent(np, mixed, target) * share[:, None], 2)
        return loss.value(
            np, mixed, target
        ) @ share / reference + pull * mix @ mix, slope / reference + 2 * pull * mix

    total = {"type": "eq", "fun": lambda mix: mix.sum() - 1, "jac": lambda mix: np.ones(n_members)}
    mix = minimize(
        objective, even, jac=True, method="SLSQP", bounds=[(0, 1)] * n_members, constraints=total
    ).x
    mix = np.where(mix >= MIN_WEIGHT, mix, 0.0)
    return mix / mix.sum() if mix.any() else even


def _device(name: str) -> torch.device:
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError) as error:
        raise ValueError(f"device={name!r} cannot be used here: {str(error).splitlines()[0]}") from None


@contextmanager
def _plain_torch(device: torch.device) -> Iterator[None]:
    """One thread, and none of the modes that the caller may have turned on for their own work."""
    torch.set_num_threads(1)
    with (
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast(device.type, enabled=False),
    ):
        yield


@contextmanager
def _restoring_torch_threads() -> Iterator[None]:
    """A fit that starts while another runs would read that one's count of 1, so it takes over its record."""
    with _lock:
        before = _thread_counts[0] if _thread_counts else torch.get_num_threads()
        _thread_counts.append(before)
    try:
        yield
    finally:
        with _lock:
            torch.set_num_threads(_thread_counts.pop())
