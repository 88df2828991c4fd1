"""Training a map: its parameters, its start, and the epochs of either algorithm."""

from collections.abc import Callable, Iterator
from numbers import Integral, Real
from typing import Any, NamedTuple, Protocol

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval, StrOptions

from classicnets.core import memory, scaling, validation
from classicnets.core.estimator import Call
from classicnets.core.state import Array, Shaped, State
from classicnets.networks.som import geometry, start
from classicnets.networks.som.geometry import Geometry
from classicnets.networks.som.trained import TrainedMap

FINAL_SIGMA = 0.7


class Rows(Protocol):
    """What batch training asks of its data, which need not be on one machine."""

    @property
    def dtype(self) -> Any: ...

    def columns(self) -> scaling.Columns: ...

    def counts(self) -> tuple[int, float]:
        """The rows of positive weight, and how many observations they stand for."""

    def take(self, places: Array) -> tuple[Array, Array]:
        """The rows at these places among those of positive weight, and their weights."""

    def statistics(self, geometry: Geometry, weights: Array) -> tuple[Array, float, float]:
        """As `_core.Som.statistics`, over all the rows."""


class LocalRows(NamedTuple):
    rows: Array
    weights: Array
    call: Call
    # The latest winners, which tell the next search where to look first.
    units: Array

    @property
    def dtype(self) -> Any:
        return self.rows.dtype

    def part(self, rows: slice) -> "LocalRows":
        tables = (self.rows, self.weights, self.units)
        chosen, weights, units = (np.ascontiguousarray(table[rows]) for table in tables)
        return LocalRows(chosen, weights, self.call, units)

    def columns(self) -> scaling.Columns:
        return scaling.Columns.of(self.rows, self.weights, self.call)

    def counts(self) -> tuple[int, float]:
        count = int(np.count_nonzero(self.weights))
        are_repeats = (self.weights == np.round(self.weights)).all()
        return count, float(self.weights.sum()) if are_repeats else count

    def take(self, places: Array) -> tuple[Array, Array]:
        chosen = np.flatnonzero(self.weights)[places]
        return self.rows[chosen], self.weights[chosen]

    def statistics(self, geometry: Geometry, weights: Array) -> tuple[Array, float, float]:
        core = geometry.core(weights, self.call)
        return core.statistics(self.rows, self.weights, self.call, self.units)


class KohonenMap(TrainedMap):
    _fields = {
        **TrainedMap._fields,
        "loss_curve_": Shaped(axes=("*",)),
        # The weight of the rows behind each batch-trained value, which partial_fit adds to.
        "_mass": Shaped(axes=("units", "features"), optional=True),
    }
    _parameter_constraints = {
        **TrainedMap._parameter_constraints,
        "shape": [StrOptions({"auto"}), "array-like"],
        "topology": [StrOptions(set(geometry.TOPOLOGIES))],
        "toroidal": ["boolean"],
        "algorithm": [StrOptions({"batch", "online"})],
        "neighborhood": [StrOptions({"gaussian", "bubble", "epanechnikov"})],
        "sigma": [None, Real, "array-like"],
        "learning_rate": [Real, "array-like"],
        "n_epochs": [Interval(Integral, 1, 2**53, closed="left")],
        "init": [StrOptions({"pca", "random", "sample"}), "array-like"],
        "metric": [StrOptions(set(geometry.METRICS))],
        "scale": scaling.CONSTRAINT,
        "feature_weights": [None, "array-like"],
        "shuffle": ["boolean"],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        shape: Any = "auto",
        *,
        topology: str = "hexagonal",
        toroidal: bool = False,
        algorithm: str = "batch",
        neighborhood: str = "gaussian",
        sigma: Any = None,
        learning_rate: Any = (0.5, 0.01),
        n_epochs: int = 30,
        init: Any = "pca",
        metric: str = "euclidean",
        scale: str | None = None,
        feature_weights: Any = None,
        shuffle: bool = True,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.shape = shape
        self.topology = topology
        self.toroidal = toroidal
        self.algorithm = algorithm
        self.neighborhood = neighborhood
        self.sigma = sigma
        self.learning_rate = learning_rate
        self.n_epochs = n_epochs
        self.init = init
        self.metric = metric
        self.scale = scale
        self.feature_weights = feature_weights
        self.shuffle = shuffle
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _local_rows(
        self, X: Any, sample_weight: Any, *, continuing: bool
    ) -> tuple[LocalRows, State]:
        self._validate_params()
        rows, state = self._training_rows(X, continuing=continuing, allow_nan=True)
        weights = validation.sample_weights(sample_weight, len(rows))
        return LocalRows(rows, weights, self._quietly, np.full(len(rows), -1)), state

    def _learn(
        self, data: LocalRows, state: State, describe: Callable[[State, Array, slice], State]
    ) -> None:
        """Train and adopt the result, or the last whole epoch on Ctrl-C.

        `describe(state, units, rows)` gives the state that follows from those rows' winners.
        """
        continuing, learnt = "weights_" in state, None

        def conclude(learnt: State, rows: slice) -> None:
            weights = learnt["weights_"].astype(
                state["weights_"].dtype if continuing else data.dtype
            )
            part = data.part(rows)
            _, distance, total = part.statistics(Geometry.of(learnt, weights.dtype), weights)
            curve, error, units = learnt["loss_curve_"], distance / (total or 1), part.units
            learnt = learnt | {
                "weights_": weights,
                "loss_curve_": [*curve, error] if total else curve,
            }
            self._adopt(learnt | describe(learnt, units, rows))

        try:
            for learnt in self._more(data, state) if continuing else self._epochs(data, state):  # noqa: B007
                pass
            assert learnt is not None
            conclude(learnt, slice(None))
        except KeyboardInterrupt:
            if learnt is not None:
                # A pass over every row would delay the interruption, so a sample stands in.
                affordable = max(16, 10**8 // learnt["weights_"].size)
                conclude(learnt, slice(None, None, 1 + len(data.rows) // affordable))
            raise

    def _epochs(self, data: Rows, state: State) -> Iterator[State]:
        """The state after each epoch. The curve lacks that epoch: its error takes another pass."""
        random = check_random_state(self.random_state)
        state = state | self._start(data, state["n_features_in_"], random)
        shape, weights = Geometry.of(state, data.dtype), state["weights_"]
        sigma, rate, errors, mass = self._sigmas(shape), self._rates(), [], None
        with self._progress(self.n_epochs, "epoch") as (_, report):
            for epoch in range(self.n_epochs):
                if self.algorithm == "online":
                    weights, error = self._online(
                        data, shape, weights, sigma, rate, (epoch, self.n_epochs), random
                    )
                    errors += [error] if epoch + 1 < self.n_epochs else []
                else:
                    table, distance, total = data.statistics(shape, weights)
                    errors += [distance / total] if epoch else []
                    width = sigma[0] * (sigma[1] / sigma[0]) ** (epoch / max(self.n_epochs - 1, 1))
                    weights, mass = shape.updated(
                        weights, table, self.neighborhood, width, None, self._quietly
                    )
                yield state | {"weights_": weights, "_mass": mass, "loss_curve_": errors[:epoch]}
                if report:
                    report(1)

    def _more(self, data: LocalRows, state: State) -> Iterator[State]:
        """One pass over new rows, at the schedule's final width and rate."""
        shape, weights, mass = (
            Geometry.of(state, state["weights_"].dtype),
            state["weights_"],
            state["_mass"],
        )
        sigma, rate = self._sigmas(shape)[1], self._rates()[1]
        if self.algorithm == "batch" and mass is not None:
            table = data.statistics(shape, weights)[0]
            weights, mass = shape.updated(
                weights, table, self.neighborhood, sigma, mass, self._quietly
            )
        else:
            random = check_random_state(self.random_state)
            weights = self._online(
                data, shape, weights, (sigma, sigma), (rate, rate), (0, 1), random
            )[0]
        yield state | {"weights_": weights, "_mass": mass}

    def _online(
        self,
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
        seed = random.randint(2**31) if self.shuffle else None
        return shape.core(weights, data.call).online_epoch(
            data.rows, data.weights, self.neighborhood, sigma, rate, epoch, seed, data.call
        )

    def _sigmas(self, shape: Geometry) -> tuple[float, float]:
        if self.sigma is None:
            return max(max(shape.shape) / 4, FINAL_SIGMA), FINAL_SIGMA
        return _pair(self.sigma, "sigma", 1e-100, 1e100)

    def _rates(self) -> tuple[float, float]:
        return _pair(self.learning_rate, "learning_rate", 0, 1)

    def _described(self, columns: scaling.Columns, features: int) -> State:
        """The metric and the kind of grid."""
        given = np.ones(features) if self.feature_weights is None else self.feature_weights
        weights = validation.non_negative(given, "feature_weights")
        if weights.shape != (features,) or not weights.any():
            raise ValueError(f"feature_weights must be {features} numbers, not all of them zero.")
        return columns.state(self.scale) | {
            "feature_means_": columns.mean,
            "feature_weights_": weights,
            "metric_": self.metric,
            "topology_": self.topology,
            "toroidal_": bool(self.toroidal),
        }

    def _start(self, data: Rows, features: int, random: np.random.RandomState) -> State:
        columns, (count, observations) = data.columns(), data.counts()
        if not columns.weight.all():
            raise ValueError(
                f"X has no observed value in column {columns.weight.argmin()}: drop it."
            )
        state = self._described(columns, features)
        gain, init = geometry.gain_of(state), self.init if isinstance(self.init, str) else "given"

        def complete(places: Array) -> tuple[Array, Array]:
            rows, weights = data.take(places)
            return np.where(np.isnan(rows), columns.mean, rows), weights

        if isinstance(self.shape, str) or init == "pca":
            sample, sample_weights = data.take(start.sample_places(count))
            # The sample's own mean: a huge value outside it would put the plane far from the rows.
            sampled = scaling.Columns.of(sample, sample_weights, self._quietly)
            centre = np.where(sampled.weight > 0, sampled.mean, columns.mean)
            plane = start.Plane.of(np.nan_to_num(sample - centre) * gain, sample_weights)
        if not isinstance(self.shape, str):
            shape = geometry.checked_shape(self.shape)
        elif init == "given" and np.ndim(self.init) == 3:
            shape = geometry.checked_shape(np.shape(self.init)[:2])
        else:
            shape = plane.shape(
                observations, hexagonal=self.topology == "hexagonal", toroidal=self.toroidal
            )
        state["shape_"], units = shape, shape[0] * shape[1]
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
            weights = unit_weights(self.init, shape, "init")
            if weights.shape[1] != features:
                raise ValueError(f"init has {weights.shape[1]} features, but X has {features}.")
        return state | {"weights_": weights}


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
