"""All that monitoring needs from a block of rows, in a size that does not grow with them."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np

from nidt.constraints import GroupGap
from nidt.data.copies import hash_rows
from nidt.data.labels import label_key
from nidt.data.schema import bin_labels
from nidt.data.tables import Table, read_table
from nidt.evaluation.codes import codes_of
from nidt.evaluation.monitor.outcomes import OutcomeSums, sum_outcomes
from nidt.evaluation.segments import cut_points, named_cells, require_few_groups, segment_column
from nidt.losses import ClassLoss
from nidt.model.fitted import Model, encode, in_chunks
from nidt.model.groups import gap_groups, gap_measure
from nidt.model.moments import Moments
from nidt.model.norms import CellMoments, measure_cells

BLOCK_CELLS, MOST_BLOCK_ROWS = 500_000, 65_536
SAMPLED_ROWS = 4096


class Known(NamedTuple):
    """Encoded outcomes. A row whose outcome is unknown has no weight here."""

    target: np.ndarray
    weight: np.ndarray


class GroupSums(NamedTuple):
    name: str
    rows: int
    moments: Moments


@dataclass(frozen=True)
class RowSample:
    """The rows with the least random keys, which are a uniform sample however the blocks were cut."""

    keys: np.ndarray
    values: np.ndarray
    weight: np.ndarray

    def __add__(self, other: "RowSample") -> "RowSample":
        joined = (np.concatenate([getattr(self, f.name), getattr(other, f.name)]) for f in fields(self))
        return RowSample(*joined).thinned()

    def thinned(self) -> "RowSample":
        kept = np.argsort(self.keys)[: min(SAMPLED_ROWS, BLOCK_CELLS // self.values.shape[1])]
        return RowSample(self.keys[kept], self.values[kept], self.weight[kept])


@dataclass(frozen=True)
class Tally:
    """Add tallies with `+`. Counts by bin have two rows: the sums of the weights and of their squares."""

    rows: int
    cells: CellMoments
    codes: dict[int, Moments]  # for each column that has codes, whether a cell holds each of them
    sides: Moments  # of each column's sign about its training median, for a model without histograms
    bins: np.ndarray  # the population's
    undecided_rows: int  # these have no prediction, and count toward nothing below
    undecided: Moments
    leaves: np.ndarray
    bands: tuple[np.ndarray, ...]  # of each output
    predictions: Moments  # on the model's `outcome_scale`, as are those in `groups`
    groups: dict[GroupGap | str, dict[Any, GroupSums]]
    sample: RowSample
    outcomes: OutcomeSums | None

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(*(_sum(getattr(self, f.name), getattr(other, f.name)) for f in fields(self)))


def _sum(first: Any, second: Any) -> Any:
    if first is None or second is None:
        return second if first is None else first
    if isinstance(first, GroupSums):
        return GroupSums(first.name, first.rows + second.rows, first.moments + second.moments)
    if isinstance(first, dict):
        return {key: _sum(first.get(key), second.get(key)) for key in first | second}
    return tuple(map(_sum, first, second)) if isinstance(first, tuple) else first + second


@dataclass(frozen=True)
class Watch:
    """What to tally. Only the tallies of one watch add up, since it fixes how groups are cut."""

    model: Model
    sensitive: dict[str, tuple[float, ...]]  # each column's cut points, if it is a measurement
    gaps: tuple[GroupGap, ...]  # those whose columns the rows have
    is_weighted: bool

    @classmethod
    def over(cls, model: Model, table: Table, sensitive: Sequence[str], *, is_weighted: bool) -> "Watch":
        """`table` holds all the rows, or enough to show their columns and quartiles."""
        schema = model.schema
        if schema.named and table.named:
            present = set(table.names)
        else:
            present = {c.name for c in schema.columns if c.feature or len(table.names) == len(schema.columns)}
        gaps = (c for c in model.constraints if isinstance(c, GroupGap) and present.issuperset(c.columns))
        edges = {
            name: cut_points(name, named_cells(table, name, "sensitive"), model.constraints)
            for name in sensitive
        }
        return cls(model, edges, tuple(dict.fromkeys(gaps)), is_weighted)

    def tally(self, X: Any, weight: np.ndarray, known: Known | None = None) -> Tally:
        """`weight` includes any exposure."""
        table = read_table(X)
        if self.model.embedder:  # the user's code takes X as it is, so X cannot be cut
            return self._block(
                table, encode(self.model.schema, self.model.embedder, X, audit=False), weight, known
            )
        width = len(self.model.schema.columns) + self.model.n_outputs
        size, total = min(BLOCK_CELLS // width, MOST_BLOCK_ROWS), None
        for rows in (slice(start, start + size) for start in range(0, max(table.n_rows, 1), size)):
            block, outcomes = table.take(rows), known and Known(known.target[rows], known.weight[rows])
            total = _sum(total, self._block(block, self.model.schema.encode(block), weight[rows], outcomes))
        assert total is not None
        return total

    def _block(self, table: Table, values: np.ndarray, weight: np.ndarray, known: Known | None) -> Tally:
        model, (center, unit) = self.model, self.model.outcome_scale
        assert model.population is not None
        self._read_group_columns(table, values)
        cells, is_undecided = values[:, : len(model.schema.columns)], model.guard.is_undecided(values)
        histograms = map(model.population.histogram, range(cells.shape[1]))
        bins = [
            _counts(each.bin_of(cells[:, j]), weight, len(each.rows)) for j, each in enumerate(histograms)
        ]
        sides = cells[:, :0] if model.norms else np.sign(cells - model.columns.typical)

        scored = np.flatnonzero(~is_undecided & (weight > 0))
        rows, own = values[scored], weight[scored]
        known = known and Known(known.target[scored], known.weight[scored])
        prediction = model.predict_encoded(rows)
        edges = model.norms[0].edges if model.norms else [np.zeros(0)] * model.n_outputs
        bands = [np.searchsorted(each, output) for each, output in zip(edges, prediction.T, strict=True)]
        keys = np.random.default_rng(hash_rows(cells.T).sum()).random(len(rows))
        return Tally(
            rows=int(np.count_nonzero(weight)),
            cells=measure_cells(model.ranges, values, weight),
            codes={
                j: Moments.of(cells[:, [j]] == codes, weight)
                for j in range(cells.shape[1])
                if (codes := codes_of(model, j))
            },
            sides=Moments.of(sides, weight),
            bins=np.hstack(bins),
            undecided_rows=int(np.count_nonzero(weight[is_undecided])),
            undecided=Moments.of(is_undecided[:, None], weight),
            leaves=_counts(in_chunks(model.tree.route, rows, model.chunk_rows()), own, model.tree.n_leaves),
            bands=tuple(_counts(band, own, len(each) + 1) for band, each in zip(bands, edges, strict=True)),
            predictions=Moments.of((prediction - center) / unit, own),
            groups=self._gap_sums(rows, prediction, own, known)
            | self._sensitive_sums(table.take(scored), prediction, own),
            sample=RowSample(keys, rows, own).thinned(),
            outcomes=known and sum_outcomes(model, prediction, bands, *known),
        )

    def _read_group_columns(self, table: Table, values: np.ndarray) -> None:
        """Fill in the columns of a GroupGap that are no features, which predicting does not read."""
        schema = self.model.schema
        for j in {schema.position(name) for gap in self.gaps for name in gap.columns}:
            if not (column := schema.columns[j]).feature:
                source = table.names.index(column.name) if schema.named and table.named else j
                values[:, j] = column.encode(table.column(source), table.row_numbers)

    def _gap_sums(
        self, values: np.ndarray, prediction: np.ndarray, weight: np.ndarray, known: Known | None
    ) -> dict[GroupGap | str, dict[Any, GroupSums]]:
        model, (center, unit) = self.model, self.model.outcome_scale
        positives = known.target * (known.weight > 0)[:, None] if known else np.zeros_like(prediction)
        sums: dict[GroupGap | str, dict[Any, GroupSums]] = {}
        for gap in self.gaps:
            groups, names = gap_groups(gap, model.schema, values, positives)
            measured = (gap_measure(gap, model.loss, prediction)[:, None] - center[0]) / unit
            sums[gap] = {each.name: each for each in _by_group(groups, names, measured, weight)}
        return sums

    def _sensitive_sums(
        self, table: Table, prediction: np.ndarray, weight: np.ndarray
    ) -> dict[GroupGap | str, dict[Any, GroupSums]]:
        """A group's quantities are its predictions, and then with two classes its decisions."""
        loss, (center, unit) = self.model.loss, self.model.outcome_scale
        measured = prediction
        if isinstance(loss, ClassLoss) and loss.is_binary:
            measured = np.column_stack([prediction, loss.decide(prediction)])
        sums: dict[GroupGap | str, dict[Any, GroupSums]] = {}
        for name, edges in self.sensitive.items():
            cells = named_cells(table, name, "sensitive")
            column = segment_column(name, cells, weight, edges)
            require_few_groups(name, len(column.levels) or 1, "sensitive")  # one block may be all blank
            found = _by_group(column.encode(cells), column.levels, (measured - center) / unit, weight)
            sums[name] = {
                bin_labels(edges).index(each.name) if edges else label_key(each.name): each for each in found
            }
        return sums


def _counts(bins: np.ndarray, weight: np.ndarray, size: int) -> np.ndarray:
    return np.array([np.bincount(bins, each, size) for each in (weight, weight**2)], float)


def _by_group(
    groups: np.ndarray, names: Sequence[str], measured: np.ndarray, weight: np.ndarray
) -> list[GroupSums]:
    members = (np.flatnonzero(groups == group) for group in range(len(names)))
    return [
        GroupSums(name, len(rows), Moments.of(measured[rows], weight[rows]))
        for name, rows in zip(names, members, strict=True)
        if len(rows)
    ]
