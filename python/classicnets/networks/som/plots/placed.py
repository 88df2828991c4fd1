"""A column of any kind, with the unit that each of its rows falls in."""

from typing import Any, NamedTuple, Self

import numpy as np

from classicnets.core import frames, profile, validation
from classicnets.core.calls import DEFAULT
from classicnets.core.state import Array
from classicnets.networks.som import profiles
from classicnets.networks.som.plots.components import LEAST_AREA, Component
from classicnets.toolkits.drawing import inputs, style
from classicnets.toolkits.drawing.quantities import Quantity


class Placed(NamedTuple):
    quantity: Quantity
    # Of the rows that have both: the coded value and the unit.
    values: Array
    units: Array
    # The map's number of units.
    size: int

    @classmethod
    def of(cls, som: Any, X: Any, given: Any, argument: str) -> Self:
        network = inputs.network(som)
        units, frame = network.winners(inputs.encoded(som, X))[0], _framed(X, given, argument)
        coded, columns = profile.read(frames.opened(frame), DEFAULT)
        if coded.shape[1] != 1:
            raise ValueError(f"{argument} must have one value for each row, not several.")
        validation.require_length(coded, len(units), argument)
        is_known = np.isfinite(coded[:, 0]) & (units >= 0)
        if not is_known.any():
            raise ValueError(f"{argument} has no value for any row that is on the map.")
        values, kind, levels = coded[is_known, 0], str(columns.recipe_kinds[0]), np.empty(0)
        if kind == "category":
            used, values = np.unique(values.astype(np.int64), return_inverse=True)
            levels, ranks = np.unique(
                np.array(columns.spellings[0], object)[used], return_inverse=True
            )
            values = ranks[values]
        quantity = Quantity(str(columns.names[0]), kind, list(levels))
        return cls(quantity, values, units[is_known], len(network.weights_))

    @property
    def are_labels(self) -> bool:
        """Whether its values are few enough to name, as text always is."""
        return bool(self.quantity.levels) or len(np.unique(self.values)) <= style.MOST_STYLES

    def component(self) -> Component:
        name, kind, _ = self.quantity
        counts = np.bincount(self.units, minlength=self.size)
        if kind != "category":
            means = np.bincount(self.units, self.values / counts[self.units], self.size)
            means = np.where(counts, means.clip(self.values.min(), self.values.max()), np.nan)
            return Component(
                Quantity(f"{name} is true", "share") if kind == "flag" else self.quantity, means
            )
        commonest = np.array([own[0] if own else np.nan for own in self.labels()[1]])
        shares = np.bincount(self.units, self.values == commonest[self.units], self.size)
        return Component(
            self.quantity, commonest, np.where(counts, shares / counts.clip(1), 1).clip(LEAST_AREA)
        )

    def labels(self) -> tuple[list[str], list[list[int]]]:
        """The distinct values in words, and each unit's indices of them, commonest first."""
        distinct, codes = np.unique(self.values, return_inverse=True)
        pairs, counts = np.unique(self.units * len(distinct) + codes, return_counts=True)
        ranked: list[list[int]] = [[] for _ in range(self.size)]
        for pair in pairs[np.argsort(-counts, kind="stable")].tolist():
            ranked[pair // len(distinct)].append(pair % len(distinct))
        step = float(np.diff(distinct).min(initial=1))
        return [self._worded(value, step) for value in distinct.tolist()], ranked

    def _worded(self, value: float, step: float) -> str:
        _, kind, levels = self.quantity
        if kind in ("category", "flag"):
            return (levels or ("false", "true"))[int(value)]
        if kind == "number":
            return f"{value:.0f}" if value.is_integer() and abs(value) < 1e16 else f"{value:.6g}"
        return profiles.worded(value, kind, 8 * step)


def _framed(X: Any, given: Any, argument: str) -> Any:
    """A frame of that one column."""
    import polars as pl

    name = argument
    if isinstance(given, str):
        if given not in (validation.column_labels(X) or ()):
            raise ValueError(f"{argument} is {given!r}, which is not a column of X.")
        name, given = given, X[given]
    if hasattr(given, "to_frame"):
        return given.to_frame(name=str(given.name or name))
    if validation.column_labels(given) is not None:
        return given
    if hasattr(given, "__arrow_c_stream__") or hasattr(given, "__arrow_c_array__"):
        return pl.Series(given).to_frame(name)
    cells: Any = given if isinstance(given, np.ndarray) else np.array(given, object)
    if cells.ndim == 0 or cells.size != len(cells):
        raise ValueError(f"{argument} must have one value for each row.")
    cells = cells.ravel().astype(str) if cells.dtype.kind == "S" else cells.ravel()
    if cells.dtype.kind == "O":
        cells = [None if validation.is_missing(cell) else cell for cell in cells]
    return pl.Series(name, cells, strict=False).to_frame()
