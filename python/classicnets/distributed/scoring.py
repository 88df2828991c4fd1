"""Lazy scoring, a block at a time."""

import copy
import math
from collections.abc import Callable
from functools import partial
from operator import getitem
from typing import Any, cast
from uuid import uuid4

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.dataframe.utils import clear_known_categories
from dask.delayed import Delayed
from dask.delayed import optimize as cull_only
from dask.highlevelgraph import HighLevelGraph

from classicnets.core.model import unwrapped
from classicnets.core.state import Array
from classicnets.toolkits.dask import blocks
from classicnets.toolkits.dask.blocks import Origin
from classicnets.toolkits.dask.sharded import Sharded
from classicnets.toolkits.dask.tasks import Parcel, sent, task


class _Unfused(da.Array):
    """Fusing an array's tasks would drop the annotations that say where they should run."""

    __dask_optimize__ = staticmethod(cull_only)


def predict(model: Any, X: Any, method: str = "predict", **options: Any) -> Any:
    """`model.method(X, **options)` as a lazy Dask collection, cut into blocks as X is.

    An array gives an array, and a data frame gives a series or a frame with its index. A method
    with several results gives a tuple of them. A model from `shard` always gives arrays.
    """
    offered = model.methods if isinstance(model, Sharded) else _methods_of(model)
    if method not in offered:
        raise ValueError(f"method must be one of {', '.join(offered)}, not {method!r}.")
    X, options = blocks.collection(X, "X"), copy.deepcopy(options)
    # Scoring no rows finds wrong columns and options now, and gives the answers' types.
    if isinstance(model, Sharded):
        model.locate()
        empty = model.no_answers(blocks.no_rows(X), method, options)
        return _arrays(X, empty, partial(model.answers, method, options))
    presented = getattr(model, method)(blocks.no_rows(X), **options)
    empty = _bare(presented)
    parcel, ask = sent(model), partial(_asked, method, options, empty)
    if isinstance(X, da.Array):
        return _arrays(X, empty, lambda origin, rows: task(ask, origin)(rows, parcel))
    if method == "impute":
        return _imputed(X, parcel, unwrapped(model).model_.inputs.recipe.kinds)
    names = getattr(presented, "columns", None)
    if method.endswith("proba") and hasattr(model, "classes_"):
        names = list(map(str, model.classes_))
    return _frames(X, empty, ask, parcel, method, names)


def _methods_of(model: Any) -> list[str]:
    return [method for method in unwrapped(model).model_.row_methods if hasattr(model, method)]


def _asked(
    method: str, options: dict[str, Any], empty: Any, origin: Origin, rows: Any, model: Parcel
) -> Any:
    if not blocks.length(rows):
        return empty
    with blocks.located(origin, rows):
        return _bare(getattr(model.open(), method)(rows, **options))


def _bare(answer: Any) -> Any:
    """Under `set_output`, a network answers with a frame."""
    return np.asarray(answer) if hasattr(answer, "columns") else answer


def _arrays(X: Any, empty: Any, score: Callable[[Origin, Delayed], Delayed]) -> Any:
    parts, lengths = blocks.split(X, optimize=isinstance(X, da.Array)), blocks.known_lengths(X)
    answers = list(map(score, blocks.origins(len(parts), lengths), parts))
    heights = tuple(lengths or [np.nan] * len(parts))
    if isinstance(empty, np.ndarray):
        return _stacked(answers, heights, empty)
    return tuple(
        _stacked([task(getitem)(answer, n) for answer in answers], heights, like)
        for n, like in enumerate(empty)
    )


def _stacked(parts: list[Delayed], heights: tuple[float, ...], like: Array) -> da.Array:
    name, rest = f"scored-{uuid4().hex}", like.shape[1:]
    layer: Any = {(name, n, *[0] * len(rest)): part.key for n, part in enumerate(parts)}
    graph = HighLevelGraph.from_collections(name, layer, dependencies=cast(Any, parts))
    kind = _Unfused if any(each.annotations for each in graph.layers.values()) else da.Array
    return kind(graph, name, (heights, *((width,) for width in rest)), meta=like)


def _imputed(X: dd.DataFrame, parcel: Delayed, kinds: Array) -> dd.DataFrame:
    """Every partition must have one type, so integers that could have gaps become floats in all."""
    floats = {
        name: "double[pyarrow]" if isinstance(dtype, pd.ArrowDtype) else "Float64"
        for (name, dtype), kind in zip(X.dtypes.items(), kinds, strict=True)
        if kind == "number" and dtype.kind in "iu" and not isinstance(dtype, np.dtype)
    }

    def filled(rows: Any, model: Parcel, partition_info: Any = None) -> Any:
        with blocks.located(Origin(partition_info["number"]), rows):
            return model.open().impute(rows.astype(floats))

    meta = clear_known_categories(blocks.no_rows(X).astype(floats), index=False)
    return X.map_partitions(filled, parcel, meta=meta, enforce_metadata=False)


def _frames(
    X: Any, empty: Any, ask: Callable[..., Any], parcel: Delayed, name: str, columns: Any
) -> Any:
    """Mapped over X itself: Dask then knows that the rows pair up, even if the index repeats."""
    is_single = isinstance(empty, np.ndarray)
    likes = [empty] if is_single else list(empty)

    def side_by_side(answers: Any, index: pd.Index) -> Any:
        if is_single:
            return _framed(answers, index, name, columns)
        # One frame holds all the results, so that the rows are scored once.
        wide = [part.reshape(len(part), math.prod(part.shape[1:])) for part in answers]
        return pd.DataFrame(dict(enumerate(column for part in wide for column in part.T)), index)

    def scored(rows: Any, model: Parcel, partition_info: Any = None) -> Any:
        return side_by_side(ask(Origin(partition_info["number"]), rows, model), rows.index)

    index = blocks.no_rows(X).index
    whole: dd.DataFrame = X.map_partitions(
        scored, parcel, meta=side_by_side(empty, index), enforce_metadata=False
    )
    if is_single:
        return whole
    results, start = [], 0
    for like in likes:
        end, meta = start + math.prod(like.shape[1:]), _framed(like, index, name, None)
        results.append(whole.map_partitions(_columns_of, start, end, like.ndim, name, meta=meta))
        start = end
    return tuple(results)


def _framed(values: Array, index: pd.Index, name: str, columns: Any) -> Any:
    if values.ndim == 1:
        return pd.Series(values, index, name=name, copy=False)
    if columns is None or len(columns) != values.shape[1]:
        # Parquet takes only text for names.
        columns = list(map(str, range(values.shape[1])))
    return pd.DataFrame(values, index, columns, copy=False)


def _columns_of(whole: pd.DataFrame, start: int, end: int, axes: int, name: str) -> Any:
    values = whole.iloc[:, start if axes == 1 else slice(start, end)].to_numpy()
    return _framed(values, whole.index, name, None)
