"""Flip gap and group gap side by side, since either can be small while the other is large."""

from collections.abc import Sequence

import numpy as np

from nidt.constraints import FlipGap, GroupGap
from nidt.data.schema import Schema
from nidt.data.tables import Cells, Table
from nidt.evaluation.certify.gaps import Grouping, grouping_of, measure_gap
from nidt.evaluation.certify.results import Disparity, Flip
from nidt.evaluation.rows import PREDICTORS, Predictor, Rows, predict_under, trained_codes
from nidt.evaluation.segments import MOST_GROUPS, cut_points, named_cells, require_few_groups, segment_column
from nidt.losses import ClassLoss
from nidt.model.groups import group_rows


def disparities(
    rows: Rows, table: Table, extra: Sequence[str], confidence: float
) -> dict[str, dict[Predictor, Disparity]]:
    constrained = [name for constraint in _gap_constraints(rows) for name in constraint.columns]
    result = {}
    for name in dict.fromkeys([*constrained, *extra]):
        grouping = sensitive_groups(rows, table, name)
        result[name] = {
            predictor: Disparity(
                _flip(rows, name, grouping, predictor),
                measure_gap(rows, grouping, predictor, confidence),
                measure_gap(rows, grouping, predictor, confidence, "decisions")
                if isinstance(rows.model.loss, ClassLoss)
                else None,
            )
            for predictor in PREDICTORS
        }
    return result


def sensitive_groups(rows: Rows, table: Table, name: str) -> Grouping:
    """The groups of any column of the table, cut as the model's constraints cut it."""
    schema = rows.model.schema
    bins = {
        each: constraint.bins for constraint in _gap_constraints(rows) for each in constraint.columns
    }.get(name, ())
    kind = schema.columns[schema.position(name)].kind if name in schema.names else "ignored"
    if kind == "date" and not bins:
        raise ValueError(f"sensitive names {name!r}, which holds dates. Add a column of groups to X instead.")
    if bins or (kind == "category" and len(schema.columns[schema.position(name)].levels) <= MOST_GROUPS):
        return grouping_of(rows, [name], bins)
    if kind == "number":
        return _groups_from_cells(name, rows.values[:, schema.position(name)], rows.weight)
    return _groups_from_cells(name, named_cells(table, name, "sensitive"), rows.weight)


def _gap_constraints(rows: Rows) -> list[FlipGap | GroupGap]:
    return [constraint for constraint in rows.model.constraints if isinstance(constraint, FlipGap | GroupGap)]


def _groups_from_cells(name: str, cells: Cells, weight: np.ndarray) -> Grouping:
    """For a column that the model does not group: its values, or the quarters of a measurement."""
    column = segment_column(name, cells, weight, cut_points(name, cells))
    require_few_groups(name, len(column.levels), "sensitive")
    return Grouping(*group_rows(Schema((column,), True), column.encode(cells)[:, None], [name]))


def _flip(rows: Rows, name: str, grouping: Grouping, predictor: Predictor) -> Flip | None:
    model = rows.model
    if model.embedder is not None and model.has_correction and predictor == "predict":
        return None
    if name not in model.schema.names or not model.schema.columns[j := model.schema.position(name)].is_used:
        return Flip(len(rows.values), 0.0, 0.0)
    if model.schema.columns[j].kind == "category":
        settings = trained_codes(model, j)
    else:
        medians = [np.median(rows.values[grouping.groups == g, j]) for g in range(len(grouping.names))]
        settings = [float(median) for median in medians] or [np.nan]
    sample = rows.sample(len(settings))
    ranges = np.ptp(predict_under(model, predictor, sample, [j], np.array(settings)), axis=0).max(axis=1)
    return Flip(len(sample), float(ranges.mean()), float(ranges.max()))
