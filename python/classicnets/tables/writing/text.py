"""CSV and TSV, in which text stays text."""

import io
from collections.abc import Callable, Iterator
from typing import BinaryIO

import polars as pl
from xopen import xopen

from classicnets.core.terminal import printable
from classicnets.tables.dtypes import is_text, require_plain

_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_HARMLESS = r"^ *([=+\-@]|[+-][.,]?[0-9][0-9.,]*([eE][+-]?[0-9]+)?%?) *$"


def as_text_cells(text: pl.Series) -> pl.Series:
    """With an apostrophe before each cell that a spreadsheet would run as a formula."""
    risky = text.str.contains(_FORMULA).fill_null(False)
    if not risky.any():
        return text
    risky &= ~text.str.contains(_HARMLESS).fill_null(False)
    return ("'" + text).zip_with(risky, text).alias(text.name)


def write_text(frames: Iterator[pl.DataFrame], file: BinaryIO, separator: str) -> None:
    for index, frame in enumerate(frames):
        buffer = io.BytesIO()
        if index == 0:
            header = pl.DataFrame([as_text_cells(pl.Series(frame.columns)).to_list()], orient="row")
            header.write_csv(buffer, separator=separator, include_header=False)
        cells = pl.DataFrame([_for_text(column) for column in frame])
        # An empty line would be no row to most readers.
        gap = '""' if frame.width == 1 else ""
        cells.write_csv(buffer, separator=separator, include_header=False, null_value=gap)
        data = printable(buffer.getvalue().decode()).encode() if file.isatty() else None
        # Written here, because Polars would not say which error the system gave.
        file.write(data or buffer.getbuffer())


def _for_text(column: pl.Series) -> pl.Series:
    require_plain(column, "CSV")
    return as_text_cells(column.cast(pl.String)) if is_text(column) else column


def write_compressed(
    frames: Iterator[pl.DataFrame], file: BinaryIO, write: Callable[..., None], how: str
) -> None:
    with xopen(file, "wb", threads=0, format=how) as compressed:
        write(frames, compressed)
