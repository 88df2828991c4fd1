"""The multilayer perceptron for classification."""

from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags, compute_sample_weight
from sklearn.utils.metaestimators import available_if

from classicnets.core import targets, validation
from classicnets.core.estimator import Fitted
from classicnets.core.parameters import StrOptions
from classicnets.core.state import Array, State
from classicnets.networks.mlp import takeover
from classicnets.networks.mlp.model import MLPClassifierModel, output_function
from classicnets.networks.mlp.multilayer import MultilayerPerceptron, is_stochastic
from classicnets.networks.mlp.solvers import Examples


class MLPClassifier(ClassifierMixin, MultilayerPerceptron[MLPClassifierModel]):
    """A multilayer perceptron for binary, multiclass and multilabel targets.

    It takes every parameter of scikit-learn's `MLPClassifier`, with the same meaning, and has
    the same fitted attributes. Early stopping watches the validation loss.

    Other parameters
    ----------------
    class_weight : None, "balanced" or dict
        A factor on each class's rows. "balanced" gives every class the same total weight.
    dropout : float
        The share of hidden neurons silenced for each training row.
    scale : None, "standard" or "minmax"
        Feature scaling, learnt at the first fit. `coefs_` applies to the scaled features.
    init : "glorot" or "uniform"
        scikit-learn's starting weights, or uniform ones between -1 and 1.
    steepness : float
        α in `1/(1 + exp(-αx))` and `tanh(αx)`, for the hidden layers.
    n_jobs : int or None
        Threads. None means `RAYON_NUM_THREADS`, else `OMP_NUM_THREADS`, else every core.
    """

    _parameter_constraints = {
        "class_weight": [None, StrOptions({"balanced"}), dict],
    }
    loss = "log_loss"

    classes_ = Fitted[Array]()

    def __init__(
        self,
        hidden_layer_sizes: Any = (100,),
        activation: str = "relu",
        *,
        solver: str = "adam",
        alpha: float = 0.0001,
        batch_size: int | str = "auto",
        learning_rate: str = "constant",
        learning_rate_init: float = 0.001,
        power_t: float = 0.5,
        max_iter: int = 200,
        shuffle: bool = True,
        random_state: Any = None,
        tol: float = 1e-4,
        verbose: bool = False,
        warm_start: bool = False,
        momentum: float = 0.9,
        nesterovs_momentum: bool = True,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        n_iter_no_change: float = 10,
        max_fun: int = 15000,
        class_weight: Any = None,
        dropout: float = 0.0,
        scale: str | None = None,
        init: str = "glorot",
        steepness: float = 1.0,
        n_jobs: int | None = None,
    ) -> None:
        self._keep(locals())

    @classmethod
    def from_weights(
        cls,
        coefs: Any,
        intercepts: Any,
        classes: Any = None,
        *,
        multilabel: bool = False,
        **parameters: Any,
    ) -> Self:
        """A fitted network with these weights: `coefs[i]` is inputs by outputs.

        `classes` names the outputs in order; a lone output stands for the second of two classes.
        Train on with `partial_fit`, or with `fit` under `warm_start=True`.
        """
        outputs = np.size(intercepts[-1]) if len(intercepts) else 1
        given = np.arange(max(outputs, 2)) if classes is None else classes
        distinct, codes = targets.labels(given, None, "classes")
        if len(distinct) != len(codes):
            raise ValueError("classes must be distinct.")
        described = {"classes": distinct[codes], "multilabel": multilabel}
        return cls._with_weights(coefs, intercepts, described, parameters)

    @classmethod
    def from_sklearn(cls, fitted_model: Any) -> Self:
        """Take over a fitted `sklearn.neural_network.MLPClassifier`, optimizer and all."""
        from sklearn import neural_network

        source, state = fitted_model, takeover.state_of(fitted_model, neural_network.MLPClassifier)
        multilabel = source.out_activation_ == "logistic" and source.n_outputs_ > 1
        state |= {"classes": source.classes_, "multilabel": multilabel}
        return cls._with_weights(source.coefs_, source.intercepts_, state, source.get_params())

    @available_if(is_stochastic)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, classes: Any = None) -> Self:
        """One epoch over these rows. The first call needs `classes`: every label there will be."""
        if self.class_weight == "balanced":
            raise ValueError(
                'class_weight="balanced" needs all the rows at once. Give partial_fit a dict, '
                "for instance from sklearn.utils.compute_class_weight."
            )
        with self._training(continuing=True) as earlier:
            self._check_declared(classes, earlier.classes if earlier else None)
            return self._one_epoch(X, y, sample_weight, classes, earlier)

    def predict(self, X: Any) -> Array:
        """The most probable class or, for multilabel targets, a 0 or 1 for each label."""
        return self._score(self.model_.predict, X)

    def predict_proba(self, X: Any) -> Array:
        """Probabilities, rows by classes, in the precision of the weights."""
        return self._score(self.model_.predict_proba, X)

    def predict_log_proba(self, X: Any) -> Array:
        """Log-probabilities, finite even where a probability rounds to zero."""
        return self._score(self.model_.predict_log_proba, X)

    def _head(self, state: State) -> State:
        classes, outputs = len(state["classes"]), len(state["intercepts"][-1])
        function = output_function(classes, outputs, multilabel=state["multilabel"])
        return {"out_activation": function, "loss": "log_loss"}

    def _first_targets(self, y: Any, rows: int, classes: Any) -> tuple[State, int]:
        if width := _label_columns(y):
            return {"classes": np.arange(width), "multilabel": True}, width
        found = (
            targets.labels(y, rows) if classes is None else targets.labels(classes, None, "classes")
        )
        count = len(found[0])
        return {"classes": found[0], "multilabel": False}, 1 if count == 2 else count

    def _examples(self, state: State, rows: Any, y: Any, weights: Array, name: str) -> Examples:
        classes = state["classes"]
        if _label_columns(y) != (len(classes) if state["multilabel"] else 0):
            raise ValueError(f"{name} does not have the shape of the targets that the network has.")
        if state["multilabel"]:
            marks = targets.values(y.toarray() if issparse(y) else y, rows.shape[0], name)[0]
            if not np.isin(marks, (0, 1)).all():
                raise ValueError(
                    f"Unknown label type: {name} has several columns, so it must hold 0 and 1."
                )
            if isinstance(self.class_weight, dict):
                raise ValueError('For multilabel targets, class_weight must be None or "balanced".')
            factors = compute_sample_weight("balanced", marks) if self.class_weight else 1
            return Examples(rows, marks, weights * factors)
        codes = targets.codes_in(classes, y, rows.shape[0], name)
        return Examples(rows, codes, weights * self._class_factors(classes, codes, weights)[codes])

    def _class_factors(self, classes: Array, codes: Array, weights: Array) -> Array:
        factors = np.ones(len(classes))
        if self.class_weight == "balanced":
            totals = np.bincount(codes, weights, len(classes))
            np.divide(
                totals.sum() / np.count_nonzero(totals), totals, out=factors, where=totals > 0
            )
        elif self.class_weight:
            given = self.class_weight
            # A fold may lack a class, but a key beside an unnamed class is likely a slip.
            if not given.keys() >= set(classes.tolist()):
                targets.codes_of(classes, np.array(list(given), object), "class_weight")
            factors = validation.non_negative(
                [given.get(c, 1) for c in classes.tolist()], "class_weight"
            )
        return factors

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


def _label_columns(y: Any) -> int:
    """The number of labels of a multilabel target, and 0 for any other."""
    shape = y.shape if hasattr(y, "shape") else targets.label_array(y).shape
    return shape[1] if len(shape) == 2 and shape[1] > 1 else 0
