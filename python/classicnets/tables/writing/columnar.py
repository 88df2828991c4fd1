"""Parquet and Arrow files."""

from collections.abc import Iterator
from itertools import chain
from typing import Any, BinaryIO

import polars as pl
from polars.io.plugins import register_io_source

from classicnets.tables.dtypes import spelled_out
from classicnets.tables.reading.options import ReadOptions
from classicnets.tables.reading.typed import ArrowTable, ParquetTable
from classicnets.tables.writing.types import ColumnTypes, in_types, settled


def write_columnar(
    frames: Iterator[pl.DataFrame], file: BinaryIO, kind: str, types: ColumnTypes
) -> None:
    """The first block's types nearly always hold. Where they do not, the file is begun again."""
    frames = map(_without_empty_structs, frames)
    can_begin_again = file.readable() and file.seekable()
    if can_begin_again:
        misfits: list[pl.DataFrame] = []
        _sink(_while_fitting(frames, types, misfits), file, kind)
        if not misfits:
            return
        file.flush()
        frames = chain(stored(file.name, kind), misfits, frames)
    with settled(frames, types) as alike:
        if can_begin_again:
            file.seek(0)
            file.truncate()
        _sink(alike, file, kind)


def stored(path: str, kind: str) -> Iterator[pl.DataFrame]:
    table = (ParquetTable if kind == "parquet" else ArrowTable)(path, ReadOptions())
    for block in table.blocks(table.every_column()):
        block.frame.columns = table.names
        yield block.frame


def _without_empty_structs(frame: pl.DataFrame) -> pl.DataFrame:
    """Parquet has no type for JSON's {}."""
    nested = [frame[name] for name, dtype in frame.schema.items() if dtype.is_nested()]
    empty = [spelled_out(column) for column in nested if "Struct({})" in repr(column.dtype)]
    return frame.with_columns(empty) if empty else frame


def _while_fitting(
    frames: Iterator[pl.DataFrame], types: ColumnTypes, misfits: list[pl.DataFrame]
) -> Iterator[pl.DataFrame]:
    schema = None
    for frame in frames:
        types.add(frame)
        schema = schema or types.schema
        if types.schema != schema:
            misfits.append(frame)
            return
        yield in_types(frame, schema)


def _sink(frames: Iterator[pl.DataFrame], file: BinaryIO, kind: str) -> None:
    first = next(frames)
    failures: list[BaseException] = []

    def source(*_: Any) -> Iterator[pl.DataFrame]:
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
