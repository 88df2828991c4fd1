"""Writing blocks of rows to a file that appears whole or not at all."""

import gzip
import io
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain, groupby
from typing import Any, BinaryIO, TypeAlias

import numpy as np
import polars as pl
from polars.io.plugins import register_io_source

from classicnets.core.files import replacing
from classicnets.core.state import Array
from classicnets.core.terminal import printable
from classicnets.tables.cells import is_plain, is_text
from classicnets.tables.formats import STANDARD_STREAM, format_of

Frames: TypeAlias = Iterator[pl.DataFrame]
Writer: TypeAlias = Callable[..., None]

_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_HARMLESS = r"^ *([=+\-@]|[+-][.,]?[0-9][0-9.,]*([eE][+-]?[0-9]+)?%?) *$"
# np.load refuses a longer one.
_LONGEST_NPY_HEADER = 10_000


def writer_for(path: str) -> Writer:
    """`write(frames, file)`, for at least one frame in the format that `path` stands for."""
    kind, compressed = format_of(path)
    if kind in ("csv", "tsv"):
        write = partial(_write_text, separator="," if kind == "csv" else "\t")
        return partial(_write_compressed, write=write) if compressed else write
    if kind in ("parquet", "arrow"):
        return partial(_sink, kind=kind)
    if kind == "npy":
        return _write_npy
    raise ValueError(
        f"{path}: the output's name must end in .csv, .tsv, .csv.gz, .tsv.gz, .parquet, .arrow "
        "or .npy."
    )


@contextmanager
def output(path: str) -> Iterator[BinaryIO]:
    if path == STANDARD_STREAM:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    try:
        with replacing(path) as file:
            yield file
    except OSError as error:
        # A full disk is reported without a file's name.
        error.filename = error.filename or path
        raise


def as_text_cells(text: pl.Series) -> pl.Series:
    """With an apostrophe before each cell that a spreadsheet would run as a formula."""
    risky = text.str.contains(_FORMULA).fill_null(False)
    if not risky.any():
        return text
    risky &= ~text.str.contains(_HARMLESS).fill_null(False)
    return ("'" + text).zip_with(risky, text).alias(text.name)


def _write_text(frames: Frames, file: BinaryIO, separator: str) -> None:
    for index, frame in enumerate(frames):
        buffer = io.BytesIO()
        if index == 0:
            header = pl.DataFrame([as_text_cells(pl.Series(frame.columns)).to_list()], orient="row")
            header.write_csv(buffer, separator=separator, include_header=False)
        cells = pl.DataFrame([_for_text(column) for column in frame])
        cells.write_csv(buffer, separator=separator, include_header=False)
        data = printable(buffer.getvalue().decode()).encode() if file.isatty() else None
        # Written here, because Polars would not say which error the system gave.
        file.write(data or buffer.getbuffer())


def _for_text(column: pl.Series) -> pl.Series:
    _require_plain(column, "CSV")
    return as_text_cells(column.cast(pl.String)) if is_text(column) else column


def _require_plain(column: pl.Series, form: str) -> None:
    if not is_plain(column):
        raise ValueError(
            f"Column {column.name!r} holds {column.dtype}, which {form} cannot. Write Parquet."
        )


def _write_compressed(frames: Frames, file: BinaryIO, write: Writer) -> None:
    with gzip.GzipFile("", "wb", compresslevel=4, fileobj=file, mtime=0) as compressed:
        write(frames, compressed)


def _sink(frames: Frames, file: BinaryIO, kind: str) -> None:
    first = next(frames)
    failures: list[BaseException] = []

    def source(*_: Any) -> Frames:
        # An error that passed through Polars would come out as one of its own.
        try:
            yield from chain([first], frames)
        except Exception as error:
            failures.append(error)

    plan = register_io_source(source, schema=first.schema)
    try:
        plan.sink_parquet(file) if kind == "parquet" else plan.sink_ipc(file)
    except pl.exceptions.PolarsError as error:
        raise OSError(None, str(error).splitlines()[0]) from None
    if failures:
        raise failures[0]


def _write_npy(frames: Frames, file: BinaryIO) -> None:
    """The header holds the row count and the longest text, so the blocks wait in a spool."""
    with tempfile.TemporaryFile() as spool:
        dtype, rows, count = None, 0, 0
        for frame in frames:
            array = _as_array(frame)
            dtype = array.dtype if dtype is None else np.promote_types(dtype, array.dtype)
            rows, count = rows + len(array), count + 1
            spool.write(_npy_header(array.dtype, array.shape) + array.tobytes())
        assert dtype is not None
        file.write(_npy_header(dtype, (rows, *array.shape[1:])))
        spool.seek(0)
        for _ in range(count):
            file.write(np.load(spool).astype(dtype).tobytes())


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
    _require_plain(column, ".npy")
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
