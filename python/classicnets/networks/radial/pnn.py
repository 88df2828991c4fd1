"""The probabilistic neural network."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils._param_validation import StrOptions

from classicnets import _core
from classicnets.core import validation
from classicnets.core.state import Array, Shaped, State
from classicnets.networks.radial.network import RadialNetwork


class PNNClassifier(ClassifierMixin, RadialNetwork):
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

    _fields = {
        **RadialNetwork._fields,
        "classes_": Shaped(axes=("classes",), dtypes=()),
        "pattern_classes_": Shaped(axes=("patterns",), dtypes=("uint32",)),
        "priors_": Shaped(axes=("classes",), optional=True),
        "costs_": Shaped(axes=("classes", "classes"), optional=True),
    }
    _parameter_constraints = {
        **RadialNetwork._parameter_constraints,
        "priors": [None, StrOptions({"uniform"}), "array-like"],
        "costs": [None, "array-like"],
    }
    _targets_field = "pattern_classes_"

    classes_: Array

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
        return self._add(X, y, classes, sample_weight, continuing=self.__sklearn_is_fitted__())

    def predict(self, X: Any) -> Array:
        """The most probable class or, with `costs`, the one of least expected cost."""
        decisions = self._ask("decisions", X)
        return self.classes_[decisions]

    def predict_proba(self, X: Any) -> Array:
        """Class probabilities, rows by classes."""
        return self._ask("probabilities", X)

    def predict_log_proba(self, X: Any) -> Array:
        """Log-probabilities, finite however far a class is, unless it has no weight at all."""
        return self._ask("log_probabilities", X)

    def score_samples(self, X: Any) -> Array:
        """The log density of each row, in the data's own units. Low values are novel."""
        return self._ask("log_densities", X)

    def _add(self, X: Any, y: Any, declared: Any, sample_weight: Any, *, continuing: bool) -> Self:
        self._validate_params()
        validation.require_target(y, self)
        rows, state = self._training_rows(X, continuing=continuing)
        classes, codes, moved = validation.growing_labels(
            y, len(rows), declared, state.get("classes_")
        )
        if continuing:
            state["pattern_classes_"] = moved[state["pattern_classes_"]]
        state |= {
            "classes_": classes,
            "priors_": self._checked_priors(len(classes)),
            "costs_": self._checked_costs(len(classes)),
        }
        self._learn(self._with_patterns(state, rows, codes, sample_weight))
        return self

    def _checked_priors(self, classes: int) -> Array | None:
        if self.priors is None:
            return None
        is_uniform = isinstance(self.priors, str)
        priors = np.ones(classes) if is_uniform else validation.non_negative(self.priors, "priors")
        if priors.shape != (classes,) or not priors.any():
            raise ValueError(
                f"priors must be {classes} numbers, one a class, not all of them zero."
            )
        return priors / priors.sum()

    def _checked_costs(self, classes: int) -> Array | None:
        if self.costs is None:
            return None
        costs = validation.matrix(self.costs, "costs").astype(np.float64)
        validation.require_finite(costs, "costs")
        if costs.shape != (classes, classes):
            raise ValueError(f"costs must have shape {(classes, classes)}, not {costs.shape}.")
        return costs

    def _build(self, state: State, patterns: Array, gain: Array) -> _core.Pnn:
        return _core.Pnn(
            patterns,
            gain,
            state["pattern_weights_"],
            state["pattern_classes_"],
            len(state["classes_"]),
            state["priors_"],
            state["costs_"],
            self._quietly,
        )
