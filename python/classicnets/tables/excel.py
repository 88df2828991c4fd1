"""A sheet of an Excel workbook, as the text that a CSV file of it would hold."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl

from classicnets.core import extras
from classicnets.tables import names
from classicnets.tables.header import SAMPLE_ROWS, checked, find_header
from classicnets.tables.table import Block, ReadOptions, Table, block_rows, counted, keys
from classicnets.tables.untyped import data_rows

_ERRORS = {"Div0": "#DIV/0!", "NA": "#N/A", "Name": "#NAME?"}


class ExcelTable(Table):
    def __init__(self, path: str, options: ReadOptions, known: Sequence[str]) -> None:
        fastexcel = extras.require("fastexcel", "excel", "Reading .xlsx")
        # Without pyarrow, fastexcel gives #DIV/0! as an empty cell.
        extras.require("pyarrow", "excel", "Reading .xlsx")
        try:
            book = fastexcel.read_excel(path)
            cells = _cells(book, _sheet_name(book, path, options.sheet, known))
        except fastexcel.FastExcelError as error:
            reason = str(error).splitlines()[0]
            raise ValueError(f"{path} cannot be read as a workbook: {reason}.") from None
        records = cells.head(SAMPLE_ROWS).fill_null("").rows()
        header = checked(find_header(records, known, options.header), path, options.header)
        super().__init__(path, header.names, options, options.header is not False, True)
        # Whatever the workbook's language, its numbers arrive with points.
        self.numbers.decimal = "."
        cells = cells.slice(header.start)
        rows = counted(header.start + 1, cells.height)
        self._cells, self._rows = data_rows(self, cells, rows, is_last=True)

    def blocks(self, positions: Sequence[int]) -> Iterator[Block]:
        cells, size = self._cells.select(keys(positions)), block_rows(len(positions))
        for start in range(0, max(cells.height, 1), size):
            progress = min((start + size) / max(cells.height, 1), 1)
            yield Block(self, cells.slice(start, size), self._rows.slice(start, size), progress)


def _sheet_name(book: Any, path: str, wanted: str | None, known: Sequence[str]) -> str:
    """The sheet asked for, or else the only one that could be meant."""
    chosen = sheets = book.sheet_names
    if wanted is not None:
        chosen = [name for name in sheets if names.folded(name) == names.folded(wanted)]
    elif len(sheets) > 1:
        tops = {name: _load(book, name, "string", SAMPLE_ROWS).to_polars() for name in sheets}
        headers = {
            name: find_header(top.fill_null("").rows(), known, None) for name, top in tops.items()
        }
        filled = {name: header for name, header in headers.items() if header}
        chosen = [name for name, header in filled.items() if header.fit[0]] or list(filled)
    if len(chosen) != 1:
        raise ValueError(f"{path} has the sheets {names.listed(sheets)}. Choose one with --sheet.")
    return chosen[0]


def _load(book: Any, sheet: str, dtype: str, rows: int | None = None) -> Any:
    return book.load_sheet(sheet, header_row=None, skip_rows=0, n_rows=rows, dtypes=dtype)


def _cells(book: Any, sheet: str) -> pl.DataFrame:
    batch, errors = _load(book, sheet, "string").to_arrow_with_errors()
    columns = []
    for text, exact in zip(
        pl.DataFrame(batch), _load(book, sheet, "float").to_polars(), strict=True
    ):
        # As text, a number is rounded to nine decimals.
        is_rounded = (text.cast(pl.Float64, strict=False) != exact).fill_null(False)
        columns.append(exact.cast(pl.String).zip_with(is_rounded, text))
    failed: dict[int, dict[int, str]] = {}
    for error in errors.errors if errors else ():
        kind = "".join(re.findall(r"Error\((\w+)\)", error.detail)) or "Value"
        row, position = error.offset_position
        failed.setdefault(position, {})[row] = _ERRORS.get(kind, f"#{kind.upper()}!")
    for position, words in failed.items():
        columns[position].scatter(list(words), list(words.values()))
    return pl.DataFrame(dict(zip(keys(range(len(columns))), columns, strict=True)))
