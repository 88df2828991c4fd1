"""A PNN or a GRNN whose patterns are sharded. The core merges and finishes the shards' sums."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from dask.delayed import Delayed
from sklearn.base import clone

from classicnets import _core
from classicnets.core import scaling, validation
from classicnets.core.state import Array
from classicnets.distributed import blocks
from classicnets.distributed.blocks import Place
from classicnets.distributed.dataset import Block, Dataset
from classicnets.distributed.sharded import Sharded
from classicnets.distributed.survey import Survey, codes_in
from classicnets.distributed.tasks import ONE_THREAD, Parcel, aligned, merged, task
from classicnets.networks.radial import GRNNRegressor, PNNClassifier


class _ShardedRadial(Sharded):
    _shown = (*Sharded._shown, *scaling.FIELDS, "spread_", "scale_", "feature_widths_")

    def __init__(self, stand_in: Any, survey: Survey, make: Callable[[Block], Any]) -> None:
        data = survey.data
        counted = zip(data.places, survey.counted, strict=True)
        shards = [data.on(place, make) for place, count in counted if count]
        super().__init__(stand_in, shards, survey.count)

    def _queries(self, place: Place, rows: Delayed) -> Delayed:
        return task(_checked_rows, place)(rows, self._sent)

    def _partial(self, queries: Delayed, kind: str) -> Delayed:
        """The partial rows over all the shards."""
        spread = self._stand_in.spread_
        parts = self._on_shards(task(_partial, spread, kind), queries)
        return merged(task(_merge, spread, kind), parts)


class ShardedPnn(_ShardedRadial):
    methods = ("predict", "predict_proba", "predict_log_proba", "score_samples")

    def __init__(self, model: PNNClassifier, data: Dataset, buffer_size: int) -> None:
        survey = Survey.of(data, "labels")
        classes, weights = survey.classes, survey.class_weights
        assert classes is not None and weights is not None
        # A class with no weight has no share, whatever its prior.
        priors = model._checked_priors(len(classes))
        shares = weights if priors is None else np.where(weights > 0, priors, 0)
        if not shares.any():
            raise ValueError("priors are zero for every class that has a row of positive weight.")
        stand_in = _stand_in(model, survey, buffer_size, classes=classes)
        make = partial(
            _pnn_shard,
            dtype=survey.dtype,
            gain=_gain(stand_in),
            classes=classes,
            class_weights=np.where(weights > 0, weights, 1),
            shares=shares / shares.sum(),
            costs=stand_in.costs_,
        )
        super().__init__(stand_in, survey, make)

    def _answers(
        self, method: str, options: dict[str, Any], place: Place, rows: Delayed
    ) -> Delayed:
        queries, network = self._queries(place, rows), self._stand_in
        if method == "predict_proba":
            return task(_finished, _core.finish_probabilities)(self._partial(queries, "sums"))
        if method == "predict_log_proba":
            finish = task(_finished, _core.finish_log_probabilities, spread=network.spread_)
            return finish(self._partial(queries, "log_sums"))
        if method == "score_samples":
            finish = task(
                _finished, _core.finish_log_densities, spread=network.spread_, gain=_gain(network)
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
        survey = Survey.of(data, "values")
        targets = survey.target_columns
        assert targets is not None
        self._bounds = list(zip(targets.low.tolist(), targets.high.tolist(), strict=True))
        stand_in = _stand_in(model, survey, buffer_size)
        make = partial(
            _grnn_shard, dtype=survey.dtype, gain=_gain(stand_in), total=survey.total_weight
        )
        super().__init__(stand_in, survey, make)

    def _answers(
        self, method: str, options: dict[str, Any], place: Place, rows: Delayed
    ) -> Delayed:
        both = bool(options.get("return_std"))
        moments = self._partial(self._queries(place, rows), "moments" if both else "means")
        return task(_outputs, self._bounds, self._stand_in._flat_output, both)(moments)


def _stand_in(model: Any, survey: Survey, buffer_size: int, **declared: Any) -> Any:
    """One pattern, with the spread that a sample suggests and the scaling of all the rows."""
    searches = model.spread == "auto" or model.per_feature
    count = min(survey.rows_within(buffer_size), survey.count) if searches else 1
    ranks = np.sort(np.random.default_rng(0).choice(survey.count, count, replace=False))
    sample, network = survey.take(ranks), clone(model)
    if declared and not searches:
        network.priors = None
    network.partial_fit(sample.X, sample.y, sample_weight=sample.sample_weight, **declared)
    state = network._state() | survey.columns.state(network.scale_)
    few = ("patterns_", "pattern_weights_", network._targets_field)
    state |= {name: state[name][:1] for name in few}
    # The prior of that pattern's class may be zero.
    state |= {"priors_": None} if declared else {}
    network._adopt(state)
    return network.set_params(**copy.deepcopy(model.get_params()))


def _gain(network: Any) -> Array:
    return scaling.gain(network.feature_scale_ * network.feature_widths_)


def _patterns(block: Block, dtype: Any) -> Array:
    # A copy, since a block may be a view of an array that its owner can still change.
    return validation.matrix(block.X, "X").astype(dtype)


def _pnn_shard(
    block: Block,
    dtype: Any,
    gain: Array,
    classes: Array,
    class_weights: Array,
    shares: Array,
    costs: Array | None,
) -> Parcel | None:
    codes = codes_in(classes, block.y)
    weights = block.weights / class_weights[codes] * shares[codes]
    contents = _patterns(block, dtype), gain, weights, codes, len(classes), None, costs, ONE_THREAD
    return Parcel(_core.Pnn, *contents) if weights.any() else None


def _grnn_shard(block: Block, dtype: Any, gain: Array, total: float) -> Parcel | None:
    weights = block.weights / total
    targets = validation.targets(block.y, len(weights))[0].copy()
    contents = _patterns(block, dtype), gain, weights, targets, ONE_THREAD
    return Parcel(_core.Grnn, *contents) if weights.any() else None


def _checked_rows(place: Place, rows: Any, stand_in: Parcel) -> Array:
    network = stand_in.open()
    if not blocks.length(rows):
        return np.empty((0, network.n_features_in_))
    with blocks.placed(place, rows):
        checked = network._rows(rows)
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
