"""The means of one call into the core: its threads, and whom it tells of its progress."""

from collections.abc import Callable
from typing import TypeAlias

# `n_jobs`, and a function that is told how many units of work have just finished.
Call: TypeAlias = tuple[int | None, Callable[[int], object] | None]

DEFAULT: Call = (None, None)
ONE_THREAD: Call = (1, None)


def quiet(call: Call) -> Call:
    """The same threads, for work that a progress bar does not count."""
    return (call[0], None)
