"""What is wrong with a file, as data. A `remedy` names the choice that would mend it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from classicnets.core.errors import RowError

_MOST_LISTED = 20


class LineError(RowError):
    """A row of `source`, or its cell in `column`, cannot be read.

    `line` is its line or, in a format without lines, its row. `row` counts within its block.
    """

    def __init__(
        self,
        reason: str,
        source: str,
        line: int,
        column: str | None = None,
        *,
        row: int = 0,
        counted_as: str = "line",
        value: Any = None,
        remedy: str | None = None,
        position: int | None = None,
    ) -> None:
        super().__init__(reason, row, column)
        self.source, self.line, self.counted_as = source, line, counted_as
        self.value, self.remedy = value, remedy
        # That of `column` in its table, where it is known.
        self.position = position

    def __str__(self) -> str:
        return f"{self.place}: {self.reason}."

    @property
    def place(self) -> str:
        column = "" if self.column is None else f", column {self.column!r}"
        return f"{self.source}, {self.counted_as} {self.line}{column}"


class ColumnErrors(ValueError):
    """An error for each of several columns, so that all can be mended before the next run."""

    def __init__(self, errors: Sequence[ValueError]) -> None:
        super().__init__(errors)
        self.errors = errors

    def __str__(self) -> str:
        return self.worded(list(map(str, self.errors)))

    def worded(self, messages: list[str]) -> str:
        rest = len(messages) - _MOST_LISTED
        lines = messages[:_MOST_LISTED] + [f"and {rest:,} more."] * (rest > 0)
        return "\n  ".join([f"{len(messages):,} columns cannot be used.", *lines])


@contextmanager
def noted_in(errors: list[ValueError]) -> Iterator[None]:
    """Go on to the next column after an error. `raise_any` reports them together."""
    try:
        yield
    except ValueError as error:
        errors.append(error)


def raise_any(errors: Sequence[ValueError]) -> None:
    flat = [one for e in errors for one in (e.errors if isinstance(e, ColumnErrors) else [e])]
    if flat:
        raise flat[0] if len(flat) == 1 else ColumnErrors(flat)
