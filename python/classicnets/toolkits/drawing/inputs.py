"""The network, names and rows behind the models and tables that users pass."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import check_is_fitted

from classicnets.core import targets, validation
from classicnets.core.model import Wrapper
from classicnets.core.state import Array


class Encoded(NamedTuple):
    """Rows that a `TableModel`'s recipe has already been applied to."""

    rows: Array


def network(model: Any) -> Any:
    """The model, or the network inside a `TableModel`."""
    return model.estimator_ if isinstance(model, Wrapper) else model


def encoded(model: Any, X: Any) -> Any:
    """`X` as `network(model)` takes it."""
    if isinstance(X, Encoded):
        return X.rows
    return model.encode(X) if isinstance(model, Wrapper) else X


def fitted(model: Any, kind: Any, purpose: str) -> Any:
    """`network(model)`, which must be fitted and of this kind."""
    inner = network(model)
    if not isinstance(inner, kind):
        raise TypeError(f"{purpose}, not a {type(inner).__name__}.")
    check_is_fitted(inner)
    return inner


def feature_names(model: Any, count: int, X: Any = None) -> list[str]:
    names = getattr(model, "encoded_names_", getattr(model, "feature_names_in_", None))
    names = validation.column_labels(X) if names is None else names
    return [f"feature {at}" for at in range(count)] if names is None else list(map(str, names))


def labels(y: Any, rows: int) -> tuple[Array, Array]:
    """The distinct labels, and each row's code among them."""
    classes, codes = targets.labels(y, rows)
    return classes, codes.astype(np.int64)
