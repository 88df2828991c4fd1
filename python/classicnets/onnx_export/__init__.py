"""Fitted networks as ONNX graphs of standard operators."""

from typing import TYPE_CHECKING, Any

from classicnets.core import extras

if TYPE_CHECKING:
    from onnx import ModelProto

__all__ = ["to_onnx"]


def to_onnx(model: Any, dtype: Any = None) -> "ModelProto":
    """A fitted network as an `onnx.ModelProto`, with its scaling.

    The input is `X`, rows by features. A classifier gives `label` and `probabilities` (`scores`
    for `Perceptron`), a regressor `prediction`, and `SOM` the unit as `label` and its `distance`.
    A value that the model would refuse makes the run fail.

    Parameters
    ----------
    model : a perceptron, PNN, GRNN or map, or a `TableModel` of one with numeric columns
    dtype : float32, float64 or None
        The type of `X`. None is that of the training data.
    """
    extras.require("onnx", "onnx", "ONNX export")
    from classicnets.onnx_export.model import exported

    return exported(model, dtype)
