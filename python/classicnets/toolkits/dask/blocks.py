"""Dask collections as blocks of whole rows, and errors that say where in the whole a row is."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from typing import Any, NamedTuple

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.delayed import Delayed
from scipy import sparse

from classicnets.core.errors import BadRowError
from classicnets.core.inputs import Coded


class Origin(NamedTuple):
    """A block's number and, if it is known, the number of its first row."""

    number: int
    start: int | None = None


@contextmanager
def located(origin: Origin, rows: Any) -> Iterator[None]:
    """A network counts rows from the start of its block. The user needs those of X."""
    block = f"{'partition' if is_pandas(rows) else 'block'} {origin.number}"
    try:
        yield
    except BadRowError as error:
        note = f" of {block}" if origin.start is None else ""
        if is_pandas(rows) and error.row < len(rows):
            note += f" (index {rows.index[error.row]})"
        raise error.moved(origin.start or 0, note) from None
    except (TypeError, ValueError) as error:
        start = "" if origin.start is None else f", which starts at row {origin.start}"
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"In {block}{start}: {error}") from None


def is_pandas(rows: Any) -> bool:
    return isinstance(rows, pd.DataFrame | pd.Series)


def collection(values: Any, name: str) -> Any:
    """A Dask data frame or series, or a Dask array that is cut between rows only."""
    if is_pandas(values):
        count = 1 + int(np.sum(values.memory_usage())) // 2**27
        # Dask would turn any column of objects into text, numbers and flags too.
        with dask.config.set({"dataframe.convert-string": False}):
            values = dd.from_pandas(values, npartitions=count, sort=False)
    if isinstance(values, dd.DataFrame | dd.Series):
        return values
    if not isinstance(values, np.ndarray | da.Array):
        raise TypeError(
            f"{name} must be a Dask or NumPy array, or a Dask or pandas data frame, "
            f"not {type(values).__name__}."
        )
    if values.ndim not in (1, 2):
        raise ValueError(f"{name} must have one or two axes, but its shape is {values.shape}.")
    if isinstance(values, np.ndarray):
        rows = max(2**27 // max(values[:1].nbytes, 1), 1)
        return da.from_array(values, (rows, -1)[: values.ndim], name=False)
    if np.isnan(values.shape[1:]).any():
        raise ValueError(f"{name} has an unknown number of columns: call compute_chunk_sizes().")
    return values.rechunk({1: -1}) if values.numblocks[1:] > (1,) else values


def split(values: Any, *, optimize: bool) -> list[Delayed]:
    """The blocks. Optimising may join partitions, and no longer shares work between collections."""
    parts = values.to_delayed(optimize_graph=optimize)
    return parts.ravel().tolist() if isinstance(values, da.Array) else parts


def known_lengths(values: Any) -> list[int] | None:
    is_known = isinstance(values, da.Array) and not np.isnan(values.shape[0])
    return list(values.chunks[0]) if is_known else None


def origins(count: int, lengths: Sequence[int] | None) -> list[Origin]:
    starts = [None] * count if lengths is None else list(accumulate(lengths, initial=0))
    return [Origin(number, starts[number]) for number in range(count)]


def no_rows(values: Any) -> Any:
    """A block with the collection's columns and types."""
    if isinstance(values, da.Array):
        return np.empty((0, *values.shape[1:]), values.dtype)
    return values._meta  # noqa: SLF001 (Dask documents it)


def length(rows: Any) -> int:
    return rows.shape[0]


def taken(rows: Any, which: Any) -> Any:
    if rows is None:
        return None
    if isinstance(rows, Coded):
        return Coded(rows.rows[which], rows.fields)
    if sparse.issparse(rows):
        return rows.tocsr()[which]
    return rows.iloc[which] if is_pandas(rows) else rows[which]


def _concatenated(parts: Sequence[Any]) -> Any:
    with warnings.catch_warnings():
        # Whichever type pandas gives to a column with a part all null, it is read alike.
        warnings.filterwarnings("ignore", "The behavior of .* concatenation", FutureWarning)
        whole = pd.concat(parts)
    if whole.ndim == 2:
        # pandas makes objects of a column whose parts have different categories.
        for at in np.flatnonzero(parts[0].dtypes == "category"):
            whole.isetitem(at, whole.iloc[:, at].astype("category"))
    return whole


def joined(parts: Sequence[Any]) -> Any:
    if len(parts) == 1 or parts[0] is None:
        return parts[0]
    if isinstance(parts[0], Coded):
        return Coded(np.concatenate([part.rows for part in parts]), parts[0].fields)
    if is_pandas(parts[0]):
        return _concatenated(parts)
    if sparse.issparse(parts[0]):
        return sparse.vstack(parts, format="csr")
    is_masked = any(map(np.ma.isMaskedArray, parts))
    return np.ma.concatenate(parts) if is_masked else np.concatenate(parts)
