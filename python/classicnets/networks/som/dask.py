"""A map's rows on Dask: each epoch sends out the weights, and adds up per-unit statistics."""

from functools import partial, reduce
from operator import add, attrgetter
from typing import Any

import numpy as np
from dask.base import compute

from classicnets.core import registry, targets
from classicnets.core.calls import ONE_THREAD
from classicnets.core.scaling import Columns
from classicnets.core.state import Array
from classicnets.networks.som import informative, start, training
from classicnets.networks.som.geometry import Geometry
from classicnets.networks.som.model import Assignment
from classicnets.networks.som.rows import LocalRows
from classicnets.toolkits.dask.dataset import Block, Dataset
from classicnets.toolkits.dask.statistics import Statistics
from classicnets.toolkits.dask.tasks import Parcel, aligned, merged, parcel, task


def train(estimator: Any, data: Dataset, buffer_size: int) -> bool:
    if estimator.algorithm != "batch":
        return False
    target = registry.of(estimator).target
    marks = {"labels": informative.for_labels, "values": informative.for_values}.get(target or "")
    known = Statistics.of(estimator, data, target, marks=marks)
    rows = _BlockRows(known, keeps_units=not target and 8 * data.rows <= buffer_size)
    state = dict(known.fields)
    if target == "labels":
        state["classes"] = known.classes
    elif target == "values":
        state["flat_output"] = np.ndim(rows.sample.y) == 1
    training.train(estimator, rows, state)
    return True


class _BlockRows:
    """`Rows` over blocks."""

    def __init__(self, known: Statistics, *, keeps_units: bool) -> None:
        self._known, self._keeps_units, self.dtype = known, keeps_units, known.dtype
        self._sampled = start.sample_ranks(known.count)
        self.sample = known.take(self._sampled)

    def columns(self) -> Columns:
        return self._known.columns

    def counts(self) -> tuple[int, float]:
        known = self._known
        return known.count, known.total_weight if known.are_repeats else known.count

    def take(self, ranks: Array) -> tuple[Array, Array]:
        block = self.sample if np.array_equal(ranks, self._sampled) else self._known.take(ranks)
        return block.features, block.weights

    def statistics(self, geometry: Geometry, weights: Array) -> tuple[Array, float, float]:
        core = parcel(geometry.core, weights, ONE_THREAD)
        parts = self._known.data.each(_statistics, core, targets=False)
        table, distance, total = compute(merged(task(_added), parts))[0]
        return aligned(table), distance, total

    def assignment(self, geometry: Geometry, weights: Array, *, sampled: bool) -> Assignment:
        contents = geometry.core, weights, ONE_THREAD
        assign = partial(_assigned, units=len(weights), classes=self._known.classes)
        if sampled:
            return assign(self.sample, Parcel(*contents))._replace(units=None)
        parts = self._known.data.each(assign, parcel(*contents))
        sums = [task(attrgetter("distance", "weight", "totals"))(part) for part in parts]
        winners = [task(attrgetter("units"))(part) for part in parts if self._keeps_units]
        (distance, weight, totals), *units = compute(merged(task(_added), sums), *winners)
        return Assignment(distance, weight, totals, np.concatenate(units) if units else None)


def _statistics(block: Block, core: Parcel) -> tuple[Array, float, float]:
    return LocalRows.of(block.lazy_features, block.weights, ONE_THREAD).sums(core.open())


def _added(*parts: tuple[Any, ...]) -> tuple[Any, ...]:
    columns = zip(*parts, strict=True)
    return tuple(None if terms[0] is None else reduce(add, terms) for terms in columns)


def _assigned(block: Block, core: Parcel, units: int, classes: Array | None) -> Assignment:
    rows = LocalRows.of(block.lazy_features, block.weights, ONE_THREAD)
    if classes is not None:
        rows = rows._replace(targets=targets.codes_in(classes, block.y), classes=len(classes))
    elif block.y is not None:
        rows = rows._replace(targets=targets.values(block.y, len(rows.rows))[0])
    return rows.assigned(core.open(), units)
