"""The averages over the training rows from which Shapley values are measured."""

import numpy as np

from nidt.model.arrays import Fitted, require, require_array


class NodeBackground(Fitted, frozen=True):
    """The training rows, grouped by which of the columns on the way to a node would lead them elsewhere."""

    node: int
    fails: np.ndarray  # (groups, columns on the way, in the table's order)
    share: np.ndarray  # (groups,)
    amounts: np.ndarray  # (groups, columns of the node's curves or terms, outputs): the mean of each

    def _check(self) -> None:
        require_array("background.fails", self.fails, "b", None, None)
        require_array("background.share", self.share, "f", len(self.fails))
        require_array("background.amounts", self.amounts, "f", len(self.fails), None, None)
        require(
            (self.share >= 0).all() and abs(self.share.sum() - 1) < 1e-6, "a node's background lacks rows"
        )


class Background(Fitted, frozen=True):
    nodes: tuple[NodeBackground, ...]  # none if the tree is too large for exact values
    baseline: np.ndarray  # (outputs,): the mean score
    centers: np.ndarray  # (columns, outputs): taken off approximate amounts, so that they average zero

    def check(self, n_columns: int, n_outputs: int) -> None:
        require_array("background.baseline", self.baseline, "f", n_outputs)
        require_array("background.centers", self.centers, "f", n_columns, n_outputs)
