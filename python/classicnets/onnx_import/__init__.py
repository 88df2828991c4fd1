"""Stacks of dense layers, read from ONNX graphs."""

from typing import TYPE_CHECKING, Any

from classicnets.core import extras

if TYPE_CHECKING:
    from classicnets.networks.mlp.classifier import MLPClassifier
    from classicnets.networks.mlp.regressor import MLPRegressor

__all__ = ["from_onnx"]


def from_onnx(model: Any, classes: Any = None) -> "MLPClassifier | MLPRegressor":
    """A fitted perceptron from an ONNX graph of dense layers, such as PyTorch and Keras export.

    A graph that ends in Softmax, LogSoftmax or Sigmoid gives an `MLPClassifier`, and one that ends
    in a layer, Relu or Tanh an `MLPRegressor`. Any other graph raises a `ValueError` that names the
    operator.

    Parameters
    ----------
    model : path or onnx.ModelProto
    classes : array-like or None
        The outputs' labels in order; a lone output stands for the second of two. With these, a
        graph that ends in a layer is a classifier whose outputs are logits.
    """
    extras.require("onnx", "onnx", "ONNX import")
    from classicnets.onnx_import.model import imported

    return imported(model, classes)
