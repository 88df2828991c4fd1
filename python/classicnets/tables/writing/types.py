"""One type for each output column, though its blocks come in several.

A kept column may hold whole numbers in one block, fractions or text in the next, and nothing in a
third. It gets the narrowest type that changes no value.
"""

import pickle
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Self

import polars as pl

from classicnets.tables.dtypes import as_type, common_type


@dataclass
class _Column:
    # In the order met: the types of its blocks that had values, and of all.
    filled: dict[pl.DataType, None] = field(default_factory=dict)
    declared: dict[pl.DataType, None] = field(default_factory=dict)
    # The range of its whole numbers.
    lowest: int = 0
    highest: int = 0

    def dtype(self) -> pl.DataType:
        if not self.filled:
            return next((dtype for dtype in self.declared if dtype != pl.Null), pl.String())
        dtype = common_type(list(self.filled))
        if len(self.filled) == 1:
            return dtype
        if dtype == pl.Int128:
            return pl.UInt64() if self.lowest >= 0 and self.highest < 2**64 else pl.String()
        would_round = max(-self.lowest, self.highest) > 2**53 or pl.Decimal in list(self.filled)
        return pl.String() if dtype.is_float() and would_round else dtype


class ColumnTypes:
    """What the blocks so far have shown."""

    def __init__(self) -> None:
        self.columns: dict[str, _Column] = {}

    def add(self, frame: pl.DataFrame) -> None:
        for cells in frame:
            dtype, has_values = cells.dtype, cells.null_count() < len(cells)
            ends = (cells.min(), cells.max()) if has_values and dtype.is_integer() else ()
            seen = _Column({dtype: None} if has_values else {}, {dtype: None}, *ends)
            self._merge(cells.name, seen)

    @classmethod
    def of_all(cls, parts: Iterable[Self]) -> Self:
        whole = cls()
        for part in parts:
            for name, seen in part.columns.items():
                whole._merge(name, seen)
        return whole

    def _merge(self, name: str, seen: _Column) -> None:
        own = self.columns.setdefault(name, _Column())
        own.filled |= seen.filled
        own.declared |= seen.declared
        own.lowest, own.highest = min(own.lowest, seen.lowest), max(own.highest, seen.highest)

    @property
    def schema(self) -> pl.Schema:
        return pl.Schema({name: column.dtype() for name, column in self.columns.items()})


def in_types(frame: pl.DataFrame, schema: pl.Schema) -> pl.DataFrame:
    if frame.schema == schema:
        return frame
    return pl.DataFrame([as_type(frame[name], dtype) for name, dtype in schema.items()])


@contextmanager
def settled(frames: Iterable[pl.DataFrame], types: ColumnTypes) -> Iterator[Iterator[pl.DataFrame]]:
    """The frames, all of one schema. They wait in a temporary file until the last has come."""
    with tempfile.TemporaryFile() as spool:
        count = 0
        for frame in frames:
            types.add(frame)
            if frame.height:
                pickle.dump(frame.write_ipc(None, compression="lz4").getvalue(), spool)
                count += 1
        spool.seek(0)
        schema = types.schema
        spooled = (in_types(pl.read_ipc(pickle.load(spool)), schema) for _ in range(count))
        yield spooled if count else iter([pl.DataFrame(schema=schema)])
