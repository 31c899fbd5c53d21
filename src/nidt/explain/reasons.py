"""The reasons for a decision: the columns that push toward it, each checked by changing that column."""

import operator
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from nidt.data.labels import label_key, label_of
from nidt.data.schema import Column
from nidt.data.tables import suggest
from nidt.explain.breakdown import Breakdown
from nidt.losses import ClassLoss
from nidt.model.fitted import Model, in_chunks
from nidt.model.parts import Parts
from nidt.wording import level_names, printable

Texts = Mapping[Any, Any] | None  # by column, or by column and direction or level

# Tried in this order after the median. The commonest levels are tried likewise.
QUANTILES = (0.25, 0.75, 0.1, 0.9, 0.02, 0.98)
N_REFERENCES = 1 + len(QUANTILES)
OTHER_PARTS = ("correction", "flip gap", "bound")
_DIRECTIONS = {"number": ("low", "high"), "date": ("early", "late")}


def reason_frame(found: Breakdown, k: int, codes: Texts = None, wording: Texts = None) -> pd.DataFrame:
    if operator.index(k) < 1:
        raise ValueError(f"k must be at least 1, not {k}.")
    model, n_columns = found.model, len(found.columns)
    own_codes, own_wording = _OwnTexts(model, codes, "codes"), _OwnTexts(model, wording, "wording")
    decision, against, toward = _sides(found)
    stages = _linked(model, np.stack([found.unguarded, found.evened, found.prediction], axis=1))
    amounts = np.concatenate([found.contributions, found.unshared[:, None], np.diff(stages, axis=1)], axis=1)
    push = (amounts @ toward[:, :, None])[:, :, 0]
    reference = _helping_references(found, toward, push[:, :n_columns], k)
    push[:, :n_columns][np.isnan(reference)] = 0

    order = np.argsort(-push, axis=1, kind="stable")[:, :k]
    row, rank = np.nonzero(np.take_along_axis(push, order, axis=1) > _negligible(model))
    source = order[row, rank]
    part = np.array(["term"] * n_columns + list(OTHER_PARTS), object)[source]
    texts = {
        name: np.full(len(row), "", object) for name in ("column", "direction", "value", "reference", "code")
    }
    texts["reason"] = np.select(
        [part == "flip gap", part == "bound"],
        [found.flip_cause[row], found.bound_cause[row]],
        "neural correction",
    )
    for j in np.unique(source[source < n_columns]).tolist():
        column, lines = model.schema.columns[j], source == j
        cells, moved_to, at = found.values[row[lines], j], reference[row[lines], j], source[lines]
        direction = _directions(column, cells, moved_to, found.missing[row[lines], j])
        value = found.value_texts(cells, at)
        state = np.where(np.isin(direction, ["level", "missing"]), "", direction + ": ")
        state = np.where((direction == "missing") & ~np.isnan(cells), "missing: ", state)
        texts["column"][lines], texts["direction"][lines], texts["value"][lines] = (
            column.name,
            direction,
            value,
        )
        texts["reference"][lines] = found.value_texts(moved_to, at)
        texts["code"][lines] = own_codes.of(j, cells, direction, "")
        texts["reason"][lines] = own_wording.of(
            j, cells, direction, f"{printable(column.name)} is " + state + value
        )
    head = {"row": found.rows[row], "decision": decision[row], "against": against[row], "rank": rank + 1}
    return pd.DataFrame(head | {"part": part, **texts, "push": push[row, source]})


def _sides(found: Breakdown) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's decision, its alternative, and the weights of the outputs in the margin between them."""
    if not isinstance(loss := found.model.loss, ClassLoss):
        is_above = _linked(found.model, found.prediction)[:, 0] >= found.baseline[:, 0]
        sides = np.array(["below the baseline", "above the baseline"])
        return sides[1 * is_above], sides[1 - is_above], np.where(is_above, 1.0, -1.0)[:, None]
    decision, others = loss.decide(found.prediction), loss.probabilities(found.prediction).copy()
    others[np.arange(len(found)), decision] = -1
    against, classes = others.argmax(axis=1), np.array(loss.classes)
    # The second of two classes has the only output. With more, only differences between scores matter.
    outputs = np.eye(len(classes))[:, -loss.n_outputs :]
    return classes[decision], classes[against], outputs[decision] - outputs[against]


def _helping_references(found: Breakdown, toward: np.ndarray, push: np.ndarray, k: int) -> np.ndarray:
    """For up to `k` columns of each row, the strongest first: a value that would help. NaN for the rest."""
    model, negligible = found.model, _negligible(found.model)
    candidates = _candidates(model)
    is_number = np.array([column.kind != "category" for column in model.schema.columns])
    margins = _margins(model, found.score, found.unguarded, found.prediction, toward)
    # Where a bound holds a row back from its decision, one change may not show in its prediction.
    is_held_back = margins[:, 1] < margins[:, 0]

    def margins_of(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        def of_chunk(chunk: np.ndarray) -> np.ndarray:
            parts: Parts = model.parts(values[chunk])
            return _margins(model, parts.score, parts.unguarded, parts.prediction, toward[rows[chunk]])

        return in_chunks(of_chunk, np.arange(len(rows)))

    reference, n_found = np.full(push.shape, np.nan), np.zeros(len(push), int)
    for column in np.argsort(-push, axis=1, kind="stable").T:
        waiting = np.flatnonzero((n_found < k) & (push[np.arange(len(push)), column] > negligible))
        for tried in candidates.T if len(waiting) else ():
            j = column[waiting]
            cells, typical = found.values[waiting, j], candidates[j, 0]
            # "High" must mean no lower than the median, so a number is only moved to it or across it.
            is_away = (np.sign(tried[j] - typical) * np.sign(cells - typical) > 0) & ~found.missing[
                waiting, j
            ]
            rows = waiting[(tried[j] != cells) & ~np.isnan(tried[j]) & ~(is_away & is_number[j])]
            values = found.values[rows]
            values[np.arange(len(rows)), column[rows]] = tried[column[rows]]
            unguarded, guarded = (margins[rows] - margins_of(values, rows)).T
            helped = rows[
                (guarded > negligible) | (is_held_back[rows] & (guarded >= 0) & (unguarded > negligible))
            ]
            reference[helped, column[helped]] = tried[column[helped]]
            n_found[helped] += 1
            if not len(waiting := np.setdiff1d(waiting, helped, assume_unique=True)):
                break
    return reference


def _candidates(model: Model) -> np.ndarray:
    """Each column's references in the order in which they are tried, with NaN for none."""
    assert model.population is not None
    candidates = np.full((len(model.schema.columns), N_REFERENCES), np.nan)
    codes = model.page.missing_codes if model.page else {}
    for j, column in enumerate(model.schema.columns):
        histogram = model.population.histogram(j)
        if column.kind == "category":
            commonest = np.argsort(-histogram.weight[: len(column.levels)], kind="stable")
            values = commonest[histogram.weight[commonest] > 0][:N_REFERENCES].astype(float)
        else:
            reach = np.where(np.isin(histogram.value, codes.get(j, [])), 0, histogram.weight)[:-1].cumsum()
            values = histogram.value[np.searchsorted(reach, np.array([0.5, *QUANTILES]) * reach[-1])]
            if model.columns.typical[j] not in codes.get(j, []):
                values[0] = model.columns.typical[j]
        distinct = pd.unique(values)
        candidates[j, : len(distinct)] = distinct
    return candidates


def _margins(
    model: Model, score: np.ndarray, unguarded: np.ndarray, prediction: np.ndarray, toward: np.ndarray
) -> np.ndarray:
    """How far each row leans to its decision, before the guard and after it: shape (rows, 2)."""
    guarded = np.where(
        (prediction == unguarded).all(axis=1, keepdims=True), score, _linked(model, prediction)
    )
    return np.column_stack([(each * toward).sum(axis=1) for each in (score, guarded)])


def _linked(model: Model, prediction: np.ndarray) -> np.ndarray:
    if isinstance(model.loss, ClassLoss):
        return model.loss.apply_link(prediction.clip(1e-15, 1 - 1e-15))
    return model.loss.apply_link(prediction if model.loss.link == "identity" else prediction.clip(1e-300))


def _negligible(model: Model) -> float:
    return 1e-9 * model.scale


def _directions(column: Column, cells: np.ndarray, reference: np.ndarray, missing: np.ndarray) -> np.ndarray:
    low, high = _DIRECTIONS.get(column.kind, ("level", "level"))
    return np.where(missing, "missing", np.where(cells < reference, low, high)).astype(object)


class _OwnTexts:
    """A user's codes or sentences. One for a direction or a level comes before one for the whole column."""

    def __init__(self, model: Model, given: Texts, argument: str) -> None:
        if not isinstance(given, Mapping | None):
            raise TypeError(f"{argument} must be a dict from column names to texts, not {given!r}.")
        self._schema, self._texts = model.schema, dict[tuple[int, str | float | None], str]()
        for key, text in (given or {}).items():
            name, case = key if isinstance(key, tuple) and len(key) == 2 else (key, None)
            if name not in (names := model.schema.names):
                raise ValueError(f"{argument} names {name!r}, which is not a column.{suggest(name, names)}")
            j = names.index(name)
            self._texts[j, None if case is None else self._case(j, case, argument)] = str(text)

    def of(self, j: int, cells: np.ndarray, direction: np.ndarray, default: Any) -> np.ndarray:
        texts = np.full(len(cells), self._texts.get((j, None), default), object)
        for (column, case), text in self._texts.items():
            if column == j and case is not None:
                texts[direction == case if isinstance(case, str) else cells == case] = text
        return texts

    def _case(self, j: int, case: Any, argument: str) -> str | float:
        """A direction, or the code of a level."""
        column, label = self._schema.columns[j], label_of(case)
        for same in (str, label_key):
            for labels in (column.levels, level_names(column)):
                if same(label) in (known := list(map(same, labels))):
                    return float(known.index(same(label)))
        directions = (*_DIRECTIONS.get(column.kind, ()), "missing")
        if label.lower() in directions:
            return label.lower()
        choices = ", ".join(map(repr, (*level_names(column)[:10], *directions)))
        raise ValueError(f"{argument} has {case!r} for {column.name!r}, which is not one of {choices}.")
