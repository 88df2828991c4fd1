"""The patterns that carry most of a PNN's or a GRNN's answer."""

from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from classicnets import _core
from classicnets.core.calls import Call
from classicnets.core.model import Output, Outputs
from classicnets.core.state import Array

if TYPE_CHECKING:
    from classicnets.networks.radial.model import RadialModel


def explain(model: "RadialModel", X: Any, k: int, call: Call) -> tuple[Array, Array]:
    if isinstance(k, bool) or not isinstance(k, Integral) or k < 1:
        raise ValueError(f"k must be a whole number of 1 or more, not {k!r}.")
    asked = model.whole_engine(call), model.floor, min(int(k), model.n_patterns)
    return model.by_points(X, lambda *given: _core.precedents(*given, *asked), call)


def output_columns(model: "RadialModel", X: Any, k: int, call: Call) -> Outputs:
    """A pattern without text for a name goes by its row from 0, in its file or else in X."""
    indices, shares = explain(model, X, k, call)
    columns: Outputs = {}
    for rank, (index, share) in enumerate(zip(indices.T, shares.T, strict=True), 1):
        columns[f"precedent_{rank}"] = named(index, model.pattern_names)
        columns[f"share_{rank}"] = Output(share)
    return columns


def named(indices: Array, names: Array | None) -> Output:
    if names is None:
        return Output(indices, "index")
    # The store also gives the name 0, to patterns that `partial_fit` added.
    found = np.where(indices < 0, 0, names[indices])
    if names.dtype != object:
        return Output(found - 1, "index")
    found[found == 0] = None
    return Output(found, "text")
