"""One pass that checks every row and finds what training must know of them all."""

from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from dask.base import compute
from dask.sizeof import sizeof

from classicnets import _core
from classicnets.core import targets, validation
from classicnets.core.calls import ONE_THREAD
from classicnets.core.labels import joined
from classicnets.core.scaling import Columns
from classicnets.core.state import Array
from classicnets.toolkits.dask.dataset import Block, Dataset

Target: TypeAlias = Literal["labels", "values"] | None


class _Summary(NamedTuple):
    dtype: Any
    size: int
    counted: int
    heaviest: float
    total: float
    are_repeats: bool
    columns: Columns
    # The statistics of values, or labels and the weight of each.
    targets: Any


@dataclass(frozen=True)
class Statistics:
    data: Dataset
    dtype: Any
    # In bytes.
    size: int
    # The rows of positive weight in each of `data.origins`.
    counted: list[int]
    total_weight: float
    # Whether every weight is a whole number.
    are_repeats: bool
    columns: Columns
    target_columns: Columns | None = None
    classes: Array | None = None
    class_weights: Array | None = None

    @classmethod
    def of(
        cls, data: Dataset, target: Target, *, allow_nan: bool = False, sparse: bool = False
    ) -> "Statistics":
        summarise = partial(_summary, target=target, allow_nan=allow_nan, sparse=sparse)
        parts: tuple[_Summary, ...] = compute(*data.each(summarise, targets=target is not None))
        validation.require_some_weight(heaviest := max(part.heaviest for part in parts))
        factors = [part.heaviest / heaviest for part in parts]
        found: dict[str, Any] = {}
        if target == "values":
            found["target_columns"] = _merged([part.targets for part in parts], factors)
        elif target == "labels":
            labels, totals = zip(*(part.targets for part in parts), strict=True)
            classes, codes = targets.labels(joined(labels), None)
            weights = np.concatenate(totals)
            found = {"classes": classes, "class_weights": np.bincount(codes, weights)}
        return cls(
            data,
            np.result_type(*{part.dtype for part in parts}),
            sum(part.size for part in parts),
            [part.counted for part in parts],
            sum(part.total for part in parts),
            all(part.are_repeats for part in parts),
            _merged([part.columns for part in parts], factors),
            **found,
        )

    @property
    def count(self) -> int:
        return sum(self.counted)

    def rows_within(self, size: int) -> int:
        """About how many rows take this many bytes."""
        return max(size * self.data.rows // self.size, 1)

    def by_block(self, ranks: Array) -> list[Array]:
        """Rising ranks among all the rows of positive weight, as ranks within each block."""
        starts = np.cumsum([0, *self.counted[:-1]])
        groups = np.split(ranks, np.searchsorted(ranks, starts[1:]))
        return [group - start for group, start in zip(groups, starts, strict=True)]

    def take(self, ranks: Array) -> Block:
        """The rows at these ranks among those of positive weight, in the order given."""
        distinct, order = np.unique(ranks, return_inverse=True)
        groups = zip(self.data.origins, self.by_block(distinct), strict=True)
        tasks = [self.data.on(at, partial(_taken, ranks=own)) for at, own in groups if len(own)]
        return Block.join(compute(*tasks)).take(order)


def _taken(block: Block, ranks: Array) -> Block:
    return block.take(np.flatnonzero(block.weights)[ranks])


def _summary(block: Block, target: Target, allow_nan: bool, sparse: bool) -> _Summary:
    rows, weights = validation.matrix(block.X, "X", sparse=sparse), block.weights
    validation.require_finite(rows, "X", allow_nan=allow_nan)
    heaviest = float(weights.max())
    shares = weights / (heaviest or 1.0)

    def described(values: Any) -> Columns:
        return Columns(*_core.describe_columns(validation.core_rows(values), shares, ONE_THREAD))

    about: Any = None
    if target == "values":
        about = described(targets.values(block.y, len(weights))[0])
    elif target == "labels":
        present, codes = targets.labels(block.y, len(weights))
        about = present, np.bincount(codes, weights)
    return _Summary(
        rows.dtype,
        sizeof(rows) + sizeof(block.y),
        int(np.count_nonzero(weights)),
        heaviest,
        float(weights.sum()),
        bool((weights == np.round(weights)).all()),
        described(rows),
        about,
    )


def _merged(parts: list[Columns], factors: list[float]) -> Columns:
    """Each block measured weights against its own heaviest; `factors` bring them to one unit."""
    tables = (
        np.array(part._replace(weight=part.weight * factor, scatter=part.scatter * factor))
        for part, factor in zip(parts, factors, strict=True)
    )
    return Columns(*reduce(_core.merge_columns, tables))
