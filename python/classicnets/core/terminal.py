"""Users' text, made safe to show."""

import re

# Control characters but tab and line feed, and those that reorder the text after them.
_COMMANDS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    r"""With `\x1b` and so on in place of each character that a terminal would obey."""
    return _COMMANDS.sub(lambda found: ascii(found[0])[1:-1], text)
