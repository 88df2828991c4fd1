"""Kinds of Polars columns."""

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
