"""Training rows with their targets and weights, paired by position however each is cut."""

import copy
import math
from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate, islice
from typing import Any, NamedTuple

import numpy as np
from dask.base import compute
from dask.delayed import Delayed
from dask.sizeof import sizeof

from classicnets.core import validation
from classicnets.core.calls import ONE_THREAD
from classicnets.core.inputs import Coded
from classicnets.core.recipe import LazyFeatures, Recipe
from classicnets.core.state import Array
from classicnets.core.targets import label_array
from classicnets.toolkits.dask import blocks
from classicnets.toolkits.dask.blocks import Origin
from classicnets.toolkits.dask.tasks import Parcel, task


class Block(NamedTuple):
    """X is as given, or coded if it came through a recipe. `y` and `sample_weight` may be None."""

    X: Any
    y: Any
    sample_weight: Any

    @property
    def weights(self) -> Array:
        """Checked weights, which in one block may all be zero."""
        if self.sample_weight is None:
            return np.ones(blocks.length(self.X))
        return validation.non_negative(self.sample_weight, "sample_weight")

    @property
    def features(self) -> Any:
        """Of rows that came through a recipe."""
        if not isinstance(self.X, Coded):
            return self.X
        return (
            self.X.rows if self._recipe is None else self._recipe.features(self.X.rows, ONE_THREAD)
        )

    @property
    def lazy_features(self) -> Any:
        """Those, or `LazyFeatures` where they would have to be made."""
        if self._recipe is None or self._recipe.is_identity:
            return self.features
        return LazyFeatures(self.X.rows, self._recipe)

    @property
    def _recipe(self) -> Recipe | None:
        return self.X.fields["recipe"] if isinstance(self.X, Coded) and self.X.fields else None

    def take(self, which: Any) -> "Block":
        return Block(*(blocks.taken(rows, which) for rows in self))

    @classmethod
    def join(cls, parts: Sequence["Block"]) -> "Block":
        return cls(*map(blocks.joined, zip(*parts, strict=True)))


class _Cut(NamedTuple):
    """A collection's blocks, and the row that each starts at, followed by the number of rows."""

    parts: list[Delayed]
    bounds: list[int]

    def covering(self, start: int, end: int) -> list[tuple[Delayed, slice, int]]:
        """The blocks that hold these rows, each with its share of them and its own length."""
        first, last = (bisect_right(self.bounds, row) - 1 for row in (start, end - 1))
        spans = [(n, self.bounds[n], self.bounds[n + 1]) for n in range(first, last + 1)]
        return [
            (self.parts[n], slice(max(start - low, 0), end - low), high - low)
            for n, low, high in spans
            if high > low
        ]


class Dataset:
    """`origins` lists the blocks that have rows; no task is made for the others."""

    def __init__(self, X: Any, y: Any, sample_weight: Any) -> None:
        X = blocks.collection(X, "X")
        self.no_rows = blocks.no_rows(X)
        self.reader: Delayed | None = None
        given = {"X": X, "y": y, "sample_weight": sample_weight}
        given = {name: _lazy(values, name) for name, values in given.items() if values is not None}
        self.target_width = math.prod(blocks.no_rows(given["y"]).shape[1:]) if y is not None else 0
        if sample_weight is not None and given["sample_weight"].ndim != 1:
            raise ValueError("sample_weight must have one number a row.")
        # Apart, X and y would each run their shared ancestors, and a shuffle need not repeat.
        parts = {n: blocks.split(values, optimize=len(given) == 1) for n, values in given.items()}
        (lengths,) = compute(
            {
                name: blocks.known_lengths(values) or list(map(task(blocks.length), parts[name]))
                for name, values in given.items()
            }
        )
        self._cuts = {n: _Cut(parts[n], list(accumulate(lengths[n], initial=0))) for n in given}
        self.rows = sum(lengths["X"])
        for name in given:
            if (count := sum(lengths[name])) != self.rows:
                raise ValueError(
                    f"Found inconsistent numbers of samples: X has {self.rows} rows, "
                    f"{name} {count}."
                )
        if not self.rows:
            raise ValueError("X has no rows.")
        everywhere = blocks.origins(len(parts["X"]), lengths["X"])
        self.origins = [origin for origin in everywhere if lengths["X"][origin.number]]

    def through(self, reader: Delayed) -> "Dataset":
        """The same rows, with each block's X read by the function in this parcel."""
        twin = copy.copy(self)
        twin.reader = reader
        return twin

    def span(self, origin: Origin) -> tuple[int, int]:
        """A block's first row, and the one after its last."""
        bounds = self._cuts["X"].bounds
        return bounds[origin.number], bounds[origin.number + 1]

    def on(
        self, origin: Origin, function: Callable[..., Any], *shared: Delayed, targets: bool = True
    ) -> Delayed:
        """The task `function(block, *shared)`. Without `targets`, y is not read."""
        if self.reader is not None:
            function, shared = partial(_read_first, function), (self.reader, *shared)
        covers = [
            self._cuts[name].covering(*self.span(origin))
            if name in self._cuts and (targets or name != "y")
            else []
            for name in Block._fields
        ]
        shares = [[share[1:] for share in cover] for cover in covers]
        run = task(_on_block, function, origin, validation.column_labels(self.no_rows), shares)
        # Given a list of tasks, Dask would cull the whole graph for each block.
        return run(*(share[0] for cover in covers for share in cover), *shared)

    def each(
        self, function: Callable[..., Any], *shared: Delayed, targets: bool = True
    ) -> list[Delayed]:
        return [self.on(origin, function, *shared, targets=targets) for origin in self.origins]

    def at_ranks(
        self,
        counted: Sequence[int],
        ranks: Array,
        function: Callable[[Block], Block] | None = None,
        *,
        targets: bool = True,
    ) -> Block:
        """The rows at these ranks among those of positive weight, which each block has `counted`.

        `function` is applied to each block's share of them, where it is.
        """
        distinct, order = np.unique(ranks, return_inverse=True)
        tasks = [
            self.on(origin, partial(_taken, function or _itself, own), targets=targets)
            for origin, own in zip(self.origins, by_block(counted, distinct), strict=True)
            if len(own)
        ]
        return Block.join(compute(*tasks)).take(order)

    def size(self) -> int:
        """The bytes that all the rows take."""
        return sum(compute(*self.each(sizeof)))

    def gathered(self) -> Block:
        return Block.join(compute(*self.each(_itself)))


def by_block(counted: Sequence[int], ranks: Array) -> list[Array]:
    """Rising ranks among all the counted rows, as ranks within each block."""
    starts = np.cumsum([0, *counted[:-1]])
    groups = np.split(ranks, np.searchsorted(ranks, starts[1:]))
    return [group - start for group, start in zip(groups, starts, strict=True)]


def _taken(function: Callable[[Block], Block], ranks: Array, block: Block) -> Block:
    return function(block.take(np.flatnonzero(block.weights)[ranks]))


def _read_first(function: Callable[..., Any], block: Block, reader: Parcel, *shared: Any) -> Any:
    return function(block._replace(X=reader.open()(block.X)), *shared)


def _lazy(values: Any, name: str) -> Any:
    is_lazy = hasattr(values, "__dask_graph__")
    keeps_form = is_lazy or isinstance(values, np.ndarray) or blocks.is_pandas(values)
    return blocks.collection(values if keeps_form else label_array(values, name), name)


def _itself(block: Block) -> Block:
    return block


def _on_block(
    function: Callable[..., Any],
    origin: Origin,
    columns: list[Any] | None,
    shares: list[list[tuple[slice, int]]],
    *inputs: Any,
) -> Any:
    """`inputs` has a block for each of the `shares`, and then the function's other arguments."""
    rest = iter(inputs)
    parts = [list(islice(rest, len(own))) for own in shares]
    with blocks.located(origin, parts[0][0]):
        if (found := validation.column_labels(parts[0][0])) != columns:
            raise ValueError(f"X has columns {found} here, but declares {columns}.")
        return function(Block(*map(_assembled, Block._fields, parts, shares)), *rest)


def _assembled(name: str, parts: list[Any], shares: list[tuple[slice, int]]) -> Any:
    pieces = []
    for part, (share, expected) in zip(parts, shares, strict=True):
        if blocks.length(part) != expected:
            raise ValueError(
                f"A block of {name} has {blocks.length(part)} rows where {expected} were expected. "
                "If it changes from one reading to the next, persist it first."
            )
        pieces.append(blocks.taken(part, share))
    return blocks.joined(pieces) if pieces else None
