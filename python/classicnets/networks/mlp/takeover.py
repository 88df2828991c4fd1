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
    if optimizer := getattr(fitted, "_optimizer", None):
        is_adam, layers = hasattr(optimizer, "ms"), len(fitted.coefs_)
        averages = [optimizer.ms, optimizer.vs] if is_adam else [optimizer.velocities]
        moments = np.concatenate([flat(each[:layers], each[layers:]) for each in averages])
        state |= {
            "solver": "adam" if is_adam else "sgd",
            "moments": moments if is_adam or optimizer.momentum > 0 else moments[:0],
            "updates": optimizer.t if is_adam else 0,
            "stale_epochs": getattr(fitted, "_no_improvement_count", 0),
            "rate_factor": 1.0
            if is_adam
            else optimizer.learning_rate / optimizer.learning_rate_init,
        }
    return state
