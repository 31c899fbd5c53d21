"""Putting the parts' Shapley values together, and measuring the background that they need."""

import functools
import math

import numpy as np
from msgspec.structs import replace

from nidt.data.sampling import subsample
from nidt.model.background import Background, NodeBackground
from nidt.model.curves import Line
from nidt.model.fitted import PAGE_ROWS, Model, in_chunks
from nidt.shapley import composites
from nidt.shapley.composites import CompositeGame
from nidt.shapley.nodes import node_games
from nidt.shapley.paths import SampledGame

MADE_UP_ROWS = 1024
EVALUATIONS_PER_ROW, FEWEST_STARTS, MOST_STARTS = 480, 3, 24
TREE_EFFORT = 4  # without the network, this many times as many evaluations are affordable
BLOCK_ROWS = 8192
# How many rows the exact averages rest on, and the importances: of exact parts, and with approximate ones.
MEASURED_ROWS, EXACT_SAMPLE_ROWS, SAMPLE_ROWS = 100_000, 16_384, 2048
IMPORTANCE_EVALUATIONS, FEWEST_IMPORTANCE_ROWS = 30_000, 32  # for the sampled part


class Explainer:
    """Shares out a model's score. A correction that rests on a user's own embeddings is left out."""

    def __init__(self, model: Model) -> None:
        assert model.population is not None
        self.model, games = model, node_games(model)
        self.shares_correction = model.has_correction and model.embedder is None
        self._is_exact, self._nodes = games is not None, games or []
        lines = [each for each in (model.page.curves if model.page else ()) if isinstance(each, Line)]
        lines = [line for line in lines if line.is_composite and self._is_exact]
        self._sampled_lines = [
            line for line in lines if line.node or len(line.inputs) > composites.MOST_COLUMNS
        ]
        lines = [line for line in lines if line not in self._sampled_lines]
        made_up = self._made_up(MADE_UP_ROWS) if lines else None
        self._composites = [CompositeGame(line, made_up) for line in lines if made_up is not None]
        self._sampled = self._sampled_game(1 if self.shares_correction else TREE_EFFORT)

    @functools.cached_property
    def background(self) -> Background:
        return self.model.background or self.measure(self._made_up(SAMPLE_ROWS), np.ones(SAMPLE_ROWS))[0]

    def amounts(self, values: np.ndarray) -> np.ndarray:
        """Shape (rows, columns, outputs). With the background's baseline, a row's sum to its score."""
        background, cells = self.background, self._cells(values)
        total = self._zeros(len(cells)) - background.centers[:, :, None]
        for start in range(0, len(cells), BLOCK_ROWS):
            rows = slice(start, start + BLOCK_ROWS)
            block = np.asfortranarray(cells[rows])
            self._add_unsampled(total[:, :, rows], block, background.nodes)
            if self._sampled is not None:
                self._sampled.add_to(total[:, :, rows], block)
        return total.transpose(2, 0, 1)

    def measure(self, values: np.ndarray, weight: np.ndarray) -> tuple[Background, np.ndarray]:
        """The background that these rows give, and each column's mean absolute amount in them."""
        rows = subsample(len(values), MEASURED_ROWS)
        cells, weight = np.asfortranarray(self._cells(values[rows])), weight[rows]
        nodes = tuple(game.measure(cells, weight / weight.sum()) for game in self._nodes)
        baseline = sum(
            (game.mean(each) for game, each in zip(self._nodes, nodes, strict=True)),
            np.zeros(self.model.n_outputs),
        )

        sample = subsample(
            len(cells), SAMPLE_ROWS if self._composites or self._sampled else EXACT_SAMPLE_ROWS
        )
        amounts, centers = self._zeros(len(sample)), self._zeros(1)[:, :, 0]
        for game, averages in zip(self._nodes, nodes, strict=True):
            game.add_to(amounts, cells[sample], averages)
        for composite in self._composites:
            mean = np.average(composite.line.at(cells), axis=0, weights=weight)
            added, center = self._centered(composite, cells[sample], weight[sample], mean)
            amounts, centers, baseline = amounts + added, centers + center, baseline + mean
        size = _mean_size(amounts, weight[sample])
        if self._sampled is not None:
            mean = np.average(in_chunks(self._rest, cells[sample]), axis=0, weights=weight[sample])
            change, spread = self._sampled_importance(nodes, centers)
            centers += _shared_out(mean - self._sampled.mean(), spread, self._sampled.columns)
            baseline, size = baseline + mean, np.maximum(size + change, size / 2)
        return Background(nodes, baseline, centers), size

    def _sampled_importance(
        self, nodes: tuple[NodeBackground, ...], centers: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """What the sampled part adds to each column's mean absolute amount, and the range of its own amounts.

        Few rows can be afforded. Made-up ones spread over each column far more evenly than a sample would.
        """
        game = self._sampled_game(effort=0.5)
        assert game is not None
        evaluations = IMPORTANCE_EVALUATIONS * (1 if self.shares_correction else 2 * TREE_EFFORT)
        cells = self._made_up(max(evaluations // game.n_evaluations, FEWEST_IMPORTANCE_ROWS), seed=1)
        before, added = self._zeros(len(cells)) - centers[:, :, None], self._zeros(len(cells))
        self._add_unsampled(before, cells, nodes)
        game.add_to(added, cells)
        added -= added.mean(axis=2, keepdims=True)
        return _mean_size(before + added) - _mean_size(before), np.ptp(added, axis=2)

    def _add_unsampled(self, total: np.ndarray, cells: np.ndarray, nodes: tuple[NodeBackground, ...]) -> None:
        for game, averages in zip(self._nodes, nodes, strict=True):
            game.add_to(total, cells, averages)
        for composite in self._composites:
            composite.add_to(total, cells)

    def _centered(
        self, game: CompositeGame, cells: np.ndarray, weight: np.ndarray, mean: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """A game's amounts less their centers, and the centers, given its true `mean` in training.

        True Shapley values average zero over the training rows. Making these do so removes most of the
        error that made-up rows bring. What the sample's own mean is off by goes to the columns that vary.
        """
        amounts = self._zeros(len(cells))
        game.add_to(amounts, cells)
        centers = np.average(amounts, axis=2, weights=weight)
        centers += _shared_out(
            mean - game.mean() - centers.sum(axis=0), np.ptp(amounts, axis=2), game.columns
        )
        return amounts - centers[:, :, None], centers

    def _sampled_game(self, effort: float) -> SampledGame | None:
        model = self.model
        if self.shares_correction:
            columns = {j for j, column in enumerate(model.schema.columns) if column.is_used}
        elif self._is_exact:
            columns = {j for line in self._sampled_lines for j in line.columns}
        else:
            columns = model.printed_columns
        if not columns:
            return None
        count = np.clip(EVALUATIONS_PER_ROW // (2 * len(columns)), FEWEST_STARTS, MOST_STARTS)
        return SampledGame(self._rest, sorted(columns), self._made_up(math.ceil(effort * count)))

    def _rest(self, cells: np.ndarray) -> np.ndarray:
        """The part of the score that no other game shares out."""
        model = self.model
        if self.shares_correction:
            formula, score = model.unguarded_scores(cells)
        else:
            formula = score = in_chunks(model.formula_score, cells, PAGE_ROWS)
        rest = score - formula if self._is_exact else score
        for line in self._sampled_lines:
            rest = rest + line.at(cells) * model.tree.leaves_under(line.node)[model.tree.route(cells), None]
        return rest

    def _made_up(self, count: int, seed: int = 0) -> np.ndarray:
        assert self.model.population is not None
        return self.model.as_read(self.model.population.made_up_rows(count, seed))

    def _cells(self, values: np.ndarray) -> np.ndarray:
        return self.model.as_read(values[:, : len(self.model.schema.columns)])

    def _zeros(self, n_rows: int) -> np.ndarray:
        return np.zeros((len(self.model.schema.columns), self.model.n_outputs, n_rows))


@functools.lru_cache(maxsize=2)
def explainer_of(model: Model) -> Explainer:
    """Kept for the latest models, since a stream of small batches would otherwise spend its time here."""
    return Explainer(model)


def with_background(model: Model, values: np.ndarray, weight: np.ndarray) -> Model:
    """The model with its background and its importances, measured on these encoded rows."""
    background, size = Explainer(model).measure(values, weight)
    size[size < 1e-12 * model.scale] = 0  # only rounding
    summary = replace(model.summary, importance=size / (size.sum() or 1.0))
    return replace(model, background=background, summary=summary)


def _shared_out(excess: np.ndarray, spread: np.ndarray, columns: list[int]) -> np.ndarray:
    """Among the columns, by how much their amounts vary."""
    spread[columns] += np.finfo(float).tiny
    return excess * (spread / spread.sum(axis=0))


def _mean_size(amounts: np.ndarray, weight: np.ndarray | None = None) -> np.ndarray:
    return np.average(np.abs(amounts).sum(axis=1), axis=1, weights=weight)
