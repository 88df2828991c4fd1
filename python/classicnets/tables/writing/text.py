"""CSV and TSV, in which text stays text, and JSON Lines."""

import io
from collections.abc import Iterator
from typing import BinaryIO

import polars as pl

from classicnets.core.terminal import printable
from classicnets.tables.dtypes import for_json, is_text, spelled_out

_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_HARMLESS = r"^ *([=+\-@]|[+-][.,]?[0-9][0-9.,]*([eE][+-]?[0-9]+)?%?) *$"


class FormulaGuard:
    """Puts an apostrophe before each cell that a spreadsheet would run as a formula."""

    marked = 0

    def __call__(self, column: pl.Series) -> pl.Series:
        if not is_text(column):
            return column
        text = column.alias("text").cast(pl.String)
        risky = text.str.contains(_FORMULA).fill_null(False)
        if not risky.any():
            return text.alias(column.name)
        risky &= ~text.str.contains(_HARMLESS).fill_null(False)
        self.marked += int(risky.sum())
        return ("'" + text).zip_with(risky, text).alias(column.name)


def write_text(
    frames: Iterator[pl.DataFrame], file: BinaryIO, separator: str, guard: FormulaGuard | None
) -> None:
    guarded = guard or (lambda column: column)
    for index, frame in enumerate(frames):
        buffer = io.BytesIO()
        if index == 0:
            header = pl.DataFrame([guarded(pl.Series(frame.columns)).to_list()], orient="row")
            header.write_csv(buffer, separator=separator, include_header=False)
        cells = pl.DataFrame([guarded(spelled_out(column)) for column in frame])
        # An empty line would be no row to most readers.
        gap = '""' if frame.width == 1 else ""
        cells.write_csv(buffer, separator=separator, include_header=False, null_value=gap)
        data = printable(buffer.getvalue().decode()).encode() if file.isatty() else None
        # Written here, because Polars would not say which error the system gave.
        file.write(data or buffer.getbuffer())


def write_json_lines(frames: Iterator[pl.DataFrame], file: BinaryIO) -> None:
    for frame in frames:
        buffer = io.BytesIO()
        pl.DataFrame(list(map(for_json, frame))).write_ndjson(buffer)
        file.write(buffer.getbuffer())
