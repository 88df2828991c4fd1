"""A map's grid and metric, as its state records them and as the core takes them."""

from typing import Any, NamedTuple

import numpy as np

from classicnets import _core
from classicnets.core import scaling
from classicnets.core.calls import Call
from classicnets.core.state import Array, State

TOPOLOGIES = ("hexagonal", "rectangular")
METRICS = ("euclidean", "cosine", "manhattan")
MOST_UNITS = 2**24


def checked_shape(shape: Any) -> tuple[int, int]:
    sides = list(shape)
    if len(sides) != 2 or not all(
        isinstance(side, int | np.integer) and side > 0 for side in sides
    ):
        raise ValueError(
            f"shape must be (rows, columns), both positive whole numbers, not {shape}."
        )
    rows, columns = map(int, sides)
    if rows * columns > MOST_UNITS:
        raise MemoryError(
            f"shape {rows} × {columns} is too large: the most is {MOST_UNITS:,} units."
        )
    return rows, columns


def gain_of(state: State) -> Array:
    """Feature weights multiply squared differences, or absolute ones under the Manhattan metric."""
    weights = state["feature_weights"]
    if (weights < 0).any():
        raise ValueError("feature_weights_ must not be negative")
    factors = weights if state["metric"] == "manhattan" else np.sqrt(weights)
    return factors * scaling.gain(state["feature_scale"])


class Geometry(NamedTuple):
    """Everything that a map's engine needs but its weights. It pickles."""

    shape: tuple[int, int]
    hexagonal: bool
    toroidal: bool
    space: tuple[str, Array, Array]
    single: bool

    @classmethod
    def of(cls, state: State, dtype: Any) -> "Geometry":
        return cls(
            checked_shape(state["shape"]),
            state["topology"] == "hexagonal",
            state["toroidal"],
            (state["metric"], state["feature_offset"], gain_of(state)),
            dtype == np.float32,
        )

    def grid(self) -> _core.Grid:
        return _core.Grid(*self.shape, self.hexagonal, self.toroidal)

    def core(self, weights: Array, call: Call) -> _core.Som:
        weights = np.ascontiguousarray(weights, np.float64)
        return _core.Som(self.grid(), weights, self.space, self.single, call)

    def updated(
        self, weights: Array, table: Array, kind: str, sigma: float, mass: Array | None, call: Call
    ) -> tuple[Array, Array]:
        """The weights and their mass after a batch step on the statistics in `table`."""
        return self.grid().updated(
            np.ascontiguousarray(weights, np.float64), table, kind, sigma, mass, call
        )
