"""Learning how a table is presented to the network."""

import numpy as np
import pandas as pd

from nidt.data.sampling import subsample
from nidt.model.network import Inputs
from nidt.model.summaries import ColumnSummary
from nidt.training.data import Data
from nidt.training.network.recipes import DETAILED_ROWS
from nidt.training.network.steps import find_steps
from nidt.training.network.terms import are_numbers, network_basis
from nidt.training.roles import Roles

SAMPLE_ROWS = 50_000
INDICATORS = 600  # shared by all categories; the first layer's cost grows with them
SCORED_ABOVE = 12  # levels
SCORE_PRIOR = 5.0  # rows
SCORE_FOLDS = 5
BAND_BUDGET, WAVE_BUDGET = 512, 192
OBLIQUE_WAVES = 160


def fit_inputs(
    data: Data, rows: np.ndarray, summary: ColumnSummary, roles: Roles, *, plain: bool
) -> tuple[Inputs, np.ndarray]:
    """Also returns, for each of `rows`, level scores that were learnt without that row."""
    sampled = subsample(rows, SAMPLE_ROWS)
    schema, sample = data.schema, np.asfortranarray(data.values[sampled])
    n_levels = {j: len(schema.columns[j].levels) for j in roles.features}
    basis = network_basis(schema, sample, summary, roles, max_levels=_level_cap(list(n_levels.values())))

    scored = [
        j for j in roles.features if n_levels[j] > SCORED_ABOVE and not plain and data.target.shape[1] == 1
    ]
    level_scores = np.zeros((len(scored), max(n_levels.values(), default=0) + 2))
    unseen_scores = np.empty((len(scored), len(rows)))
    side = np.arange(len(rows)) if data.split_groups is None else pd.factorize(data.split_groups[rows])[0]
    fold = np.random.default_rng(0).integers(SCORE_FOLDS, size=len(rows))[side]
    for position, j in enumerate(scored):
        codes = np.nan_to_num(data.values[rows, j]).astype(int)
        level_scores[position], unseen_scores[position] = _score_levels(
            codes, data.target[rows, 0], data.weight[rows], fold, level_scores.shape[1]
        )
    level_scores[:, -1] = level_scores[:, 0]  # a missing value counts as the commonest level

    numbers = np.sort(basis.select(are_numbers(basis)).expand(sample), axis=0).T
    banded = np.flatnonzero((np.diff(numbers, axis=1) > 0).sum(axis=1) > 1)
    if plain:
        banded = banded[:0]
    n_bands = int(np.clip(BAND_BUDGET // max(len(banded), 1), 3, 16))
    start, slope = np.zeros((2, len(banded), n_bands))
    for position, term in enumerate(banded):
        knots = np.unique(numbers[term])
        if len(knots) > n_bands + 1:
            knots = np.unique(numbers[term, np.linspace(0, len(sample) - 1, n_bands + 1).astype(int)])
        start[position, : len(knots) - 1] = knots[:-1]
        slope[position, : len(knots) - 1] = 1 / np.maximum(np.diff(knots), 1e-9)

    frequencies, phases = _waves(len(banded), oblique=len(rows) in DETAILED_ROWS)
    frequencies /= np.maximum((slope > 0).sum(axis=1), 1)
    steps = find_steps(basis.select(banded), sample, data.target[sampled], data.weight[sampled])
    inputs = Inputs(
        basis, np.array(scored, np.int64), level_scores, banded, start, slope, frequencies, phases, steps
    )
    return inputs, unseen_scores


def _waves(n_numbers: int, *, oblique: bool) -> tuple[np.ndarray, np.ndarray]:
    """Turns over each number's whole range, and phases. Oblique waves tell near neighbours apart."""
    budget = WAVE_BUDGET // 2 if oblique else WAVE_BUDGET
    n_pairs = int(np.clip(budget // max(n_numbers, 1), 2, 16)) // 2
    turns = np.repeat(np.geomspace(1, min(2 ** (n_pairs - 1), 24), n_pairs), 2)
    frequencies, phases = (
        np.kron(np.eye(n_numbers), turns[:, None]),
        np.tile([0.0, 0.25], n_pairs * n_numbers),
    )
    if oblique and n_numbers > 1:
        rng = np.random.default_rng(0)
        directions = rng.normal(size=(OBLIQUE_WAVES, n_numbers))
        directions *= (np.geomspace(1.2, 5.5, OBLIQUE_WAVES) / np.linalg.norm(directions, axis=1))[:, None]
        frequencies, phases = (
            np.vstack([frequencies, directions]),
            np.append(phases, rng.random(OBLIQUE_WAVES)),
        )
    return frequencies, phases[:, None]


def _level_cap(n_levels: list[int]) -> int:
    caps = (cap for cap in (256, 128, 64, 32, 16, 8, 4) if np.minimum(n_levels, cap).sum() <= INDICATORS)
    return next(caps, 2)


def _score_levels(
    codes: np.ndarray, target: np.ndarray, weight: np.ndarray, fold: np.ndarray, size: int
) -> tuple[np.ndarray, np.ndarray]:
    """Shrunk mean targets. A score that included a row's own target would be trusted too much."""
    weight = weight / weight.mean()
    residual = target - np.average(target, weights=weight)
    residual /= residual.std() or 1.0
    sums, counts = (
        np.bincount(fold * size + codes, each, SCORE_FOLDS * size).reshape(SCORE_FOLDS, size)
        for each in (weight * residual, weight)
    )
    others = (sums.sum(axis=0) - sums) / (counts.sum(axis=0) - counts + SCORE_PRIOR)
    return sums.sum(axis=0) / (counts.sum(axis=0) + SCORE_PRIOR), others[fold, codes]
