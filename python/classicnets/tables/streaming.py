"""Reading and writing on threads of their own, while the calling thread computes.

The computation stays on the calling thread because only that one sees Ctrl-C.
"""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from typing import Generic, TypeVar

Item = TypeVar("Item")

# A reader may be waiting for input that never comes.
_SECONDS_TO_STOP = 1.0


class _Abandoned(Exception):
    """The other end of a channel has failed."""


class _Channel(Generic[Item]):
    """A short queue that either end can close."""

    def __init__(self, capacity: int = 2) -> None:
        self._capacity = capacity
        self._items: deque[Item] = deque()
        self._changed = threading.Condition()
        self._is_closed = False
        self.failure: BaseException | None = None

    def put(self, item: Item) -> None:
        with self._changed:
            self._changed.wait_for(lambda: len(self._items) < self._capacity or self._is_closed)
            if self._is_closed:
                raise self.failure or _Abandoned()
            self._items.append(item)
            self._changed.notify_all()

    def close(self, failure: BaseException | None = None) -> None:
        with self._changed:
            self._is_closed, self.failure = True, self.failure or failure
            self._changed.notify_all()

    def __iter__(self) -> Iterator[Item]:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._items or self._is_closed)
                # Items before a failure come first, so timing has no say in what was done.
                if not self._items:
                    if self.failure:
                        raise self.failure
                    return
                item = self._items.popleft()
                self._changed.notify_all()
            yield item

    @contextmanager
    def served_by(self, work: Callable[[], None]) -> Iterator[threading.Thread]:
        def run() -> None:
            try:
                work()
                self.close()
            except BaseException as error:
                self.close(error)

        thread = threading.Thread(target=run, daemon=True)
        thread.start()
        try:
            yield thread
        finally:
            self.close(_Abandoned())
            thread.join(_SECONDS_TO_STOP)


@contextmanager
def read_ahead(items: Generator[Item, None, None]) -> Iterator[Iterator[Item]]:
    """The same items, produced a little ahead on another thread."""
    channel: _Channel[Item] = _Channel()

    def produce() -> None:
        with closing(items):
            for item in items:
                channel.put(item)

    with channel.served_by(produce):
        yield iter(channel)


@contextmanager
def write_behind(write: Callable[[Iterator[Item]], None]) -> Iterator[Callable[[Item], None]]:
    """A function that hands items to `write` on another thread. Leaving waits for all of them."""
    channel: _Channel[Item] = _Channel()
    with channel.served_by(lambda: write(iter(channel))) as thread:
        yield channel.put
        channel.close()
        thread.join()
        if channel.failure:
            raise channel.failure
