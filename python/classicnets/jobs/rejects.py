"""The table of the rows that a job has set aside."""

import io
import pickle
import tempfile
import threading
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import IO, Any

import polars as pl

from classicnets.tables.errors import LineError
from classicnets.tables.reading import Block

_FACTS = pl.Schema(
    {
        "file": pl.String(),
        "line": pl.Int64(),
        "column": pl.String(),
        "value": pl.String(),
        "reason": pl.String(),
    }
)
# Enough to recognise a cell or a row by, and less than a spreadsheet's cell holds.
_LONGEST_VALUE = 1000


def facts(faults: Sequence[LineError], block: Block, inputs: dict[Any, int]) -> pl.DataFrame:
    """A row for each of the block's. `inputs` has the position of each of the model's columns."""
    rows = []
    for row, fault in enumerate(faults):
        column, value = fault.column, fault.value
        position = inputs.get(column) if fault.position is None else fault.position
        if position is not None:
            column = block.table.names[position]
            value = block[position][row] if value is None else value
        text = None if value is None else _as_text(value)[:_LONGEST_VALUE]
        rows.append((fault.source, fault.line, column, text, fault.reason))
    return pl.DataFrame(rows, _FACTS, orient="row")


def _as_text(cell: Any) -> str:
    return str(cell.to_list() if isinstance(cell, pl.Series) else cell)


class Rejects:
    """They wait in a temporary file, so that they can be written however the job ends."""

    def __init__(self) -> None:
        self._spool: IO[bytes] | None = None
        self._starts: list[int] = []
        self._lock = threading.Lock()
        self._schema = _FACTS

    def add(self, frame: pl.DataFrame) -> None:
        """`facts`, followed by the kept columns."""
        with self._lock:
            if not self._starts and frame.width >= len(self._schema):
                self._schema = frame.schema
            if not frame.height:
                return
            self._spool = self._spool or tempfile.TemporaryFile()  # noqa: SIM115
            start = self._spool.seek(0, io.SEEK_END)
            pickle.dump(frame.write_ipc(None, compression="zstd").getvalue(), self._spool)
            self._starts.append(start)

    def frames(self) -> Iterator[pl.DataFrame]:
        """At least one. Files may disagree on a column's type, which the writer settles."""
        if starts := list(self._starts):
            return map(pl.read_ipc, map(self._chunk, starts))
        return iter([pl.DataFrame(schema=self._schema)])

    def _chunk(self, start: int) -> bytes:
        with self._lock:
            assert self._spool is not None
            self._spool.seek(start)
            return pickle.load(self._spool)

    def __reduce__(self) -> tuple[Any, ...]:
        return Rejects, (), (self._schema, list(map(self._chunk, self._starts)))

    def __setstate__(self, state: tuple[pl.Schema, list[bytes]]) -> None:
        for frame in chain([pl.DataFrame(schema=state[0])], map(pl.read_ipc, state[1])):
            self.add(frame)
