"""Training a map: its start, the epochs of either algorithm, and its conclusion."""

from collections import deque
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils import check_random_state

from classicnets.core import memory, registry, scaling, validation
from classicnets.core.estimator import progress
from classicnets.core.recipe import Recipe
from classicnets.core.state import Array, State
from classicnets.networks.som import calibration, clustering, geometry, rescue, start
from classicnets.networks.som.geometry import Geometry
from classicnets.networks.som.model import MapModel
from classicnets.networks.som.rows import LocalRows, Rows
from classicnets.networks.som.unit_rows import UnitRows

if TYPE_CHECKING:
    from classicnets.networks.som.estimator import KohonenMap

FINAL_SIGMA = 0.7


def train(som: "KohonenMap[Any]", data: Rows, state: State) -> None:
    """Give `som` a new model, or on Ctrl-C that of the last whole epoch.

    If `state` has weights, this is one more pass from those.
    """
    continuing, learnt, rate = "weights" in state, None, som.contamination
    dtype, call = state["weights"].dtype if continuing else data.dtype, (som.n_jobs, None)
    random, count = check_random_state(som.random_state), data.counts()[0]
    if not continuing:
        calibration.require_rows(count, rate)
        state = state | _start(som, data, state, random)
    clustering.require_units(som.n_clusters, len(state["weights"]))
    folds, can_spare = ([], False) if rate is None else calibration.folds(count, rate)
    seen = data.without(folds[0]) if can_spare else data
    passes = partial(_one_more_pass if continuing else _epochs, som, state=state, random=random)

    def finished(learnt: State, rows: Rows) -> State:
        is_clustered = som.n_clusters is not None and not continuing
        learnt = rescue.rescued(learnt, rows, call) if is_clustered else learnt
        return learnt | {"weights": learnt["weights"].astype(dtype)}

    def trial(fold: Array) -> calibration.Trial:
        rows = data.without(fold)
        return calibration.Trial(finished(deque(passes(rows), 1)[0], rows), rows, fold)

    try:
        for learnt in passes(seen):  # noqa: B007
            pass
        assert learnt is not None
        kept, known = finished(learnt, seen), None
        if rate is not None:
            trials = [calibration.Trial(kept, seen, folds[0])] if can_spare else map(trial, folds)
            known = calibration.calibrated(kept, seen, data, trials, rate, call)
        som.model_ = _concluded(som, data, kept | {"calibration": known}, sampled=False)
    except KeyboardInterrupt:
        if learnt is not None:
            # A pass over every row would delay the interruption.
            learnt = learnt | {"weights": learnt["weights"].astype(dtype)}
            som.model_ = _concluded(som, data, learnt, sampled=True)
        raise


def _concluded(som: "KohonenMap[Any]", data: Rows, state: State, *, sampled: bool) -> MapModel:
    weights, curve, call = state["weights"], state["loss_curve"], (som.n_jobs, None)
    shape = Geometry.of(state, weights.dtype)
    found = data.assignment(shape, weights, sampled=sampled)
    state = state | {
        "loss_curve": [*curve, found.distance / found.weight] if found.weight else curve
    }
    # A map whose earlier rows are unknown cannot be judged by its latest ones.
    if not sampled and (earlier := state.get("unit_rows", ...)) is not None:
        rows = UnitRows.of(shape.points(weights), found.hits, found.moments, found.rows)
        state["unit_rows"] = rows if earlier is ... else earlier.merged(rows)
    model = registry.of(som).model_class().concluded(state, found, call)
    return model if sampled else model.clustered(som.n_clusters, call)


def _epochs(
    som: "KohonenMap[Any]", data: Rows, state: State, random: np.random.RandomState
) -> Iterator[State]:
    """The state after each epoch. The curve lacks that epoch: its error takes another pass."""
    shape, weights = Geometry.of(state, data.dtype), state["weights"]
    sigma, rate, mass = _sigmas(som, shape), _rates(som), None
    # Each state views the start of one array: copies would cost the square of the epochs.
    errors, known = np.empty(som.n_epochs), 0
    with progress(som, som.n_epochs, "epoch") as (_, report):
        for epoch in range(som.n_epochs):
            if som.algorithm == "online":
                weights, error = _online(
                    som, data, shape, weights, sigma, rate, (epoch, som.n_epochs), random
                )
                errors[epoch], known = error, epoch
            else:
                table, distance, total = data.statistics(shape, weights)
                if epoch and total:
                    errors[known], known = distance / total, known + 1
                width = sigma[0] * (sigma[1] / sigma[0]) ** (epoch / max(som.n_epochs - 1, 1))
                weights, mass = shape.updated(
                    weights, table, som.neighborhood, width, None, (som.n_jobs, None)
                )
            yield state | {"weights": weights, "mass": mass, "loss_curve": errors[:known]}
            if report:
                report(1)


def _one_more_pass(
    som: "KohonenMap[Any]", data: Rows, state: State, random: np.random.RandomState
) -> Iterator[State]:
    """One pass over new rows, at the schedule's final width and rate."""
    shape, weights, mass = (
        Geometry.of(state, state["weights"].dtype),
        state["weights"],
        state["mass"],
    )
    sigma, rate = _sigmas(som, shape)[1], _rates(som)[1]
    if som.algorithm == "batch" and mass is not None:
        table = data.statistics(shape, weights)[0]
        weights, mass = shape.updated(
            weights, table, som.neighborhood, sigma, mass, (som.n_jobs, None)
        )
    else:
        weights = _online(som, data, shape, weights, (sigma, sigma), (rate, rate), (0, 1), random)[
            0
        ]
    yield state | {"weights": weights, "mass": mass}


def _online(
    som: "KohonenMap[Any]",
    data: Rows,
    shape: Geometry,
    weights: Array,
    sigma: tuple[float, float],
    rate: tuple[float, float],
    epoch: tuple[int, int],
    random: np.random.RandomState,
) -> tuple[Array, float]:
    if not isinstance(data, LocalRows):
        raise ValueError('algorithm="online" takes rows one by one, so they must be in memory.')
    seed = random.randint(2**31) if som.shuffle else None
    return shape.core(weights, data.call).online_epoch(
        data.rows, data.weights, som.neighborhood, sigma, rate, epoch, seed, data.call
    )


def _sigmas(som: "KohonenMap[Any]", shape: Geometry) -> tuple[float, float]:
    if som.sigma is None:
        return max(max(shape.shape) / 4, FINAL_SIGMA), FINAL_SIGMA
    return _pair(som.sigma, "sigma", 1e-100, 1e100)


def _rates(som: "KohonenMap[Any]") -> tuple[float, float]:
    return _pair(som.learning_rate, "learning_rate", 0, 1)


def described(som: "KohonenMap[Any]", columns: scaling.Columns, inputs: State) -> State:
    """The metric and the kind of grid. `inputs` has the fields that describe the columns."""
    weights = _feature_weights(som.feature_weights, inputs)
    return columns.state(som.scale, inputs.get("recipe")) | {
        "feature_means": columns.mean,
        "feature_weights": weights,
        "metric": som.metric,
        "topology": som.topology,
        "toroidal": bool(som.toroidal),
    }


def _start(
    som: "KohonenMap[Any]", data: Rows, inputs: State, random: np.random.RandomState
) -> State:
    columns, (count, observations) = data.columns(), data.counts()
    features, recipe = len(columns.mean), _recipe(inputs)
    if not columns.weight.all():
        column = recipe.sources[recipe.feature_sources[columns.weight.argmin()]]
        name = repr(inputs["feature_names"][column]) if "feature_names" in inputs else column
        raise ValueError(f"X has no observed value in column {name}: drop it.")
    state = described(som, columns, inputs)
    gain, init = geometry.gain_of(state), som.init if isinstance(som.init, str) else "given"

    def complete(ranks: Array) -> tuple[Array, Array]:
        rows, weights = data.take(ranks)
        return np.where(np.isnan(rows), columns.mean, rows), weights

    if isinstance(som.shape, str) or init == "pca":
        sample, sample_weights = data.take(start.sample_ranks(count))
        # The sample's own mean: a huge value outside it would put the plane far from the rows.
        sampled = scaling.Columns.of(sample, sample_weights, (som.n_jobs, None))
        centre = np.where(sampled.weight > 0, sampled.mean, columns.mean)
        plane = start.Plane.of(np.nan_to_num(sample - centre) * gain, sample_weights)
    if not isinstance(som.shape, str):
        shape = geometry.checked_shape(som.shape)
    elif init == "given" and np.ndim(som.init) == 3:
        shape = geometry.checked_shape(np.shape(som.init)[:2])
    else:
        shape = plane.shape(
            observations, hexagonal=som.topology == "hexagonal", toroidal=som.toroidal
        )
    state["shape"], units = shape, shape[0] * shape[1]
    # The weights, their packed copies, and the tables of an epoch's sums.
    memory.require_memory(units * features * 8 * 16, f"a map of shape {shape}")
    positions = Geometry.of(state, data.dtype).grid().positions()
    if init == "pca":
        spread = plane.lattice(positions) / np.where(gain > 0, gain, np.inf)
        weights = (centre + spread).clip(columns.low, columns.high)
    elif init == "random":
        weights = random.uniform(columns.low, columns.high, (units, features))
    elif init == "sample":
        few = count < 100 * units
        weights = complete(random.choice(count, units, replace=units > count or not few))[0]
    else:
        weights = unit_weights(som.init, shape, "init")
        if weights.shape[1] == features - recipe.is_mark.sum():
            weights = np.pad(weights, [(0, 0), (0, features - weights.shape[1])])
        if weights.shape[1] != features:
            raise ValueError(f"init has {weights.shape[1]} features, but X has {features}.")
    return state | {"weights": weights}


def _recipe(inputs: State) -> Recipe:
    return inputs.get("recipe") or Recipe.plain(inputs["n_features"])


def _feature_weights(given: Any, inputs: State) -> Array:
    """One for each feature, from one for each column."""
    recipe, count = _recipe(inputs), inputs["n_features"]
    if isinstance(given, dict):
        known: Any = inputs.get("feature_names", inputs.get("column_labels", range(count)))
        names, given = list(map(str, known)), {str(name): each for name, each in given.items()}
        if unknown := [name for name in given if name not in names]:
            raise ValueError(f"feature_weights has {unknown}, which are not columns of X.")
        given = [given.get(name, 1) for name in names]
    weights = validation.non_negative(np.ones(count) if given is None else given, "feature_weights")
    if weights.shape != (count,) or not weights.any():
        raise ValueError(f"feature_weights must be {count} numbers, not all of them zero.")
    return weights[recipe.sources[recipe.feature_sources]]


def unit_weights(given: Any, shape: tuple[int, int], name: str) -> Array:
    """Units by features, from that or from rows by columns by features."""
    if np.ndim(given) == 3 and np.shape(given)[:2] == shape:
        given = np.reshape(given, (shape[0] * shape[1], -1))
    weights = validation.matrix(given, name)
    validation.require_finite(weights, name)
    if len(weights) != shape[0] * shape[1]:
        raise ValueError(
            f"{name} has {len(weights)} rows, but shape {shape} needs one for each unit."
        )
    return weights


def _pair(given: Any, name: str, lowest: float, highest: float) -> tuple[float, float]:
    values = validation.non_negative(given, name)
    if values.shape not in ((), (2,)) or values.min() < lowest or values.max() > highest:
        bounds = "positive" if lowest else f"from 0 to {highest}"
        raise ValueError(f"{name} must be a number or (start, end), {bounds}, not {given}.")
    first, last = np.broadcast_to(values, 2)
    return float(first), float(last)
