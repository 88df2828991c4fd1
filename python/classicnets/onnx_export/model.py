"""The whole ONNX model: its input, the network's graph, and the metadata."""

import json
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from onnx import ModelProto, helper

from classicnets._core import __version__
from classicnets.core.state import State
from classicnets.jobs import TableModel
from classicnets.networks.hamming import HammingNetwork
from classicnets.networks.mlp import MLPClassifier, MLPRegressor, Perceptron
from classicnets.networks.radial import GRNNRegressor, PNNClassifier
from classicnets.networks.som import SOM, SOMClassifier, SOMRegressor
from classicnets.onnx_export import layered, maps, radial
from classicnets.onnx_export.graph import Graph, Output, described
from classicnets.tables import names

Builder: TypeAlias = Callable[[Graph, str, State], dict[str, Output]]

OPSET = 17
# The file format that came with that opset: the installed onnx's own may be too new for a runtime.
_IR_VERSION = 8
_BUILDERS: dict[type, Builder] = {
    MLPClassifier: layered.classifier,
    MLPRegressor: layered.regressor,
    Perceptron: layered.perceptron,
    PNNClassifier: radial.pnn,
    GRNNRegressor: radial.grnn,
    SOM: maps.som,
    SOMClassifier: maps.classifier,
    SOMRegressor: maps.regressor,
}


def exported(model: Any, dtype: Any) -> ModelProto:
    table = model if isinstance(model, TableModel) else None
    if table is not None:
        table._require_fitted()
        model = table.estimator_
    build, state = _builder(model), model._state()
    graph = Graph()
    rows = graph.cast("X", np.float64)
    if table is not None:
        rows = _table_rows(graph, rows, table)
    source = described("X", _input_type(dtype, state), ["rows", model.n_features_in_])
    whole = helper.make_model(
        graph.finished(type(model).__name__, source, build(graph, rows, state), "rows"),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=_IR_VERSION,
        producer_name="classicnets",
        producer_version=__version__,
    )
    helper.set_model_props(whole, _metadata(state, table))
    return whole


def _builder(model: Any) -> Builder:
    if isinstance(model, HammingNetwork):
        raise ValueError(
            "A Hamming network cannot be exported: it reads strings and packed bits, and ONNX has "
            "no operator that counts bits. Use classicnets.save."
        )
    # A subclass may answer differently from its state, so the type must match exactly.
    if type(model) not in _BUILDERS:
        known = ", ".join(kind.__name__ for kind in _BUILDERS)
        raise TypeError(
            f"model must be one of classicnets' {known} or TableModel, "
            f"not {type(model).__module__}.{type(model).__name__}."
        )
    return _BUILDERS[type(model)]


def _input_type(dtype: Any, state: State) -> Any:
    if dtype is None:
        weights = state["coefs_"][0] if "coefs_" in state else state.get("weights_")
        return (state["patterns_"] if weights is None else weights).dtype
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


def _metadata(state: State, table: TableModel | None) -> dict[str, str]:
    """JSON lists that name the input's columns and the outputs'."""
    columns = state.get("feature_names_in_", state.get("_column_labels"))
    lists = {
        "columns": columns if table is None else table.feature_names_in_,
        "classes": state.get("classes_"),
        "targets": None if table is None else table.targets_ or None,
    }
    return {
        key: json.dumps(list(values), ensure_ascii=False, default=np.generic.item)
        for key, values in lists.items()
        if values is not None
    }
