"""Units for small groups of rows that lie apart.

A neighbourhood shares out units by the number of rows, so a small group may have to share its unit
with rows that are nothing like it. No clustering of units could then find it.
"""

import numpy as np

from classicnets import _core
from classicnets.core.calls import Call
from classicnets.core.profile import spread_ranks
from classicnets.core.scaling import Columns
from classicnets.core.state import State
from classicnets.networks.som.geometry import Geometry
from classicnets.networks.som.rows import Rows

_SAMPLE_ROWS, _SAMPLE_CELLS = 1 << 15, 1 << 21
# On a moved unit's mass, or `partial_fit` would draw it back among its neighbours.
_ANCHOR = 1e6


def rescued(state: State, data: Rows, call: Call) -> State:
    """The state with a unit moved to each such group, from beside the unit that it shared."""
    geometry, weights = Geometry.of(state, data.dtype), np.array(state["weights"], np.float64)
    size = min(_SAMPLE_ROWS, max(_SAMPLE_CELLS // weights.shape[1], 4096))
    rows = data.take(spread_ranks(data.counts()[0], size))[0]
    units = geometry.core(weights, call).units(rows, call)[:, 0]
    rows, units = rows[units >= 0], units[units >= 0]
    points = geometry.points(np.where(np.isnan(rows), weights[units], rows))
    edges, is_moved = geometry.grid().edges(), np.zeros(len(weights), bool)
    hits = np.bincount(units, minlength=len(weights))
    for group in _core.hidden_groups(points, geometry.points(weights), units, call):
        own = np.bincount(units[group], minlength=len(weights))
        hits, shared = hits - own, own.argmax()
        near = np.append(shared, edges[edges[:, 0] == shared, 1])
        if len(near := near[~is_moved[near]]):
            unit, found = near[hits[near].argmin()], Columns.of(rows[group], None, call)
            weights[unit] = np.where(found.weight > 0, found.mean, weights[shared])
            is_moved[unit] = True
    mass = state["mass"]
    mass = None if mass is None else mass * np.where(is_moved, _ANCHOR, 1)[:, None]
    return state | {"weights": weights, "mass": mass}
