"""A file, compressed or not, as whole lines of text that each end in a line feed."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from xopen import xopen

from classicnets.core.errors import RemediableError
from classicnets.tables import limits
from classicnets.tables.formats import refuse_other_formats
from classicnets.tables.reading.header import SAMPLE_ROWS


class LineSource:
    """`first` holds the first lines, which are still to be read."""

    def __init__(self, raw: BinaryIO, source: str, encoding: str) -> None:
        self._raw, self._source, self._encoding = raw, source, encoding
        self._size = os.fstat(raw.fileno()).st_size if isinstance(raw, io.BufferedReader) else 0
        self._is_drained = False
        self._held = io.StringIO()
        with self._reading():
            stream = xopen(raw, "rb", threads=0)
            if hasattr(stream, "peek"):
                refuse_other_formats([stream.peek(8)[:8].decode("latin-1")], source)
            self._text = io.TextIOWrapper(stream, encoding)
        self.first: list[str] = []
        length = 0
        while len(self.first) < SAMPLE_ROWS and length < limits.LONGEST_LINE:
            if not (line := self.line()):
                break
            self.first.append(line if self.first else line.removeprefix("\ufeff"))
            length += len(line)
        if any("\0" in line for line in self.first[:1]):
            raise self._not_text()
        self._held = io.StringIO("".join(self.first))

    @property
    def is_drained(self) -> bool:
        """Whether `take` has come to the end."""
        return self._is_drained

    @property
    def progress(self) -> float | None:
        return self._raw.tell() / self._size if self._size and self._raw.seekable() else None

    def line(self) -> str:
        """The next line, or nothing at the end."""
        return self._held.readline() or self._rest_of_line(0)

    def take(self, size: int, prefix: str = "") -> str:
        """`prefix`, and the lines that start within the next `size` characters."""
        held = self._held.read(size)
        if len(held) == size:
            return "".join([prefix, held, "" if held[-1] == "\n" else self._held.readline()])
        with self._reading():
            more = self._text.read(size - len(held))
        self._is_drained = len(held) + len(more) < size
        begun = len(more) - more.rfind("\n") - 1
        return "".join([prefix, held, more, self._rest_of_line(begun) if begun else ""])

    def _rest_of_line(self, begun: int) -> str:
        with self._reading():
            rest = self._text.readline(limits.LONGEST_LINE - begun + 1)
        if rest.endswith("\n") or not (rest or begun):
            return rest
        if begun + len(rest) > limits.LONGEST_LINE:
            raise limits.line_too_long(self._source)
        return rest + "\n"

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError:
            raise self._not_text() from None
        except (ValueError, MemoryError):
            raise
        except Exception as error:
            # Each decompressor has errors of its own.
            raise ValueError(f"{self._source} is damaged or cut short: {error}.") from None

    def _not_text(self) -> RemediableError:
        return RemediableError(f"{self._source} is not {self._encoding.upper()} text.", "encoding")
