"""SOM_PAK data files as tables."""

import io
from collections.abc import Iterator, Sequence
from typing import BinaryIO

import polars as pl

from classicnets.tables import names, som_pak_syntax
from classicnets.tables.table import Block, ReadOptions, Table, block_rows


def is_som_pak(path: str, raw: io.BufferedReader, options: ReadOptions) -> bool:
    """Plenty of .dat files are ordinary delimited text, so the first line decides."""
    is_delimited = options.header is not None or options.separator is not None
    if is_delimited or not path.lower().endswith(".dat"):
        return False
    start = raw.peek().decode(_codec(options), errors="ignore")
    return som_pak_syntax.starts_like_a_file(start.splitlines())


class SomPakTable(Table):
    """The components, named by the `#n` line if there is one, and then any labels as `label`."""

    def __init__(self, raw: BinaryIO, path: str, options: ReadOptions) -> None:
        try:
            contents = som_pak_syntax.parse(io.TextIOWrapper(raw, _codec(options)), path)
        except UnicodeError:
            raise ValueError(
                f"{path} is not {options.encoding.upper()} text. Name its encoding with "
                "--encoding, such as --encoding cp1252."
            ) from None
        if not len(contents.values):
            raise ValueError(f"{path} has no rows.")
        found = list(contents.names or names.numbered(contents.values.shape[1]))
        super().__init__(
            path, found, options, bool(contents.names), is_untyped=True, row_word="line"
        )
        gaps = pl.Series(options.na, dtype=pl.String).cast(pl.Float64, strict=False).drop_nulls()
        self._columns = [pl.Series(column, nan_to_null=True) for column in contents.values.T]
        self._columns = [cells.set(cells.is_in(gaps.to_list()), None) for cells in self._columns]
        self._lines = pl.Series(contents.lines)
        if any(contents.labels):
            self.annotations = (len(found),)
            self.names.append("row_label" if "label" in map(str.lower, found) else "label")
            self._columns.append(pl.Series([label or None for label in contents.labels]))

    def blocks(self, positions: Sequence[int]) -> Iterator[Block]:
        frame = pl.DataFrame({str(at): self._columns[at] for at in positions})
        size, height = block_rows(len(self.names)), len(self._lines)
        for start in range(0, height, size):
            progress = min(start + size, height) / height
            yield Block(self, frame.slice(start, size), self._lines.slice(start, size), progress)


def _codec(options: ReadOptions) -> str:
    return "utf-8-sig" if options.encoding == "utf-8" else options.encoding
