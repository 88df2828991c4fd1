"""Which rows of a text file or a sheet are data."""

import polars as pl

from classicnets.tables.errors import LineError
from classicnets.tables.reading.numbers import readings
from classicnets.tables.reading.table import Table

_TOTAL = r"(?i)^\s*((grand )?totals?|sum|summe|gesamt|totale|totaal|итого|всего):?\s*$"
# Rows of the block before, for when the last block is short.
_ROWS_REMEMBERED = 1000


class DataRows:
    """Sifts a table's rows, block after block."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._earlier: pl.DataFrame | None = None
        self._count = self._last_place = 0
        # Blank rows count once a row of data follows them.
        self._blanks = 0

    def __call__(
        self, cells: pl.DataFrame, places: pl.Series, *, is_last: bool
    ) -> pl.Series | None:
        """Which rows are not blank, or None for all. A row of totals at the end is an error."""
        kept, height = _filled(cells, sum(map(bool, self._table.names))), cells.height
        trailing = 0
        if kept is not None:
            cells, places = cells.filter(kept), places.filter(kept)
            trailing = height - 1 - kept.arg_true()[-1] if cells.height else height
        self._blanks += height - cells.height
        if cells.height:
            self._table.empty_rows += self._blanks - trailing
            self._blanks, self._last_place = trailing, places[-1]
            self._count += cells.height
        if self._earlier is not None and cells.height < _ROWS_REMEMBERED:
            cells = pl.concat([self._earlier, cells], how="diagonal_relaxed")
        if is_last and self._count > 2 and _ends_in_totals(cells, cells.height == self._count):
            reason = "this looks like a row of totals, not of data. Remove it"
            table = self._table
            raise LineError(reason, table.source, self._last_place, counted_as=table.row_word)
        self._earlier = cells.tail(_ROWS_REMEMBERED)
        return kept


def _filled(cells: pl.DataFrame, width: int) -> pl.Series | None:
    blank = pl.repeat(True, cells.height, eager=True)
    for column in cells.iter_columns():
        is_blank = column.is_null()
        if column.dtype == pl.String:
            is_blank |= (column.str.strip_chars() == "").fill_null(False)
            if width == 1:
                # "" is how a table of one column writes a row with a gap.
                is_blank &= column.ne_missing("")
        if not (blank := blank & is_blank).any():
            return None
    return ~blank


def _ends_in_totals(cells: pl.DataFrame, is_whole: bool) -> bool:
    """The word alone proves nothing: a number in the row must also be its column's sum."""
    if not pl.Series(map(str, cells.row(-1))).str.contains(_TOTAL).any():
        return False
    columns = (c for c in cells.cast(pl.String) if c[-1] is not None)
    return any(_ends_in_sum(values, is_whole) for c in columns for values in readings(c).values())


def _ends_in_sum(values: pl.Series, is_whole: bool) -> bool:
    last, above = values[-1], values[:-1].drop_nulls().drop_nans()
    if last is None or (above != 0).sum() < 2:
        return False
    total, largest = float(above.sum()), above.abs().to_numpy().max()
    if is_whole:
        # The cells may be rounded.
        is_near = abs(last - total) <= 1e-3 * max(abs(total), largest)
        return bool(is_near or abs(last) >= 0.999 * abs(total) > largest)
    # Earlier rows are gone, but a sum of so many lies far outside the values.
    return bool(abs(last) > 2 * largest)
