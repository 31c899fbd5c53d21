"""The reasons for a decision: the columns that push toward it, each checked by changing that column."""

import operator
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nidt.constraints.conditions import columns_in
from nidt.data.labels import label_key, label_of
from nidt.data.schema import Column
from nidt.data.tables import suggest
from nidt.explain.breakdown import Breakdown
from nidt.explain.references import References, linked
from nidt.losses import ClassLoss
from nidt.model.fitted import Model
from nidt.model.guard import applies
from nidt.wording import level_names, printable

Texts = Mapping[Any, Any] | None  # by column, or by column and direction or level

OTHER_PARTS = ("correction", "flip gap", "bound")
_DIRECTIONS = {"number": ("low", "high"), "date": ("early", "late")}


def reason_frame(found: Breakdown, k: int, codes: Texts = None, wording: Texts = None) -> pd.DataFrame:
    if operator.index(k) < 1:
        raise ValueError(f"k must be at least 1, not {k}.")
    model, n_columns = found.model, len(found.columns)
    own_codes, own_wording = _OwnTexts(model, codes, "codes"), _OwnTexts(model, wording, "wording")
    decision, against, toward = _sides(found)
    if model.points is not None:  # points are lost toward the positive class, whatever the decision
        toward = np.ones_like(toward)
    push, reference, bound = _pushes(found, References(found, toward), k)
    order = np.argsort(-push, axis=1, kind="stable")[:, :k]
    row, rank = np.nonzero(np.take_along_axis(push, order, axis=1) > 0)
    source = order[row, rank]
    part = np.array(["term"] * n_columns + list(OTHER_PARTS), object)[source]
    column_of = np.where(part == "term", source, np.where(part == "bound", bound.column[row], -1))

    texts = {
        name: np.full(len(row), "", object) for name in ("column", "direction", "value", "reference", "code")
    }
    texts["reason"] = np.select(
        [part == "flip gap", part == "bound"], [found.flip_cause[row], bound.text[row]], "neural correction"
    )
    for j in np.unique(column_of[column_of >= 0]).tolist():
        column, lines = model.schema.columns[j], column_of == j
        cells, moved_to, at = found.values[row[lines], j], reference[row[lines], j], column_of[lines]
        is_term, value = part[lines] == "term", found.value_texts(cells, at)
        direction = np.where(is_term, _directions(column, cells, moved_to, found.missing[row[lines], j]), "")
        is_plain = (direction == "level") | np.isnan(cells)
        sentence = (
            f"{printable(column.name)} is "
            + np.where(is_plain, "", np.where(direction == "special", "code ", direction + ": "))
            + value
        )
        texts["column"][lines], texts["direction"][lines], texts["value"][lines] = (
            column.name,
            direction,
            value,
        )
        texts["reference"][lines] = np.where(is_term, found.value_texts(moved_to, at), "")
        texts["code"][lines] = own_codes.of(j, cells, direction, "")
        texts["reason"][lines] = own_wording.of(
            j, cells, direction, np.where(is_term, sentence, texts["reason"][lines])
        )
    head = {"row": found.rows[row], "decision": decision[row], "against": against[row], "rank": rank + 1}
    frame = pd.DataFrame(head | {"part": part, **texts, "push": push[row, source]})
    if model.points is not None:
        frame["points_lost"] = np.rint(-model.points.per_log_odds * frame["push"]).astype(np.int64)
    return frame


class _BoundReasons(NamedTuple):
    """For each row, the bound that moved it or that settles its decision."""

    text: np.ndarray
    column: np.ndarray  # the first in its condition, or -1
    is_decisive: np.ndarray


def _pushes(found: Breakdown, references: References, k: int) -> tuple[np.ndarray, np.ndarray, _BoundReasons]:
    """Each column's push and then each of OTHER_PARTS', with 0 for what is no reason; and the references."""
    model, bound, toward = found.model, _bound_reasons(found), references.toward
    stages = linked(model, np.stack([found.unguarded, found.evened, found.prediction], axis=1))
    others = (
        np.concatenate([found.unshared[:, None], np.diff(stages, axis=1)], axis=1) * toward[:, None]
    ).sum(axis=2)
    if model.points is None:
        of_columns = (found.contributions @ toward[:, :, None])[:, :, 0]
        largest = np.abs(np.hstack([of_columns, others])[bound.is_decisive]).max(axis=1)
        others[bound.is_decisive, -1] = np.nextafter(largest, np.inf)
    else:
        reference, of_columns = references.best(np.arange(len(found)))
    named = np.flatnonzero((others[:, -1] > references.negligible) & (bound.column >= 0))
    of_columns[named, bound.column[named]] = 0

    if model.points is None:
        reference = references.first_that_help(of_columns, k)
        of_columns[np.isnan(reference)] = 0
        if isinstance(model.loss, ClassLoss):
            # Under a strict threshold, a row can be declined although it beats the baseline in every column.
            rows = np.flatnonzero(np.hstack([of_columns, others]).max(axis=1) <= references.negligible)
            reference[rows], of_columns[rows] = references.best(rows)
    push = np.hstack([of_columns, others])
    return np.where(push > references.negligible, push, 0.0), reference, bound


def _bound_reasons(found: Breakdown) -> _BoundReasons:
    model, loss = found.model, found.model.loss
    reasons = _BoundReasons(found.bound_cause.copy(), np.full(len(found), -1), np.zeros(len(found), bool))
    for bound, condition in model.guard.bounds:
        if condition is None:
            continue
        is_named = found.bound_cause == printable(str(bound))
        if isinstance(loss, ClassLoss) and (bound.high <= loss.threshold or bound.low > loss.threshold):
            holds = applies(bound, model.guard.truth(condition, found.values))[:, 0]
            is_named = holds
            reasons.is_decisive[holds] = True
        else:
            is_named &= ~reasons.is_decisive
        reasons.text[is_named] = f"a limit applies where {printable(str(bound.when))}"
        reasons.column[is_named] = model.schema.position(columns_in(condition)[0])
    return reasons


def _sides(found: Breakdown) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's decision, its alternative, and the weights of the outputs in the margin between them."""
    if not isinstance(loss := found.model.loss, ClassLoss):
        is_above = linked(found.model, found.prediction)[:, 0] >= found.baseline[:, 0]
        sides = np.array(["below the baseline", "above the baseline"])
        return sides[1 * is_above], sides[1 - is_above], np.where(is_above, 1.0, -1.0)[:, None]
    decision, others = loss.decide(found.prediction), loss.probabilities(found.prediction).copy()
    others[np.arange(len(found)), decision] = -1
    against, classes = others.argmax(axis=1), np.array(loss.classes)
    # The second of two classes has the only output. With more, only differences between scores matter.
    outputs = np.eye(len(classes))[:, -loss.n_outputs :]
    return classes[decision], classes[against], outputs[decision] - outputs[against]


def _directions(column: Column, cells: np.ndarray, reference: np.ndarray, missing: np.ndarray) -> np.ndarray:
    low, high = _DIRECTIONS.get(column.kind, ("level", "level"))
    ordinary = np.where(missing, "missing", np.where(cells < reference, low, high))
    return np.where(np.isin(cells, column.special), "special", ordinary).astype(object)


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
        if code := [each for each in column.special if label_of(each) == label]:
            return code[0]
        directions = (*_DIRECTIONS.get(column.kind, ()), "missing", "special")
        if label.lower() in directions:
            return label.lower()
        choices = ", ".join(map(repr, (*level_names(column)[:10], *directions)))
        raise ValueError(f"{argument} has {case!r} for {column.name!r}, which is not one of {choices}.")
