"""How far the numbers of a page or of a tree's formulas would move with another sample of rows."""

import numpy as np
from scipy.sparse import coo_array

from nidt.data.sampling import subsample
from nidt.losses import ClassLoss, Huber, Tweedie
from nidt.model.fitted import Model
from nidt.model.linear import LinearForm
from nidt.training.data import Data

MOST_CELLS = 5_000_000  # of the gradients; more rows are sampled
FEWEST_ROWS = 20_000
MOST_FOR_PAGE, MOST_FOR_TREE = 2_000_000, 250_000  # entries


def covariance_of(model: Model, data: Data) -> np.ndarray | None:
    """A sandwich estimate for each output, or None if it is too large or the rows do not show their noise.

    It is in units of the model's scale. The rows of `data` are independent, but for those of one group.
    """
    form, loss, n_rows = LinearForm(model), model.loss, data.fit_rows.stop
    is_count = isinstance(loss, Tweedie) and loss.power == 1
    most = MOST_FOR_TREE if model.page is None else MOST_FOR_PAGE
    if model.n_outputs * form.n_parameters**2 > most or not (data.shows_noise or is_count):
        return None
    rows = subsample(n_rows, max(MOST_CELLS // form.n_parameters, FEWEST_ROWS) // min(model.n_outputs, 4))
    values, weight = data.values[rows, : len(model.schema.columns)], data.loss_weight[rows]
    values, weight = model.as_read(values), weight / weight.mean()
    scaling = loss.scaling(data.target[data.fit_rows], data.loss_weight[data.fit_rows])
    gradient = form.gradient(values)
    score = model.plus_offset(gradient[:, : len(form.amounts)] @ form.amounts, values)
    score = (score - scaling.center) / scaling.scale
    target = loss.working_target(data.target[rows], scaling)
    descent, curvature = loss.descent(np, score, target), loss.curvature(score, target)[:, None]
    if loss.link in ("logit", "softmax"):  # each class against the rest
        curvature = loss.link_slope(loss.inverse_link(np, score))
    elif isinstance(loss, Huber):  # its own curvature is a bound, which beyond the bend is not the truth
        curvature = (curvature == 1).astype(float)
    groups, sampled = None, len(rows) / n_rows
    if data.split_groups is not None:  # more rows of the same groups need not bring more evidence
        distinct, groups = np.unique(data.split_groups[rows], return_inverse=True)
        sampled = len(distinct) / len(np.unique(data.split_groups))

    matrices = []
    for pull, bend in zip(descent.T, np.broadcast_to(curvature, descent.shape).T, strict=True):
        inverse, rank = _pseudo_inverse(_gram(gradient, weight * bend))
        if rank >= len(rows):
            return None
        if groups is not None:
            sums = coo_array((weight * pull, (groups, np.arange(len(rows))))) @ gradient
            matrix = inverse @ (sums.T @ sums) @ inverse
        elif isinstance(loss, Tweedie):  # a level without events has no residuals to show its variance
            matrix = inverse * np.mean(weight * pull**2 / bend)
        else:
            variance = bend if isinstance(loss, ClassLoss) and not loss.is_quadratic else pull**2
            matrix = inverse @ _gram(gradient, weight**2 * variance) @ inverse
        matrices.append(matrix * len(rows) / (len(rows) - rank))
    covariance = np.array(matrices) * (scaling.scale / model.scale) ** 2 * sampled
    return covariance if np.isfinite(covariance).all() else None


def _gram(design: np.ndarray, weight: np.ndarray) -> np.ndarray:
    weighted = design * np.sqrt(weight)[:, None]
    return weighted.T @ weighted


def _pseudo_inverse(gram: np.ndarray) -> tuple[np.ndarray, int]:
    """With the rank. Amounts can move against each other with no effect, so the matrix is singular."""
    size = np.sqrt(np.diag(gram))
    size[size == 0] = 1
    strengths, directions = np.linalg.eigh(gram / np.outer(size, size))
    kept = strengths > 1e-9 * max(strengths[-1], 1.0)
    root = directions[:, kept] / np.sqrt(strengths[kept]) / size[:, None]
    return root @ root.T, int(kept.sum())
