"""Values that training never saw, counted so that one warning can name them all."""

from collections import Counter
from collections.abc import Iterable
from typing import Self

from classicnets.core.errors import warn_caller
from classicnets.core.state import Array
from classicnets.core.words import counted

_MOST_NAMED = 10


class UnseenValueWarning(UserWarning):
    """Rows have unseen categories, or gaps in columns that had none. Both count as missing."""


class Surprises:
    """Counts of cells, by the index of the table's column."""

    def __init__(self) -> None:
        self.unseen: Counter[int] = Counter()
        # In columns that had none in training, and in any column.
        self.missing: Counter[int] = Counter()
        self.gaps: Counter[int] = Counter()

    @classmethod
    def merged(cls, parts: Iterable[Self]) -> Self:
        whole = cls()
        for part in parts:
            whole.unseen.update(part.unseen)
            whole.missing.update(part.missing)
            whole.gaps.update(part.gaps)
        return whole

    def warn(self, names: Array | None, subject: str = "X") -> None:
        if not (self.unseen or self.missing):
            return
        kinds = {
            "categories not seen in training, which count as missing": self.unseen,
            "missing values in columns that had none in training": self.missing,
        }
        parts = [f"{what} ({by_column(counts, names)})" for what, counts in kinds.items() if counts]
        warn_caller(f"{subject} has {', and '.join(parts)}.", UnseenValueWarning)


def by_column(counts: dict[int, int], names: Array | None) -> str:
    commonest = sorted(counts, key=lambda column: (-counts[column], column))
    listed = [
        f"{counts[column]:,} in column {column if names is None else str(names[column])!r}"
        for column in commonest[:_MOST_NAMED]
    ]
    if others := commonest[_MOST_NAMED:]:
        rest = sum(counts[column] for column in others)
        listed.append(f"and {rest:,} in {counted(len(others), 'other column')}")
    return ", ".join(listed)
