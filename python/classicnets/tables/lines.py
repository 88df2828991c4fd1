"""A stream of text as blocks of whole lines, in UTF-8."""

import io
from collections.abc import Sequence
from typing import BinaryIO

from classicnets.tables import limits

# Long blocks keep Polars' threads busy, but short lines take far more room parsed than as text.
BLOCK_BYTES = 1 << 24
BLOCK_LINES = 100_000
_FIRST_BYTES = 1 << 16
# How far back a block's end is moved, at most, to get out of a quoted cell.
_MOST_RETREATS = 100


class LineSource:
    def __init__(self, stream: BinaryIO, encoding: str, source: str) -> None:
        self._stream, self._source = stream, source
        # Polars takes UTF-8 and checks it, so those bytes go to it untouched.
        self._text = None if encoding == "utf-8" else io.TextIOWrapper(stream, encoding, newline="")
        self._pending = b""
        self._is_drained = False
        self._size = min(_FIRST_BYTES, BLOCK_BYTES)

    @property
    def is_exhausted(self) -> bool:
        return self._is_drained and not self._pending

    def expect_lines_like(self, sample: Sequence[bytes]) -> None:
        length = sum(map(len, sample)) // len(sample)
        self._size = min(length * BLOCK_LINES, BLOCK_BYTES)

    def put_back(self, lines: bytes) -> None:
        self._pending = lines + self._pending

    def take(self, prefix: bytes = b"") -> bytes:
        """`prefix` and the next lines, which end outside quotes if the quotes come in pairs."""
        more = self._read()
        if len(self._pending) + len(more) > limits.LONGEST_LINE:
            ends = [at for at in (more.find(b"\n"), more.find(b"\r")) if at >= 0]
            start = max(self._pending.rfind(b"\n"), self._pending.rfind(b"\r")) + 1
            if len(self._pending) - start + min(ends, default=len(more)) > limits.LONGEST_LINE:
                raise limits.line_too_long(self._source)
        if self._is_drained:
            data, self._pending = b"".join([prefix, self._pending, more]), b""
            return data
        # A carriage return at the very end may be half of a line end.
        end = more.rfind(b"\n") + 1 or more.rfind(b"\r", 0, -1) + 1
        if not end:
            self._pending += more
            self._size = min(2 * self._size, BLOCK_BYTES)
            return prefix
        data = b"".join([prefix, self._pending, memoryview(more)[:end]])
        cut = _end_outside_quotes(data, len(prefix))
        self._pending = data[cut:] + more[end:]
        return data[:cut]

    def _read(self) -> bytes:
        if self._is_drained:
            return b""
        more = (self._text or self._stream).read(self._size)
        self._is_drained = len(more) < self._size
        return more.encode() if isinstance(more, str) else more


def _end_outside_quotes(data: bytes, start: int) -> int:
    end, quotes = len(data), data.count(b'"') if b'"' in data else 0
    for _ in range(_MOST_RETREATS):
        if quotes % 2 == 0:
            return end if end > start else len(data)
        earlier = data.rfind(b"\n", 0, data.rfind(b'"', 0, end)) + 1
        end, quotes = earlier, quotes - data.count(b'"', earlier, end)
    return len(data)
