"""What every layered network shares: its attributes, and running a solver on it."""

from numbers import Real
from typing import Any, TypeVar

import numpy as np

from classicnets import _core
from classicnets.core import parameters, registry, scaling, targets
from classicnets.core.estimator import Estimator, Fitted, progress
from classicnets.core.parameters import COUNT, NOT_NEGATIVE, POSITIVE, Options
from classicnets.core.state import Array, State
from classicnets.networks.mlp.model import LayeredModel
from classicnets.networks.mlp.solvers import STOCHASTIC, Examples, Settings, Supply, train

M = TypeVar("M", bound=LayeredModel)


class LayeredNetwork(Estimator[M]):
    _parameter_constraints = {
        "scale": parameters.SCALE,
        "steepness": POSITIVE,
        "max_iter": COUNT,
        "tol": NOT_NEGATIVE,
        "n_iter_no_change": [*COUNT, Options(Real, {np.inf})],
        "shuffle": ["boolean"],
        "random_state": ["random_state"],
    }

    scale: str | None

    coefs_ = Fitted[tuple[Array, ...]]()
    intercepts_ = Fitted[tuple[Array, ...]]()
    out_activation_ = Fitted[str]()
    feature_offset_ = Fitted[Array]()
    feature_scale_ = Fitted[Array]()
    n_iter_ = Fitted[int]()
    t_ = Fitted[int]("rows_seen")

    @property
    def loss_curve_(self) -> list[float]:
        """The training loss of each epoch, L2 term included."""
        return self.model_.loss_curve.tolist()

    @property
    def n_outputs_(self) -> int:
        """The number of output neurons."""
        return self.model_.n_outputs

    def _untrained(self, coefs: Any, intercepts: Any) -> State:
        """The state of a network with these weights, and no scaling."""
        features = len(coefs[0])
        plain = {"feature_offset": np.zeros(features), "feature_scale": np.ones(features)}
        return {"coefs": coefs, "intercepts": intercepts, **plain}

    def _scale(self, state: State) -> str | None:
        return scaling.chosen(self.scale, state["recipe"])

    def _scaling(self, state: State, rows: Any, weights: Array) -> State:
        if not self._scale(state):
            return {}
        return scaling.Columns.of(rows, weights, self._quietly).state(self.scale, state["recipe"])

    @staticmethod
    def _check_declared(classes: Any, known: Array | None) -> None:
        """A classifier's `partial_fit` needs every class at first, and the same ones after."""
        if known is None and classes is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        if known is not None and classes is not None:
            declared = targets.labels(np.ravel(targets.label_array(classes)), None, "classes")[0]
            if set(declared.tolist()) != set(known.tolist()):
                raise ValueError(f"classes={classes!r} is not the same as before: {known!r}.")

    def _keep_model(self, state: State) -> None:
        self.model_ = registry.of(self).model_class()(**state)

    def _train(
        self, state: State, settings: Settings, supply: Supply, held_out: Examples | None = None
    ) -> bool:
        """Train from `state` and keep the result. Returns whether training converged."""
        try:
            with progress(self, settings.epochs, "epoch") as call:
                return train(state, settings, supply, held_out, call, self._keep_model)
        except _core.Diverged:
            rate = "use a lower learning rate, or " if settings.solver in STOCHASTIC else ""
            raise ValueError(
                f"Training diverged: the loss or the weights grew without bound. To mend it, {rate}"
                'scale the data with scale="standard".'
            ) from None
