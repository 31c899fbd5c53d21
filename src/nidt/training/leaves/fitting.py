"""Fitting every node of a grown tree, from the root down, with each node's parent as its prior."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from nidt.model.tree import Tree
from nidt.training.leaves.inequalities import RowInequalities, inequalities_of
from nidt.training.leaves.newton import converge
from nidt.training.leaves.problem import LeafProblem, Request
from nidt.training.nodes import Node, flatten, leaf_indices
from nidt.training.quadratic import Quadratic

BLENDS = np.array([0, 0.03, 0.06, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.65, 0.8, 1])


class Strength(NamedTuple):
    root: float
    children: float

    def at(self, node: Node) -> float:
        return self.root if node.parent is None else self.children


UNTUNED_FORMULA, UNTUNED_FULL = Strength(0.3, 3.0), Strength(300.0, 300.0)


@dataclass(frozen=True)
class Choice:
    """What validation rows choose. The defaults serve where there are none."""

    n_splits: int
    formula: Strength = UNTUNED_FORMULA
    full: Strength = UNTUNED_FULL
    blend: float = 0.0  # how far the full leaves move toward the formulas: one of BLENDS


class FittedLeaves(NamedTuple):
    """Coefficients have shape (leaves, design columns, outputs)."""

    tree: Tree
    nodes: list[Node]  # the leaves, left to right
    formulas: np.ndarray
    full_leaves: np.ndarray | None


@dataclass(frozen=True)
class LeafFitter:
    """Fits each node's formula and full leaf from the root down, changing no node."""

    problem: LeafProblem
    nodes: Sequence[Node]
    near_network: Callable[[Node], Quadratic]  # a node's loss, approximated at the network's prediction
    formula_programs: Sequence[RowInequalities] = ()
    full_programs: Sequence[RowInequalities] = ()

    @classmethod
    def of(cls, problem: LeafProblem, nodes: Sequence[Node]) -> "LeafFitter":
        @cache
        def near_network(node: Node) -> Quadratic:
            return (
                node.quadratic
                if problem.loss.is_quadratic
                else problem.quadratic(node.rows, problem.full_prior)
            )

        return cls(problem, nodes, near_network)

    @property
    def n_splits(self) -> int:
        return len(self.nodes) // 2

    def pruned(self, n_splits: int) -> "LeafFitter":
        return replace(self, nodes=self.nodes[: 2 * n_splits + 1])

    def with_held_out_rows(self) -> "LeafFitter":
        """Once the choices are made, the validation rows can serve the coefficients too."""

        def widened(node: Node) -> Node:
            quadratic = node.quadratic  # an approximation is only a starting point, so it can stay as it is
            if self.problem.loss.is_quadratic:
                quadratic += self.problem.quadratic(node.held_out, self.problem.formula_prior)
            return replace(node, rows=np.concatenate([node.rows, node.held_out]), quadratic=quadratic)

        return replace(self, nodes=list(map(widened, self.nodes)))

    def fit(self, choice: Choice) -> FittedLeaves:
        """Fit from the nodes' sums, which only approximate a loss that is not quadratic."""
        kept = self.pruned(choice.n_splits)
        return kept.complete(kept.formulas(choice.formula), choice, exact=False)

    def fit_exactly(self, choice: Choice) -> FittedLeaves:
        if self.problem.loss.is_quadratic:
            return self.fit(choice)
        problem, nodes, formulas = self.problem, list[Node](), list[np.ndarray]()
        for node in self.pruned(choice.n_splits).nodes:
            prior = problem.formula_prior if node.parent is None else formulas[node.parent]
            request = self._formula_request(node, prior, choice.formula)
            # Far from where it was made, an approximation can give a worse start than the parent.
            starts = problem.fit(node.quadratic, request), prior
            start = starts[int(np.argmin([problem.losses(node.rows, each).sum() for each in starts]))]
            quadratic, formula = converge(problem, node.rows, request, start)
            nodes.append(replace(node, quadratic=quadratic))
            formulas.append(formula)
        return replace(self, nodes=nodes).complete(formulas, choice, exact=True)

    def formulas(self, strength: Strength) -> list[np.ndarray]:
        fits: list[np.ndarray] = []
        for node in self.nodes:
            prior = self.problem.formula_prior if node.parent is None else fits[node.parent]
            fits.append(self.problem.fit(node.quadratic, self._formula_request(node, prior, strength)))
        return fits

    def full_leaves(
        self, formulas: list[np.ndarray], strength: Strength, *, exact: bool = False
    ) -> list[np.ndarray]:
        fits: list[np.ndarray] = []
        for node, formula in zip(self.nodes, formulas, strict=False):
            prior = self.problem.full_prior if node.parent is None else fits[node.parent]
            request = Request(prior, strength.at(node), inequalities_of(self.full_programs, node), formula)
            if request.strength == np.inf and request.inequalities is None:
                fits.append(prior)
            elif exact and request.strength < np.inf:
                fits.append(converge(self.problem, node.rows, request, prior)[1])
            else:
                fits.append(self.problem.fit(self.near_network(node), request))
        return fits

    def blend_losses(
        self, formulas: list[np.ndarray], full_leaves: list[np.ndarray], rows_of: Callable[[Node], np.ndarray]
    ) -> np.ndarray:
        """The loss of each of BLENDS on some rows of the leaves."""
        mix = BLENDS[:, None, None]
        by_leaf = (
            self.problem.losses(rows_of(self.nodes[i]), (1 - mix) * full_leaves[i] + mix * formulas[i]).sum(
                axis=1
            )
            for i in leaf_indices(self.nodes)
        )
        return np.sum(list(by_leaf), axis=0)

    def complete(self, formulas: list[np.ndarray], choice: Choice, *, exact: bool) -> FittedLeaves:
        """Given every node's formula, fit the full leaves, and keep only the leaves."""
        if self.problem.penalty.toward_prior and not self.formula_programs:
            formulas = self._with_unmet_levels(formulas)
        tree, leaves = flatten(self.nodes)
        fitted = FittedLeaves(tree, [self.nodes[leaf] for leaf in leaves], np.array(formulas)[leaves], None)
        if not self.problem.has_network:
            return fitted
        full_leaves = self.full_leaves(formulas, choice.full, exact=exact)
        blend = self._safe_blend(formulas, full_leaves, choice.blend) if choice.blend else 0.0
        return fitted._replace(
            full_leaves=(1 - blend) * np.array(full_leaves)[leaves] + blend * fitted.formulas
        )

    def _formula_request(self, node: Node, prior: np.ndarray, strength: Strength) -> Request:
        return Request(prior, strength.at(node), inequalities_of(self.formula_programs, node))

    def _safe_blend(self, formulas: list[np.ndarray], full_leaves: list[np.ndarray], wanted: float) -> float:
        """The paper's Theorem 3.1 holds if the mix stops before its training loss passes the network's."""
        leaves = (self.nodes[i] for i in leaf_indices(self.nodes))
        network_loss = sum(self.problem.losses(node.rows, self.problem.full_prior).sum() for node in leaves)
        is_safe = self.blend_losses(formulas, full_leaves, lambda node: node.rows) <= network_loss
        return float(BLENDS[is_safe & (wanted >= BLENDS)].max(initial=0))

    def _with_unmet_levels(self, formulas: list[np.ndarray]) -> list[np.ndarray]:
        """A level that could reach a node but has no row there keeps its parent's effect.

        Left at zero it would count as the most frequent level, however much it differs from that.
        """
        size, reads = self.problem.n_formula, cache(self.problem.reads)
        result, split_on = [formulas[0]], [np.zeros(size, bool)]
        for node, formula in zip(self.nodes[1:], formulas[1:], strict=True):
            assert node.parent is not None
            split = self.nodes[node.parent].split
            assert split is not None
            split_on.append(split_on[node.parent] | reads(split.column))
            unmet = (node.quadratic.gram.diagonal()[:size] == 0) & ~split_on[-1]
            if unmet.any():
                unmet &= self.problem.in_groups_of(formula)
                formula = formula.copy()
                formula[:size][unmet] = result[node.parent][:size][unmet]
            result.append(formula)
        return result
