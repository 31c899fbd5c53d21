"""Ranking the columns cheaply, so that only the promising ones are searched."""

import numpy as np
from scipy.linalg import lapack

from nidt.training.tree import kernels
from nidt.training.tree.cuts import TIE, NodeRows


def screen(node: NodeRows, groups: np.ndarray, costs: np.ndarray, n_groups: int, n_kept: int) -> list[int]:
    """The positions of the columns along which the formula's whitened gradient drifts most."""
    if len(groups) <= n_kept:
        return list(range(len(groups)))
    lead = int(node.sizes[0])
    columns = node.block[:, :lead]
    sums = kernels.gradient_sums(node.block, node.count, node.sizes, groups, n_groups + 1)
    factor = lapack.dpotrf(columns.T @ columns + node.ridge * np.eye(lead))[0]
    count, total = sums[:, :-1, 0], sums[0, -1, 0]
    share = count / total
    drift = sums[:, :-1, 1:] - share[:, :, None] * sums[:, -1:, 1:]
    drift = (drift.reshape(-1, lead) @ lapack.dtrtri(factor)[0]).reshape(drift.shape)
    gains = np.einsum("jga,jga->jg", drift, drift) / np.maximum(share * (1 - share), 1e-12)
    allowed = np.minimum(count, total - count) >= node.space.min_leaf * (1 - TIE)
    # Missing values can join either side, which may be what makes a cut allowed.
    allowed |= (count[:, -1:] < total * (1 - TIE)) & (count > 0)
    best = np.where(allowed, gains - costs[:, None], -np.inf).max(axis=1).astype(np.float32)
    return sorted(np.argsort(-best, kind="stable")[:n_kept].tolist())
