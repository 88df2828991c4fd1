"""The input's columns that are copied to the output."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from classicnets.core.errors import RemediableError
from classicnets.tables import names
from classicnets.tables.reading import Block, Table


@dataclass
class Kept:
    """Those in the comma-separated `lists`, or `everything`, as the first file names them."""

    lists: Sequence[str] = ()
    everything: bool = False
    names: list[str] | None = None

    def locate(self, table: Table) -> list[int]:
        if self.names is None:
            listed = table.find_listed(self.lists)
            rest = table.every_column() if self.everything else []
            positions = list(dict.fromkeys([*listed, *rest]))
            self.names = [table.names[at] for at in positions]
            return positions
        if not self.everything:
            return table.find_listed(self.lists)
        if table.names == self.names:
            return list(range(len(self.names)))
        positions = table.find(self.names)
        if extra := [name for at, name in enumerate(table.names) if at not in positions]:
            problem = f"{table.source} has {names.listed(extra)}, which the first file lacks."
            raise RemediableError(problem, "keep")
        return positions

    def columns(
        self, block: Block, positions: Sequence[int], beside: pl.DataFrame, *, typed: bool
    ) -> list[pl.Series]:
        """Under names that differ from those `beside`. A `typed` output tells numbers from text."""
        columns, taken = [], set(beside.columns)
        for position, name in zip(positions, self.names or (), strict=True):
            while name in taken:
                name = f"input_{name}"
            taken.add(name)
            columns.append((_typed(block, position) if typed else block[position]).alias(name))
        return columns


def _typed(block: Block, position: int) -> pl.Series:
    """Text as whole numbers, if each would print as it was written. A workbook's numbers as such.

    So the writer can make the same text of them again, should a later block hold "A12".
    """
    cells = block[position]
    if not (block.table.is_untyped and cells.dtype == pl.String):
        return cells
    for dtype in (pl.Int64, pl.UInt64):
        # The first rows settle it for most text.
        for rows in (cells.head(16), cells):
            whole = rows.cast(dtype, strict=False)
            if not whole.cast(pl.String).equals(rows):
                break
        else:
            return whole
    exact = None if block.exact is None else block.exact.get_column(str(position))
    return exact if exact is not None and exact.count() == cells.count() else cells
