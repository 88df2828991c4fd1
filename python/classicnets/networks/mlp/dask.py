"""A Dask collection as buffers of rows for a multilayer perceptron."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from dask.base import compute
from sklearn.base import is_classifier

from classicnets.core import targets, validation
from classicnets.core.state import Array
from classicnets.networks.mlp.supplier import Supplier, takes_buffers, validation_size
from classicnets.toolkits.dask.dataset import Block, Dataset
from classicnets.toolkits.dask.statistics import Statistics

# A buffer draws on this many pieces of the rows. With rows sorted by class, whole blocks in turn
# would each teach the network one class and undo the last.
_PIECES = 16


def train(model: Any, data: Dataset, buffer_size: int) -> bool:
    """Returns False, having done nothing, for a solver that needs all the rows at once."""
    if not takes_buffers(model):
        return False
    # Several columns of labels are marks of 0 and 1.
    has_labels = is_classifier(model) and data.target_width == 1
    earlier = model.model_ if model.warm_start and model.__sklearn_is_fitted__() else None
    known = Statistics.of(model, data, "labels" if has_labels else "values", earlier=earlier)
    if known.size <= buffer_size:
        model.fit(*known.data.gathered())
        return True
    if getattr(model, "loss", None) == "poisson":
        # Once rows are shuffled into buffers, an error could no longer say which it was.
        compute(*data.each(_require_counts))
    model.fit(Buffers(known, buffer_size), None)
    return True


class Buffers(Supplier):
    def __init__(self, known: Statistics, buffer_size: int) -> None:
        self.count = known.count
        self.columns, self.target_columns = known.columns, known.target_columns
        self.classes, self.class_weights = known.classes, known.class_weights
        self._known, self._capacity = known, known.rows_within(buffer_size)
        # For each block, the validation rows' ranks among its rows of positive weight.
        self._aside = known.by_block(np.arange(0))

    def sample(self) -> Block:
        return self._known.take(np.arange(1))

    def set_aside(self, fraction: float, random: np.random.RandomState) -> Block:
        count, generator = self._known.count, np.random.default_rng(random.randint(2**31))
        size = validation_size(fraction, count, most=self._capacity)
        ranks = np.sort(generator.choice(count, size, replace=False))
        self._aside = self._known.by_block(ranks)
        return self._known.take(ranks)

    def epoch(self, random: np.random.RandomState | None) -> Iterator[Block]:
        known, data = self._known, self._known.data
        pieces, sizes = [], []
        for origin, counted, aside in zip(data.origins, known.counted, self._aside, strict=True):
            rows = counted - len(aside)
            cuts = math.ceil(rows / max(self._capacity // _PIECES, 1))
            for number in range(cuts):
                pieces.append((origin, partial(_piece, aside=aside, number=number, cuts=cuts)))
                sizes.append(rows / cuts)
        buffer_of = self._dealt(sizes, random)
        for buffer in np.unique(buffer_of):
            tasks = [data.on(*pieces[piece]) for piece in np.flatnonzero(buffer_of == buffer)]
            yield Block.join(compute(*tasks))

    def _dealt(self, sizes: list[float], random: np.random.RandomState | None) -> Array:
        """The buffer that each piece goes to."""
        if random is None:
            return np.cumsum([0, *sizes[:-1]]) // self._capacity
        # Like cards: each round of neighbouring pieces gives one to every buffer.
        buffers = math.ceil(sum(sizes) / self._capacity)
        rounds = [random.permutation(buffers) for _ in range(math.ceil(len(sizes) / buffers))]
        return np.concatenate(rounds)[: len(sizes)]


def _piece(block: Block, aside: Array, number: int, cuts: int) -> Block:
    """One of `cuts` parts of the block's training rows."""
    rows = np.delete(np.flatnonzero(block.weights), aside)
    return block.take(np.array_split(rows, cuts)[number])


def _require_counts(block: Block) -> None:
    values = targets.values(block.y, len(block.weights))[0]
    validation.non_negative(values.min(axis=1), "y, under loss='poisson',")
