"""A PNN or a GRNN whose patterns are sharded. The core merges and finishes the shards' sums."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from dask.delayed import Delayed
from sklearn.base import clone

from classicnets import _core
from classicnets.core import targets, validation
from classicnets.core.calls import ONE_THREAD
from classicnets.core.state import Array
from classicnets.networks.radial.estimators import GRNNRegressor, PNNClassifier, checked_priors
from classicnets.toolkits.dask import blocks
from classicnets.toolkits.dask.blocks import Origin
from classicnets.toolkits.dask.dataset import Block, Dataset
from classicnets.toolkits.dask.sharded import Sharded
from classicnets.toolkits.dask.statistics import Statistics
from classicnets.toolkits.dask.tasks import Parcel, aligned, merged, task


def shard(estimator: Any, data: Dataset, buffer_size: int) -> Sharded:
    kind = ShardedPnn if isinstance(estimator, PNNClassifier) else ShardedGrnn
    return kind(estimator, data, buffer_size)


class _ShardedRadial(Sharded):
    _shown = (
        "feature_offset_",
        "feature_scale_",
        "spread_",
        "scale_",
        "feature_widths_",
    )

    def __init__(self, stand_in: Any, known: Statistics, make: Callable[[Block], Any]) -> None:
        data = known.data
        counted = zip(data.origins, known.counted, strict=True)
        shards = [data.on(origin, make) for origin, count in counted if count]
        super().__init__(stand_in, shards, known.count)

    def _queries(self, origin: Origin, rows: Delayed) -> Delayed:
        return task(_checked_rows, origin)(rows, self._sent)

    def _partial(self, queries: Delayed, kind: str) -> Delayed:
        """The partial rows over all the shards."""
        spread = self._stand_in.spread_
        parts = self._on_shards(task(_partial, spread, kind), queries)
        return merged(task(_merge, spread, kind), parts)


class ShardedPnn(_ShardedRadial):
    methods = ("predict", "predict_proba", "predict_log_proba", "score_samples")

    def __init__(self, model: PNNClassifier, data: Dataset, buffer_size: int) -> None:
        known = Statistics.of(model, data, "labels")
        classes, weights = known.classes, known.class_weights
        assert classes is not None and weights is not None
        priors = checked_priors(model.priors, len(classes))
        # Each class's share of the whole. Priors that leave none are refused here, not on a worker.
        codes = np.arange(len(classes), dtype=np.uint32)
        shares = _core.weights_under_priors(weights, codes, weights if priors is None else priors)
        stand_in = _stand_in(model, known, buffer_size, classes=classes)
        make = partial(
            _pnn_shard,
            dtype=known.dtype,
            gain=stand_in.model_.gain,
            classes=classes,
            class_weights=weights,
            shares=shares,
            costs=stand_in.costs_,
        )
        super().__init__(stand_in, known, make)

    def answers(
        self, method: str, options: dict[str, Any], origin: Origin, rows: Delayed
    ) -> Delayed:
        queries, network = self._queries(origin, rows), self._stand_in
        if method == "predict_proba":
            return task(_finished, _core.finish_probabilities)(self._partial(queries, "sums"))
        if method == "predict_log_proba":
            finish = task(_finished, _core.finish_log_probabilities, spread=network.spread_)
            return finish(self._partial(queries, "log_sums"))
        if method == "score_samples":
            finish = task(
                _finished,
                _core.finish_log_densities,
                spread=network.spread_,
                gain=network.model_.gain,
            )
            return finish(self._partial(queries, "sums"))
        # As in one process, only close calls are worth exact sums.
        decide = partial(task, _finished, _core.finish_decisions, costs=network.costs_)
        clear = decide(kind="rough_sums")(self._partial(queries, "rough_sums"))
        close = task(_close_calls)(queries, clear)
        settled = decide(kind="exact_sums")(self._partial(close, "exact_sums"))
        return task(_labels, network.classes_)(clear, settled)


class ShardedGrnn(_ShardedRadial):
    methods = ("predict",)

    def __init__(self, model: GRNNRegressor, data: Dataset, buffer_size: int) -> None:
        known = Statistics.of(model, data, "values")
        ranges = known.target_columns
        assert ranges is not None
        self._bounds = list(zip(ranges.low.tolist(), ranges.high.tolist(), strict=True))
        stand_in = _stand_in(model, known, buffer_size)
        make = partial(
            _grnn_shard, dtype=known.dtype, gain=stand_in.model_.gain, total=known.total_weight
        )
        super().__init__(stand_in, known, make)

    def answers(
        self, method: str, options: dict[str, Any], origin: Origin, rows: Delayed
    ) -> Delayed:
        both = bool(options.get("return_std"))
        moments = self._partial(self._queries(origin, rows), "moments" if both else "means")
        return task(_outputs, self._bounds, self._stand_in.model_.flat_output, both)(moments)


def _stand_in(model: Any, known: Statistics, buffer_size: int, **declared: Any) -> Any:
    """One pattern, with the spread that a sample suggests and the scaling of all the rows."""
    searches = model.spread == "auto" or model.per_feature
    count = min(known.rows_within(buffer_size), known.count) if searches else 1
    ranks = np.sort(np.random.default_rng(0).choice(known.count, count, replace=False))
    sample, network = known.take(ranks), clone(model)
    if declared and not searches:
        network.priors = None
    network.partial_fit(sample.X, sample.y, sample_weight=sample.sample_weight, **declared)
    fitted = network.model_
    few = ("patterns", "pattern_weights", fitted.target_field)
    changes = known.columns.state(fitted.scale, fitted.recipe) | {
        name: getattr(fitted, name)[:1] for name in few
    }
    # The prior of that pattern's class may be zero.
    network.model_ = fitted.replace(**changes, **{"priors": None} if declared else {})
    return network.set_params(**copy.deepcopy(model.get_params()))


def _patterns(block: Block, dtype: Any) -> Array:
    # A copy, since a block may be a view of an array that its owner can still change.
    return block.features.astype(dtype)


def _pnn_shard(
    block: Block,
    dtype: Any,
    gain: Array,
    classes: Array,
    class_weights: Array,
    shares: Array,
    costs: Array | None,
) -> Parcel | None:
    codes = targets.codes_in(classes, block.y)
    weights = _core.weights_under_priors(
        *map(aligned, (block.weights, codes, shares, class_weights))
    )
    contents = _patterns(block, dtype), gain, weights, codes, len(classes), None, costs, ONE_THREAD
    return Parcel(_core.Pnn, *contents) if weights.any() else None


def _grnn_shard(block: Block, dtype: Any, gain: Array, total: float) -> Parcel | None:
    weights = block.weights / total
    values = targets.values(block.y, len(weights))[0].copy()
    contents = _patterns(block, dtype), gain, weights, values, ONE_THREAD
    return Parcel(_core.Grnn, *contents) if weights.any() else None


def _checked_rows(origin: Origin, rows: Any, stand_in: Parcel) -> Array:
    network = stand_in.open()
    if not blocks.length(rows):
        return np.empty((0, network.model_.n_encoded))
    with blocks.located(origin, rows):
        checked = network.model_.rows(rows)
        validation.require_finite(checked, "X")
    return checked


def _partial(spread: float, kind: str, shard: Parcel | None, queries: Array) -> Array | None:
    if shard is None:
        return None
    return shard.open().partial(aligned(queries), spread, kind, ONE_THREAD)


def _merge(spread: float, kind: str, *parts: Array | None) -> Array | None:
    present = [aligned(part) for part in parts if part is not None]
    return _core.merge_partials(present, spread, kind) if present else None


def _finished(finish: Callable[..., Any], sums: Array, **settings: Any) -> Any:
    return finish(aligned(sums), **{name: aligned(value) for name, value in settings.items()})


def _close_calls(queries: Array, clear: Array) -> Array:
    return queries[clear < 0]


def _labels(classes: Array, clear: Array, settled: Array) -> Array:
    codes = clear.copy()
    codes[clear < 0] = settled
    return classes[codes]


def _outputs(bounds: list[tuple[float, float]], is_flat: bool, both: bool, moments: Array) -> Any:
    tables = _core.finish_moments(aligned(moments), bounds)
    results = [table[:, 0] if is_flat else table for table in tables]
    return tuple(results) if both else results[0]
