"""Exported graphs, run by ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
import polars as pl
import polars.selectors as cs
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_regressor

from classicnets import SOM, Perceptron, to_onnx


def session(model, dtype=None):
    graph = to_onnx(model, dtype)
    onnx.checker.check_model(graph, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(graph.SerializeToString(), options)


def feed(frame):
    """A Polars frame as the manual says that the inputs take it."""
    seconds = frame.with_columns(
        cs.temporal().to_physical() / 1e6, cs.string().fill_null(""), cs.boolean().cast(float)
    )
    return {column.name: _cells(column) for column in seconds}


def _cells(column):
    if column.dtype == pl.List:
        return column.list.to_array(column.list.len().max()).to_numpy()
    return (column if column.dtype == pl.String else column.cast(float)).to_numpy()


def run(model, X, dtype=None):
    runner = session(model, dtype)
    names = [output.name for output in runner.get_outputs()]
    inputs = {"X": X} if isinstance(X, np.ndarray) else feed(X)
    return dict(zip(names, runner.run(None, inputs), strict=True))


def assert_agrees(model, X):
    is_single = (X.dtype if isinstance(X, np.ndarray) else model.model_.dtype) == np.float32
    # An ensemble computes in float32 whatever its rows.
    got, tolerance = run(model, X), 1e-4 if is_single or hasattr(model, "n_members") else 1e-8
    expected = {"prediction" if is_regressor(model) else "label": model.predict(X)}
    if hasattr(model, "predict_proba"):
        expected["probabilities"] = model.predict_proba(X)
    elif isinstance(model, Perceptron):
        expected["scores"] = model.decision_function(X)
    elif isinstance(model, SOM):
        expected["distance"] = model.winners(X)[1]
    if hasattr(model, "clusters_"):
        expected["cluster"] = model.predict_cluster(X)
    assert list(got) == list(expected)
    for name, values in expected.items():
        assert got[name].shape == values.shape
        if name == "label":
            assert_array_equal(got[name], values)
        else:
            # Against the values' range, so that an offset cannot hide an error.
            span = np.ptp(values[~np.isnan(values)]) if np.isfinite(values).any() else 0
            assert_allclose(got[name], values, rtol=1e-14, atol=tolerance * max(span, 1e-3))
