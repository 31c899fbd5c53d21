"""What the two sides of a split are fitted to, when its gain is scored."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nidt.training.leaves.problem import LeafProblem


class NodeFit(NamedTuple):
    """A node's rows, and its formula's score in each."""

    design: np.ndarray
    target: np.ndarray
    score: np.ndarray


class Response(NamedTuple):
    descent: np.ndarray  # shape (rows, outputs)
    uses_network: bool  # whether a side may fit it on the network's columns, besides the formula's


Responses = Callable[[LeafProblem, NodeFit], list[Response]]


def formula_residuals(problem: LeafProblem, node: NodeFit) -> list[Response]:
    return [Response(problem.loss.descent(np, node.score, node.target), uses_network=False)]


def whole_target(problem: LeafProblem, node: NodeFit, *, uses_network: bool) -> list[Response]:
    """Under a penalty toward zero, each side is fitted from nothing, not from the node's formula."""
    curvature = problem.loss.curvature(node.score, node.target)[:, None]
    return [
        Response(problem.loss.descent(np, node.score, node.target) + node.score * curvature, uses_network)
    ]
