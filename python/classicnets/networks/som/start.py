"""Where training starts: the principal plane of the data, the map's shape and its first weights."""

from typing import NamedTuple

import numpy as np

from classicnets import _core
from classicnets.core import lapack
from classicnets.core.state import Array
from classicnets.networks.som.geometry import HEXAGONAL_PITCH

MOST_AUTO_UNITS = 2500
# Rows that decide the principal plane. A start needs no more, and its cost stays fixed.
SAMPLE = 4096
# Of orthogonal iteration, for wide rows.
_ROUNDS = 5
# A second deviation above this share of the first comes out of one decomposition with 8 digits.
_RESOLVED = 1e-4


def sample_ranks(count: int) -> Array:
    """Which of `count` rows to sample. Uneven steps cannot lock on to a period in the rows."""
    steps = np.arange(min(count, SAMPLE))
    return ((steps + steps * 0.618_033_988_75 % 1) * (count / len(steps))).astype(np.int64)


class Plane(NamedTuple):
    """The two principal directions in the scaled space, and the deviation along each."""

    directions: Array
    deviations: Array

    @classmethod
    def of(cls, centred: Array, weights: Array) -> "Plane":
        rows = centred * np.sqrt(weights / weights.sum())[:, None]
        directions, deviations = _leading_two(rows)
        if deviations[0] and deviations[1] < _RESOLVED * deviations[0]:
            # Beside a huge first component the second is lost in rounding. One power step gives
            # the first its small entries; the second then leads what the first leaves over.
            along = np.einsum("nf,f->n", rows, directions[0]) / deviations[0]
            loadings = np.einsum("nf,n->f", rows, along)
            rest = rows - along[:, None] * loadings
            rest[:, np.abs(rest).max(axis=0) <= 1e-7 * np.abs(rows).max(axis=0)] = 0
            second = _leading_two(rest)
            directions = np.array([loadings / deviations[0], second[0][0]])
            deviations[1] = second[1][0]
        # A direction's sign is arbitrary. Fixing it against uneven factors makes it repeatable.
        factors = 1 / (np.arange(rows.shape[1]) + np.pi)
        signs = np.where(np.einsum("pf,f->p", directions, factors) < 0, -1, 1)
        return cls(directions * signs[:, None], deviations)

    def shape(self, rows: float, *, hexagonal: bool, toroidal: bool) -> tuple[int, int]:
        """About 5√rows units, with sides in the proportion of the two deviations."""
        units = min(5 * np.sqrt(rows), MOST_AUTO_UNITS)
        flatness = self.deviations[1] / self.deviations[0] if self.deviations[0] else 1
        height = np.sqrt(units * flatness / (HEXAGONAL_PITCH if hexagonal else 1))
        step = 2 if hexagonal and toroidal else 1
        height = step * max(1, round(height / step))
        return height, min(max(1, round(units / height)), MOST_AUTO_UNITS // height)

    def lattice(self, positions: Array) -> Array:
        """Centred weights that spread the grid evenly over the plane, longer side first."""
        coordinates = positions - positions.mean(axis=0)
        spreads = coordinates.std(axis=0)
        order = [0, 1] if np.ptp(positions[:, 0]) >= np.ptp(positions[:, 1]) else [1, 0]
        coordinates = (coordinates / np.where(spreads > 0, spreads, 1))[:, order]
        return np.einsum("up,pf->uf", coordinates * self.deviations, self.directions)


def _leading_two(rows: Array) -> tuple[Array, Array]:
    """The first two right singular vectors and their values, with zeros for a missing second."""
    size = np.abs(rows).max() or 1.0
    rows = np.ascontiguousarray(rows / size)
    # Unlike a matrix product, neither the core nor einsum wakes BLAS threads to spin beside ours.
    axes = _core.leading_axes(rows, _ROUNDS) if rows.shape[1] > 64 else None
    rows = rows if axes is None else np.einsum("nf,af->na", rows, axes)
    lapack.start_numpy()
    squares, vectors = np.linalg.eigh(np.einsum("ni,nj->ij", rows, rows))
    values, directions = np.sqrt(squares[:-3:-1].clip(0)), vectors.T[:-3:-1]
    directions = directions if axes is None else np.einsum("pa,af->pf", directions, axes)
    missing = 2 - len(values)
    return np.pad(directions, [(0, missing), (0, 0)]), np.pad(values * size, (0, missing))
