"""The whole ONNX model: its input, the network's graph, and the metadata."""

import json
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from onnx import ModelProto, helper

from classicnets._core import __version__
from classicnets.core import registry
from classicnets.core.model import Model
from classicnets.jobs.model import TableModel
from classicnets.tables import names
from classicnets.toolkits.onnx import Graph, Output, described

Builder: TypeAlias = Callable[[Model, Graph, str], dict[str, Output]]

OPSET = 17
# The file format that came with that opset: the installed onnx's own may be too new for a runtime.
_IR_VERSION = 8


def exported(given: Any, dtype: Any) -> ModelProto:
    table = given if isinstance(given, TableModel) else None
    estimator = given if table is None else table.estimator_
    build, model = _builder(estimator), estimator.model_
    graph = Graph()
    rows = graph.cast("X", np.float64)
    if table is not None:
        rows = _table_rows(graph, rows, table)
    outputs = build(model, graph, rows)
    source = described("X", _input_type(dtype, model), ["rows", model.n_features])
    whole = helper.make_model(
        graph.finished(type(estimator).__name__, source, outputs, "rows"),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=_IR_VERSION,
        producer_name="classicnets",
        producer_version=__version__,
    )
    helper.set_model_props(whole, _metadata(model, table))
    return whole


def _builder(estimator: Any) -> Builder:
    # A subclass may answer differently from its model, so the type must match exactly.
    if (kind := registry.of_class(type(estimator))) is None:
        raise TypeError(
            "model must be one of classicnets' own estimators or a TableModel, "
            f"not {type(estimator).__module__}.{type(estimator).__name__}."
        )
    if (build := kind.hook("onnx", "export")) is None:
        raise ValueError(f"A {kind.class_name} has no ONNX graph. Use classicnets.save.")
    return build


def _input_type(dtype: Any, model: Model) -> Any:
    if dtype is None:
        return model.dtype
    if dtype not in (np.float32, np.float64, float, "float32", "float64"):
        raise ValueError(f"dtype must be float32, float64 or None, not {dtype!r}.")
    return np.dtype(dtype)


def _table_rows(graph: Graph, rows: str, table: TableModel) -> str:
    columns = table.recipe.columns
    if other := [column.name for column in columns if column.kind not in ("number", "flag")]:
        raise ValueError(
            "The model cannot be exported: an ONNX graph takes one matrix of numbers, but these "
            f"columns hold categories or dates: {names.listed(other)}. Fit without them, or "
            "export model.estimator_ and give it model.encode(table)."
        )
    if table.missing_rule != "median":
        return rows
    fills = [np.nan if column.fill is None else column.fill for column in columns]
    return graph("Where", graph("IsNaN", rows), fills, rows)


def _metadata(model: Model, table: TableModel | None) -> dict[str, str]:
    """JSON lists that name the input's columns and the outputs'."""
    columns = model.column_labels if model.feature_names is None else model.feature_names
    lists = {
        "columns": columns if table is None else table.feature_names_in_,
        "classes": model.labels,
        "targets": None if table is None else table.targets_ or None,
    }
    return {
        key: json.dumps(list(values), ensure_ascii=False, default=np.generic.item)
        for key, values in lists.items()
        if values is not None
    }
