"""Reading a fitted scikit-learn network, so that scoring or training goes on from there."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from classicnets.core.state import State
from classicnets.networks.mlp.design import flat


def state_of(model: Any, kind: type) -> State:
    """The columns, the history and the optimizer's state of `model`, which must be a `kind`."""
    if not isinstance(model, kind):
        raise TypeError(f"Expected scikit-learn's {kind.__name__}, not {type(model).__name__}.")
    fitted: Any = model
    check_is_fitted(fitted)
    state = {
        "feature_names": getattr(fitted, "feature_names_in_", None),
        "n_iter": fitted.n_iter_,
        "rows_seen": fitted.t_,
        "loss_curve": np.asarray(getattr(fitted, "loss_curve_", [fitted.loss_]), np.float64),
    }
    if not (optimizer := getattr(fitted, "_optimizer", None)):
        return state
    if hasattr(optimizer, "ms"):
        averages = [optimizer.ms, optimizer.vs]
        state |= {"solver": "adam", "updates": optimizer.t, "rate_factor": 1.0}
    else:
        averages = [optimizer.velocities] if optimizer.momentum > 0 else []
        factor = optimizer.learning_rate / optimizer.learning_rate_init
        state |= {"solver": "sgd", "updates": 0, "rate_factor": factor}
    layers = len(fitted.coefs_)
    moments = np.ravel([flat(each[:layers], each[layers:]) for each in averages])
    return state | {"moments": moments, "stale_epochs": getattr(fitted, "_no_improvement_count", 0)}
