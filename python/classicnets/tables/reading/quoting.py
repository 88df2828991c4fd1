"""Quotes and spaces as people write them, rewritten as RFC 4180 has them.

Polars reads that form exactly, and any other in ways that can merge rows. A cell is quoted if a
quote opens it and one closes it, spaces aside. A quote inside any other cell is a character.
"""

import re
from collections.abc import Callable

from classicnets.tables import limits

# The separator of columns that are aligned with any number of spaces or tabs.
ALIGNED = " "
# Starts a cell that has text after its closing quote. Unicode reserves it for such uses.
MISQUOTED = "\ufdd1"

_INSIDE = r'[^"]*+(?:""[^"]*+)*'
_INSIDE_ONE_LINE = r'[^"\n]*+(?:""[^"\n]*+)*'
# Between tabs, a quote is as often a character as not. A cell that holds a line break as well as a
# tab would be several rows.
_INSIDE_TABS = rf'(?:{_INSIDE_ONE_LINE}|[^"\t]*+(?:""[^"\t]*+)*)'
_ALIGNED_CELL = re.compile(rf'"{_INSIDE_ONE_LINE}"(?![^ \t\n])|[^ \t\n]+'.encode())


class BadQuote(Exception):
    """A cell, `lines` lines down, opens with a quote but does not end with one."""

    def __init__(self, lines: int) -> None:
        self.lines = lines


def single_spaced(text: bytes) -> bytes:
    """Aligned columns, with one space between them."""
    return b"\n".join(b" ".join(_ALIGNED_CELL.findall(line)) for line in text.split(b"\n"))


class Quoting:
    def __init__(self, separator: str, *, marks: bool = False) -> None:
        """With `marks`, a row whose end is certain gets `MISQUOTED` instead of an error."""
        self._separator, self._marks = separator.encode(), marks
        inside = {"\t": _INSIDE_TABS, ALIGNED: _INSIDE_ONE_LINE}.get(separator, _INSIDE)
        self._is_lenient = inside != _INSIDE
        ends, spaces = re.escape(separator) + r"\n", "" if separator == ALIGNED else " *"
        quoted = f'"{inside}"(?=[{ends}])'
        # Many cells a call, but not so many that the matcher's stack grows.
        self._regular = re.compile(f'{quoted}(?:[^"]*+(?<=[{ends}]){quoted}){{0,500}}'.encode())
        self._padded = re.compile(f'{spaces}("{inside}"){spaces}(?=[{ends}])'.encode())
        self._open = re.compile(f'{spaces}"{inside}\\Z'.encode())
        self._opening = re.compile(f'{spaces}"'.encode())
        self._bare = re.compile(f"[^{ends}]*".encode())

    def strict(self, text: bytes, next_line: Callable[[], str]) -> bytes:
        """Whole lines as whole records: a cell that is open at their end takes further lines."""
        pieces, copied, at = [], 0, 0
        while (quote := text.find(b'"', at)) >= 0:
            start = max(text.rfind(self._separator, at, quote), text.rfind(b"\n", at, quote)) + 1
            if start == quote and (cells := self._regular.match(text, start)):
                at = cells.end()
                continue
            pieces.append(text[copied:start])
            if cell := self._padded.match(text, start):
                pieces.append(cell[1])
            elif self._open.match(text, start) and (more := self._more(text, start, next_line)):
                text, copied, at = text[start:] + more, 0, 0
                continue
            else:
                mark = b'"'
                if self._opening.match(text, start) and not self._is_lenient:
                    # Where the line's quotes pair up, its end is still the row's.
                    if text.count(b'"', start, text.find(b"\n", start)) % 2 or not self._marks:
                        raise BadQuote(sum(piece.count(b"\n") for piece in pieces))
                    mark += MISQUOTED.encode()
                cell = self._bare.match(text, start)
                assert cell is not None
                pieces.append(mark + cell[0].replace(b'"', b'""') + b'"')
            copied = at = cell.end()
        return b"".join([*pieces, text[copied:]]) if pieces else text

    def _more(self, text: bytes, start: int, next_line: Callable[[], str]) -> bytes:
        """The lines up to the first that could end the open cell."""
        lines, length = [], len(text) - start
        while length <= limits.LONGEST_LINE and (line := next_line().encode()):
            lines.append(line)
            length += len(line)
            if line.count(b'"') % 2 or (self._is_lenient and self._separator in line):
                break
        return b"".join(lines)
