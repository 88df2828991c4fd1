"""The pieces that every task graph here is made of."""

import copy
import os
import pickle
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import cloudpickle
import numpy as np
from dask.delayed import Delayed, delayed
from dask.sizeof import sizeof
from distributed import get_worker

from classicnets.core.model import Wrapper

# Results that one merging task holds at once.
_FAN_IN = 8


class Parcel:
    """Plain state that travels, and is packed by `pack(*contents)` once in each process."""

    def __init__(self, pack: Callable[..., Any], *contents: Any) -> None:
        self._pack, self.contents = pack, contents
        self._lock = threading.Lock()
        self._packed: Any = None

    def open(self) -> Any:
        with self._lock:
            if self._packed is None:
                self._packed = self._pack(*map(aligned, self.contents))
            return self._packed

    def __reduce__(self) -> tuple[Any, ...]:
        return Parcel, (self._pack, *self.contents)

    def __sizeof__(self) -> int:
        # The scheduler weighs this when it chooses which of a task's inputs to move.
        return sizeof(self.contents)


def task(function: Callable[..., Any], *constants: Any, **options: Any) -> Callable[..., Delayed]:
    """`function` with its first arguments fixed, which Dask then neither hashes nor looks into."""
    return delayed(partial(function, *constants, **options), pure=False)


def parcel(pack: Callable[..., Any], *contents: Any) -> Delayed:
    """One key that many tasks share. Unlike scattered data, it outlives the loss of a worker."""
    return task(Parcel, pack, *contents)()


def sent(estimator: Any) -> Delayed:
    """A parcel of a fitted estimator as it is now, set to score on one thread.

    Dask gives a worker a thread for each of its cores, so a task that took more would crowd them.
    """
    return parcel(unpickled, cloudpickle.dumps(_single_threaded(estimator)))


def _single_threaded(estimator: Any) -> Any:
    twin = copy.copy(estimator)
    if isinstance(twin, Wrapper):
        twin.estimator_ = _single_threaded(twin.estimator_)
        return twin
    return twin.set_params(n_jobs=1, verbose=False)


def unpickled(state: bytes) -> Any:
    # Polars has one pool for the whole process, sized when it is first imported.
    with suppress(ValueError):
        os.environ.setdefault("POLARS_MAX_THREADS", str(get_worker().state.nthreads))
    return pickle.loads(state)


def aligned(value: Any) -> Any:
    """An array that came over the network may start at any byte, which the core refuses."""
    return np.require(value, None, ["C", "A"]) if isinstance(value, np.ndarray) else value


def merged(merge: Callable[..., Delayed], parts: Sequence[Delayed]) -> Delayed:
    """`parts` merged up a tree whose shape, and so whose rounding, is the same on any cluster."""
    while len(parts) > 1:
        groups = [parts[start : start + _FAN_IN] for start in range(0, len(parts), _FAN_IN)]
        parts = [merge(*group) if len(group) > 1 else group[0] for group in groups]
    return parts[0]
