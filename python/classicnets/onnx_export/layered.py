"""Graphs of the perceptrons, which compute in the precision of their weights."""

from typing import Any

import numpy as np

from classicnets.core import scaling
from classicnets.core.state import State
from classicnets.onnx_export.graph import LARGEST, Graph, Output, labels

_OPERATORS = {
    "identity": "Identity",
    "relu": "Relu",
    "logistic": "Sigmoid",
    "tanh": "Tanh",
    "exp": "Exp",
}
# Leaves the layers' sums eight powers of ten below float32's limit.
_LARGEST_SINGLE = 1e30


def classifier(graph: Graph, rows: str, state: State) -> dict[str, Output]:
    sums, dtype, classes = _sums(graph, rows, state), _precision(state), state["classes_"]
    if state["_multilabel"]:
        label = Output(_is_on(graph, sums, dtype), np.int64, len(classes))
    else:
        label = _label(graph, sums, state)
    if state["out_activation_"] == "softmax":
        shares = graph("Softmax", sums, axis=1)
    elif len(state["intercepts_"][-1]) < len(classes):
        # Softmax keeps the digits of a small probability, which a runtime's sigmoid may not.
        shares = graph("Softmax", graph("Pad", sums, [0, 1, 0, 0]), axis=1)
    else:
        shares = graph("Sigmoid", sums)
    return {"label": label, "probabilities": Output(shares, dtype, len(classes))}


def perceptron(graph: Graph, rows: str, state: State) -> dict[str, Output]:
    sums = _sums(graph, rows, state)
    return {
        "label": _label(graph, sums, state),
        "scores": _flat_if_single(graph, sums, _precision(state), state),
    }


def regressor(graph: Graph, rows: str, state: State) -> dict[str, Output]:
    values = _activated(graph, _sums(graph, rows, state), state["out_activation_"], state)
    dtype = _precision(state)
    if "target_scale_" in state:
        dtype = np.float64
        stretched = graph("Mul", graph.cast(values, dtype), state["target_scale_"])
        values = graph("Add", stretched, state["target_offset_"])
    return {"prediction": _flat_if_single(graph, values, dtype, state)}


def _precision(state: State) -> Any:
    return np.result_type(*state["coefs_"], *state["intercepts_"]).type


def _sums(graph: Graph, rows: str, state: State) -> str:
    """The last layer's sums."""
    dtype, offset, scale = _precision(state), state["feature_offset_"], state["feature_scale_"]
    if offset.any() or (scale != 1).any():
        # In float64, or an offset would swallow the digits.
        rows = graph("Mul", graph("Sub", rows, offset), scaling.gain(scale))
    limits = np.full(len(offset), _LARGEST_SINGLE if dtype is np.float32 else LARGEST)
    values = graph.cast(graph.checked(rows, limits), dtype)
    for layer, (coef, bias) in enumerate(zip(state["coefs_"], state["intercepts_"], strict=True)):
        if layer:
            values = _activated(graph, values, state["_activation"], state)
        values = graph("Gemm", values, coef.astype(dtype), bias.astype(dtype))
    return values


def _activated(graph: Graph, sums: str, function: str, state: State) -> str:
    if function in ("logistic", "tanh") and state["_steepness"] != 1:
        sums = graph("Mul", sums, _precision(state)(state["_steepness"]))
    return graph(_OPERATORS[function], sums)


def _is_on(graph: Graph, sums: str, dtype: Any) -> str:
    return graph.cast(graph("Greater", sums, dtype(0)), np.int64)


def _label(graph: Graph, sums: str, state: State) -> Output:
    if len(state["intercepts_"][-1]) < len(state["classes_"]):
        codes = graph("Reshape", _is_on(graph, sums, _precision(state)), [-1])
    else:
        codes = graph("Reshape", graph("ArgMax", sums, axis=1), [-1])
    return labels(graph, state["classes_"], codes)


def _flat_if_single(graph: Graph, values: str, dtype: Any, state: State) -> Output:
    width = len(state["intercepts_"][-1])
    if width == 1:
        return Output(graph("Reshape", values, [-1]), dtype)
    return Output(values, dtype, width)
