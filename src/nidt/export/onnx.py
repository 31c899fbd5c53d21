"""A whole model as an ONNX graph, traced from `Model.parts` in float64."""

import json
import os
from collections.abc import Collection

import numpy as np

from nidt.data.schema import Column
from nidt.files import atomic_path
from nidt.losses import ClassLoss
from nidt.model.arrays import Array
from nidt.model.fitted import Model

try:
    import ndonnx as ndx
    import onnx
    from onnx import helper, numpy_helper

    from nidt.export.onnx_levels import level_codes
except ModuleNotFoundError as error:
    raise ImportError(
        'Writing ONNX needs the onnx extra and Python 3.11. In a clone of nidt, run: pip install ".[onnx]"'
    ) from error

OUTPUTS = ("prediction", "probabilities", "decision", "leaf")


def write_onnx(model: Model, path: str | os.PathLike[str]) -> None:
    """Write a graph with an input for each column that the model reads. docs/export.md describes it."""
    if model.embedder is not None:
        raise ValueError(
            "A model around an Embedder cannot be exported to ONNX: the Embedder is your own code."
        )
    used = {j: column for j, column in enumerate(model.schema.columns) if column.is_used or column.offset}
    if not used:
        raise ValueError("The model reads no column, so an ONNX graph would have no input.")
    inputs = {
        j: ndx.argument(shape=("rows",), dtype=ndx.utf8 if _is_text(column) else ndx.float64)
        for j, column in used.items()
    }
    encoded = {j: _encode(column, inputs[j]) for j, column in used.items()}
    unread = ndx.zeros_like(encoded[min(used)])
    values = ndx.stack([encoded.get(j, unread) for j in range(len(model.schema.columns))], axis=1)
    proto = ndx.build({f"column_{j}": cells for j, cells in inputs.items()}, _outputs(model, values))
    _shield_scalars(proto.graph)
    names = _input_names([column.name for column in used.values()])
    _rename(proto.graph, {f"column_{j}": name for j, name in zip(used, names, strict=True)})
    _describe(proto, model, dict(zip(names, used.values(), strict=True)))
    with atomic_path(path) as temporary:
        temporary.write_bytes(proto.SerializeToString())


def _is_boolean(column: Column) -> bool:
    return bool(column.levels) and set(column.levels) <= {"True", "False"}


def _is_text(column: Column) -> bool:
    return column.kind == "category" and not column.edges and not _is_boolean(column)


def _encode(column: Column, cells: Array) -> Array:
    """`Column.encode`, in the graph."""
    other = float(len(column.levels))
    if _is_text(column):
        return level_codes(column, cells)
    if column.edges:
        passed = cells[:, None] >= ndx.asarray(np.array(column.edges))
        codes = ndx.sum(ndx.astype(passed, ndx.float64), axis=1)
    elif _is_boolean(column):
        codes = ndx.full_like(cells, other)
        for flag in (False, True):
            codes = ndx.where(cells == float(flag), float(column.code(flag)), codes)
    else:
        return cells
    return ndx.where(ndx.isnan(cells), np.nan, codes)


def _outputs(model: Model, values: Array) -> dict[str, Array]:
    parts, loss = model.parts(values), model.loss
    prediction = parts.prediction
    for bound, condition in model.guard.bounds:
        if condition is not None and bound.if_missing == "error":  # a graph cannot raise
            truth = model.guard.truth(condition, values)
            prediction = ndx.where(truth.true | truth.false, prediction, np.nan)
    if not isinstance(loss, ClassLoss):
        return {"prediction": prediction[:, 0], "leaf": parts.leaf}
    decision = ndx.where(ndx.isnan(prediction[:, 0]), -1, loss.decide(prediction, ndx))
    return {"probabilities": loss.probabilities(prediction, ndx), "decision": decision, "leaf": parts.leaf}


def _shield_scalars(graph: onnx.GraphProto) -> None:
    """Pass each scalar that float32 would round through a choice that is made only at run time.

    onnxruntime's optimiser reads constant scalars as float32: it drops a division by 1 + 1e-8, and
    rounds a factor that it fuses into a matrix product.
    """
    nodes = [
        helper.make_node("Size", [graph.input[0].name], ["row_count"]),
        helper.make_node("Equal", ["row_count", "row_count"], ["always"]),
    ]
    for node in graph.node:
        nodes.append(node)
        if node.op_type == "Constant" and node.attribute[0].t.data_type == onnx.TensorProto.DOUBLE:
            value = numpy_helper.to_array(node.attribute[0].t)
            with np.errstate(over="ignore"):
                is_rounded = value.size == 1 and value.astype(np.float32) != value
            if is_rounded:
                name, node.output[0] = node.output[0], f"{node.output[0]}_constant"
                nodes.append(helper.make_node("Where", ["always", node.output[0], node.output[0]], [name]))
    graph.CopyFrom(helper.make_graph(nodes, "nidt", graph.input, graph.output, graph.initializer))


def _input_names(columns: Collection[str]) -> list[str]:
    """The columns' own names, with underscores after one that is empty or that an output has."""
    names: list[str] = []
    for name in columns:
        if not name or name in OUTPUTS:
            name += "_"
            while name in columns:
                name += "_"
        names.append(name)
    return names


def _rename(graph: onnx.GraphProto, inputs: dict[str, str]) -> None:
    """Name the inputs, and number the inner values with a prefix that no input has."""
    prefix = "_"
    while any(name.startswith(prefix) for name in inputs.values()):
        prefix += "_"
    names = {"": "", **inputs, **{output.name: output.name for output in graph.output}}

    def visit(graph: onnx.GraphProto) -> None:
        graph.ClearField("value_info")
        for node in graph.node:
            node.ClearField("name")
            for edges in (node.input, node.output):
                edges[:] = [names.setdefault(edge, f"{prefix}{len(names)}") for edge in edges]
            for attribute in node.attribute:
                if attribute.HasField("g"):
                    visit(attribute.g)
        for value in (*graph.input, *graph.output):
            value.name = names[value.name]

    visit(graph)


def _describe(proto: onnx.ModelProto, model: Model, inputs: dict[str, Column]) -> None:
    proto.producer_name = "nidt"
    for output in proto.graph.output:
        output.type.tensor_type.shape.dim[0].dim_param = "rows"
    facts: dict[str, object] = {
        "target": model.target,
        "columns": {name: column.name for name, column in inputs.items()},
        "levels": {name: column.levels for name, column in inputs.items() if _is_text(column)},
    }
    if isinstance(model.loss, ClassLoss):
        facts["classes"] = model.loss.classes
    helper.set_model_props(proto, {key: json.dumps(fact) for key, fact in facts.items()})
