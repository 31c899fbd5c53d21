"""The stages of a fit, in order."""

import math
from dataclasses import dataclass, replace

import numpy as np

from nidt.model.basis import Basis
from nidt.model.fitted import ColumnSummary, LeafSummary, Model, in_chunks
from nidt.model.network import Network
from nidt.training.bases import LOOKUP_LEVELS, formula_basis, summarize_columns
from nidt.training.data import Data, Progress, Settings
from nidt.training.flatten import flatten
from nidt.training.growth import Grower, Limits
from nidt.training.holdout import Holdout, hold_out
from nidt.training.informing import informing_network
from nidt.training.leaves import LeafProblem
from nidt.training.search import SearchSpace, bin_columns
from nidt.training.threads import one_blas_thread
from nidt.training.tuning import Choice, Tuner

PUBLISHED_LEVELS = 256


def fit(data: Data, settings: Settings, progress: Progress = lambda stage, done: None) -> Model:
    with one_blas_thread():
        schema, own = data.schema, data.own
        columns = np.array(
            [j for j, column in enumerate(schema.columns) if column.kind != "ignored"], np.int64
        )
        codes = bin_columns(schema, data.values, columns)
        holdout = hold_out(data, codes, settings)
        center, scale = settings.loss.standardize(data.target[own], data.weight[own])
        standard = replace(data, target=(data.target - center) / scale)
        network = informing_network(standard, holdout, settings, center, scale, progress)

        progress("Growing the tree", 0.0)
        max_levels = PUBLISHED_LEVELS if settings.published else LOOKUP_LEVELS
        terms = () if settings.max_terms == 0 else columns
        values, weight = data.values[own], data.weight[own]
        summary = summarize_columns(schema, values, weight)
        basis = formula_basis(schema, values, weight, summary.typical, terms, max_levels=max_levels)
        stage = _Stage(data, settings, summary, basis, network, center, scale)
        problem = stage.problem(standard, holdout)
        formula_prior, full_prior = stage.priors(problem)
        rows = holdout.train if settings.is_tuned else np.arange(own.stop)
        space, limits = _search_space(stage, columns, codes, holdout, float(data.weight[rows].sum()))
        informed = problem.has_network and settings.max_correction != 0
        grower = Grower(problem, space, limits, formula_prior, full_prior if informed else None)
        nodes = grower.grow(rows, holdout.validation)

        tuner, choice = Tuner(problem, nodes, formula_prior, full_prior), Choice(len(nodes) // 2)
        if settings.is_tuned and len(holdout.validation):
            choice = tuner.choose(holdout.n_held_out)
            if len(holdout.refit):
                for node in nodes[: 2 * choice.n_splits + 1]:
                    node.rows = np.concatenate([node.rows, node.held_out])
                    node.quadratic += problem.quadratic(node.held_out)
        model = stage.model(tuner, choice)
        progress("Growing the tree", 1.0)
        return model


@dataclass(frozen=True)
class _Stage:
    """Translates between the user's units and the standardised ones that leaves are fitted in."""

    data: Data
    settings: Settings
    columns: ColumnSummary
    basis: Basis
    network: Network | None
    center: np.ndarray
    scale: float

    def design(self, values: np.ndarray) -> np.ndarray:
        blocks = [np.ones((len(values), 1)), self.basis.expand(values)]
        if self.network is not None:
            neural = self.network.forward(values)
            neural[:, : len(self.center)] = (neural[:, : len(self.center)] - self.center) / self.scale
            blocks.append(neural)
        return np.hstack(blocks)

    def problem(self, standard: Data, holdout: Holdout) -> LeafProblem:
        settings = self.settings
        return LeafProblem(
            design=np.ascontiguousarray(in_chunks(self.design, standard.values)),
            target=standard.target,
            weight=standard.weight,
            loss=settings.loss,
            term=np.concatenate([[-1], self.basis.column]),
            max_terms=settings.max_terms,
            unit=holdout.unit,
            plain_ridge=settings.alpha if settings.published else None,
        )

    def priors(self, problem: LeafProblem) -> tuple[np.ndarray, np.ndarray]:
        """The root's formula starts from the mean, and its full leaf from the network's prediction."""
        formula = np.zeros((problem.design.shape[1], len(self.center)))
        return formula, np.eye(*formula.shape, -problem.n_formula)

    def model(self, tuner: Tuner, choice: Choice) -> Model:
        problem, n_outputs = tuner.problem, len(self.center)
        tree, leaves = flatten(tuner.nodes, choice.n_splits)
        formula_fits, full_fits = tuner.fit(choice)
        formulas = np.array(formula_fits)[leaves]
        corrections = np.array(full_fits or formula_fits)[leaves] - formulas
        used = (formulas != 0).any(axis=(0, 2)) | (corrections != 0).any(axis=(0, 2))
        used[0] = used[problem.n_formula :] = True
        summary = self._summary(problem, [tuner.nodes[leaf].rows for leaf in leaves], corrections)

        formulas, corrections = formulas * self.scale, corrections * self.scale
        formulas[:, 0] += self.center
        if self.network is not None:
            outputs = slice(problem.n_formula, problem.n_formula + n_outputs)
            corrections[:, outputs] /= self.scale
            corrections[:, 0] -= self.center @ corrections[:, outputs]
        return Model(
            schema=self.data.schema,
            target=self.data.target_name,
            loss=self.settings.loss,
            scale=self.scale,
            tree=tree,
            basis=self.basis.select(used[1 : problem.n_formula]),
            formulas=formulas[:, np.flatnonzero(used[: problem.n_formula])],
            corrections=None if self.network is None else corrections[:, used],
            network=self.network,
            max_correction=self.settings.max_correction,
            summary=summary,
            columns=self.columns,
            embedder=self.data.embedder,
        )

    def _summary(
        self, problem: LeafProblem, leaf_rows: list[np.ndarray], corrections: np.ndarray
    ) -> LeafSummary:
        cap = np.inf if self.settings.max_correction is None else self.settings.max_correction
        weights, means, typical = [], [], np.zeros(len(leaf_rows))
        for leaf, rows in enumerate(leaf_rows):
            weight = self.data.weight[rows]
            weights.append(weight.sum())
            means.append(weight @ self.data.target[rows] / weights[-1])
            if problem.has_network:
                size = np.minimum(np.abs(problem.design[rows] @ corrections[leaf]) * self.scale, cap)
                typical[leaf] = np.sqrt(weight @ (size**2).mean(axis=1) / weights[-1])
        return LeafSummary(np.array(weights), np.array(means), typical)


def _search_space(
    stage: _Stage, columns: np.ndarray, codes: np.ndarray, holdout: Holdout, total: float
) -> tuple[SearchSpace, Limits]:
    data, settings = stage.data, stage.settings

    def in_rows(limit: float) -> float:
        """As in scikit-learn, a float is a share of the rows."""
        return math.ceil(limit * total) if isinstance(limit, float) else limit

    if settings.min_samples_leaf is not None:
        min_leaf = in_rows(settings.min_samples_leaf)
    elif settings.is_cart:
        min_leaf = float(data.weight.min())
    else:
        min_leaf = max(
            min(20 * holdout.unit, total / 8), min(0.015, 0.25 / (settings.max_leaves or 50)) * total
        )
    space = SearchSpace(data.schema, data.values, stage.columns, columns, codes, min_leaf, holdout.unit)
    if not settings.is_tuned:
        space = replace(space, n_groups=None, n_searched=None)
    if settings.max_bins:
        space = replace(space, n_groups=settings.max_bins)
    max_leaves, max_depth = (np.inf if n is None else n for n in (settings.max_leaves, settings.max_depth))
    min_split = in_rows(settings.min_samples_split)
    return space, Limits(max_leaves, max_depth, min_split if min_split > 2 else 0)
