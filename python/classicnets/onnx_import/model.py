"""From an ONNX file to the estimator that gives its answers."""

import os
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from classicnets.networks.mlp.classifier import MLPClassifier
from classicnets.networks.mlp.multilayer import OUTPUT_ACTIVATIONS
from classicnets.networks.mlp.regressor import MLPRegressor
from classicnets.onnx_import.stack import Activation, Stack, followed, refuse

# Before this, attributes decided how arithmetic broadcasts.
_OLDEST_OPSET = 7
_SOFTMAXES = ("Softmax", "LogSoftmax")


def imported(given: Any, classes: Any) -> MLPClassifier | MLPRegressor:
    stack = followed(_checked(given).graph)
    coefs, biases = [layer.coef for layer in stack.layers], [layer.bias for layer in stack.layers]
    if len(types := stack.casts | {part.dtype for part in coefs + biases}) > 1:
        refuse(f"a Cast or a layer mixes {' and '.join(sorted(map(str, types)))}")
    parameters, ending, outputs = _hidden(stack), stack.activation().name, len(biases[-1])
    if ending not in (*OUTPUT_ACTIVATIONS, *_SOFTMAXES):
        refuse(f"it ends in {_spelt(stack.activation())}, which only a hidden layer can have")
    if classes is None and ending not in ("logistic", *_SOFTMAXES):
        return MLPRegressor.from_weights(coefs, biases, output_activation=ending, **parameters)
    if ending in ("relu", "tanh"):
        raise ValueError(f"A graph that ends in {ending.title()} is a regressor: give no classes.")
    if ending in _SOFTMAXES and outputs == 1:
        refuse(f"a {ending} of one output is the same for every row")
    if classes is not None and np.size(classes) != max(outputs, 2):
        raise ValueError(f"The graph needs {max(outputs, 2)} classes, not {np.size(classes)}.")
    multilabel = ending == "logistic" and outputs > 1
    return MLPClassifier.from_weights(coefs, biases, classes, multilabel=multilabel, **parameters)


def _checked(given: Any) -> onnx.ModelProto:
    if not isinstance(given, onnx.ModelProto | str | os.PathLike):
        raise TypeError(f"model must be a path or an onnx.ModelProto, not {type(given).__name__}.")
    try:
        model = given if isinstance(given, onnx.ModelProto) else onnx.load(given, "protobuf")
        onnx.checker.check_model(model)
    except (DecodeError, onnx.checker.ValidationError) as error:
        raise ValueError(f"This is not a valid ONNX model: {error}") from None
    for opset in model.opset_import:
        if opset.domain in ("", "ai.onnx") and opset.version < _OLDEST_OPSET:
            raise ValueError(
                f"Opset {opset.version} is too old: {_OLDEST_OPSET} is the first read."
            )
    return model


def _hidden(stack: Stack) -> dict[str, Any]:
    """The parameters that give the hidden layers' activation."""
    found = {layer.activation for layer in stack.layers[1:]} or {Activation("relu")}
    if len(found) > 1:
        spelt = " and ".join(sorted(map(_spelt, found)))
        refuse(f"its hidden layers have {spelt}, but a perceptron has one activation")
    name, slope = found.pop()
    if name in _SOFTMAXES:
        refuse(f"a layer follows its {name}")
    return {"activation": name} | ({} if slope is None else {"negative_slope": slope})


def _spelt(activation: Activation) -> str:
    """By the name of its operator."""
    name, slope = activation
    if slope is not None:
        return f"LeakyRelu({slope:g})"
    others = {"logistic": "Sigmoid", "gelu_tanh": "Gelu(tanh)", "silu": "SiLU"}
    return others.get(name, name[0].upper() + name[1:])
