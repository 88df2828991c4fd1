"""The probabilistic and the general regression neural network, as estimators."""

from numbers import Real
from typing import Any, Self, TypeVar

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags

from classicnets.core import parameters, targets, validation
from classicnets.core.estimator import Estimator, Fitted, progress, training_rows
from classicnets.core.parameters import Interval, StrOptions
from classicnets.core.state import Array, State
from classicnets.networks.radial.model import GRNNModel, PNNModel, RadialModel
from classicnets.networks.radial.search import Wanted

M = TypeVar("M", bound=RadialModel)


class RadialNetwork(Estimator[M]):
    _parameter_constraints = {
        "spread": [Interval(Real, 0, None, closed="neither"), StrOptions({"auto"})],
        "scale": [*parameters.SCALE, StrOptions({"auto"})],
        "per_feature": ["boolean"],
    }

    spread: float | str
    scale: str | None
    per_feature: bool

    patterns_ = Fitted[Array]()
    pattern_weights_ = Fitted[Array]()
    spread_ = Fitted[float]()
    scale_ = Fitted[str | None]()
    feature_offset_ = Fitted[Array]()
    feature_scale_ = Fitted[Array]()
    feature_widths_ = Fitted[Array]()

    @property
    def loo_score_(self) -> float:
        """The leave-one-out score at `spread_`: accuracy, or R². Computed when first asked for."""
        return self.model_.loo_score(self._quietly)

    @property
    def spread_curve_(self) -> dict[str, Array] | None:
        """The search: `spread`, `score`, `risk` and `squared_error`. None for a given spread."""
        curve, names = self.model_.spread_curve, ("spread", "score", "risk", "squared_error")
        return None if curve is None else dict(zip(names, curve.T, strict=True))

    def _store(self, kind: type[M], earlier: M | None, state: State, added: State) -> Self:
        """`added` has the fields with an entry a pattern. Float64 rows make a model float64."""
        if earlier is not None:
            added = {
                n: np.concatenate([state.get(n, getattr(earlier, n)), added[n]]) for n in added
            }
            model = earlier.replace(**state | added)
        else:
            ones = np.ones(state["n_features"])
            unscaled: State = {
                "feature_offset": 0 * ones,
                "feature_scale": ones,
                "feature_widths": ones,
            }
            model = kind(**state, **added, **unscaled, spread=1.0)
        wanted = Wanted(self.spread, self.scale, self.per_feature)
        if not wanted.is_met_by(model):
            with progress(self, None, "row", delay=0 if wanted.searches else np.inf) as call:
                model = wanted.settled(model, call)
        self.model_ = model
        return self


class PNNClassifier(ClassifierMixin, RadialNetwork[PNNModel]):
    """Specht's probabilistic neural network, as MATLAB's `newpnn` defines it.

    Every training row is a neuron with activation `2^(-(distance/spread)²)`. A class's score is
    the sum over its neurons, and the highest score wins.

    Parameters
    ----------
    spread : float or "auto"
        The distance at which a neuron's activation is ½. "auto" chooses it by leave-one-out.
    scale : "auto", "standard", "minmax" or None
        Feature scaling. "auto" is None when `spread` is a number; otherwise leave-one-out picks
        between None and "standard".
    priors : None, "uniform" or array of shape (classes,)
        None uses the class frequencies.
    costs : array of shape (classes, classes) or None
        `costs[i, j]` is the cost of answering j when the truth is i. `predict` then minimises the
        expected cost; the probabilities do not change.
    per_feature : bool
        Learn a width for each feature, shrunk toward the common one.
    n_jobs : int or None
        Threads. None means `RAYON_NUM_THREADS`, else `OMP_NUM_THREADS`, else every core.
    verbose : bool
        Show a progress bar.

    Attributes
    ----------
    classes_ : the sorted labels, in the order of `priors`, `costs` and the probabilities.
    spread_ : the spread in use, in the scaled space.
    scale_ : the scaling in use, with its `feature_offset_` and `feature_scale_`.
    feature_widths_ : each feature's width as a multiple of `spread_`.
    patterns_, pattern_classes_, pattern_weights_ : the stored rows, in the data's units.
    """

    _parameter_constraints = {
        "priors": [None, StrOptions({"uniform"}), "array-like"],
        "costs": [None, "array-like"],
    }

    classes_ = Fitted[Array]()
    pattern_classes_ = Fitted[Array]()
    priors_ = Fitted[Array | None]()
    costs_ = Fitted[Array | None]()

    def __init__(
        self,
        spread: float | str = "auto",
        scale: str | None = "auto",
        priors: Any = None,
        costs: Any = None,
        per_feature: bool = False,
        *,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.spread = spread
        self.scale = scale
        self.priors = priors
        self.costs = costs
        self.per_feature = per_feature
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Store the rows and, if asked to, choose the spread and the scaling."""
        return self._add(X, y, None, sample_weight, continuing=False)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add rows, and any new classes. `classes` declares labels that have no rows yet."""
        return self._add(X, y, classes, sample_weight, continuing=True)

    def predict(self, X: Any) -> Array:
        """The most probable class or, with `costs`, the one of least expected cost."""
        return self._score(self.model_.predict, X)

    def predict_proba(self, X: Any) -> Array:
        """Class probabilities, rows by classes."""
        return self._score(self.model_.predict_proba, X)

    def predict_log_proba(self, X: Any) -> Array:
        """Log-probabilities, finite however far a class is, unless it has no weight at all."""
        return self._score(self.model_.predict_log_proba, X)

    def score_samples(self, X: Any) -> Array:
        """The log density of each row, in the data's own units. Low values are novel."""
        return self._score(self.model_.score_samples, X)

    def _add(self, X: Any, y: Any, declared: Any, sample_weight: Any, *, continuing: bool) -> Self:
        with self._training(continuing=continuing) as earlier:
            targets.require(y, self)
            rows, state = training_rows(self, X, earlier)
            known = None if earlier is None else earlier.classes
            classes, codes, moved = targets.growing_labels(y, len(rows), declared, known)
            if earlier is not None:
                state["pattern_classes"] = moved[earlier.pattern_classes]
            state |= {
                "classes": classes,
                "priors": checked_priors(self.priors, len(classes)),
                "costs": _checked_costs(self.costs, len(classes)),
            }
            weights = validation.sample_weights(sample_weight, len(rows))
            added = {"patterns": rows, "pattern_weights": weights, "pattern_classes": codes}
            return self._store(PNNModel, earlier, state, added)


class GRNNRegressor(RegressorMixin, RadialNetwork[GRNNModel]):
    """Specht's general regression network, as MATLAB's `newgrnn` defines it.

    A prediction is the mean of the training targets, weighted by `2^(-(distance/spread)²)`.

    Parameters
    ----------
    spread : float or "auto"
        The distance at which a row's weight is ½. "auto" chooses it by leave-one-out.
    scale : "auto", "standard", "minmax" or None
        Feature scaling. "auto" is None when `spread` is a number; otherwise leave-one-out picks
        between None and "standard".
    per_feature : bool
        Learn a width for each feature, shrunk toward the common one.
    n_jobs : int or None
        Threads. None means `RAYON_NUM_THREADS`, else `OMP_NUM_THREADS`, else every core.
    verbose : bool
        Show a progress bar.

    Attributes
    ----------
    spread_ : the spread in use, in the scaled space.
    scale_ : the scaling in use, with its `feature_offset_` and `feature_scale_`.
    feature_widths_ : each feature's width as a multiple of `spread_`.
    patterns_, pattern_targets_, pattern_weights_ : the stored rows, in the data's units.
    """

    pattern_targets_ = Fitted[Array]()

    def __init__(
        self,
        spread: float | str = "auto",
        scale: str | None = "auto",
        per_feature: bool = False,
        *,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.spread = spread
        self.scale = scale
        self.per_feature = per_feature
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Store the rows and, if asked to, choose the spread and the scaling."""
        return self._add(X, y, sample_weight, continuing=False)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows."""
        return self._add(X, y, sample_weight, continuing=True)

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The weighted mean of the targets and, with `return_std`, their weighted deviation."""
        if return_std:
            return self._score(self.model_.predict_with_std, X)
        return self._score(self.model_.predict, X)

    def _add(self, X: Any, y: Any, sample_weight: Any, *, continuing: bool) -> Self:
        with self._training(continuing=continuing) as earlier:
            targets.require(y, self)
            rows, state = training_rows(self, X, earlier)
            outputs = None if earlier is None else earlier.pattern_targets.shape[1]
            values, is_flat = targets.values(y, len(rows), outputs=outputs)
            if earlier is None:
                state["flat_output"] = is_flat
            weights = validation.sample_weights(sample_weight, len(rows))
            added = {"patterns": rows, "pattern_weights": weights, "pattern_targets": values}
            return self._store(GRNNModel, earlier, state, added)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def checked_priors(given: Any, classes: int) -> Array | None:
    if given is None:
        return None
    priors = (
        np.ones(classes) if isinstance(given, str) else validation.non_negative(given, "priors")
    )
    if priors.shape != (classes,) or not priors.any():
        raise ValueError(f"priors must be {classes} numbers, one a class, not all of them zero.")
    return priors / priors.sum()


def _checked_costs(given: Any, classes: int) -> Array | None:
    if given is None:
        return None
    costs = validation.matrix(given, "costs").astype(np.float64)
    validation.require_finite(costs, "costs")
    if costs.shape != (classes, classes):
        raise ValueError(f"costs must have shape {(classes, classes)}, not {costs.shape}.")
    return costs
