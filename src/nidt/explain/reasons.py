"""How far each part of a classifier's score pushes a row toward its decision."""

import numpy as np

from nidt.explain.amounts import leaf_baselines
from nidt.losses import ClassLoss
from nidt.model.fitted import Model

OTHER_PARTS = ("path", "correction", "flip gap", "bound")


def pushes(
    model: Model,
    loss: ClassLoss,
    *,
    baseline: np.ndarray,
    contributions: np.ndarray,
    correction: np.ndarray,
    unguarded: np.ndarray,
    after_flips: np.ndarray,
    prediction: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's runner-up class, and its pushes: one for each column, then for each of OTHER_PARTS."""
    rows, decision = np.arange(len(prediction)), loss.decide(prediction)
    others = loss.probabilities(prediction).copy()
    others[rows, decision] = -1
    against = others.argmax(axis=1)
    # The second of two classes has the only output. With more, only differences between scores matter.
    outputs = np.eye(len(loss.classes))[:, -model.n_outputs :]
    toward = outputs[decision] - outputs[against]

    average_leaf = np.average(leaf_baselines(model), axis=0, weights=model.summary.weight)
    stages = np.stack([unguarded, after_flips, prediction], axis=1)
    guard = np.diff(loss.apply_link(stages.clip(1e-15, 1 - 1e-15)), axis=1)
    rest = np.stack([baseline - average_leaf, correction], axis=1)
    amounts = np.concatenate([contributions, rest, guard], axis=1)
    return against, (amounts @ toward[:, :, None])[:, :, 0]
