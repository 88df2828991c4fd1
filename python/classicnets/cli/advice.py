"""The option that would mend an error, for each remedy that an error can name."""

import shlex
import warnings
from typing import Any

from classicnets.core.words import counted
from classicnets.tables.errors import ColumnErrors

_ADVICE = {
    "broken_feed": "Correct it, or add --missing median to score it all the same.",
    "categorical": (
        "Leave it out with --ignore {column}, or add --categorical {column} for categories."
    ),
    "columns": "Name them with --columns.",
    "columns_in_order": "List the model's columns in order with --columns.",
    "day_first": "Correct it, or say which with --day-first or --month-first.",
    "decimal": "Correct it, or say which with --decimal point or --decimal comma.",
    "encoding": "Name its encoding with --encoding, such as --encoding cp1252, cp1251 or utf-16.",
    "folds": "Lower --cv.",
    "header": "Add --no-header if that is data, or --header if those are the columns' names.",
    "holdout": "Change --holdout.",
    "max_rejected": "Correct the rows that --rejects lists, or raise --max-rejected.",
    "keep": "Name the columns to copy with --keep.",
    "missing": "Correct it, or add --missing pass or --missing median.",
    "median": "Correct it, or add --missing median.",
    "na": "Correct it, or add --na {assignment} if it means an empty cell.",
    "pattern_encoding": (
        "Add --set encoding=hex, --set encoding=symbols or, for integers, --set encoding=packed."
    ),
    "option": "Leave --{option} out.",
    "sheet": "Choose one with --sheet.",
    "target": "Name the right answers with --target COLUMN.",
}
_WHEN_FITTING = {"na": " If the column holds categories, add --categorical {column}."}


def warn_of_marks(count: int) -> None:
    if count:
        warnings.warn(
            f"Put an apostrophe before {counted(count, 'cell')} that a spreadsheet "
            "would run as a formula. --verbatim writes them as they are.",
            stacklevel=1,
        )


def worded(error: Exception, command: str | None) -> str:
    if isinstance(error, ColumnErrors):
        return error.worded([worded(each, command) for each in error.errors])
    facts: dict[str, Any] = vars(error) | getattr(error, "details", {})
    if (remedy := facts.get("remedy")) not in _ADVICE:
        return str(error)
    advice = _ADVICE[remedy] + (_WHEN_FITTING.get(remedy, "") if command == "fit" else "")
    column, value = str(facts.get("column")), str(facts.get("value"))
    assignment = f"{column}={value if len(value) <= 20 else 'WORD'}"
    words = {"column": shlex.quote(column), "assignment": shlex.quote(assignment)}
    return f"{error} {advice.format_map(facts | words)}"
