"""CSV and TSV: the cells as they are written, with the line that each row is on."""

import csv
import gzip
import io
import os
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, BinaryIO, TypeAlias

import polars as pl

from classicnets.tables import limits
from classicnets.tables.header import SAMPLE_ROWS, Header, checked, filled_width, find_header
from classicnets.tables.lines import LineSource
from classicnets.tables.table import Block, ReadOptions, Table, counted, keys
from classicnets.tables.untyped import data_rows

# Cells, and the line of each row.
Parsed: TypeAlias = tuple[pl.DataFrame, pl.Series]

# Where two fit equally well, the commas are decimal ones.
_SEPARATORS = "\t;,|"


class DelimitedTable(Table):
    def __init__(
        self,
        raw: BinaryIO,
        source: str,
        options: ReadOptions,
        known: Sequence[str],
        *,
        compressed: bool = False,
    ) -> None:
        super().__init__(source, [], options, options.header is not False, True, "line")
        csv.field_size_limit(max(csv.field_size_limit(), limits.LONGEST_LINE))
        self._raw = raw
        self._size = os.fstat(raw.fileno()).st_size if isinstance(raw, io.BufferedReader) else 0
        stream: Any = gzip.GzipFile(fileobj=raw, mode="rb") if compressed else raw
        self._lines = LineSource(stream, options.encoding, source)
        with self._reading():
            self._read_header(known)
        self.numbers.semicolons = self._separator == ";"
        self._as_text = pl.Schema(dict.fromkeys(keys(range(len(self.names))), pl.String))
        self._as_expected: pl.Schema | None = None

    def expect_numbers(self, positions: Collection[int]) -> None:
        if self.options.decimal != "," and not self.options.na:
            numbers = dict.fromkeys(keys(list(positions)), pl.Float64())
            self._as_expected = pl.Schema({**self._as_text, **numbers})

    def blocks(self, positions: Sequence[int]) -> Iterator[Block]:
        # Without a header of our own, Polars would judge width and compression by the first row.
        guide = (self._separator.join(self._as_text) + "\n").encode()
        is_last = False
        while not is_last:
            with self._reading():
                data = self._lines.take(guide)
                cells, lines = self._parse_regular(data) or self._parse_irregular(data)
            is_last = self._lines.is_exhausted
            cells, lines = data_rows(self, cells, lines, is_last=is_last)
            progress = self._raw.tell() / self._size if self._size else None
            yield Block(self, cells[keys(positions)], lines, progress)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError:
            raise ValueError(
                f"{self.source} is not {self.options.encoding.upper()} text. Name its encoding "
                "with --encoding, such as --encoding cp1252, cp1251 or utf-16."
            ) from None
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise ValueError(f"{self.source} is not a whole gzip file: {error}.") from None
        except csv.Error:
            raise ValueError(f"{self.source} is no table, or has an unclosed quote.") from None

    def _read_header(self, known: Sequence[str]) -> None:
        lines: list[bytes] = []
        while len(lines) < SAMPLE_ROWS and not self._lines.is_exhausted:
            lines += self._lines.take().splitlines(keepends=True)
            if sum(map(len, lines)) > limits.LONGEST_LINE:
                break
        lines[:1] = [line.removeprefix("\ufeff".encode()) for line in lines[:1]]
        sample = [line.decode() for line in lines[:SAMPLE_ROWS]]
        candidates: list[tuple[Header, str, list[int]]] = []
        for separator in self.options.separator or _SEPARATORS:
            reader = csv.reader(sample, delimiter=separator, skipinitialspace=True)
            records, starts = [], [0]
            for record in reader:
                limits.require_width(len(record), self.source)
                records.append(record)
                starts.append(reader.line_num)
            if header := find_header(records, known, self.options.header):
                candidates.append((header, separator, starts))
        if not candidates:
            raise ValueError(f"{self.source} is empty.")
        header, self._separator, starts = max(candidates, key=lambda found: found[0].fit)
        self.names = checked(header, self.source, self.options.header).names
        self._line = starts[header.start] + 1
        self._lines.put_back(b"".join(lines[self._line - 1 :]))
        self._lines.expect_lines_like(lines)
        top = sample[starts[header.start - self.has_names]].rstrip().rstrip(self._separator)
        self._is_spaced = 0 < top.count(self._separator + " ") == top.count(self._separator)

    def _parse_regular(self, data: bytes) -> Parsed | None:
        """Polars' reading, or None unless every line is a well-formed row of the right width."""
        has_quotes = b'"' in data
        if has_quotes and (self._is_spaced or data.count(b'"') % 2):
            return None
        if self._separator == " " or (b"\r" in data and data.count(b"\r") != data.count(b"\r\n")):
            return None
        cells = self._cells(data, self._as_expected) if self._as_expected else None
        if cells is None:
            cells = self._cells(data, self._as_text)
            if cells is None:
                return None
            # The numbers are untidy here, and are likely to be so in the next block.
            self._as_expected = None
        if cells[:, -1].has_nulls() and self._has_short_rows(data, cells, has_quotes):
            return None
        lines = counted(self._line, cells.height)
        self._line += cells.height
        if has_quotes and data.count(b"\n", 0, -1) > cells.height:
            breaks = _occurrences(cells, "\n")
            lines += breaks.cum_sum() - breaks
            self._line += int(breaks.sum())
        if self._is_spaced:
            cells = cells.with_columns(pl.col(pl.String).str.strip_chars_start(" "))
        return cells, lines

    def _cells(self, data: bytes, schema: pl.Schema) -> pl.DataFrame | None:
        try:
            # Every column, because Polars overlooks a row that is too long when it skips some.
            return pl.read_csv(data, separator=self._separator, schema=schema)
        except pl.exceptions.PolarsError:
            return None

    def _has_short_rows(self, data: bytes, cells: pl.DataFrame, has_quotes: bool) -> bool:
        quoted = _occurrences(cells, self._separator).sum() if has_quotes else 0
        between = data.count(self._separator.encode()) - quoted
        return between != (cells.height + 1) * (cells.width - 1)

    def _parse_irregular(self, data: bytes) -> Parsed:
        """Read row by row, to accept what has one meaning and name the line of what has not."""
        source = data.splitlines(keepends=True)[1:]
        is_spaced = self._is_spaced or self._separator == " "
        reader = csv.reader(
            map(bytes.decode, source),
            delimiter=self._separator,
            skipinitialspace=is_spaced,
            strict=True,
        )
        width, fewest, rows, lines, done = len(self.names), filled_width(self.names), [], [], 0
        try:
            for record in reader:
                line, done = self._line + done, reader.line_num
                if not (filled := filled_width(record)):
                    continue
                if filled > width or len(record) < fewest:
                    raise self._width_error(line, len(record), fewest)
                rows.append(
                    [cell or None for cell in record[:width]] + [None] * (width - len(record))
                )
                lines.append(line)
        except csv.Error:
            if reader.line_num < len(source) or self._lines.is_exhausted:
                raise ValueError(
                    f"{self.source}, line {self._line + done}: a quoted cell is not closed, or has "
                    'text after its closing quote. Inside quotes, write a quote as "".'
                ) from None
            # The cell goes on in the next block.
            self._lines.put_back(b"".join(source[done:]))
        self._line += done
        cells = pl.DataFrame(rows, self._as_text, orient="row")
        numeric = [key for key, dtype in (self._as_expected or {}).items() if dtype.is_float()]
        if numeric and _occurrences(cells[numeric], ",").sum():
            # After a decimal comma, Polars must not take the point in 1.234 for granted.
            self._as_expected = None
        return cells, pl.Series(lines, dtype=pl.Int64)

    def _width_error(self, line: int, found: int, expected: int) -> ValueError:
        advice = (
            f"A cell that holds {self._separator!r} must be in quotes."
            if found > expected
            else "The row is cut short, or is not part of the table."
        )
        return ValueError(
            f"{self.source}, line {line}: the table has {expected} columns, but this row has "
            f"{found}. {advice}"
        )


def _occurrences(cells: pl.DataFrame, character: str) -> pl.Series:
    counts = pl.all().cast(pl.String).str.count_matches(character, literal=True).cast(pl.Int64)
    return cells.select(pl.sum_horizontal(counts)).to_series()
