"""What is known about a file before it is read: from the user, and from the training file."""

from dataclasses import asdict, dataclass
from typing import Any, TypeAlias

# Words that stand for an empty cell, each with its column, or with None for every column.
GapWords: TypeAlias = tuple[tuple[str | None, str], ...]


@dataclass(frozen=True)
class ReadOptions:
    """What a user can say about a file. None leaves it to be seen from the file."""

    encoding: str = "utf-8"
    header: bool | None = None
    separator: str | None = None
    decimal: str | None = None
    day_first: bool | None = None
    na: GapWords = ()
    sheet: str | None = None
    # Whether a row that cannot be read stays in its block, among the `faults`.
    keeps_bad_rows: bool = False


@dataclass(frozen=True)
class Dialect:
    """How the training file was written. It settles the cells that a later file leaves open."""

    decimal: str | None = None
    # Whether the other mark was seen between thousands.
    grouped: bool = False
    # For 01/02/2024 and 01-02-2024.
    day_first: bool | None = None
    # For 01.02.2024.
    dotted_day_first: bool | None = None
    na: GapWords = ()

    def __post_init__(self) -> None:
        is_sound = (
            self.decimal in (None, ".", ",")
            and isinstance(self.grouped, bool)
            and isinstance(self.day_first, bool | None)
            and isinstance(self.dotted_day_first, bool | None)
            and isinstance(self.na, tuple)
            and all(isinstance(pair, tuple) and len(pair) == 2 for pair in self.na)
            and all(isinstance(at, str | None) and isinstance(word, str) for at, word in self.na)
        )
        if not is_sound:
            raise ValueError(f"is malformed: {self}")

    def plain(self) -> dict[str, Any]:
        """As the model file holds it."""
        unknown = asdict(Dialect())
        return {key: value for key, value in asdict(self).items() if value != unknown[key]}
