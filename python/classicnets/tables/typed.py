"""Parquet, Arrow and .npy files, whose columns have types."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import polars as pl

from classicnets.core.state import Array
from classicnets.tables import limits, names
from classicnets.tables.table import Block, ReadOptions, Table, block_rows, counted, keys


class _ScannedTable(Table):
    _format: str

    def __init__(self, path: str, options: ReadOptions) -> None:
        super().__init__(path, [], options)
        with self._reading():
            self._scan = self._scanned(path)
            self.names = self._scan.collect_schema().names()
            limits.require_width(len(self.names), path)
            self._height = self._scan.select(pl.len()).collect().item()

    def _scanned(self, path: str) -> pl.LazyFrame:
        raise NotImplementedError

    def _frames(self, scan: pl.LazyFrame, size: int) -> Iterator[pl.DataFrame]:
        raise NotImplementedError

    def blocks(self, positions: Sequence[int]) -> Iterator[Block]:
        # A scan that also renames or reorders its columns takes more memory the longer it runs.
        in_order = sorted(set(positions))
        scan = self._scan.select(pl.nth(in_order))
        done = 0
        with self._reading():
            size = block_rows(len(positions))
            for frame in self._frames(scan, size) if self._height else [scan.collect()]:
                frame.columns = keys(in_order)
                places = counted(done + 1, frame.height)
                done += frame.height
                yield Block(self, frame, places, done / max(self._height, 1))

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
            reason = str(error).splitlines()[0]
            raise ValueError(f"{self.source} cannot be read as {self._format}: {reason}") from None


class ParquetTable(_ScannedTable):
    _format = "Parquet"

    def _scanned(self, path: str) -> pl.LazyFrame:
        return pl.scan_parquet(path, glob=False, hive_partitioning=False)

    def _frames(self, scan: pl.LazyFrame, size: int) -> Iterator[pl.DataFrame]:
        # Left alone, Polars may read ahead by up to a sixteenth of the machine's memory.
        os.environ.setdefault("POLARS_ROW_GROUP_PREFETCH_SIZE", "2")
        return scan.collect_batches(chunk_size=size)


class ArrowTable(_ScannedTable):
    _format = "an Arrow file"

    def _scanned(self, path: str) -> pl.LazyFrame:
        return pl.scan_ipc(path, glob=False, hive_partitioning=False)

    def _frames(self, scan: pl.LazyFrame, size: int) -> Iterator[pl.DataFrame]:
        # A single scan would keep the whole file mapped in memory.
        return (scan.slice(start, size).collect() for start in range(0, self._height, size))


class NpyTable(Table):
    """A matrix, a single column, or an array of records, whose fields name the columns."""

    def __init__(self, path: str, options: ReadOptions) -> None:
        super().__init__(path, [], options)
        array = self._mapped()
        fields = array.dtype.names
        if array.ndim not in ((1,) if fields else (1, 2)):
            raise ValueError(f"{path} has shape {array.shape}, but a table has rows and columns.")
        width = len(fields) if fields else array.shape[1] if array.ndim == 2 else 1
        limits.require_width(width, path)
        self.names = list(fields or names.numbered(width))
        self.has_names = bool(fields)
        self._height = len(array)

    def blocks(self, positions: Sequence[int]) -> Iterator[Block]:
        size = block_rows(len(self.names))
        for start in range(0, max(self._height, 1), size):
            # Mapped anew for each block, so that the pages already read are let go.
            rows = np.array(self._mapped()[start : start + size])
            frame = pl.DataFrame({str(at): self._column(rows, at) for at in positions})
            progress = (start + len(rows)) / max(self._height, 1)
            yield Block(self, frame, counted(start + 1, len(rows)), progress)

    def _mapped(self) -> Array:
        try:
            return np.lib.format.open_memmap(
                self.source, mode="r", max_header_size=limits.LONGEST_LINE
            )
        except ValueError as error:
            raise ValueError(f"{self.source} cannot be read as a .npy array: {error}") from None

    def _column(self, rows: Array, position: int) -> pl.Series:
        if self.has_names:
            column = rows[self.names[position]]
        else:
            column = rows[:, position] if rows.ndim == 2 else rows
        if column.dtype.kind not in "biufUSM" or column.ndim != 1:
            raise ValueError(f"{self.source} holds {column.dtype}, not numbers, text or dates.")
        if column.dtype.kind in "SM":
            column = column.astype(str if column.dtype.kind == "S" else "datetime64[us]")
        return pl.Series(np.ascontiguousarray(column, column.dtype.newbyteorder("=")))
