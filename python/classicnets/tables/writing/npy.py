""".npy files that `np.load` reads as it is."""

import tempfile
from collections.abc import Iterator
from itertools import groupby
from typing import Any, BinaryIO

import numpy as np
import polars as pl

from classicnets.core.state import Array
from classicnets.tables.dtypes import holds_vectors, spelled_out

# np.load refuses a longer one.
_LONGEST_NPY_HEADER = 10_000
_RAGGED = "A .npy file holds lists only if a column's are all of one length. Write Parquet."


def write_npy(frames: Iterator[pl.DataFrame], file: BinaryIO) -> None:
    """The header holds the row count and the longest text, so the blocks wait in a spool."""
    with tempfile.TemporaryFile() as spool:
        dtype, rows, count, shapes = None, 0, 0, None
        for frame in frames:
            array = _as_array(frame)
            if rows and _shapes(array) != shapes:
                raise ValueError(_RAGGED)
            shapes = _shapes(array)
            dtype = array.dtype if dtype is None else np.promote_types(dtype, array.dtype)
            rows, count = rows + len(array), count + 1
            spool.write(_npy_header(array.dtype, array.shape) + array.tobytes())
        assert dtype is not None
        file.write(_npy_header(dtype, (rows, *array.shape[1:])))
        spool.seek(0)
        for _ in range(count):
            file.write(np.load(spool).astype(dtype).tobytes())


def _shapes(array: Array) -> list[tuple[int, ...]]:
    return [array.shape[1:], *(array.dtype[name].shape for name in array.dtype.names or ())]


def _npy_header(dtype: np.dtype[Any], shape: tuple[int, ...]) -> bytes:
    """NumPy's public header writers refuse field names outside Latin-1; this one escapes them."""
    layout = {"descr": np.lib.format.dtype_to_descr(dtype), "fortran_order": False, "shape": shape}
    text, start = ascii(layout).encode(), np.lib.format.magic(2, 0)
    text += b" " * (-(len(start) + 4 + len(text) + 1) % np.lib.format.ARRAY_ALIGN) + b"\n"
    return start + len(text).to_bytes(4, "little") + text


def _as_array(frame: pl.DataFrame) -> Array:
    """One column as a vector, several real ones as a matrix, and any others as records."""
    columns = [_as_vector(column) for column in frame]
    if len(columns) == 1:
        return columns[0]
    if all(dtype.is_float() for dtype in frame.dtypes):
        return np.column_stack(columns)
    fields = list(zip(frame.columns, columns, strict=True))
    if not _fit_a_header(fields):
        fields = _in_runs(fields)
    if not _fit_a_header(fields) or len(dict(fields)) < len(fields):
        raise ValueError(f"A .npy file cannot name these {frame.width:,} columns. Write Parquet.")
    records = np.empty(frame.height, [(name, c.dtype, c.shape[1:]) for name, c in fields])
    for name, column in fields:
        records[name] = column
    return records


def _fit_a_header(fields: list[tuple[str, Array]]) -> bool:
    """With room for the longest text that a later block may bring, and for the shape."""
    described = [(name, "<U9999999" if c.dtype.kind == "U" else "<f8") for name, c in fields]
    extras = sum(12 * (c.ndim > 1) + 4 * (c.dtype.kind == "M") for _, c in fields)
    return len(ascii(described)) + extras + 256 <= _LONGEST_NPY_HEADER


def _in_runs(fields: list[tuple[str, Array]]) -> list[tuple[str, Array]]:
    """Neighbours such as `proba_a` and `proba_b` become one field, `proba`, with a row of them."""
    joined = []
    runs = groupby(fields, lambda field: (field[0].partition("_")[:2], field[1].dtype.kind))
    for ((stem, _), _), group in runs:
        run = list(group)
        joined.append(run[0] if len(run) == 1 else (stem, np.column_stack([c for _, c in run])))
    return joined


def _as_vector(column: pl.Series) -> Array:
    if holds_vectors(column):
        return _as_matrix(column)
    column = spelled_out(column)
    if column.dtype in (pl.Int128, pl.UInt128):
        column = column.cast(pl.String)
    if column.has_nulls() and (column.dtype.is_integer() or column.dtype == pl.Boolean):
        # NumPy would need floats for the gaps, and those round large identifiers.
        if column.dtype == pl.UInt64:
            return column.fill_null(2**64 - 1).to_numpy()
        return column.cast(pl.Int64).fill_null(-1).to_numpy()
    vector = column.to_numpy()
    if vector.dtype.kind != "O":
        return vector
    return column.cast(pl.String).fill_null("").to_numpy().astype(str)


def _as_matrix(column: pl.Series) -> Array:
    """Lists of one length, with gaps for a row that has none."""
    lists = column.cast(pl.List(column.dtype.inner))  # type: ignore[attr-defined]
    width, *others = lists.list.len().drop_nulls().unique().to_list() or [1]
    if others or not width:
        raise ValueError(_RAGGED)
    return np.stack([_as_vector(lists.list.get(at)) for at in range(width)], axis=1)
