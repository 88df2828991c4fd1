"""The separator and the header of a text file, settled once from its first lines."""

import csv
import re
from collections.abc import Sequence
from typing import NamedTuple

from classicnets.tables import limits
from classicnets.tables.reading.header import NUMBER, Header, checked, find_header
from classicnets.tables.reading.options import ReadOptions
from classicnets.tables.reading.quoting import ALIGNED, single_spaced

# Where two fit equally well, the commas are decimal ones.
_SEPARATORS = "\t;,|"
_PADDING = re.compile(r"\S  +\S")
_PADDED_NUMBERS = re.compile(r"\d\.?  +[-+.]?\d")


class Layout(NamedTuple):
    header: Header
    separator: str
    # The lines above the first row of data.
    lines_above: int
    # Whether a space follows each separator.
    is_spaced: bool
    # The first rows of data.
    sample: list[list[str]]


def find_layout(
    lines: Sequence[str], source: str, options: ReadOptions, known: Sequence[str]
) -> Layout:
    csv.field_size_limit(max(csv.field_size_limit(), limits.LONGEST_LINE))

    def split_at(separator: str) -> Layout | None:
        return _layout(lines, separator, options, known)

    # A separator that never occurs gives one column, and one such reading is enough.
    separators = [s for s in _SEPARATORS if s == "\t" or any(s in line for line in lines)]
    found = list(filter(None, map(split_at, options.separator or separators)))
    best = max(found, key=lambda layout: layout.header.fit, default=None)
    if best and not options.separator and any(ALIGNED in line for line in lines):
        aligned = split_at(ALIGNED)
        best = aligned if aligned and _is_better(aligned, best, lines) else best
    checked(best and best.header, source, options.header)
    assert best is not None
    limits.require_width(len(best.header.names), source)
    return best


def _layout(
    lines: Sequence[str], separator: str, options: ReadOptions, known: Sequence[str]
) -> Layout | None:
    if separator == ALIGNED:
        lines = [single_spaced(line.encode()).decode() for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    records, starts = [], [0]
    try:
        for record in reader:
            records.append(record)
            starts.append(reader.line_num)
    except csv.Error:
        pass  # A quote is left open. Reading the rows will name its line.
    if (header := find_header(records, known, options.header)) is None:
        return None
    top = lines[starts[header.start - (options.header is not False)]].rstrip().rstrip(separator)
    is_spaced = 0 < top.count(separator + " ") == top.count(separator)
    return Layout(header, separator, starts[header.start], is_spaced, records[header.start :])


def _is_better(aligned: Layout, other: Layout, lines: Sequence[str]) -> bool:
    """Spaces stand inside cells too, so they separate only where nothing else will do."""
    ours, theirs = aligned.header.fit, other.header.fit
    if not ours.is_table:
        return False
    if ours.matches != theirs.matches:
        return ours.matches > theirs.matches
    rows = lines[aligned.lines_above :]
    if theirs.is_table:
        return other.separator == "\t" and all(map(_PADDED_NUMBERS.search, filter(str.strip, rows)))
    has_numbers = any(NUMBER.fullmatch(cell) for row in aligned.sample[:5] for cell in row)
    return has_numbers or any(map(_PADDING.search, rows))
