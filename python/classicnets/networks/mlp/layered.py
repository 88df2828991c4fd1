"""What every layered network shares: its attributes, and running a solver on it."""

from numbers import Real
from typing import Any, TypeVar

import numpy as np

from classicnets import _core
from classicnets.core import parameters, registry, scaling, targets, validation
from classicnets.core.estimator import Estimator, Fitted, progress
from classicnets.core.parameters import COUNT, NOT_NEGATIVE, POSITIVE, Options
from classicnets.core.state import Array, State
from classicnets.networks.mlp.design import Design, flat
from classicnets.networks.mlp.model import LayeredModel
from classicnets.networks.mlp.solvers import Examples, Outcome, Problem, Progress, Settings

M = TypeVar("M", bound=LayeredModel)

# Ending on this many times the starting loss is divergence, even if the loss is still finite.
_BLOW_UP = 100
# The same where an overshoot may pass: Adam's steps are bounded, and partial_fit will go on.
_PASSING_BLOW_UP = 1e6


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

    def _untrained(self, coefs: Any, intercepts: Any, columns: scaling.Columns | None) -> State:
        """The state of a network with these weights, scaled by `columns` if there are any."""
        features = len(coefs[0])
        plain = {"feature_offset": np.zeros(features), "feature_scale": np.ones(features)}
        return {
            **(plain if columns is None else columns.state(self.scale)),
            "coefs": coefs,
            "intercepts": intercepts,
            "n_iter": 0,
            "rows_seen": 0,
            "loss_curve": np.empty(0),
            "moments": np.empty(0),
            "updates": 0,
            "rate_factor": 1.0,
            "stale_epochs": 0,
        }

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

    def _columns(self, rows: Any, weights: Array) -> scaling.Columns | None:
        return scaling.Columns.of(rows, weights, self._quietly) if self.scale else None

    def _train(
        self,
        state: State,
        settings: Settings,
        examples: Examples,
        held_out: Examples | None = None,
        *,
        resuming: bool,
    ) -> bool:
        """Train from `state` and adopt the result. Returns whether training converged.

        `resuming` carries the optimizer on from where it stood.
        """
        design, start = Design.of(state), flat(state["coefs"], state["intercepts"])
        outcome = Outcome(start, start[:0], Progress(rows_seen=state["rows_seen"]))
        moments = {"adam": 2, "sgd": int(settings.momentum > 0)}.get(settings.solver, 0)
        fits = (
            state.get("solver") == settings.solver and state["moments"].size == moments * start.size
        )
        if resuming and fits:
            outcome.moments = state["moments"].astype(start.dtype)
            best, factor = state["loss_curve"].min(initial=np.inf), state["rate_factor"]
            outcome.progress = Progress(
                state["updates"], state["rows_seen"], factor, best, state["stale_epochs"]
            )
        examples = examples._replace(rows=validation.core_rows(examples.rows))
        held_out = held_out and held_out._replace(rows=validation.core_rows(held_out.rows))
        try:
            with progress(self, settings.epochs, "epoch") as call:
                problem = Problem(design, settings, examples, held_out, call)
                try:
                    problem.solve(outcome)
                except KeyboardInterrupt:
                    if len(outcome.history):
                        self._keep_model(state | _trained(state, problem, outcome))
                    raise
            factor = _PASSING_BLOW_UP if resuming or settings.solver == "adam" else _BLOW_UP
            if _has_blown_up(problem, start, outcome, factor):
                raise _core.Diverged
            self._keep_model(state | _trained(state, problem, outcome))
        except _core.Diverged:
            rate = "use a lower learning rate, or " if moments or settings.solver == "sgd" else ""
            raise ValueError(
                f"Training diverged: the loss or the weights grew without bound. To mend it, {rate}"
                'scale the data with scale="standard".'
            ) from None
        return outcome.converged


def _has_blown_up(problem: Problem, start: Array, outcome: Outcome, factor: float) -> bool:
    if not np.isfinite(outcome.weights).all():
        return True
    # Two more passes settle it, so they are spent only where there is a sign of trouble.
    has_grown = np.abs(outcome.weights).max() > 10 * np.abs(start).max()
    if outcome.history[-1][0] < factor and not has_grown:
        return False
    final = problem.loss(outcome.weights)
    return not (final <= factor or final <= factor * problem.loss(start))


def _trained(state: State, problem: Problem, outcome: Outcome) -> State:
    history, stand = np.asarray(outcome.history), outcome.progress
    return {
        **problem.design.layers(outcome.weights),
        **({"validation_curves": history[:, 1:]} if problem.validation else {}),
        "n_iter": len(history),
        "rows_seen": stand.rows_seen,
        "loss_curve": np.concatenate([state["loss_curve"], history[:, 0]]),
        "solver": problem.settings.solver,
        "moments": outcome.moments,
        "updates": stand.updates,
        "rate_factor": stand.rate_factor,
        "stale_epochs": 0 if outcome.converged else stand.stale_epochs,
    }
