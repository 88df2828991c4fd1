"""Errors that carry their facts, so that each caller can word them for its own user."""

import copy
import inspect
import warnings
from collections.abc import Iterator
from typing import Any, Self, TypeVar


def warn_caller(message: str, category: type[Warning] = UserWarning) -> None:
    """A warning that points at the first line outside this package, however deep the call."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("classicnets."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


class RowError(ValueError):
    """One row, or one cell, is refused. `column` is an index, a name, or None for the whole row."""

    # The other rows that the same check refuses. They cost nothing until they are asked for.
    others: Iterator[Self] = iter(())

    def __init__(self, reason: str, row: int, column: int | str | None = None) -> None:
        super().__init__(reason)
        self.reason, self.row, self.column = reason, row, column

    def __str__(self) -> str:
        return f"{self.place}: {self.reason}"

    @property
    def place(self) -> str:
        return f"row {self.row}{self._in_column}"

    @property
    def _in_column(self) -> str:
        return "" if self.column is None else f", column {self.column!r}"

    def __reduce__(self) -> tuple[Any, ...]:
        # Without the constructor, whose arguments differ among the subclasses.
        facts = {name: value for name, value in vars(self).items() if name != "others"}
        return type(self).__new__, (type(self), *self.args), facts


Refusal = TypeVar("Refusal", bound=RowError)


def first_of(errors: Iterator[Refusal]) -> Refusal:
    """The error to raise for several rows, so that a job can set them all aside at once."""
    first = next(errors)
    first.others = errors
    return first


def first_cells(marks: Any) -> Iterator[tuple[int, ...]]:
    """The index of the first marked cell in each row of a matrix, or of a vector, that has one."""
    if marks.ndim == 1:
        return zip(marks.nonzero()[0].tolist())
    rows = marks.any(axis=1).nonzero()[0]
    return zip(rows.tolist(), marks[rows].argmax(axis=1).tolist(), strict=True)


class BadRowError(RowError):
    """A row of an argument holds `found`. `objection` says, with its punctuation, what is wrong."""

    def __init__(
        self,
        argument: str,
        found: str,
        row: int,
        column: int | str | None = None,
        objection: str = "",
        *,
        counted_as: str = "row",
    ) -> None:
        column = column if isinstance(column, str | None) else int(column)
        super().__init__(f"found {found}{objection}", int(row), column)
        self.argument, self.found, self.objection = argument, found, objection
        self.counted_as, self.note = counted_as, ""

    def __str__(self) -> str:
        verb = "has" if self.objection else "contains"
        return f"{self.argument} {verb} {self.found} at {self.place}{self.objection}"

    @property
    def place(self) -> str:
        return f"{self.counted_as} {self.row}{self.note}{self._in_column}"

    def moved(self, start: int, note: str = "") -> Self:
        """The error of a block that starts at row `start` of a larger whole."""
        twin = copy.copy(self)
        twin.row, twin.note, twin.counted_as = self.row + start, note, "row"
        return twin


class BadRowTypeError(BadRowError, TypeError):
    """The same, where the value is of a type that could never be right."""


class UnusableColumnsError(ValueError):
    """Columns that no network can learn from, each with the reason."""

    def __init__(self, reasons: dict[Any, str]) -> None:
        super().__init__(reasons)
        self.reasons = reasons

    def __str__(self) -> str:
        listed = "".join(f"\n- {name!r} {reason}" for name, reason in self.reasons.items())
        advice = "Drop them, or give text that holds categories a categorical type."
        return f"X has columns that cannot be learnt from. {advice}{listed}"


class RemediableError(ValueError):
    """An error that a choice of the caller's would mend. `remedy` names that choice."""

    def __init__(self, problem: str, remedy: str, **details: Any) -> None:
        super().__init__(problem, remedy)
        self.problem, self.remedy, self.details = problem, remedy, details

    def __str__(self) -> str:
        return self.problem
