"""Clusters of a map's units, from the rows that each unit won.

Ward's method (1963) minimises the scatter, so it would rather halve a large group than set a small
one apart. It therefore first cuts the map into a few dozen *pieces*. Pieces that touch make a
*group*, and where there are clusters enough, none spans two groups.
"""

import numpy as np

from classicnets import _core
from classicnets.core.calls import Call
from classicnets.core.errors import warn_caller
from classicnets.core.state import Array
from classicnets.networks.som.geometry import Geometry
from classicnets.networks.som.unit_rows import UnitRows

# A *separation* is the distance between two means over twice the pooled standard deviation along
# it. The halves of a normal distribution have 1.3, and those of a uniform one 1.7.
APART = 2.0
# The fewest rows that make a group, and that a piece has on average.
_GROUP_ROWS, _PIECE_ROWS = 8, 25
_FEWEST_PIECES, _MOST_PIECES = 12, 32
_MOST_AUTO = 12
# A silhouette of this share of another is as good.
_NEARLY = 0.9
# Of the normal sample that rows are compared with. Finer cuts of it vary too much by chance.
_NORMAL_ROWS, _FINEST_CONTRAST = 1000, 3.0


def require_units(wanted: int | str | None, units: int) -> None:
    if not isinstance(wanted, str | None) and wanted > units:
        raise ValueError(
            f"n_clusters={wanted} is more than the map's {units} units: enlarge shape."
        )


def regions(geometry: Geometry, rows: UnitRows, count: int, call: Call) -> Array:
    """Ward's method, joining only neighbours on the grid."""
    means = _normalised(rows)[0]
    return _by_size(_ward(means, rows.counts, geometry.grid().edges(), count, call), rows.hits)


def clusters(
    geometry: Geometry, weights: Array, rows: UnitRows, wanted: int | str, call: Call
) -> tuple[Array, Array | None]:
    """Each unit's cluster. For "auto" also the curve: rows of count, silhouette and separation."""
    is_occupied = rows.hits > 0
    most = min(_MOST_AUTO if isinstance(wanted, str) else wanted, int(is_occupied.sum()))
    if not isinstance(wanted, str) and most < wanted:
        warn_caller(f"Only {most} units win a row, so there are {most} clusters and not {wanted}.")
    if most < 2:
        return np.zeros(len(weights), np.int64), None
    count = int(np.clip(rows.observations / _PIECE_ROWS, _FEWEST_PIECES, _MOST_PIECES))
    pieces = regions(geometry, rows, min(max(count, 2 * most), int(is_occupied.sum())), call)
    means, spreads = _normalised(rows)
    units = _core.Clouds(rows.counts[is_occupied], means[is_occupied], spreads[is_occupied] ** 2)
    pieces = pieces[is_occupied]
    cutter = _Cutter(units, units.refined(pieces, pieces * 0, call), call)
    found, curve = cutter.chosen(most) if isinstance(wanted, str) else (cutter.cut(most), None)
    nearest = np.cumsum(is_occupied) - 1
    if not is_occupied.all():
        chain = geometry.chain(weights[is_occupied], call)
        nearest[~is_occupied] = chain.units(weights[~is_occupied], call)[:, 0]
    return _by_size(found[nearest], rows.hits), curve


class _Cutter:
    """Cuts the occupied units, each of which is in the piece that `labels` says, into clusters."""

    def __init__(self, units: _core.Clouds, labels: Array, call: Call) -> None:
        self._units, self._labels, self._call = units, labels, call
        self._pieces = units.pooled(labels)
        self._groups = self._grouped()
        self._group_count = int(self._groups.max()) + 1

    def cut(self, count: int) -> Array:
        """Groups are kept apart, unless the smallest take clusters that the largest sorely need."""
        plain = self._cut_within(self._groups * 0, count)
        if not 1 < self._group_count <= count:
            return plain
        parted = self._cut_within(self._groups, count)
        own, other = (self._units.silhouette(each) for each in (parted, plain))
        return parted if own >= _NEARLY * other else plain

    def _cut_within(self, groups: Array, count: int) -> Array:
        pieces = self._pieces
        edges = np.argwhere(groups[:, None] == groups)
        joined = _ward(pieces.means, pieces.counts, edges, count, self._call)
        return self._units.refined(joined[self._labels], groups[self._labels], self._call)

    def chosen(self, most: int) -> tuple[Array, Array]:
        """One cluster for one cloud, or else by the silhouette, among cuts that part the groups."""
        units, call = self._units, self._call
        cuts = {count: self.cut(count) for count in range(2, most + 1)}
        silhouettes = np.array([units.silhouette(cut) for cut in cuts.values()])
        separations = [_least(units.separations(cut, call)) for cut in cuts.values()]
        curve = np.column_stack([list(cuts), silhouettes, separations])
        if self._group_count == 1 and not self._is_clumped(cuts):
            return self._labels * 0, curve
        fewest = self._group_count if self._group_count in cuts else 2
        open_to = silhouettes[fewest - 2 :]
        return cuts[fewest + int(np.argmax(open_to >= _NEARLY * open_to.max()))], curve

    def _grouped(self) -> Array:
        """Each piece's group. Groups have no pieces that touch, and lie apart as wholes too."""
        units, pieces, call = self._units, self._pieces, self._call
        # A few stray rows do not bridge two groups.
        solid = pieces.counts >= min(_GROUP_ROWS, pieces.counts.mean() / 2)
        touch = units.separations(self._labels, call)[np.ix_(solid, solid)] < APART
        linked = _ward(pieces.means[solid], pieces.counts[solid], np.argwhere(touch), 1, call)
        groups = linked[_nearest(pieces.means, pieces.means[solid], call)]
        groups[solid] = linked
        groups[self._labels] = units.parted(groups[self._labels], APART, _GROUP_ROWS, call)
        return groups

    def _is_clumped(self, cuts: dict[int, Array]) -> bool:
        """In the manner of the gap statistic (Tibshirani, Walther and Hastie, 2001)."""
        units, call = self._units, self._call
        twin, rows = _normal_twin(units), min(units.counts.sum(), _NORMAL_ROWS)
        for cut in list(cuts.values())[: max(int(rows / _PIECE_ROWS), 2)]:
            start = _nearest(twin.means, units.pooled(cut).means, call)
            start = np.unique(start, return_inverse=True)[1]
            normal = twin.contrast(twin.refined(start, start * 0, call))
            if units.contrast(cut) > normal * (1 + 4 / rows**0.5):
                return True
            if normal > _FINEST_CONTRAST:
                break
        return False


def _normal_twin(units: _core.Clouds) -> _core.Clouds:
    """Single rows, drawn from one normal distribution with the covariance of the units' rows."""
    count = int(np.clip(units.counts.sum(), _MOST_AUTO, _NORMAL_ROWS))
    shares, draw = units.counts / units.counts.sum(), np.random.default_rng(0).standard_normal
    centre = np.einsum("u,uf->f", shares, units.means)
    steps = (units.means - centre) * np.sqrt(shares)[:, None]
    rows = centre + np.einsum("nu,uf->nf", draw((count, len(steps))), steps)
    rows += draw(rows.shape) * np.sqrt(np.einsum("u,uf->f", shares, units.variances))
    return _core.Clouds(np.ones(count), rows, np.zeros_like(rows))


def _least(between: Array) -> float:
    return float(between[np.triu_indices(len(between), 1)].min())


def _nearest(points: Array, centres: Array, call: Call) -> Array:
    space = ("euclidean", np.zeros(points.shape[1]), np.ones(points.shape[1]))
    chain = Geometry((1, len(centres)), False, False, space, False).core(centres, call)
    return chain.units(points, call)[:, 0]


def _normalised(rows: UnitRows) -> tuple[Array, Array]:
    """The means and spreads at a size of at most 1, so that no square overflows or vanishes."""
    # The point of each range nearest zero: subtracting it costs no mean a digit.
    means = rows.means - np.clip(0.0, rows.means.min(axis=0), rows.means.max(axis=0))
    size = max(np.abs(means).max(), rows.spreads.max()) or 1.0
    return means / size, rows.spreads / size


def _ward(means: Array, counts: Array, edges: Array, count: int, call: Call) -> Array:
    roots = _core.ward(means, counts, np.ascontiguousarray(edges, np.int64), count, call)
    return np.unique(roots, return_inverse=True)[1]


def _by_size(labels: Array, hits: Array) -> Array:
    return np.argsort(np.argsort(-np.bincount(labels, hits), kind="stable"))[labels]
