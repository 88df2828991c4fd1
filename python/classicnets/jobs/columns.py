"""A block's columns in the types that their kinds call for."""

from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from classicnets.core import validation
from classicnets.core.errors import BadRowError
from classicnets.core.state import Array
from classicnets.tables.errors import noted_in, raise_any
from classicnets.tables.reading import Block, cells

MISSING, TOO_LARGE = "the value is missing", "the number is infinite or too large"

_WHOLE = {pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64}
# The types that the input layer reads as they are.
_READY: dict[str, set[type]] = {
    "number": {pl.Float64, pl.Float32, pl.Boolean, *_WHOLE},
    "flag": {pl.Boolean},
    "date": {pl.Date, pl.Datetime},
    "duration": {pl.Duration, pl.Time},
    "category": {pl.String, pl.Categorical, pl.Enum, pl.Boolean, *_WHOLE},
    "vector": {pl.List, pl.Array},
}


def typed(block: Block, positions: Sequence[int], kinds: Sequence[str]) -> list[pl.Series]:
    """Columns that already have a right type cost no Polars query, which hangs after a fork."""
    read: dict[int, pl.Series] = {}
    unread: dict[int, str] = {}
    for position, kind in zip(positions, kinds, strict=True):
        column = block[position]
        if column.dtype == pl.Null and kind in _READY:
            dtype = pl.List(pl.Float64) if kind == "vector" else pl.Float64
            read[position] = pl.Series(values=[None] * len(column), dtype=dtype)
        elif type(column.dtype) in _READY.get(kind, ()) and not block.table.gap_words(position):
            read[position] = column
        else:
            unread[position] = kind
    errors: list[ValueError] = []
    for kind, together in (("number", cells.numbers), ("date", cells.moments)):
        if alike := [position for position, own in unread.items() if own == kind]:
            with noted_in(errors):
                read |= zip(alike, together(block, alike), strict=True)
    for position, kind in unread.items():
        if kind not in ("number", "date"):
            with noted_in(errors):
                read[position] = _read(kind, block, position)
    raise_any(errors)
    return [read[position] for position in positions]


def _read(kind: str, block: Block, position: int) -> pl.Series:
    match kind:
        case "flag":
            return cells.flags(block, position)
        case "duration":
            return cells.durations(block, position)
        case "vector":
            return cells.vectors(block, position)
        case "byte":
            return cells.integers(block, position, 0, 255)
        case "word":
            return cells.integers(block, position, -(2**63), 2**64 - 1)
    return cells.text(block, position)


def are_single(dtypes: Iterable[pl.DataType]) -> bool:
    """Numbers alone run in their own precision."""
    return all(type(dtype) in (pl.Float32, pl.Int8, pl.UInt8) for dtype in dtypes)


def framed(columns: Sequence[pl.Series]) -> pl.DataFrame:
    return pl.DataFrame({str(at): column for at, column in enumerate(columns)})


def patterns(kind: str, columns: list[pl.Series], block: Block, positions: Sequence[int]) -> Array:
    """Typed columns of one of the `PATTERN_KINDS`, as a Hamming network takes them."""
    refuse([column.is_null() for column in columns], block, positions, MISSING)
    if kind == "pattern":
        return columns[0].to_numpy().astype(str)
    dtype = pl.UInt8 if kind == "byte" else pl.UInt64
    return framed([c.cast(dtype, wrap_numerical=True) for c in columns]).to_numpy(order="c")


def real_targets(block: Block, positions: Sequence[int]) -> Array:
    """A regression's targets, rows by outputs, with NaN for a gap."""
    return as_targets(cells.numbers(block, positions), block, positions)


def as_targets(numbers: list[pl.Series], block: Block, positions: Sequence[int]) -> Array:
    values = framed(numbers).cast(pl.Float64).to_numpy(order="c")
    try:
        validation.require_finite(values, "y", allow_nan=True)
    except BadRowError as error:
        raise block.error(error.row, positions[int(error.column or 0)], TOO_LARGE) from None
    return values


def first_gap(coded: Array, sources: Array) -> tuple[int, int] | None:
    """The row and the model's column of a coded matrix's first missing value."""
    gaps = np.isnan(coded)
    if not gaps.any():
        return None
    row, column = divmod(int(gaps.argmax()), gaps.shape[1])
    return row, int(sources[column])


def refuse(masks: list[pl.Series], block: Block, positions: Sequence[int], problem: str) -> None:
    """Raise for the first cell that a mask marks."""
    rows = zip(map(cells.first, masks), positions, strict=True)
    if found := [(row, position) for row, position in rows if row is not None]:
        raise block.error(*min(found), problem)
