"""Choosing the shrinkage and the number of leaves on validation rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from nidt.training.constraints.programs import Inequalities, RowInequalities
from nidt.training.leaves.newton import converge
from nidt.training.leaves.problem import LeafProblem, Request
from nidt.training.tree.growth import FORMULA_STRENGTH, Node

FORMULA_STRENGTHS = (0.0, 0.7, 7.0, 50.0)
# Without shrinkage a column that barely varies in a leaf can get a wild slope, which few validation
# rows would expose. So no shrinkage must win clearly, as it does when the data has no noise.
UNSHRUNK_HANDICAP = 1.25
FULL_STRENGTHS = (np.inf, 3000.0, 300.0, 30.0, 3.0, 0.0)  # infinity keeps the network's prediction
# One more leaf must remove this share of the validation loss, and this many observations' worth.
LEAF_COST, LEAF_LUCK = 0.001, 0.3

# Formulas and network err differently, so on noisy tables a mix beats both. Few validation rows
# cannot place it well, so it has a normal prior.
BLENDS = np.array([0, 0.03, 0.06, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.65, 0.8, 1])
BLEND_PRIOR, BLEND_SPREAD = 0.3, 0.2

# From a node's index, its prior and a strength to its coefficients.
Fit = Callable[[int, np.ndarray, float], np.ndarray]


class Strength(NamedTuple):
    root: float
    children: float


# For a table too small to hold any rows out.
UNTUNED_FORMULA, UNTUNED_FULL = Strength(0.3, FORMULA_STRENGTH), Strength(300.0, 300.0)


@dataclass(frozen=True)
class Choice:
    n_splits: int
    formula: Strength = UNTUNED_FORMULA
    full: Strength = UNTUNED_FULL
    blend: float = 0.0  # how far the full leaves move toward the formulas
    trusts_network: bool = True  # not in a table too small to check it on
    exact: bool = False  # whether to follow a loss that is not quadratic beyond its approximations


@dataclass(frozen=True)
class Tuner:
    problem: LeafProblem
    nodes: list[Node]
    formula_prior: np.ndarray
    full_prior: np.ndarray
    formula_limits: Sequence[RowInequalities] = ()
    full_limits: Sequence[RowInequalities] = ()

    def fit(self, choice: Choice) -> tuple[list[np.ndarray], list[np.ndarray] | None]:
        """The formula and the full leaf of each node that pruning keeps."""
        exact = choice.exact and not self.problem.loss.is_quadratic
        fit_formula = partial(self._fit_formula, exact=exact)
        formulas = self._descend(fit_formula, self.formula_prior, choice.formula, choice.n_splits)
        if self.problem.plain_ridge is None and not self.formula_limits:
            self._inherit_unmet_levels(formulas)
        if not self.problem.has_network:
            return formulas, None
        if not choice.trusts_network:
            return formulas, formulas
        full_leaves = self._descend(
            self._full_fitter(formulas, exact=exact), self.full_prior, choice.full, choice.n_splits
        )
        if choice.blend:
            # Theorem 3.1 stays true: the mix stops before its training loss would pass the network's.
            leaves = {i: self.nodes[i].rows for i in self.leaves(choice.n_splits)}
            network = sum(self.problem.losses(rows, self.full_prior[None]).sum() for rows in leaves.values())
            allowed = (self._blend_losses(formulas, full_leaves, leaves) <= network) & (
                choice.blend >= BLENDS
            )
            blend = BLENDS[allowed].max(initial=0)
            full_leaves = [
                (1 - blend) * full + blend * formula
                for formula, full in zip(formulas, full_leaves, strict=True)
            ]
        return formulas, full_leaves

    def _inherit_unmet_levels(self, formulas: list[np.ndarray]) -> None:
        """A level that could reach a leaf but has no row there keeps its parent's effect, in place.

        Left at zero it would count as the most frequent level, however much it differs from that.
        """
        if all(node.quadratic.varies.all() for node in self.nodes[: len(formulas)]):
            return
        term, split_on = self.problem.term, {0: np.zeros(self.problem.n_formula, bool)}
        for index, node in enumerate(self.nodes[1 : len(formulas)], start=1):
            parent = node.parent or 0
            split, formula = self.nodes[parent].split, formulas[index][: len(term)]
            split_on[index] = split_on[parent] | (split is not None and term == split.column)
            unmet = (node.quadratic.gram.diagonal()[: len(term)] == 0) & ~split_on[index]
            if unmet.any():
                unmet &= np.isin(term, term[formula.any(axis=1)])
                formula[unmet] = formulas[parent][: len(term)][unmet]

    def absorb_held_out(self, choice: Choice) -> None:
        """Once the choices are made, the validation rows can serve the coefficients too."""
        for node in self.nodes[: 2 * choice.n_splits + 1]:
            node.rows, node.near_network = np.concatenate([node.rows, node.held_out]), None
            if self.problem.loss.is_quadratic:
                node.quadratic += self.problem.quadratic(node.held_out, self.formula_prior)

    def choose(self, n_observations: int, folds: Sequence["Tuner"], n_in_folds: int) -> Choice:
        """The counts are of independent held-out rows, or groups: this tree's, and those of the `folds`."""
        choice = _choose_formulas([self, *folds], n_observations + n_in_folds)
        return self.choose_full(choice, n_observations) if self.problem.has_network else choice

    def choose_full(self, choice: Choice, n_observations: int) -> Choice:
        formulas = self._descend(self._fit_formula, self.formula_prior, choice.formula, choice.n_splits)
        fit = self._full_fitter(formulas)
        root = self._most_shrunk(fit, [Strength(strength, np.inf) for strength in FULL_STRENGTHS], 0).root
        full = self._most_shrunk(
            fit, [Strength(root, strength) for strength in FULL_STRENGTHS], choice.n_splits
        )
        full_leaves = self._descend(fit, self.full_prior, full, choice.n_splits)
        loss = self._blend_losses(
            formulas, full_leaves, {i: self.nodes[i].held_out for i in self.leaves(choice.n_splits)}
        )
        surprise = n_observations * np.log(loss + 1e-300) + ((BLENDS - BLEND_PRIOR) / BLEND_SPREAD) ** 2
        return replace(choice, full=full, blend=float(BLENDS[surprise.argmin()]))

    def _blend_losses(
        self, formulas: list[np.ndarray], full_leaves: list[np.ndarray], leaves: dict[int, np.ndarray]
    ) -> np.ndarray:
        mix = BLENDS[:, None, None]
        each = (
            self.problem.losses(rows, (1 - mix) * full_leaves[i] + mix * formulas[i])
            for i, rows in leaves.items()
        )
        return np.sum([losses.sum(axis=1) for losses in each], axis=0)

    def root_losses(self) -> np.ndarray:
        roots = [self._fit_formula(0, self.formula_prior, strength) for strength in FORMULA_STRENGTHS]
        return self.problem.losses(self.nodes[0].held_out, np.array(roots)).sum(axis=1)

    def pruning_path(self, strengths: list[Strength], n_splits: int) -> np.ndarray:
        """The formulas' held-out loss after 0 to `n_splits` splits, shape (n_splits + 1, strengths)."""
        nodes = self.nodes[: 2 * n_splits + 1]
        fits = np.array(
            [
                self._descend(self._fit_formula, self.formula_prior, each, len(nodes) // 2)
                for each in strengths
            ]
        )
        loss = np.array(
            [self.problem.losses(node.held_out, fits[:, i]).sum(axis=1) for i, node in enumerate(nodes)]
        )
        steps = np.zeros((n_splits + 1, len(strengths)))
        steps[0] = loss[0]
        steps[1 : len(nodes) // 2 + 1] = (
            loss[1::2] + loss[2::2] - loss[[node.parent or 0 for node in nodes[1::2]]]
        )
        return steps.cumsum(axis=0)

    def _most_shrunk(self, fit: Fit, strengths: Sequence[Strength], n_splits: int) -> Strength:
        """Leave the first, most shrunk choice only for a gain that exceeds its standard error."""
        fits = np.array([self._descend(fit, self.full_prior, strength, n_splits) for strength in strengths])
        losses = np.hstack(
            [self.problem.losses(self.nodes[i].held_out, fits[:, i]) for i in self.leaves(n_splits)]
        )
        change = losses * np.where(np.min(strengths, axis=1), 1.0, UNSHRUNK_HANDICAP)[:, None]
        change -= change[0]
        return strengths[int((change.sum(axis=1) + change.std(axis=1) * np.sqrt(change.shape[1])).argmin())]

    def leaves(self, n_splits: int) -> list[int]:
        kept = self.nodes[: 2 * n_splits + 1]
        parents = {node.parent for node in kept}
        return [index for index in range(len(kept)) if index not in parents]

    def _descend(self, fit: Fit, prior: np.ndarray, strength: Strength, n_splits: int) -> list[np.ndarray]:
        """Each node is shrunk toward its parent."""
        fits = [fit(0, prior, strength.root)]
        for index in range(1, 2 * n_splits + 1):
            fits.append(fit(index, fits[self.nodes[index].parent or 0], strength.children))
        return fits

    def _fit_formula(
        self, index: int, prior: np.ndarray, strength: float, *, exact: bool = False
    ) -> np.ndarray:
        node = self.nodes[index]
        request = Request(prior, strength, limits_of(self.formula_limits, node))
        fit = self.problem.fit(node.quadratic, request)
        if exact:
            # Far from where it was made, an approximation can give a worse start than the parent.
            start = min(fit, prior, key=lambda start: self.problem.losses(node.rows, start).sum())
            node.quadratic, fit = converge(self.problem, node.rows, request, start)
        return fit

    def _full_fitter(self, formulas: list[np.ndarray], *, exact: bool = False) -> Fit:
        problem = self.problem
        limits = [limits_of(self.full_limits, node) for node in self.nodes[: len(formulas)]]

        def fit(index: int, prior: np.ndarray, strength: float) -> np.ndarray:
            node, request = self.nodes[index], Request(prior, strength, limits[index], formulas[index])
            if exact and strength < np.inf:
                return converge(problem, node.rows, request, prior)[1]
            if not problem.loss.is_quadratic and node.near_network is None:
                node.near_network = problem.quadratic(node.rows, self.full_prior)
            return problem.fit(node.near_network or node.quadratic, request)

        return fit


def _choose_formulas(tuners: list[Tuner], n_observations: int) -> Choice:
    """Pruning undoes the last splits, so it has a single number to choose from few rows."""
    handicap = np.where(FORMULA_STRENGTHS, 1.0, UNSHRUNK_HANDICAP)
    root = FORMULA_STRENGTHS[(sum(tuner.root_losses() for tuner in tuners) * handicap).argmin()]
    strengths, main = [Strength(root, strength) for strength in FORMULA_STRENGTHS], tuners[0]
    path = sum(tuner.pruning_path(strengths, len(main.nodes) // 2) for tuner in tuners) * handicap
    negligible = 1e-10 * main.problem.weight[main.nodes[0].held_out].sum() * len(tuners)
    leaf_cost = (LEAF_COST + LEAF_LUCK / n_observations) * path + negligible
    n_splits, best = np.unravel_index((path + leaf_cost * np.arange(len(path))[:, None]).argmin(), path.shape)
    return Choice(int(n_splits), strengths[best])


def limits_of(row_limits: Sequence[RowInequalities], node: Node) -> Inequalities | None:
    """Held-out rows count too: limits need no outcomes, and the final fit will have to keep them."""
    if not row_limits:
        return None
    return Inequalities.stack([each.of(np.concatenate([node.rows, node.held_out])) for each in row_limits])
