"""Translating between the user's units and the standardised ones in which leaves are fitted."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nidt.data.sampling import subsample
from nidt.losses import LogLoss, Scaling, Tweedie
from nidt.model.basis import Basis
from nidt.model.fitted import CHUNK_ROWS, Model, in_chunks
from nidt.model.guard import Guard
from nidt.model.intervals import Intervals
from nidt.model.network import Network
from nidt.model.sketch import RowSketch
from nidt.model.summaries import ColumnSummary, LeafSummary
from nidt.model.tree import Tree
from nidt.training.data import Data, Settings
from nidt.training.leaves.candidates import required_sign
from nidt.training.leaves.problem import LeafProblem
from nidt.training.roles import Roles
from nidt.training.tree.growth import Node

SUMMARY_ROWS = 4096


class FittedLeaves(NamedTuple):
    """Coefficients have shape (leaves, design columns, outputs)."""

    tree: Tree
    nodes: list[Node]  # the leaves, left to right
    formulas: np.ndarray
    full_leaves: np.ndarray | None


@dataclass(frozen=True)
class Assembly:
    data: Data
    settings: Settings
    roles: Roles
    guard: Guard
    columns: ColumnSummary
    sketch: RowSketch
    basis: Basis
    network: Network | None
    scaling: Scaling
    unit: float

    @property
    def center(self) -> np.ndarray:
        return self.scaling.center

    @property
    def scale(self) -> float:
        return self.scaling.scale

    def design(self, values: np.ndarray) -> np.ndarray:
        def chunk(values: np.ndarray) -> np.ndarray:
            blocks = [np.ones((len(values), 1)), self.basis.expand(values)]
            if self.network is not None:
                shift, scale = self._neural_units
                blocks.append((self.network.forward(values) - shift) / scale)
            return np.hstack(blocks)

        return np.ascontiguousarray(in_chunks(chunk, values, CHUNK_ROWS if self.network else 4 * CHUNK_ROWS))

    def to_score(self, prediction: np.ndarray) -> np.ndarray:
        return (self.settings.loss.apply_link(prediction) - self.center[0]) / self.scale

    def to_score_gap(self, gap: float) -> float:
        """Under a curved link this holds at the typical prediction, or at the steepest probability."""
        loss = self.settings.loss
        slope = loss.link_slope(loss.inverse_link(np, self.center))[0]
        return float(gap / (self.scale * max(slope, 1e-300)))

    @cached_property
    def problem(self) -> LeafProblem:
        basis, design = self.basis, self.design(self.data.values)
        signs = np.zeros(design.shape[1])
        signs[1 : 1 + len(basis)] = [required_sign(term, self.roles) for term in basis.terms]
        if self.network is not None and self.network.slopes is not None:
            signs[-1] = 1
        return LeafProblem(
            design=design,
            target=self.settings.loss.working_target(self.data.target, self.scaling),
            weight=self.data.loss_weight,
            count=self.data.weight,
            loss=self.settings.loss,
            term=np.array([-1, *(term.columns[0] for term in basis.terms)]),
            signs=signs,
            max_terms=self.settings.max_terms,
            unit=self.unit,
            dispersion=self.scaling.dispersion,
            l1_ratio=self.settings.l1_ratio,
            plain_ridge=self.settings.alpha if self.settings.published else None,
            strict=not self.settings.guard,
        )

    @cached_property
    def priors(self) -> tuple[np.ndarray, np.ndarray]:
        """The root's formula starts from the mean, and its full leaf from the network's prediction."""
        formula, full = np.zeros((2, self.problem.design.shape[1], len(self.center)))
        formula[0] = self.scaling.start
        if self.network is not None:
            full[self.problem.n_formula :] = self.network.to_scores(len(self.center))
            if isinstance(self.settings.loss, Tweedie | LogLoss) and len(self.center) == 1:
                full[0] = self._balance(self.problem.design[self.data.fit_rows] @ full)
        return formula, full

    def _balance(self, score: np.ndarray) -> float:
        """The shift that makes predictions add up to the outcomes, which a network stopped early misses."""
        loss, shift = self.settings.loss, 0.0
        target, weight = self.problem.target[self.data.fit_rows], self.problem.weight[self.data.fit_rows]
        for _ in range(3):
            descent, curvature = (
                loss.descent(np, score + shift, target),
                loss.curvature(score + shift, target),
            )
            shift += float(np.clip(weight @ descent[:, 0] / (weight @ curvature + self.unit), -1, 1))
        return shift

    def neural(self, model: Model, rows: np.ndarray) -> np.ndarray | None:
        """What `Model.parts` needs of the network, so that trying other leaves does not run it again."""
        if not model.has_correction:
            return None
        if model.guard.flips:
            return in_chunks(model.neural, self.data.values[rows])
        shift, scale = self._neural_units
        return (self.problem.design[rows, self.problem.n_formula :] * scale + shift)[:, None, :]

    def model(
        self, leaves: FittedLeaves, intervals: Intervals | None = None, *, final: bool = False
    ) -> Model:
        """Only a `final` model gets real summaries; the others are tried and dropped."""
        n_formula = self.problem.n_formula
        formulas, full_leaves = leaves.formulas * self.scale, None
        formulas[:, 0] += self.center
        used = np.asarray((formulas != 0).any(axis=(0, 2)))
        if leaves.full_leaves is not None:
            shift, scale = self._neural_units
            full_leaves = leaves.full_leaves * self.scale
            full_leaves[:, n_formula:] /= scale[:, None]
            full_leaves[:, 0] += self.center - shift @ full_leaves[:, n_formula:]
            used |= (full_leaves != 0).any(axis=(0, 2))
        used[0] = used[n_formula:] = True
        return Model(
            schema=self.data.schema,
            target=self.data.target_name,
            loss=self.settings.loss,
            scale=self.scale,
            tree=leaves.tree,
            basis=self.basis.select(used[1:n_formula]),
            formulas=formulas[:, np.flatnonzero(used[:n_formula])],
            full_leaves=None if full_leaves is None else full_leaves[:, used],
            network=self.network,
            max_correction=self.settings.max_correction,
            constraints=self.settings.constraints,
            guarded=self.settings.guard,
            summary=self._summary(leaves) if final else self._blank_summary(len(formulas)),
            columns=self.columns,
            sketch=self.sketch,
            seed=self.settings.seed,
            intervals=intervals,
            embedder=self.data.embedder,
        )

    def _blank_summary(self, n_leaves: int) -> LeafSummary:
        means, columns = np.zeros((n_leaves, len(self.center))), np.zeros(len(self.data.schema.columns))
        return LeafSummary(np.ones(n_leaves), means, np.zeros(n_leaves), columns)

    def _summary(self, leaves: FittedLeaves) -> LeafSummary:
        cap = np.inf if self.settings.max_correction is None else self.settings.max_correction
        weights, means, typical = [], [], np.zeros(len(leaves.nodes))
        for leaf, node in enumerate(leaves.nodes):
            weight = self.data.weight[node.rows]
            weights.append(weight.sum())
            means.append(weight @ self.data.target[node.rows] / weights[-1])
            if leaves.full_leaves is not None:
                rows = subsample(node.rows, SUMMARY_ROWS)
                correction = self.problem.design[rows] @ (leaves.full_leaves[leaf] - leaves.formulas[leaf])
                size = np.minimum(np.abs(correction) * self.scale, cap)
                typical[leaf] = np.sqrt(np.average((size**2).mean(axis=1), weights=self.data.weight[rows]))
        return LeafSummary(np.array(weights), np.array(means), typical, self._importance(leaves))

    def _importance(self, leaves: FittedLeaves) -> np.ndarray:
        """Each column's share of the formulas' variance, across its splits and within its terms."""
        tree, term, variance = leaves.tree, self.problem.term, np.zeros(len(self.data.schema.columns) + 1)
        formula, same_term = slice(len(term)), term[:, None] == term
        mass, total = np.zeros(len(tree.left)), np.zeros((len(tree.left), len(self.center)))
        for at, node, fit in zip(
            np.flatnonzero(tree.is_leaf), leaves.nodes, leaves.formulas[:, formula], strict=True
        ):
            gram = node.quadratic.gram[formula, formula]
            if not self.settings.loss.is_quadratic:  # that one is weighted by curvature
                design = self.problem.design[node.rows, formula]
                gram = design.T * self.data.weight[node.rows] @ design
            mean = gram[0] / gram[0, 0]
            covariance = (gram / gram[0, 0] - mean[:, None] * mean) * same_term
            mass[at], total[at] = node.quadratic.count, node.quadratic.count * (mean @ fit)
            variance += mass[at] * np.bincount(term + 1, (covariance @ fit * fit).sum(axis=1), len(variance))
        for at in np.flatnonzero(~tree.is_leaf)[::-1]:
            left, right = tree.left[at], tree.right[at]
            mass[at], total[at] = mass[left] + mass[right], total[left] + total[right]
            step = total[left] / mass[left] - total[right] / mass[right]
            variance[tree.column[at] + 1] += mass[left] * mass[right] / mass[at] * (step @ step)
        variance = variance[1:].clip(0)
        return variance / (variance.sum() or 1.0)

    @cached_property
    def _neural_units(self) -> tuple[np.ndarray, np.ndarray]:
        """The shift and scale that standardise the network's columns; embeddings already are."""
        assert self.network is not None
        is_score = self.network.to_scores(len(self.center)).any(axis=1)
        shift = np.zeros(self.network.width)
        shift[: len(self.center)] = self.center
        return shift, np.where(is_score, self.scale, 1.0)
