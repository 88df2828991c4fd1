"""Feature scaling, `(x - offset) / scale`. The core applies it as it reads each row."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.utils._param_validation import StrOptions

from classicnets import _core
from classicnets.core import validation
from classicnets.core.estimator import Call
from classicnets.core.state import Array, Field, Shaped, State

CONSTRAINT = [StrOptions({"standard", "minmax"}), None]
FIELDS: dict[str, Field] = {
    "feature_offset_": Shaped(axes=("features",)),
    "feature_scale_": Shaped(axes=("features",)),
}


class Columns(NamedTuple):
    """Weighted statistics of each column's observed cells."""

    weight: Array
    mean: Array
    scatter: Array
    low: Array
    high: Array

    @classmethod
    def of(cls, rows: Any, weights: Array | None, call: Call) -> "Columns":
        # Only the weights' proportions matter, and large ones could overflow the scatter.
        shares = None if weights is None else weights / weights.max()
        return cls(*_core.describe_columns(validation.core_rows(rows), shares, call))

    @property
    def deviation(self) -> Array:
        return np.sqrt(self.scatter / np.where(self.weight > 0, self.weight, 1))

    def scaling(self, kind: str | None) -> tuple[Array, Array]:
        """The offset and the scale. A column that is constant but for rounding keeps scale 1."""
        if kind is None:
            return np.zeros_like(self.mean), np.ones_like(self.mean)
        low, high = (np.where(self.weight > 0, side, 0) for side in (self.low, self.high))
        offset, scale = (self.mean, self.deviation) if kind == "standard" else (low, high - low)
        varies = (high - low > 2**-50 * np.abs(self.mean)) & (scale > 1e-150)
        return offset, np.where(varies, scale, 1.0)

    def state(self, kind: str | None) -> State:
        return dict(zip(FIELDS, self.scaling(kind), strict=True))


def gain(scale: Array) -> Array:
    """The factor that the core multiplies by."""
    if not (scale >= 1e-300).all():
        raise ValueError("feature scales must be positive")
    return 1 / scale
