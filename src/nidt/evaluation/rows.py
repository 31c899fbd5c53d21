"""The rows under audit, and a model's predictions for them and for altered copies."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, get_args

import numpy as np

from nidt.data.copies import find_copies
from nidt.data.sampling import subsample
from nidt.data.tables import Table, read_table
from nidt.model.fitted import Model, in_chunks

Predictor = Literal["predict", "predict_formula"]
PREDICTORS: tuple[Predictor, ...] = get_args(Predictor)

MOST_SAMPLED, FEWEST_SAMPLED = 2_000, 20
EVALUATIONS = 200_000  # of the network, for one check on altered copies


@dataclass(frozen=True)
class Rows:
    model: Model
    values: np.ndarray
    target: np.ndarray
    weight: np.ndarray

    @cached_property
    def predictions(self) -> dict[Predictor, np.ndarray]:
        return {predictor: predict(self.model, predictor, self.values) for predictor in PREDICTORS}

    @cached_property
    def copies(self) -> np.ndarray:
        """For each row, how many rows are the same observation as it, counting itself."""
        repeats = np.ones(len(self.values))  # an audit's weights never count as evidence
        return find_copies(self.model.schema, self.values, self.target, repeats).rows_per_observation

    @cached_property
    def share_seen(self) -> float:
        return self.model.sketch.share_seen(self.model.schema, self.values)

    def sample(self, settings: int) -> np.ndarray:
        """As many random rows as can be afforded when each is predicted under that many settings."""
        cost = settings * len(self.model.guard.variants[0])
        size = min(max(EVALUATIONS // cost, FEWEST_SAMPLED), MOST_SAMPLED)
        return self.values[subsample(len(self.values), size)]


@dataclass(frozen=True)
class AuditRows(Rows):
    table: Table  # the same rows as the user gave them
    event_weight: np.ndarray  # what one event in each row weighs: its weight without any exposure


def audit_rows(
    model: Model, X: Any, target: np.ndarray, weight: np.ndarray, sample_weight: np.ndarray
) -> AuditRows:
    """The rows whose weight is not zero. Under exposure, `target` is a rate and `weight` includes it."""
    kept, largest = np.flatnonzero(weight), weight.max()
    table = read_table(X).take(kept)
    values = model.encode(X, audit=True)[kept] if model.embedder else model.encode(table, audit=True)
    return AuditRows(
        model, values, target[kept], weight[kept] / largest, table, sample_weight[kept] / largest
    )


def predict(model: Model, predictor: Predictor, values: np.ndarray) -> np.ndarray:
    formula_only = predictor == "predict_formula"
    return in_chunks(lambda chunk: model.parts(chunk, formula_only=formula_only).prediction, values)


def predict_under(
    model: Model, predictor: Predictor, values: np.ndarray, columns: Sequence[int], settings: np.ndarray
) -> np.ndarray:
    """Predictions with `columns` overwritten by each setting: shape (settings, rows, outputs)."""
    altered, predictions = values.copy(), []
    for setting in settings:
        altered[:, columns] = setting
        predictions.append(predict(model, predictor, altered))
    return np.array(predictions)


def trained_codes(model: Model, j: int) -> list[float]:
    """The values of a category that training met."""
    codes = np.arange(model.columns.low[j], model.columns.high[j] + 1).tolist()
    return [*codes, np.nan] if model.columns.had_missing[j] else codes


def scrambled(model: Model, values: np.ndarray) -> np.ndarray:
    """Copies unlike any real row: each column shuffled, and some cells far off, unseen or missing."""
    generator, copies = np.random.default_rng(0), values.copy()
    for j, column in enumerate(model.schema.columns):
        low, high = model.columns.low[j], model.columns.high[j]
        far = [low - 10 * (high - low) - 1, high + 10 * (high - low) + 1]
        odd = [*([len(column.levels)] if column.kind == "category" else far), *column.special]
        odd = odd if column.offset else [np.nan, *odd]
        is_odd = generator.random(len(values)) < 0.2
        copies[:, j] = np.where(
            is_odd, generator.choice(odd, len(values)), generator.permutation(values[:, j])
        )
    return copies
