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
    whitened = (sums[:, :, 1:].reshape(-1, lead) @ lapack.dtrtri(factor)[0]).reshape(*sums.shape[:2], -1)
    gains = kernels.largest_drifts(sums[:, :, 0].copy(), whitened, float(node.space.min_leaf), TIE)
    best = (gains - costs).astype(np.float32)
    return sorted(np.argsort(-best, kind="stable")[:n_kept].tolist())
