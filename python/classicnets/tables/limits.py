"""How large a table may be. Its number of rows has no limit."""

MOST_COLUMNS = 100_000
LONGEST_LINE = 1 << 24


def require_width(count: int, source: str) -> None:
    if count > MOST_COLUMNS:
        raise ValueError(f"{source} has {count:,} columns, and the limit is {MOST_COLUMNS:,}.")


def line_too_long(source: str) -> ValueError:
    return ValueError(f"{source} has a line longer than the limit of {LONGEST_LINE >> 20} MB.")
