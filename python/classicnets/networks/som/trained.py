"""A trained map, and what an analyst asks of it."""

from numbers import Integral
from typing import Any

import numpy as np
from scipy.sparse import coo_array
from sklearn.utils import Tags

from classicnets import _core
from classicnets.core import memory
from classicnets.core.estimator import Network
from classicnets.core.state import REAL, Array, Shaped, State
from classicnets.networks.som import geometry
from classicnets.networks.som.geometry import Geometry


class TrainedMap(Network):
    _fields = {
        **Network._fields,
        **geometry.FIELDS,
        "weights_": Shaped(axes=("units", "features"), dtypes=REAL),
        "feature_means_": Shaped(axes=("features",)),
    }

    weights_: Array
    shape_: tuple[int, int]
    topology_: str
    toroidal_: bool
    metric_: str
    feature_means_: Array
    feature_weights_: Array
    _engine: _core.Som

    def _pack(self, state: State) -> _core.Som:
        return Geometry.of(state, state["weights_"].dtype).core(state["weights_"], self._quietly)

    @property
    def _geometry(self) -> Geometry:
        return Geometry.of(self._state(), self.weights_.dtype)

    @property
    def positions_(self) -> Array:
        """Each unit's (x, y) on the grid, where neighbours are 1 apart."""
        return self._geometry.grid().positions()

    @property
    def neighbors_(self) -> Array:
        """Every ordered pair of units that are neighbours on the grid."""
        return self._geometry.grid().edges()

    def winners(self, X: Any) -> tuple[Array, Array]:
        """Each row's unit and its distance from it; −1 and NaN for a row with nothing observed."""
        rows = self._rows(X)
        return self._scored(self._engine.winners, rows)

    def _units(self, X: Any) -> Array:
        rows = self._rows(X)
        return self._scored(self._engine.units, rows).reshape(-1)

    def quantization_error(self, X: Any) -> float:
        """The mean distance to the winner, over the rows with any observed value."""
        units, distances = self.winners(X)
        if not (placed := units >= 0).any():
            raise ValueError("X has no row with an observed value")
        return float(distances.mean(where=placed))

    def topographic_error(self, X: Any, diagonal: bool = False) -> float:
        """The share of rows whose two nearest units are not neighbours.

        `diagonal` gives a rectangular grid eight neighbours instead of four.
        """
        rows = self._rows(X)
        return self._scored(self._engine.topographic_error, rows, bool(diagonal))

    def u_matrix(self) -> Array:
        """Each unit's mean distance to its neighbours, rows by columns."""
        self._require_fitted()
        return self._engine.u_matrix().reshape(self.shape_)

    def hits(self, X: Any) -> Array:
        """How many rows each unit wins, rows by columns."""
        units = self._units(X)
        return np.bincount(units + 1, minlength=len(self.weights_) + 1)[1:].reshape(self.shape_)

    def impute(self, X: Any) -> Array:
        """A copy of X with each NaN taken from the row's winner, or from the training mean."""
        filled = self._rows(X).copy()
        units = self._scored(self._engine.units, filled)[:, 0]
        rows, columns = np.nonzero(np.isnan(filled))
        filled[rows, columns] = np.vstack([self.weights_, self.feature_means_])[
            units[rows], columns
        ]
        return filled

    def cluster(self, n: int) -> Array:
        """A cluster number for each unit, so that `cluster(n)[units]` labels rows.

        Ward's method joins only neighbours on the grid, so each of the `n` clusters is one region.
        """
        from sklearn.cluster import AgglomerativeClustering

        _, offset, gain = self._geometry.space
        units = len(self.weights_)
        if not isinstance(n, Integral) or not 1 <= n <= units:
            raise ValueError(f"n must be a whole number from 1 to the {units} units, not {n!r}.")
        if n == 1:
            return np.zeros(units, np.int64)
        if self.metric_ != "cosine":
            # The point of each range nearest zero: subtracting it costs no weight a digit.
            offset = np.clip(0.0, self.weights_.min(axis=0), self.weights_.max(axis=0))
        points = (self.weights_.astype(np.float64) - offset) * gain
        if self.metric_ == "cosine":
            points /= np.linalg.norm(points, axis=1, keepdims=True).clip(1e-300)
        edges = self.neighbors_.astype(np.int32)
        links = coo_array((np.ones(len(edges)), tuple(edges.T)), shape=(units, units))
        return AgglomerativeClustering(n, connectivity=links).fit_predict(points)

    def _distances(self, X: Any) -> Array:
        rows = self._rows(X)
        # Distances between values near the end of float32's range do not fit in it.
        single = rows.dtype == self.weights_.dtype == np.float32
        memory.require_memory(len(rows) * len(self.weights_) * (4 if single else 8), "transform")
        distances = self._scored(self._engine.distances, rows, single)
        if single and distances.size and distances.max() == np.inf:
            return self._scored(self._engine.distances, rows, False)
        return distances

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
