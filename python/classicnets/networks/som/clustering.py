"""Clusters of a map's units, from the rows that each unit won.

Ward's method (1963) minimises the scatter, so it would rather halve a large group than set a small
one apart. It therefore first cuts the map into a few dozen *pieces*. Pieces that touch make a
*group*, and where there are clusters enough, none spans two groups.
"""

from typing import NamedTuple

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
# The most variance of a small group, against that of the widest large one.
_LOOSE = 2.5
# Of the normal sample that rows are compared with. Finer cuts of it vary too much by chance.
_NORMAL_ROWS, _FINEST_CONTRAST = 1000, 3.0
_MOST_MOVES = 20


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
    units = _Clouds(rows.counts[is_occupied], means[is_occupied], spreads[is_occupied] ** 2)
    pieces = pieces[is_occupied]
    cutter = _Cutter(units, units.refined(pieces, pieces * 0, call), call)
    found, curve = cutter.chosen(most) if isinstance(wanted, str) else (cutter.cut(most), None)
    nearest = np.cumsum(is_occupied) - 1
    if not is_occupied.all():
        chain = geometry.chain(weights[is_occupied], call)
        nearest[~is_occupied] = chain.units(weights[~is_occupied], call)[:, 0]
    return _by_size(found[nearest], rows.hits), curve


class _Clouds(NamedTuple):
    """Sets of rows, each known by their number, and their mean and variance in each feature."""

    counts: Array
    means: Array
    variances: Array

    def pooled(self, labels: Array) -> "_Clouds":
        counts, means = np.bincount(labels, self.counts), self.centres(labels)
        variances = self._average(self.variances + np.square(self.means - means[labels]), labels)
        return _Clouds(counts, means, variances)

    def centres(self, labels: Array) -> Array:
        return self._average(self.means, labels)

    def separations(self, labels: Array, call: Call) -> Array:
        """Between each two of the clouds that `labels` pool these into."""
        pools = self.pooled(labels)
        lengths = _distances(pools.means, pools.means, call)
        along = np.empty_like(lengths)
        for pool, mean in enumerate(pools.means):
            counts, means, variances = (field[labels == pool] for field in self)
            ways = (pools.means - mean) / lengths[pool].clip(1e-150)[:, None]
            between = np.einsum("u,up->p", counts, np.einsum("uf,pf->up", means - mean, ways) ** 2)
            within = np.einsum("f,pf->p", np.einsum("u,uf->f", counts, variances), ways**2)
            along[pool] = (between + within) / pools.counts[pool]
        # In many dimensions, the means of a few rows lie this far apart by chance.
        chance = pools.variances.sum(axis=1) / pools.counts.clip(1)
        squares = (lengths**2 - chance - chance[:, None]).clip(0)
        return np.sqrt(squares / np.maximum(2 * (along + along.T), 1e-6 * squares + 1e-300))

    def refined(self, labels: Array, groups: Array, call: Call) -> Array:
        """After Lloyd's moves within each group, which mend what Ward's method joined too early."""
        group_of = np.empty(labels.max() + 1, np.int64)
        group_of[labels] = groups
        for _ in range(_MOST_MOVES):
            distances = _distances(self.means, self.centres(labels), call)
            moved = np.where(groups[:, None] == group_of, distances, np.inf).argmin(axis=1)
            if (moved == labels).all() or not np.bincount(moved, minlength=len(group_of)).all():
                break
            labels = moved
        return labels

    def silhouette(self, labels: Array, call: Call) -> float:
        """Rousseeuw's (1987), with root mean square distances between clouds' and pools' rows."""
        pools = self.pooled(labels)
        squares = _distances(self.means, pools.means, call) ** 2 + pools.variances.sum(axis=1)
        squares += self.variances.sum(axis=1, keepdims=True)
        is_own, sizes = labels[:, None] == np.arange(len(pools.counts)), pools.counts[labels]
        # A row is not among its own neighbours.
        own = np.sqrt(squares[is_own] * sizes / (sizes - 1).clip(0.5))
        other = np.sqrt(np.where(is_own, np.inf, squares).min(axis=1))
        widths = (other - own) / np.maximum(own, other).clip(1e-150) * (sizes > 1.5)
        return float(np.average(widths, weights=self.counts))

    def contrast(self, labels: Array) -> float:
        """The variance between the pools over that within them."""
        pools, whole = self.pooled(labels), self.pooled(labels * 0).variances.sum()
        within = np.average(pools.variances.sum(axis=1), weights=pools.counts)
        return float((whole - within) / max(within, 1e-150))

    def normal_twin(self) -> "_Clouds":
        """Single rows, drawn from one normal distribution with the covariance of all of these."""
        count = int(np.clip(self.counts.sum(), _MOST_AUTO, _NORMAL_ROWS))
        shares, draw = self.counts / self.counts.sum(), np.random.default_rng(0).standard_normal
        centre = np.einsum("u,uf->f", shares, self.means)
        steps = (self.means - centre) * np.sqrt(shares)[:, None]
        rows = centre + np.einsum("nu,uf->nf", draw((count, len(steps))), steps)
        rows += draw(rows.shape) * np.sqrt(np.einsum("u,uf->f", shares, self.variances))
        return _Clouds(np.ones(count), rows, np.zeros_like(rows))

    def _average(self, values: Array, labels: Array) -> Array:
        counts, order = np.bincount(labels, self.counts), np.argsort(labels, kind="stable")
        starts = np.searchsorted(labels[order], np.arange(len(counts)))
        return np.add.reduceat((values * (self.counts / counts[labels])[:, None])[order], starts)


class _Cutter:
    """Cuts the occupied units, each of which is in the piece that `labels` says, into clusters."""

    def __init__(self, units: _Clouds, labels: Array, call: Call) -> None:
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
        own, other = (self._units.silhouette(each, self._call) for each in (parted, plain))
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
        silhouettes = np.array([units.silhouette(cut, call) for cut in cuts.values()])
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
        groups = linked[_distances(pieces.means, pieces.means[solid], call).argmin(axis=1)]
        groups[solid] = linked
        while groups.any():
            sizes, _, variances = pieces.pooled(groups)
            # A few rows can look tight by chance, so they must lie farther off.
            needed = APART * (1 + 2 / np.sqrt(np.minimum(sizes, sizes[:, None])))
            margins = units.separations(groups[self._labels], call) / needed
            # Outliers lie apart too, but are fewer still, or more scattered than the other rows.
            scatters, few = variances.sum(axis=1), sizes.sum() / 20
            is_loose = scatters > _LOOSE * scatters[sizes >= min(few, sizes.max())].max()
            are_strays = is_loose | (sizes < min(_GROUP_ROWS, few))
            margins[are_strays[:, None] | are_strays] *= 1e-6
            if (least := _least(margins)) >= 1:
                break
            first, second = np.argwhere(np.triu(margins == least, 1))[0]
            groups = np.where(groups == second, first, groups - (groups > second))
        return groups

    def _is_clumped(self, cuts: dict[int, Array]) -> bool:
        """In the manner of the gap statistic (Tibshirani, Walther and Hastie, 2001)."""
        units, call = self._units, self._call
        twin, rows = units.normal_twin(), min(units.counts.sum(), _NORMAL_ROWS)
        for cut in list(cuts.values())[: max(int(rows / _PIECE_ROWS), 2)]:
            start = _distances(twin.means, units.centres(cut), call).argmin(axis=1)
            start = np.unique(start, return_inverse=True)[1]
            normal = twin.contrast(twin.refined(start, start * 0, call))
            if units.contrast(cut) > normal * (1 + 4 / rows**0.5):
                return True
            if normal > _FINEST_CONTRAST:
                break
        return False


def _least(between: Array) -> float:
    return float(between[np.triu_indices(len(between), 1)].min())


def _distances(points: Array, centres: Array, call: Call) -> Array:
    space = ("euclidean", np.zeros(points.shape[1]), np.ones(points.shape[1]))
    chain = Geometry((1, len(centres)), False, False, space, False).core(centres, call)
    return chain.distances(points, False, call)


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
