"""Finding, for a column of a row, another value that would move the row away from its decision."""

import itertools
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from nidt.explain.breakdown import Breakdown
from nidt.losses import ClassLoss
from nidt.model.curves import Bands, curves_of
from nidt.model.fitted import Model, in_chunks

# Tried in this order after the median. The commonest levels are tried likewise.
QUANTILES = (0.25, 0.75, 0.1, 0.9, 0.02, 0.98)
N_REFERENCES = 1 + len(QUANTILES)


@dataclass(frozen=True)
class References:
    found: Breakdown
    toward: np.ndarray  # (rows, outputs): the weights of the scores in each row's lean to its decision

    @property
    def negligible(self) -> float:
        return 1e-9 * self.found.model.scale

    def first_that_help(self, push: np.ndarray, k: int) -> np.ndarray:
        """For up to `k` columns of each row, in the order of `push`. NaN for the others."""
        found = self.found
        is_number = np.array([column.kind != "category" for column in found.model.schema.columns])
        reference, n_found = np.full(push.shape, np.nan), np.zeros(len(push), int)
        for column in np.argsort(-push, axis=1, kind="stable").T:
            waiting = np.flatnonzero((n_found < k) & (push[np.arange(len(push)), column] > self.negligible))
            for tried in self._candidates.T:
                j = column[waiting]
                cells, median = found.values[waiting, j], self._candidates[j, 0]
                # "High" must mean no lower than the median, so a number is only moved to it or across it.
                is_away = np.sign(tried[j] - median) * np.sign(cells - median) > 0
                rows = waiting[~(is_away & is_number[j] & ~found.missing[waiting, j])]
                helped = rows[self._gains(rows, column[rows], tried[column[rows]]) > self.negligible]
                reference[helped, column[helped]] = tried[column[helped]]
                n_found[helped] += 1
                waiting = np.setdiff1d(waiting, helped, assume_unique=True)
        return reference

    def best(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The value of each column that would help these rows most, and by how much."""
        gains = np.zeros((len(rows), *self._candidates.shape))
        is_used = [column.is_used for column in self.found.model.schema.columns]
        for j in np.flatnonzero(self.found.is_read & is_used):
            for at, value in enumerate(self._candidates[j]):
                gains[:, j, at] = self._gains(rows, np.full(len(rows), j), np.full(len(rows), value))
        return self._candidates[np.arange(gains.shape[1]), gains.argmax(axis=2)], gains.max(axis=2)

    def _gains(self, rows: np.ndarray, columns: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """How far each row moves from its decision when one of its cells is replaced."""
        gains = np.zeros(len(rows))
        changed = np.flatnonzero(~np.isnan(cells) & (cells != self.found.values[rows, columns]))

        def of_chunk(chunk: np.ndarray) -> np.ndarray:
            values = self.found.values[rows[chunk]]
            values[np.arange(len(chunk)), columns[chunk]] = cells[chunk]
            parts, before = self.found.model.parts(values), self._leans[rows[chunk]]
            after = self._lean(parts.score, parts.unguarded, parts.prediction, rows[chunk])
            unguarded, guarded = (before - after).T
            # Where a bound holds a row back from its decision, one change may not show in its prediction.
            return np.where((before[:, 1] < before[:, 0]) & (guarded == 0), unguarded, guarded)

        if len(changed):
            gains[changed] = in_chunks(of_chunk, changed)
        return gains

    @cached_property
    def _leans(self) -> np.ndarray:
        found = self.found
        return self._lean(found.score, found.unguarded, found.prediction, np.arange(len(found)))

    def _lean(
        self, score: np.ndarray, unguarded: np.ndarray, prediction: np.ndarray, rows: np.ndarray
    ) -> np.ndarray:
        """Toward the rows' decisions, before the guard and after it: shape (rows, 2)."""
        is_unmoved = (prediction == unguarded).all(axis=1, keepdims=True)
        guarded = np.where(is_unmoved, score, linked(self.found.model, prediction))
        return np.column_stack([(each * self.toward[rows]).sum(axis=1) for each in (score, guarded)])

    @cached_property
    def _candidates(self) -> np.ndarray:
        """Each column's references in the order in which they are tried, with NaN for none."""
        model = self.found.model
        assert model.population is not None
        if model.points is not None:
            return _every_entry(model)
        candidates = np.full((len(model.schema.columns), N_REFERENCES), np.nan)
        codes = model.page.missing_codes if model.page else {}
        for j, column in enumerate(model.schema.columns):
            histogram = model.population.histogram(j)
            if column.kind == "category":
                commonest = np.argsort(-histogram.weight[: len(column.levels)], kind="stable")
                values = commonest[histogram.weight[commonest] > 0][:N_REFERENCES].astype(float)
            else:
                is_code = np.isin(histogram.value, codes.get(j, []))
                reach = np.where(is_code, 0, histogram.weight)[:-1].cumsum()
                values = histogram.value[np.searchsorted(reach, np.array([0.5, *QUANTILES]) * reach[-1])]
                if model.columns.typical[j] not in codes.get(j, []):
                    values[0] = model.columns.typical[j]
            distinct = pd.unique(values)
            candidates[j, : len(distinct)] = distinct
        return candidates


def _every_entry(model: Model) -> np.ndarray:
    """For each column of a scorecard, one ordinary value for each way in which the model can treat it."""
    assert model.population is not None
    tree, by_column = model.tree, []
    for j, column in enumerate(model.schema.columns):
        histogram, curves = model.population.histogram(j), curves_of(model.page, j)
        cells = histogram.value[
            np.argsort(-histogram.weight, kind="stable")[: np.count_nonzero(histogram.weight)]
        ]
        cells = np.concatenate([cells, *(each.edges for each in curves if isinstance(each, Bands))])
        cells = cells[column.is_quantity(cells) & (cells != len(column.levels) if column.levels else True)]
        cells = cells[~np.isin(cells, model.page.missing_codes.get(j, []) if model.page else [])]
        values = np.broadcast_to(cells[:, None], (len(cells), j + 1))
        splits = np.flatnonzero((tree.column == j) & ~tree.is_leaf)
        treatments = [np.zeros(len(cells)), *(curve.at(values)[:, 0] for curve in curves)]
        treatments += [tree.goes_left(cells, np.array([node])) for node in splits]
        by_column.append(cells[np.sort(np.unique(np.transpose(treatments), axis=0, return_index=True)[1])])
    return np.array(list(itertools.zip_longest([np.nan], *by_column, fillvalue=np.nan)), float).T[1:]


def linked(model: Model, prediction: np.ndarray) -> np.ndarray:
    """The score of a prediction, kept finite."""
    if isinstance(model.loss, ClassLoss):
        return model.loss.apply_link(prediction.clip(1e-15, 1 - 1e-15))
    return model.loss.apply_link(prediction if model.loss.link == "identity" else prediction.clip(1e-300))
