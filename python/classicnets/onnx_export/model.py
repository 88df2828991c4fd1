"""The whole ONNX model: its input, the network's graph, and the metadata."""

import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
from onnx import ModelProto, helper

from classicnets._core import __version__
from classicnets.core import registry
from classicnets.core.model import Model
from classicnets.jobs.descriptions import fills
from classicnets.jobs.model import TableModel
from classicnets.toolkits.onnx import Graph, Output, Source, suits_single
from classicnets.toolkits.onnx.categories import TEXT_OPSET

Builder: TypeAlias = Callable[[Model, Graph, Source], dict[str, Output]]

OPSET = 17


def exported(given: Any, dtype: Any) -> ModelProto:
    table = given if isinstance(given, TableModel) else None
    estimator = given if table is None else table.estimator_
    build, model = _builder(estimator), estimator.model_
    recipe, columns = model.inputs.recipe, _columns(model, table)
    inputs = ["X"] if recipe.takes_arrays else _input_names(columns)
    dtype = _input_type(dtype, model)
    real = np.float32 if dtype == np.float32 and _computes_in_single(estimator) else np.float64
    graph = Graph(TEXT_OPSET if recipe.levels.any() else OPSET, inputs, real)
    source = Source.of(graph, recipe, inputs, dtype)
    if table is not None:
        source = replace(source, coded=_table_rows(graph, source.coded, table))
    outputs = build(model, graph, source)
    opsets = [helper.make_opsetid("", graph.opset)]
    whole = helper.make_model(
        graph.finished(type(estimator).__name__, source.inputs, outputs, "rows"),
        opset_imports=opsets,
        # The installed onnx's own file format may be too new for a runtime.
        ir_version=helper.find_min_ir_version_for(opsets),
        producer_name="classicnets",
        producer_version=__version__,
    )
    helper.set_model_props(whole, _metadata(model, columns, table))
    return whole


def _builder(estimator: Any) -> Builder:
    # A subclass may answer differently from its model, so the type must match exactly.
    if (kind := registry.of_class(type(estimator))) is None:
        raise TypeError(
            "model must be one of classicnets' own estimators or a TableModel, "
            f"not {type(estimator).__module__}.{type(estimator).__name__}."
        )
    if (build := kind.hook("onnx", "export")) is None:
        reason = kind.hook("onnx", "REFUSAL") or f"A {kind.class_name} has no ONNX graph."
        raise ValueError(f"{reason} Use classicnets.save.")
    return build


def _computes_in_single(estimator: Any) -> bool:
    """Whether both the network and its recipe keep their digits without float64."""
    allows = registry.of(estimator).hook("onnx", "computes_in_single")
    recipe = estimator.model_.inputs.recipe
    # A softly clipped number is rounded again, at the size of its median.
    is_far = np.abs(recipe.medians - recipe.origins) > 100 * recipe.reaches
    return (
        allows is not None
        and allows(estimator.model_)
        and not np.isin(recipe.kinds, ("date", "duration")).any()
        and not is_far[recipe.reaches > 0].any()
        and suits_single(recipe.origins, recipe.medians, recipe.reaches, recipe.fills)
    )


def _columns(model: Model, table: TableModel | None) -> list[str] | None:
    known = model.inputs.known if table is None else table.feature_names_in_
    return None if known is None else list(known)


def _input_names(columns: list[str] | None) -> list[str]:
    if not columns or "" in columns or len(set(columns)) < len(columns):
        raise ValueError(
            "The model cannot be exported: each column becomes an input, so each needs a name of "
            "its own. Rename the blank or repeated ones, and fit again."
        )
    return columns


def _input_type(dtype: Any, model: Model) -> Any:
    if dtype is None:
        return np.dtype(np.float64) if model.inputs.recipe.is_mixed else model.dtype
    if dtype not in (np.float32, np.float64, float, "float32", "float64"):
        raise ValueError(f"dtype must be float32, float64 or None, not {dtype!r}.")
    return np.dtype(dtype)


def _table_rows(graph: Graph, rows: str, table: TableModel) -> str:
    if table.missing_rule == "error":
        return graph.checked(rows, np.full(len(table.recipe.levels), np.inf))
    if table.missing_rule != "median":
        return rows
    return graph("Where", graph("IsNaN", rows), fills(table.recipe), rows)


def _metadata(model: Model, columns: list[str] | None, table: TableModel | None) -> dict[str, str]:
    """JSON lists that describe the input's columns and name the outputs'."""
    lists = {
        "columns": columns,
        "kinds": None if model.recipe is None else model.recipe.kinds,
        "classes": model.labels,
        "targets": None if table is None else table.targets_ or None,
    }
    return {
        key: json.dumps(list(values), ensure_ascii=False, default=np.generic.item)
        for key, values in lists.items()
        if values is not None
    }
