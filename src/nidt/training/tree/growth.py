"""Growing a tree best-first: the leaf whose split gains most is split next."""

import heapq
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from nidt.training.leaves.newton import converge
from nidt.training.leaves.problem import LeafProblem, Request
from nidt.training.nodes import Node
from nidt.training.tree import kernels
from nidt.training.tree.cuts import Cut, NodeRows, SearchSpace
from nidt.training.tree.responses import NodeFit, Responses
from nidt.training.tree.search import Search

GROWING_STRENGTH = 3.0  # of the shrinkage; validation rows choose the final values afterwards
EXTRA_TERMS = 2  # that a node's children may want beyond its own
NEGLIGIBLE_GAIN = 1e-12


@dataclass(frozen=True)
class SizeLimits:
    max_leaves: float
    max_depth: float
    min_split: float


class _Candidate(NamedTuple):
    """A leaf that could be split. The one with the largest gain sorts first, and then the oldest."""

    loss_change: float
    at: int  # among the nodes
    rows: NodeRows
    cut: Cut
    formula: np.ndarray


@dataclass(frozen=True)
class Grower:
    problem: LeafProblem
    space: SearchSpace
    limits: SizeLimits
    search: Search
    responses: Responses

    def grow(self, rows: np.ndarray, held_out: np.ndarray) -> list[Node]:
        nodes: list[Node] = []
        frontier: list[_Candidate] = []

        def add(parent: int | None, rows: np.ndarray, held_out: np.ndarray, prior: np.ndarray) -> None:
            design, depth = (
                self.problem.design.take(rows, 0),
                0 if parent is None else nodes[parent].depth + 1,
            )
            if self.problem.loss.is_quadratic and depth == self.limits.max_depth:
                # Such a node is never split, so its formula is fitted later. Half of all nodes can be such.
                nodes.append(Node(parent, depth, rows, held_out, self.problem.quadratic(rows, prior, design)))
                return
            quadratic, formula = converge(self.problem, rows, Request(prior, GROWING_STRENGTH), prior, design)
            nodes.append(node := Node(parent, depth, rows, held_out, quadratic))
            room = min(self.limits.max_depth - depth, self.limits.max_leaves - (len(nodes) // 2 + 1)) - 1
            if room >= 0 and self._is_large_enough(node):
                node_rows = self._node_rows(node, design, prior, formula)
                cut = self.search.best_cut(node_rows, room)
                if cut and cut.gain > NEGLIGIBLE_GAIN * nodes[0].quadratic.total:
                    gain = float(np.float32(cut.gain))  # so that rounding cannot pick the next leaf
                    heapq.heappush(frontier, _Candidate(-gain, len(nodes) - 1, node_rows, cut, formula))

        add(None, rows, held_out, self.problem.formula_prior)
        while frontier and len(nodes) // 2 + 1 < self.limits.max_leaves:
            _, at, node_rows, cut, formula = heapq.heappop(frontier)
            split = self.search.split(node_rows, cut)
            nodes[at] = node = replace(nodes[at], split=split)
            cells = self.space.values[:, split.column]
            left, held_left = (split.goes_left(cells.take(each)) for each in (node.rows, node.held_out))
            add(at, node.rows.compress(left), node.held_out.compress(held_left), formula)
            add(at, node.rows.compress(~left), node.held_out.compress(~held_left), formula)
        return nodes

    def _is_large_enough(self, node: Node) -> bool:
        enough = max(self.limits.min_split, 2 * self.space.min_leaf) * (1 - 1e-9)
        return len(node.rows) > 1 and node.quadratic.count >= enough and len(self.space.columns) > 0

    def _node_rows(self, node: Node, design: np.ndarray, prior: np.ndarray, formula: np.ndarray) -> NodeRows:
        problem, quadratic = self.problem, node.quadratic
        fit = NodeFit(design, problem.target.take(node.rows, 0), design @ formula)
        weight, responses = problem.weight[node.rows], self.responses(problem, fit)
        columns = problem.shortlist(quadratic, prior, GROWING_STRENGTH, EXTRA_TERMS)
        n_formula = len(columns)
        if any(response.uses_network for response in responses):
            neural = problem.first_neural + np.flatnonzero(quadratic.varies[problem.first_neural :])
            columns = np.concatenate([columns, neural])
        block = kernels.weighted_block(
            design,
            columns,
            np.where(columns == 0, 0.0, quadratic.mean[columns]),
            weight * problem.loss.curvature(fit.score, fit.target),
            np.hstack([response.descent for response in responses]) * weight[:, None],
        )
        sizes = [len(columns) if response.uses_network else n_formula for response in responses]
        return NodeRows(
            self.space,
            node.rows,
            problem.count[node.rows],
            block,
            np.repeat(sizes, fit.target.shape[1]),
            problem.ridge(quadratic, GROWING_STRENGTH),
        )
