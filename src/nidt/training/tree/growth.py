"""Growing a tree best-first: the leaf whose split gains most is split next."""

import heapq
from dataclasses import dataclass

import numpy as np

from nidt.training.leaves.newton import converge
from nidt.training.leaves.problem import LeafProblem, Quadratic, Request
from nidt.training.tree import kernels
from nidt.training.tree.lookahead import best_cut_ahead
from nidt.training.tree.search import Cut, NodeSearch, SearchSpace, Split

# Shrinkage while growing, in observations. Validation rows choose the final values afterwards.
FORMULA_STRENGTH = 3.0
EXTRA_TERMS = 2
LOOKAHEAD_COLUMNS = 24
NEGLIGIBLE_GAIN = 1e-12


@dataclass(frozen=True)
class SizeLimits:
    max_leaves: float
    max_depth: float
    min_split: float


@dataclass(eq=False)
class Node:
    """Nodes are listed as they were made: the children of split s are nodes 2s + 1 and 2s + 2."""

    parent: int | None
    depth: int
    rows: np.ndarray
    held_out: np.ndarray
    quadratic: Quadratic
    split: Split | None = None
    near_network: Quadratic | None = None  # if the loss is not quadratic, its approximation at the network


@dataclass(frozen=True)
class Grower:
    problem: LeafProblem
    space: SearchSpace
    limits: SizeLimits
    formula_prior: np.ndarray
    full_prior: np.ndarray | None  # None if splits serve the formula alone
    lookahead: int = 0

    def grow(self, rows: np.ndarray, held_out: np.ndarray) -> list[Node]:
        nodes: list[Node] = []
        frontier: list[tuple[float, int, NodeSearch, Cut, np.ndarray]] = []

        def add(parent: int | None, rows: np.ndarray, held_out: np.ndarray, prior: np.ndarray) -> None:
            design, depth = (
                self.problem.design.take(rows, 0),
                0 if parent is None else nodes[parent].depth + 1,
            )
            if self.problem.loss.is_quadratic and depth == self.limits.max_depth:  # its fit can wait
                nodes.append(Node(parent, depth, rows, held_out, self.problem.quadratic(rows, prior, design)))
                return
            quadratic, formula = converge(self.problem, rows, Request(prior, FORMULA_STRENGTH), prior, design)
            nodes.append(Node(parent, depth, rows, held_out, quadratic))
            if self._may_split(nodes[-1], n_leaves := len(nodes) // 2 + 1):
                search = self._search(nodes[-1], design, prior, formula)
                levels = int(
                    min(
                        self.lookahead,
                        self.limits.max_depth - depth - 1,
                        self.limits.max_leaves - n_leaves - 1,
                    )
                )
                search = search.narrowed(LOOKAHEAD_COLUMNS) if levels else search
                cut = best_cut_ahead(search, levels) if levels else search.best_cut()
                if cut and cut.gain > NEGLIGIBLE_GAIN * nodes[0].quadratic.total:
                    heapq.heappush(
                        frontier, (-float(np.float32(cut.gain)), len(nodes) - 1, search, cut, formula)
                    )

        add(None, rows, held_out, self.formula_prior)
        while frontier and len(nodes) // 2 + 1 < self.limits.max_leaves:
            _, index, search, cut, formula = heapq.heappop(frontier)
            node = nodes[index]
            node.split = search.split(cut)
            cells = self.space.values[:, node.split.column]
            left, held_left = (node.split.goes_left(cells.take(each)) for each in (node.rows, node.held_out))
            add(index, node.rows.compress(left), node.held_out.compress(held_left), formula)
            add(index, node.rows.compress(~left), node.held_out.compress(~held_left), formula)
        return nodes

    def _may_split(self, node: Node, n_leaves: int) -> bool:
        enough = max(self.limits.min_split, 2 * self.space.min_leaf) * (1 - 1e-9)
        room = n_leaves < self.limits.max_leaves and node.depth < self.limits.max_depth
        return room and len(node.rows) > 1 and node.quadratic.count >= enough and len(self.space.columns) > 0

    def _search(self, node: Node, design: np.ndarray, prior: np.ndarray, formula: np.ndarray) -> NodeSearch:
        """Set up the search on the residuals of the node's formula and of the network."""
        problem, quadratic = self.problem, node.quadratic
        weight, target, score = problem.weight[node.rows], problem.target.take(node.rows, 0), design @ formula
        curvature = weight * problem.loss.curvature(score, target)
        columns = problem.shortlist(quadratic, prior, FORMULA_STRENGTH, EXTRA_TERMS)
        descents, sizes = [problem.loss.descent(np, score, target)], [len(columns)]
        if self.full_prior is not None:
            neural = problem.first_neural + np.flatnonzero(quadratic.varies[problem.first_neural :])
            columns = np.concatenate([columns, neural])
            if problem.plain_ridge is None:
                descents.append(problem.loss.descent(np, design @ self.full_prior, target))
            sizes = [*sizes, len(columns)][-len(descents) :]
        if problem.plain_ridge is not None:  # each side is fitted from nothing, not from the node's formula
            descents = [descents[0] + score * (curvature / weight)[:, None]]
        center = np.where(columns == 0, 0.0, quadratic.mean[columns])
        block = kernels.weighted_block(
            design, columns, center, curvature, np.hstack(descents) * weight[:, None]
        )
        ridge = problem.ridge(quadratic, FORMULA_STRENGTH)
        return NodeSearch(
            self.space, node.rows, problem.count[node.rows], block, np.repeat(sizes, target.shape[1]), ridge
        )
