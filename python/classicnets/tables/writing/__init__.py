"""Writing blocks of rows to a file that appears whole or not at all."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import Any, BinaryIO, TypeAlias

import polars as pl
from polars.io.plugins import register_io_source

from classicnets.core.files import replacing
from classicnets.tables.formats import STANDARD_STREAM, format_of
from classicnets.tables.writing.npy import write_npy
from classicnets.tables.writing.text import write_compressed, write_text

Frames: TypeAlias = Iterator[pl.DataFrame]
Writer: TypeAlias = Callable[..., None]


def writer_for(path: str) -> Writer:
    """`write(frames, file)`, for at least one frame in the format that `path` stands for."""
    kind, compression = format_of(path)
    if kind in ("csv", "tsv"):
        write = partial(write_text, separator="," if kind == "csv" else "\t")
        return partial(write_compressed, write=write, how=compression) if compression else write
    if kind in ("parquet", "arrow"):
        return partial(_sink, kind=kind)
    if kind == "npy":
        return write_npy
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
