"""Deciding from the training rows how each column is to be used."""

import re
from collections.abc import Collection, Sequence

import polars as pl

from classicnets.jobs.recipe import Column
from classicnets.tables import cells, names
from classicnets.tables.dates import looks_like_date
from classicnets.tables.header import no_header
from classicnets.tables.numbers import looks_numeric
from classicnets.tables.table import Block

MOST_CATEGORIES = 100
_PATTERNS_SAMPLED = 100_000

_IDENTIFIER_NAME = re.compile(r"(?i:(.*[ _.-])?id|index|unnamed: 0)|.*[a-z]I[dD]")
# What spreadsheets and statistics packages put where a number is lacking.
_NO_NUMBER = r"(?i)^(#.*|n/?a|null|none|[-?.–—]+)$"


def reason_to_skip(block: Block, position: int) -> str | None:
    """Why a column that nobody asked for by name is no input."""
    name, column = block.table.names[position].strip(), block[position]
    if position in block.table.annotations:
        return "it labels the rows"
    if not cells.is_plain(column):
        return None
    if column.null_count() == len(column) or (cells.is_text(column) and _is_blank(block, position)):
        return "it is empty"
    if name and not _IDENTIFIER_NAME.fullmatch(name):
        return None
    text = cells.text(block, position)
    is_whole = text.str.contains(r"^\d+([.,]0+)?$").all()
    if text.n_unique() == len(text) > 1 and (is_whole or (not name and position == 0)):
        return "it identifies the rows"
    return None


def infer(block: Block, position: int, *, categorical: bool) -> Column:
    name, column = block.table.names[position], block[position]
    if not name.strip():
        raise ValueError(
            f"{block.table.source}: column {position + 1} has values but no name. "
            "Name it, or choose the columns with --columns."
        )
    if not categorical:
        if column.dtype.is_numeric():
            return Column(name, "number")
        if column.dtype == pl.Boolean:
            return Column(name, "flag")
        if column.dtype in (pl.Date, pl.Datetime):
            return Column(name, "date")
        if column.dtype == pl.String:
            if column.cast(pl.Float64, strict=False).null_count() == column.null_count():
                return Column(name, "number")
            if kind := _kind_of_text(cells.text(block, position).drop_nulls()):
                return Column(name, kind)
    text = cells.text(block, position).drop_nulls()
    categories = text.unique().sort()
    if not categorical and _identifies(len(categories), len(text)):
        raise ValueError(
            f"{block.table.source}: column {name!r} looks like an identifier or free text: "
            f"{len(categories):,} different values in {len(text):,} rows, such as "
            f"{names.listed(map(str, text.unique(maintain_order=True)[:3]))}. Leave it out with "
            f"--ignore {_argument(name)}, or give --categorical {_argument(name)} if they are "
            "categories. If they are numbers, remove their units and signs."
        )
    return Column(name, "category", categories=tuple(categories))


def packed_columns(block: Block, positions: Sequence[int]) -> list[Column]:
    """Bytes if every column could be a byte of a longer code, and otherwise 64-bit words."""

    def is_byte(position: int) -> bool:
        if block[position].dtype.is_integer():
            return block[position].dtype == pl.UInt8
        values = cells.text(block, position).cast(pl.Int128, strict=False)
        return len(positions) > 1 and bool(values.is_between(0, 255).all())

    kind = "byte" if all(map(is_byte, positions)) else "word"
    return [Column(block.table.names[position], kind) for position in positions]


def pattern_encoding(block: Block, position: int) -> str:
    """How a Hamming network is to read one column of text."""
    text, table = cells.text(block, position).drop_nulls(), block.table
    if not len(text):
        raise ValueError(f"{table.source}: column {table.names[position]!r} is empty.")
    letters = set(text.head(_PATTERNS_SAMPLED).str.join("").item())
    name = table.names[position]
    is_like_the_rest = _is_hex(letters | set(name)) or set(name) <= letters
    if table.has_unproven_header and len(name) == len(text[0]) and is_like_the_rest:
        raise no_header(table.source, table.names)
    if letters <= set("01"):
        return "bits"
    # One stray cell must be reported, not turn a column of hashes into symbols.
    if 2 * text.str.contains("^[01]+$").sum() > len(text) and not _is_hex(letters):
        return "bits"
    if 2 * text.str.contains("^[0-9a-fA-F]+$").sum() <= len(text):
        return "symbols"
    if letters & set("0123456789") and letters & set("abcdefABCDEF"):
        return "hex"
    raise ValueError(
        f"{table.source}: column {name!r} could be read in more than one way. "
        "Add --set encoding=hex, --set encoding=symbols or, for integers, --set encoding=packed."
    )


def _is_blank(block: Block, position: int) -> bool:
    # The first cell nearly always settles it.
    first = (block[position][0] or "").strip()
    return first in ("", *block.table.options.na) and cells.text(block, position).is_null().all()


def _is_hex(letters: Collection[str]) -> bool:
    return set(letters) <= set("0123456789abcdefABCDEF")


def _kind_of_text(text: pl.Series) -> str | None:
    """The kind that most cells are of. The others are then errors, never categories."""
    counts = text.alias("value").value_counts()
    values = counts.filter(~pl.col("value").str.contains(_NO_NUMBER))
    distinct = values["value"]
    is_flag = distinct.str.to_lowercase().is_in(["true", "false"])
    tests = {"date": looks_like_date(distinct), "number": looks_numeric(distinct), "flag": is_flag}
    for kind, fits in tests.items():
        by_rows = 2 * values["count"].filter(fits).sum() >= values["count"].sum()
        if fits.any() and (by_rows or 2 * fits.sum() > len(fits)):
            return kind
    return None if len(distinct) or len(counts) > 1 else "number"


def _identifies(distinct: int, rows: int) -> bool:
    return distinct > min(MOST_CATEGORIES, max(rows // 2, 5)) or distinct == rows > 3


def _argument(name: str) -> str:
    return name if re.fullmatch(r"[\w.-]+", name) else f'"{name}"'
