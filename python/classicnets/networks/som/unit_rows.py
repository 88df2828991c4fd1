"""What a map remembers of the training rows that each unit won."""

from typing import Annotated, Self

import numpy as np

from classicnets.core.state import Array, Number, Record, Shaped


class UnitRows(Record):
    # The rows' weight.
    hits: Annotated[Array, Shaped("units")]
    # Their mean and standard deviation in the scaled space.
    means: Annotated[Array, Shaped("units", "features")]
    spreads: Annotated[Array, Shaped("units", "features")]
    # How many rows all the hits come from.
    observations: Number

    @classmethod
    def of(cls, points: Array, hits: Array, moments: Array, observations: float) -> Self:
        """From `_core.Som.moments` about the units' `points`, which stand in where no value is."""
        seen, sums, squares = np.hsplit(moments, 3)
        seen = np.where(seen > 0, seen, 1)
        # The squares of values near the limit of 1e150 may add up to infinity.
        with np.errstate(over="ignore", invalid="ignore"):
            shifts = np.nan_to_num(sums / seen)
            spreads = np.sqrt(np.nan_to_num(squares / seen - shifts * shifts).clip(0))
        return cls(hits=hits, means=points + shifts, spreads=spreads, observations=observations)

    @classmethod
    def assumed(cls, points: Array) -> Self:
        """For a map that knows nothing of its rows: each unit stands for one."""
        hits, spreads = np.ones(len(points)), np.zeros_like(points)
        return cls(hits=hits, means=points, spreads=spreads, observations=len(points))

    def check(self) -> None:
        if (self.hits < 0).any() or not 0 <= self.observations < np.inf:
            raise ValueError("the units' hits must not be negative")

    @property
    def counts(self) -> Array:
        """The hits as numbers of rows."""
        return self.hits / (self.hits.sum() or 1) * self.observations

    def merged(self, other: Self) -> Self:
        hits = self.hits + other.hits
        share = (other.hits / np.where(hits > 0, hits, 1) + (hits == 0))[:, None]
        step = other.means - self.means
        within = np.hypot(np.sqrt(1 - share) * self.spreads, np.sqrt(share) * other.spreads)
        return self.replace(
            hits=hits,
            means=(1 - share) * self.means + share * other.means,
            spreads=np.hypot(within, np.sqrt(share * (1 - share)) * step),
            observations=self.observations + other.observations,
        )
