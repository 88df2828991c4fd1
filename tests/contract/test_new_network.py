"""A folder and a registry row are all that a network needs."""

import sys

import dask.dataframe as dd
import mixed
import numpy as np
import polars as pl
import pytest
from command_line import ok

import classicnets
import classicnets.networks
from classicnets.core import registry
from classicnets.distributed import fit, predict

MODEL = """
from typing import Annotated
from classicnets.core.calls import DEFAULT
from classicnets.core.model import Classifier
from classicnets.core.state import Array, Shaped

class CentroidModel(Classifier):
    centroids: Annotated[Array, Shaped("classes", "features")]

    def pack(self, call):
        return lambda rows, call: ((rows[:, None] - self.centroids) ** 2).sum(2).argmin(1)

    def decide(self, X, call=DEFAULT):
        return self.by_rows(X, self.engine(call), call)
"""
ESTIMATOR = """
from sklearn.base import ClassifierMixin
from classicnets.core import targets
from classicnets.core.estimator import Estimator, Fitted
from classicnets.core.training import training_rows
from classicnets.networks.centroid.model import CentroidModel

class Centroids(ClassifierMixin, Estimator[CentroidModel]):
    classes_, centroids_ = Fitted(), Fitted()

    def __init__(self, n_jobs=None, verbose=False):
        self.n_jobs, self.verbose = n_jobs, verbose

    def fit(self, X, y, sample_weight=None):
        with self._training(continuing=False):
            rows, state = training_rows(self, X, None)
            classes, codes = targets.labels(y, len(rows))
            means = [rows[codes == code].mean(axis=0) for code in range(len(classes))]
            self.model_ = CentroidModel(**state, classes=classes, centroids=means)
        return self

    def predict(self, X):
        return self._score(self.model_.predict, X)
"""


@pytest.fixture
def kind(tmp_path, monkeypatch):
    (folder := tmp_path / "centroid").mkdir()
    for name, source in {"__init__": "", "model": MODEL, "estimator": ESTIMATOR}.items():
        (folder / f"{name}.py").write_text(source)
    row = registry.Kind(
        "centroid", "centroid.estimator.Centroids", "centroid.model.CentroidModel", "labels"
    )
    monkeypatch.setattr(
        classicnets.networks, "__path__", [*classicnets.networks.__path__, str(tmp_path)]
    )
    monkeypatch.setattr(registry, "KINDS", (*registry.KINDS, row))
    monkeypatch.chdir(tmp_path)
    yield row
    for name in [name for name in sys.modules if ".networks.centroid" in name]:
        del sys.modules[name]


def test_it_gets_frames_files_commands_and_dask(kind):
    frame = mixed.table().select("colour", "size").drop_nulls()
    y = np.where(frame["colour"] == "red", "warm", "cool")
    model = fit(kind.estimator_class()(), dd.from_pandas(frame.to_pandas(), 2), y)
    assert model.score(frame, y) > 0.8
    assert predict(model, frame.to_pandas()).compute().tolist() == model.predict(frame).tolist()
    classicnets.save(model, "model")
    assert classicnets.load("model").predict(frame).tolist() == model.predict(frame).tolist()
    frame.with_columns(feel=pl.Series(y)).write_csv("rows.csv")
    assert ok("predict model rows.csv").split()[1:] == model.predict(frame).tolist()
    assert f"Accuracy: {model.score(frame, y):.6g}" in ok("evaluate model rows.csv --target feel")
    assert "Network: Centroids" in ok("info model")
    with pytest.raises(ValueError, match="no ONNX graph"):
        classicnets.to_onnx(model)
