"""Growing a tree best-first: the leaf whose split gains most is split next."""

import heapq
from dataclasses import dataclass
from typing import Any

import numpy as np

from nidt.training import kernels
from nidt.training.leaves import LeafProblem, Quadratic
from nidt.training.search import Cut, NodeSearch, SearchSpace, Split

# Shrinkage while growing, in observations. Validation rows choose the final values afterwards.
FORMULA_STRENGTH = 3.0
FULL_STRENGTH = 30.0
EXTRA_TERMS = 2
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


@dataclass(frozen=True)
class Grower:
    problem: LeafProblem
    space: SearchSpace
    limits: SizeLimits
    formula_prior: np.ndarray
    full_prior: np.ndarray | None  # None if splits serve the formula alone

    def grow(self, rows: np.ndarray, held_out: np.ndarray) -> list[Node]:
        nodes: list[Node] = []
        frontier: list[tuple[float, int, NodeSearch, Cut, np.ndarray, np.ndarray | None]] = []

        def add(parent: int | None, rows: np.ndarray, held_out: np.ndarray, *priors: Any) -> None:
            design = np.take(self.problem.design, rows, axis=0)
            depth = 0 if parent is None else nodes[parent].depth + 1
            nodes.append(Node(parent, depth, rows, held_out, self.problem.quadratic(rows, design)))
            if self._may_split(nodes[-1], n_leaves=len(nodes) // 2 + 1):
                search, formula, full = self._search(nodes[-1], design, *priors)
                cut = search.best_cut()
                if cut and cut.gain > NEGLIGIBLE_GAIN * nodes[0].quadratic.total:
                    heapq.heappush(
                        frontier, (-float(np.float32(cut.gain)), len(nodes) - 1, search, cut, formula, full)
                    )

        add(None, rows, held_out, self.formula_prior, self.full_prior)
        while frontier and len(nodes) // 2 + 1 < self.limits.max_leaves:
            _, index, search, cut, formula, full = heapq.heappop(frontier)
            node = nodes[index]
            node.split = search.split(cut)
            cells = self.space.values[:, node.split.column]
            left, held_left = (
                node.split.goes_left(cells[node.rows]),
                node.split.goes_left(cells[node.held_out]),
            )
            add(index, node.rows[left], node.held_out[held_left], formula, full)
            add(index, node.rows[~left], node.held_out[~held_left], formula, full)
        return nodes

    def _may_split(self, node: Node, n_leaves: int) -> bool:
        enough = max(self.limits.min_split, 2 * self.space.min_leaf) * (1 - 1e-9)
        room = n_leaves < self.limits.max_leaves and node.depth < self.limits.max_depth
        return room and len(node.rows) > 1 and node.quadratic.count >= enough and len(self.space.columns) > 0

    def _search(
        self, node: Node, design: np.ndarray, formula_prior: np.ndarray, full_prior: np.ndarray | None
    ) -> tuple[NodeSearch, np.ndarray, np.ndarray | None]:
        """Set up the search on the residuals of the node's own fits, which its children start from."""
        problem, quadratic = self.problem, node.quadratic
        formula, full = problem.fit_formula(quadratic, formula_prior, FORMULA_STRENGTH), None
        columns = problem.shortlist(quadratic, formula_prior, FORMULA_STRENGTH, EXTRA_TERMS)
        fits = [(formula, len(columns))]
        if full_prior is not None:
            full = problem.fit_full(quadratic, formula, full_prior, FULL_STRENGTH)
            neural = problem.first_neural + np.flatnonzero(quadratic.varies[problem.first_neural :])
            columns = np.concatenate([columns, neural])
            fits.append((full, len(columns)))
        if problem.plain_ridge is not None:  # one fit a side, from nothing
            fits = [(np.zeros_like(formula), len(columns))]
        weight, target = problem.weight[node.rows], problem.target[node.rows]
        descent = (
            np.hstack([problem.loss.descent(np, design @ fit, target) for fit, _ in fits]) * weight[:, None]
        )
        center = np.where(columns == 0, 0.0, quadratic.mean[columns])
        block = kernels.weighted_block(design, columns, center, weight, descent)
        sizes = np.repeat([size for _, size in fits], target.shape[1])
        ridge = problem.ridge(quadratic, FORMULA_STRENGTH)
        return NodeSearch(self.space, node.rows, weight, block, sizes, ridge), formula, full
