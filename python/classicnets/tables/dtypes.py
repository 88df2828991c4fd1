"""Kinds of Polars columns."""

from collections.abc import Sequence
from contextlib import suppress

import polars as pl


def is_text(cells: pl.Series) -> bool:
    return cells.dtype in (pl.String, pl.Categorical, pl.Enum)


def is_plain(cells: pl.Series) -> bool:
    return not (cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object, pl.Duration))


def require_plain(column: pl.Series, form: str) -> None:
    if not is_plain(column):
        raise ValueError(
            f"Column {column.name!r} holds {column.dtype}, which {form} cannot. Write Parquet."
        )


def common_type(dtypes: Sequence[pl.DataType], what: str) -> pl.DataType:
    """The type for a column that has these in its several parts. Unlike kinds meet as text."""
    distinct = list(dict.fromkeys(dtypes))
    if len(distinct) == 1:
        return distinct[0]
    lists = [dtype for dtype in distinct if isinstance(dtype, pl.List | pl.Array)]
    if len(lists) == len(distinct):
        inner = [dtype.inner for dtype in lists if dtype.inner != pl.Null] or [pl.Null]
        return pl.List(common_type(inner, what))  # type: ignore[arg-type]
    if all(dtype in (pl.String, pl.Categorical, pl.Enum) for dtype in distinct):
        return pl.String() if pl.String in distinct else pl.Categorical()
    bases = {dtype.base_type() for dtype in distinct}
    if len(bases) == 1 or bases == {pl.Date, pl.Datetime} or all(b.is_numeric() for b in bases):
        with suppress(pl.exceptions.PolarsError):
            empty = [pl.DataFrame(schema={"": dtype}) for dtype in distinct]
            return pl.concat(empty, how="vertical_relaxed").dtypes[0]
    if not all(is_plain(pl.Series(dtype=dtype)) for dtype in distinct):
        raise ValueError(f"{what} holds {distinct[0]} in some rows and {distinct[1]} in others.")
    return pl.String()


def as_type(column: pl.Series, dtype: pl.DataType) -> pl.Series:
    """A cast, which a column without values always survives."""
    if column.dtype != dtype and not column.count():
        return pl.Series(column.name, dtype=dtype).extend_constant(None, len(column))
    if column.dtype.is_float() and dtype == pl.String:
        # So that 1.0 is the same category as 1.
        return column.fill_nan(None).cast(dtype).str.strip_suffix(".0")
    return column.cast(dtype)
