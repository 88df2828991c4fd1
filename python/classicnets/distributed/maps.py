"""Batch training of a map: each epoch sends out the weights, and adds up per-unit statistics."""

from collections.abc import Callable
from functools import partial, reduce
from operator import add, itemgetter
from typing import Any

import numpy as np
from dask.base import compute
from sklearn.base import is_classifier, is_regressor

from classicnets import _core
from classicnets.core import validation
from classicnets.core.estimator import column_state
from classicnets.core.scaling import Columns
from classicnets.core.state import Array, State
from classicnets.distributed.dataset import Block, Dataset
from classicnets.distributed.survey import Survey, Targets, codes_in
from classicnets.distributed.tasks import ONE_THREAD, Parcel, aligned, merged, parcel, task
from classicnets.networks.som import SOMClassifier, SOMRegressor, start
from classicnets.networks.som.geometry import Geometry

# Each unit's totals, from the number of units, a block's winners and the block.
Tally = Callable[[int, Array, Block], Array]


class _BlockRows:
    """`som.training.Rows` over blocks."""

    def __init__(self, survey: Survey) -> None:
        self._survey, self.dtype = survey, survey.dtype
        self._sampled = start.sample_places(survey.count)
        self.sample = survey.take(self._sampled)

    def columns(self) -> Columns:
        return self._survey.columns

    def counts(self) -> tuple[int, float]:
        survey = self._survey
        return survey.count, survey.total_weight if survey.are_repeats else survey.count

    def take(self, places: Array) -> tuple[Array, Array]:
        block = self.sample if np.array_equal(places, self._sampled) else self._survey.take(places)
        return validation.matrix(block.X, "X"), block.weights

    def statistics(self, geometry: Geometry, weights: Array) -> tuple[Array, float, float]:
        core = parcel(_packed, geometry, weights)
        parts = self._survey.data.each(_statistics, core, targets=False)
        table, distance, total = compute(merged(task(_added), parts))[0]
        return aligned(table), distance, total


def train(model: Any, data: Dataset, buffer_size: int) -> None:
    """Train and adopt the result, or the last whole epoch on Ctrl-C."""
    targets: Targets = (
        "labels" if is_classifier(model) else "values" if is_regressor(model) else None
    )
    survey = Survey.of(data, targets, allow_nan=True)
    rows, learnt = _BlockRows(survey), None
    state = column_state(data.no_rows, len(survey.columns.mean))
    tally: Tally | None = None
    if survey.classes is not None:
        state["classes_"], tally = survey.classes, partial(_class_counts, survey.classes)
    elif targets:
        state["_flat_output"], tally = np.ndim(rows.sample.y) == 1, _target_sums

    def conclude(learnt: State, *, from_sample: bool) -> None:
        weights = learnt["weights_"].astype(survey.dtype)
        contents = _packed, Geometry.of(learnt, survey.dtype), weights
        keeps_labels = not (tally or from_sample) and 8 * data.rows <= buffer_size
        judge = partial(_winners, tally=tally, keeps_labels=keeps_labels)
        if from_sample:
            sums, units = judge(rows.sample, Parcel(*contents))[0], list[Array]()
        else:
            parts = data.each(judge, parcel(*contents), targets=tally is not None)
            labels = [task(itemgetter(1))(part) for part in parts] if keeps_labels else []
            total = merged(task(_added), [task(itemgetter(0))(part) for part in parts])
            sums, *units = compute(total, *labels)
        distance, weight, totals = sums
        curve = [*learnt["loss_curve_"], distance / weight if weight else 0]
        learnt = learnt | {"weights_": weights, "loss_curve_": curve}
        if tally:
            learnt |= model._labelled(learnt, aligned(totals))
        elif units:
            learnt["labels_"] = np.concatenate(units)
        model._adopt(learnt)

    try:
        for learnt in model._epochs(rows, state):  # noqa: B007
            pass
        assert learnt is not None
        conclude(learnt, from_sample=False)
    except KeyboardInterrupt:
        if learnt is not None:
            # A pass over every block would delay the interruption.
            conclude(learnt, from_sample=True)
        raise


def _packed(geometry: Geometry, weights: Array) -> tuple[_core.Som, int]:
    return geometry.core(weights, ONE_THREAD), len(weights)


def _statistics(block: Block, core: Parcel) -> tuple[Array, float, float]:
    return core.open()[0].statistics(validation.matrix(block.X, "X"), block.weights, ONE_THREAD)


def _added(*parts: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(reduce(add, terms) for terms in zip(*parts, strict=True))


def _winners(
    block: Block, core: Parcel, tally: Tally | None, keeps_labels: bool
) -> tuple[tuple[float, float, Any], Array | None]:
    """The sums of the distances, of the weights and of each unit's targets, and then the units."""
    engine, count = core.open()
    units, distances = engine.winners(validation.matrix(block.X, "X"), ONE_THREAD)
    weights = block.weights[units >= 0]
    totals = tally(count, units, block) if tally else 0
    sums = (distances[units >= 0] * weights).sum(), weights.sum(), totals
    return sums, units if keeps_labels else None


def _class_counts(classes: Array, count: int, units: Array, block: Block) -> Array:
    codes = codes_in(classes, block.y)
    return SOMClassifier._count(count, len(classes), units, codes, block.weights)


def _target_sums(count: int, units: Array, block: Block) -> Array:
    targets = validation.targets(block.y, len(units))[0]
    return SOMRegressor(n_jobs=1)._sum(count, units, targets, block.weights)
