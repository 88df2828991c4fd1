"""A network's answers for rows that it did not train on."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import clone, is_regressor
from sklearn.exceptions import ConvergenceWarning

from classicnets.core import targets
from classicnets.core.inputs import Coded
from classicnets.core.model import Model
from classicnets.core.state import Array
from classicnets.jobs import splits
from classicnets.jobs.labels import label_series
from classicnets.jobs.quality import Trial
from classicnets.jobs.quality.classes import ClassAnswers, ClassMeasures
from classicnets.jobs.quality.values import ValueAnswers, ValueMeasures
from classicnets.tables.reading import cells
from classicnets.toolkits.drawing import inputs

_FOLDS = 5
# More folds would add nothing that a picture can show.
_ENOUGH_ROWS = 3000


def trial(model: Any, X: Any, y: Any, held_out: tuple[Any, Any] | None = None) -> Trial | None:
    """None for a network that has no one label, or no values, for a row."""
    network, own = inputs.network(model), inputs.numeric_model(model)
    if held_out is not None:
        if not isinstance(held_out, tuple | list) or len(held_out) != 2:
            raise TypeError("held_out must be a pair: rows, and their targets.")
        X, y = held_out
    is_values = is_regressor(network)
    if own is None or y is None or not (is_values or (own.labels is not None and np.ndim(y) == 1)):
        return None
    rows = inputs.coded(model, X)
    if is_values:
        truth = targets.values(y, len(rows))[0]
        measures: Any = ValueMeasures()
    else:
        classes, codes = targets.labels(y, len(rows))
        truth, measures = classes[codes], ClassMeasures(_texts(network.classes_).to_list())
    # Weights that were given have had no training rows here.
    if held_out is not None or not len(getattr(network, "loss_curve_", [0])):
        measures.take(_answers(model, network, rows, truth))
        return Trial(
            "the held-out rows" if held_out else "the rows given", measures, measures.report()
        )
    if len(rows) < 2 * _FOLDS:
        return None
    folds = splits.folds(len(rows), _FOLDS, None if is_values else codes)
    if not is_values:
        # Parameters such as priors need every class.
        folds[np.bincount(codes)[codes] == 1] = -1
        measures = ClassMeasures(_texts(classes).to_list())
    fields = {name: getattr(own, name) for name in Model.declared}
    for fold in range(_FOLDS):
        if measures.rows < _ENOUGH_ROWS and (is_out := folds == fold).any():
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                twin = clone(network).fit(Coded(rows[~is_out], fields), truth[~is_out])
            measures.take(_answers(model, twin, rows[is_out], truth[is_out]))
    name = "rows held out of refitted copies"
    return Trial(name, measures, measures.report()) if measures.rows else None


def _answers(model: Any, network: Any, rows: Array, truth: Array) -> ClassAnswers | ValueAnswers:
    given = network.predict(Coded(rows))
    if is_regressor(network):
        given, outputs = given.reshape(len(rows), -1), truth.shape[1]
        if given.shape[1] != outputs:
            raise ValueError(f"y has {outputs} outputs, but the model has {given.shape[1]}.")
        unnamed = [f"output {at}" for at in range(outputs)] if outputs > 1 else ["target"]
        return ValueAnswers(truth, given, getattr(model, "targets_", ()) or unnamed)
    labels, written = _texts(network.classes_), _texts(truth)
    codes = written.replace_strict(labels, np.arange(len(labels)), default=-1).to_numpy()
    shares = network.predict_proba(Coded(rows)) if hasattr(network, "predict_proba") else None
    return ClassAnswers(written, _texts(given), labels.to_list(), codes, shares)


def _texts(labels: Array) -> Any:
    return cells.tidy(label_series(labels))
