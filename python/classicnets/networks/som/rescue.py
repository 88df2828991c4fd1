"""Units for small groups of rows that lie apart.

A neighbourhood shares out units by the number of rows, so a small group may have to share its unit
with rows that are nothing like it. No clustering of units could then find it.
"""

import numpy as np

from classicnets.core.calls import Call
from classicnets.core.profile import spread_ranks
from classicnets.core.state import Array, State
from classicnets.networks.som.geometry import Geometry
from classicnets.networks.som.rows import Rows

_SAMPLE_ROWS, _SAMPLE_CELLS = 1 << 15, 1 << 21
# The worst-fitted rows, which are tried as the middle of a group, and the most tries.
_SEEDS, _TRIES = 256, 16
_FEWEST_ROWS = 5
# From the edge of the other rows to a group's mean, in its standard deviations. A tail cut from a
# normal distribution has about 1.5, and a half of a uniform one 2.3.
_GAP = 2.8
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
    errors = _squares(points, geometry.points(weights)[units])
    seeds = np.argsort(-errors, kind="stable")[:_SEEDS]
    savings = np.array([errors[seeds] - _squares(points[seeds], points[seed]) for seed in seeds])
    edges, is_moved = geometry.grid().edges(), np.zeros(len(weights), bool)
    for _ in range(_TRIES):
        if not savings.size or not (gains := savings.clip(0).sum(axis=1)).any():
            break
        seed = gains.argmax()
        is_member = _gathered(points, errors, seeds[savings[seed] > 0])
        savings[:, is_member[seeds] | (savings[seed] > 0)] = 0
        is_sharing = np.isin(units, units[is_member]) & ~is_member
        if not _lie_apart(points[is_member], points[is_sharing]):
            continue
        shared = np.bincount(units[is_member]).argmax()
        near = np.append(shared, edges[edges[:, 0] == shared, 1])
        if len(near := near[~is_moved[near]]):
            unit = near[np.bincount(units[~is_member], minlength=len(weights))[near].argmin()]
            group = np.ma.masked_invalid(rows[is_member].astype(np.float64))
            weights[unit], is_moved[unit] = group.mean(axis=0).filled(weights[shared]), True
            units = geometry.core(weights, call).units(rows, call)[:, 0]
            errors = _squares(points, geometry.points(weights)[units])
    mass = state["mass"]
    mass = None if mass is None else mass * np.where(is_moved, _ANCHOR, 1)[:, None]
    return state | {"weights": weights, "mass": mass}


def _squares(points: Array, others: Array) -> Array:
    steps = points - others
    return np.einsum("nf,nf->n", steps, steps)


def _gathered(points: Array, errors: Array, first: Array) -> Array:
    """Which rows a new unit would win, after a few of Lloyd's moves from the mean of `first`."""
    is_member = np.isin(np.arange(len(points)), first)
    for _ in range(3):
        if is_member.any():
            is_member = _squares(points, points[is_member].mean(axis=0)) < errors
    return is_member


def _lie_apart(group: Array, others: Array) -> bool:
    if len(group) < _FEWEST_ROWS or len(others) < 3:
        return False
    way = group.mean(axis=0) - others.mean(axis=0)
    length = float(np.linalg.norm(way))
    own, other = (np.einsum("nf,f->n", side, way / (length or 1)) for side in (group, others))
    # In many dimensions, the means of a few rows lie this far apart by chance.
    chance = sum(side.var(axis=0, ddof=1).sum() / len(side) for side in (group, others))
    # The others may be several groups, so only their near edge counts.
    gap = np.sqrt(max(length**2 - chance, 0)) - (np.quantile(other, 0.85) - other.mean())
    return bool(gap > _GAP * own.std(ddof=1))
