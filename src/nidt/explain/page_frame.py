"""A page as a frame, with the numbers that its text prints."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from nidt.explain.branches import conditions_text, node_paths
from nidt.explain.page import MISSING, NamedCurve, input_name, printed_total, printed_value
from nidt.losses import ClassLoss
from nidt.model.curves import Bands, Table
from nidt.model.fitted import Model
from nidt.model.terms import Slope

Record = dict[str, Any]  # "amounts" holds one for each output

COLUMNS = (
    "leaf leaves conditions share class curve term column kind label value levels "
    "coefficient factor points low high if_missing codes"
)


def page_frame(model: Model, curves: Sequence[NamedCurve]) -> pd.DataFrame:
    assert model.page is not None
    tree, loss, paths = model.tree, model.loss, node_paths(model)

    def place(node: int) -> Record:
        under = tree.leaves_under(node)
        return {
            "leaf": int(tree.leaf_of_node[node]) if node and tree.is_leaf[node] else None,
            "leaves": tuple(np.flatnonzero(under).tolist()),
            "conditions": conditions_text(paths[node]),
            "share": model.summary.weight[under].sum() / model.summary.weight.sum(),
        }

    records: list[Record] = [place(0) | {"term": "(base)", "kind": "base", "amounts": model.page.base}]
    for index, each in enumerate(curves):
        head = place(each.curve.node) | {"curve": index, "term": each.name}
        records += [head | record for record in _curve_records(model, each)]
    for leaf, node in enumerate(np.flatnonzero(tree.is_leaf).tolist()):
        offset = {"leaf": leaf, "term": "(offset)", "kind": "offset", "amounts": model.formulas[leaf, 0]}
        records.append(place(node) | offset)

    rows = []
    for k, class_ in enumerate(loss.classes[-model.n_outputs :] if isinstance(loss, ClassLoss) else (None,)):
        for record in records:
            row = record | {"class": class_}
            if (amounts := record.get("amounts")) is not None:
                printed = (printed_total if record["kind"] == "base" else printed_value)(model, amounts[k])
                row |= {"coefficient": amounts[k], "factor": printed, "points": printed}
            rows.append(row)
    applies = {
        "class": isinstance(loss, ClassLoss),
        "factor": loss.link == "log",
        "points": model.points is not None,
    }
    frame = pd.DataFrame(rows, columns=[name for name in COLUMNS.split() if applies.get(name, True)])
    return frame.astype({"leaf": "Int64", "curve": "Int64"})


def _curve_records(model: Model, each: NamedCurve) -> Iterator[Record]:
    if isinstance(each.curve, Table):
        yield from _table_records(model, each)
        return
    if line := each.composite:
        for term, weight in zip(line.inputs, line.weights.tolist(), strict=True):
            column = model.schema.columns[term.column]
            record = {"kind": "weight", "label": input_name(model, term), "coefficient": weight}
            if isinstance(term, Slope):
                yield record | _slope_fields(model, term)
            else:
                levels = column.levels[term.first : term.last + 1]
                yield record | {
                    "column": column.name,
                    "levels": levels,
                    "if_missing": float(term.with_missing),
                }
    fields = _slope_fields(model, each.slope) if each.slope else {}
    for at, entry in enumerate(each.entries):
        if isinstance(bands := each.curve, Bands):
            fields = {"column": model.schema.columns[bands.column].name}
            if entry.kind == "band":
                fields |= {"low": entry.position, "high": np.r_[bands.edges, np.inf][at]}
        label = " or ".join(entry.keys)
        yield fields | {"kind": entry.kind, "label": label, "value": entry.position, "amounts": entry.amounts}


def _table_records(model: Model, each: NamedCurve) -> Iterator[Record]:
    table = each.curve
    assert isinstance(table, Table)
    column = model.schema.columns[table.column]
    other, head = len(column.levels), {"column": column.name}
    for entry in each.entries:
        named = [(key, code) for key, code in zip(entry.keys, entry.codes, strict=True) if code < other]
        if named:
            label, levels = (
                ", ".join(key for key, _ in named),
                tuple(column.levels[code] for _, code in named),
            )
            yield head | {"kind": "levels", "label": label, "levels": levels, "amounts": entry.amounts}
    missing, unseen = table.amounts[table.entry[[other + 1, other]]]
    if each.entries:
        yield head | {"kind": "missing", "label": MISSING, "amounts": missing}
    if each.unseen is not None:
        yield head | {"kind": "unseen", "label": "unseen in training", "amounts": unseen}
    elif not column.edges:
        yield head | {"kind": "other", "label": "any other", "amounts": unseen}


def _slope_fields(model: Model, slope: Slope) -> Record:
    fields = {"low": slope.low, "high": slope.high, "if_missing": slope.if_missing, "codes": slope.codes}
    return {"column": model.schema.columns[slope.column].name, **fields}
