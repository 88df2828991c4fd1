"""Where training starts: the principal plane of the data, the map's shape and its first weights."""

from typing import NamedTuple

import numpy as np
from sklearn.utils.extmath import randomized_svd

from classicnets.core.state import Array

MOST_AUTO_UNITS = 2500
# Rows that decide the principal plane. A start needs no more, and its cost stays fixed.
SAMPLE = 4096
_HEXAGONAL_PITCH = 0.75**0.5


def sample_places(count: int) -> Array:
    """Which of `count` rows to sample. Uneven steps cannot lock on to a period in the rows."""
    steps = np.arange(min(count, SAMPLE))
    return ((steps + steps * 0.618_033_988_75 % 1) * (count / len(steps))).astype(np.int64)


class Plane(NamedTuple):
    """The two principal directions in the scaled space, and the deviation along each."""

    directions: Array
    deviations: Array

    @classmethod
    def of(cls, centred: Array, weights: Array) -> "Plane":
        size = np.abs(centred).max() or 1.0
        rows, features = (
            centred * (np.sqrt(weights / weights.sum()) / size)[:, None],
            centred.shape[1],
        )
        if features <= 64:
            # Unlike a matrix product, einsum wakes no BLAS threads to spin beside ours.
            variances, vectors = np.linalg.eigh(np.einsum("ni,nj->ij", rows, rows))
            deviations, directions = np.sqrt(variances[:-3:-1].clip(0)), vectors.T[:-3:-1]
        else:
            _, deviations, directions = randomized_svd(rows, 2, random_state=0)
        # A direction's sign is arbitrary. Fixing it against uneven factors makes it repeatable.
        signs = np.where(directions @ (1 / (np.arange(features) + np.pi)) < 0, -1, 1)
        missing = 2 - len(deviations)
        deviations = np.where(deviations > 1e-7 * deviations[0], deviations, 0)
        return cls(
            np.pad(directions * signs[:, None], [(0, missing), (0, 0)]),
            np.pad(deviations * size, (0, missing)),
        )

    def shape(self, rows: float, *, hexagonal: bool, toroidal: bool) -> tuple[int, int]:
        """About 5√rows units, with sides in the proportion of the two deviations."""
        units = min(5 * np.sqrt(rows), MOST_AUTO_UNITS)
        flatness = self.deviations[1] / self.deviations[0] if self.deviations[0] else 1
        height = np.sqrt(units * flatness / (_HEXAGONAL_PITCH if hexagonal else 1))
        step = 2 if hexagonal and toroidal else 1
        height = step * max(1, round(height / step))
        return height, min(max(1, round(units / height)), MOST_AUTO_UNITS // height)

    def lattice(self, positions: Array) -> Array:
        """Centred weights that spread the grid evenly over the plane, longer side first."""
        places = positions - positions.mean(axis=0)
        spreads = places.std(axis=0)
        order = [0, 1] if np.ptp(positions[:, 0]) >= np.ptp(positions[:, 1]) else [1, 0]
        places = (places / np.where(spreads > 0, spreads, 1))[:, order]
        return np.einsum("up,pf->uf", places * self.deviations, self.directions)
