"""The recipe that turns a table's columns into a network's input."""

import math
from collections.abc import Sequence
from dataclasses import MISSING, asdict, dataclass, fields
from typing import Any, Literal, TypeAlias

import numpy as np
import polars as pl

from classicnets.core.state import Array, Field
from classicnets.tables import names
from classicnets.tables.errors import noted_in, raise_any
from classicnets.tables.reading import Block, cells, dates

# What becomes of an empty cell. "pass" hands it to the network as NaN.
Missing: TypeAlias = Literal["error", "median", "pass"]

REAL_KINDS = ("number", "flag", "date", "duration", "category")
# For a Hamming network: one column of text, or packed bits in bytes or in 64-bit words.
EXACT_KINDS = ("pattern", "byte", "word")

# Beyond this a square overflows, and the networks refuse the value.
_LARGEST = 1e150


@dataclass(frozen=True)
class Column:
    """`fill` is the training median or, for a category, the place of the commonest."""

    name: str
    kind: str
    fill: float | None = None
    categories: tuple[str, ...] = ()
    day_first: bool | None = None

    @property
    def feature_names(self) -> list[str]:
        return [f"{self.name}={category}" for category in self.categories] or [self.name]

    def plain(self) -> dict[str, Any]:
        """As the model file holds it."""
        defaults = {field.name: field.default for field in fields(self)}
        return {key: value for key, value in asdict(self).items() if value != defaults[key]}


@dataclass(frozen=True)
class ColumnField(Field):
    """A `Column` in its plain form."""

    def owned(self, value: Any) -> dict[str, Any]:
        required = {field.name for field in fields(Column) if field.default is MISSING}
        allowed = {field.name for field in fields(Column)}
        if not isinstance(value, dict) or not required <= set(value) <= allowed:
            raise ValueError(f"must describe columns, not {value!r}")
        column = Column(**value)
        categories, fill = column.categories, column.fill
        is_sound = (
            isinstance(column.name, str)
            and column.kind in REAL_KINDS + EXACT_KINDS
            and isinstance(column.day_first, bool | None)
            and isinstance(categories, tuple)
            and all(isinstance(category, str) for category in categories)
            and len(set(categories)) == len(categories)
            and bool(categories) == (column.kind == "category")
            and (fill is None or (isinstance(fill, float) and math.isfinite(fill)))
            and (fill is None or not categories or fill in range(len(categories)))
        )
        if not is_sound:
            raise ValueError(f"has a malformed column: {value!r}")
        return column.plain()


@dataclass(frozen=True)
class Recipe:
    """Every method takes `positions`: where each of `columns` is in the block's table."""

    columns: tuple[Column, ...]

    def __post_init__(self) -> None:
        kinds = [column.kind for column in self.columns]
        is_exact = len(set(kinds)) == 1 and kinds.count("pattern") < 2
        if not kinds or not (is_exact or set(kinds) <= set(REAL_KINDS)):
            raise ValueError(f"columns_ cannot be of the kinds {kinds}")

    @property
    def is_real(self) -> bool:
        return self.columns[0].kind in REAL_KINDS

    @property
    def feature_names(self) -> list[str]:
        return [name for column in self.columns for name in column.feature_names]

    def encode(self, block: Block, positions: Sequence[int], missing: Missing) -> Array:
        return self.matrix(self.values(block, positions), block, positions, missing)

    def typed(self, block: Block, positions: Sequence[int]) -> list[pl.Series]:
        """Each column in the type of its kind, null where the cell is empty."""
        paired = list(zip(self.columns, positions, strict=True))
        read: dict[int, pl.Series] = {}
        errors: list[ValueError] = []
        for kind, together in (("number", cells.numbers), ("date", cells.moments)):
            if alike := [position for column, position in paired if column.kind == kind]:
                with noted_in(errors):
                    read |= zip(alike, together(block, alike), strict=True)
        for column, position in paired:
            if column.kind not in ("number", "date"):
                with noted_in(errors):
                    read[position] = _typed(column.kind, block, position)
        raise_any(errors)
        return [read[position] for position in positions]

    def values(self, block: Block, positions: Sequence[int]) -> list[pl.Series]:
        """The typed columns as numbers, with a category's index for it."""
        found = zip(self.columns, self.typed(block, positions), positions, strict=True)
        return [_values(column, series, block, at) for column, series, at in found]

    def matrix(
        self, values: list[pl.Series], block: Block, positions: Sequence[int], missing: Missing
    ) -> Array:
        if not self.is_real:
            return self._exact(values, block, positions)
        rows = self._spread(values)
        # NaN fails both comparisons.
        if not rows.size or (float(rows.min()) >= -_LARGEST and float(rows.max()) <= _LARGEST):
            return rows
        values = [series.fill_nan(None) for series in values]
        large = [series.cast(pl.Float64).abs() > _LARGEST for series in values]
        refuse(large, block, positions, "the number is infinite or too large")
        if missing == "pass":
            return rows
        if missing == "median":
            values = [
                series if column.fill is None else series.fill_null(column.fill)
                for column, series in zip(self.columns, values, strict=True)
            ]
        can_fill = all(column.fill is not None for column in self.columns)
        gaps = [series.is_null() for series in values]
        refuse(gaps, block, positions, "the value is missing", "missing" if can_fill else None)
        return self._spread(values)

    def _spread(self, values: list[pl.Series]) -> Array:
        """The matrix, with a 0/1 column for each category. It is float32 only if all of it was."""
        features = []
        for column, series in zip(self.columns, values, strict=True):
            ones = [(series == code).cast(pl.Float32) for code in range(len(column.categories))]
            features += ones or [series]
        is_single = all(series.dtype == pl.Float32 for series in values)
        dtype = pl.Float32 if is_single else pl.Float64
        return _rows(
            [series if series.dtype == dtype else series.cast(dtype) for series in features]
        )

    def _exact(self, values: list[pl.Series], block: Block, positions: Sequence[int]) -> Array:
        refuse([series.is_null() for series in values], block, positions, "the value is missing")
        kind = self.columns[0].kind
        if kind == "pattern":
            return values[0].to_numpy().astype(str)
        dtype = pl.UInt8 if kind == "byte" else pl.UInt64
        return _rows([series.cast(dtype, wrap_numerical=True) for series in values])


def _rows(columns: list[pl.Series]) -> Array:
    frame = pl.DataFrame({str(at): series for at, series in enumerate(columns)})
    return frame.to_numpy(order="c")


def real_targets(block: Block, positions: Sequence[int]) -> Array:
    """A regression's targets, rows by outputs, with NaN for a gap."""
    recipe = Recipe(tuple(Column(block.table.names[at], "number") for at in positions))
    return recipe.encode(block, positions, "pass").astype(np.float64)


def refuse(
    masks: list[pl.Series],
    block: Block,
    positions: Sequence[int],
    problem: str,
    remedy: str | None = None,
) -> None:
    """Raise for the first cell that a mask marks."""
    rows = zip(map(cells.first, masks), positions, strict=True)
    if found := [(row, position) for row, position in rows if row is not None]:
        raise block.error(*min(found), problem, remedy=remedy)


def _typed(kind: str, block: Block, position: int) -> pl.Series:
    match kind:
        case "flag":
            return cells.flags(block, position)
        case "duration":
            return cells.durations(block, position)
        case "byte":
            return cells.integers(block, position, 0, 255)
        case "word":
            return cells.integers(block, position, -(2**63), 2**64 - 1)
    return cells.text(block, position)


def _values(column: Column, typed: pl.Series, block: Block, position: int) -> pl.Series:
    match column.kind:
        case "flag":
            return typed.cast(pl.Float64)
        case "date":
            return dates.days(typed)
        case "duration":
            return typed.dt.total_days(fractional=True)
        case "category":
            known = typed.cast(pl.Enum(column.categories), strict=False)
            if (row := cells.first(known.is_null() & typed.is_not_null())) is not None:
                problem = (
                    f"{cells.quoted(typed[row])} was not seen in training, where the column held "
                    f"{names.listed(column.categories)}"
                )
                raise block.error(row, position, problem, value=typed[row])
            return known.to_physical().cast(pl.Float64)
    return typed
