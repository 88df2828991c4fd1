"""A data frame as a table."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from classicnets.tables.reading.table import Block, Table, counted


class FrameTable(Table):
    """A Polars or pandas data frame, or an Arrow table. Rows count from 0, as in Python."""

    def __init__(self, frame: Any, source: str = "X") -> None:
        if isinstance(frame, pl.LazyFrame):
            frame = frame.collect()
        elif not hasattr(frame, "iloc"):
            frame = pl.DataFrame(frame)
        super().__init__(source, [str(name) for name in frame.columns])
        self._frame = frame

    def blocks(self, positions: Sequence[int]) -> Iterator[Block]:
        frame = pl.DataFrame({str(position): self._column(position) for position in positions})
        yield Block(self, frame, counted(0, len(self._frame)))

    def _column(self, position: int) -> pl.Series:
        if isinstance(self._frame, pl.DataFrame):
            return self._frame.to_series(position)
        # Polars' own conversion needs pyarrow, and fails on a column of mixed values.
        column = self._frame.iloc[:, position]
        if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
            return pl.Series(column.to_numpy())
        return pl.Series(column.astype(object).where(column.notna(), None).tolist(), strict=False)
