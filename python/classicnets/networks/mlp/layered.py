"""What every layered network shares: its state, and running a solver on it."""

from contextlib import suppress
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval, Options

from classicnets import _core
from classicnets.core import scaling, validation
from classicnets.core.estimator import Network
from classicnets.core.state import REAL, Array, Count, Plain, Several, Shaped, State
from classicnets.networks.mlp.design import Design, flat
from classicnets.networks.mlp.solvers import Examples, Outcome, Problem, Progress, Settings

# Ending on this many times the starting loss is divergence, even if the loss is still finite.
_BLOW_UP = 100
# The same where an overshoot may pass: Adam's steps are bounded, and partial_fit will go on.
_PASSING_BLOW_UP = 1e6
# Cells scored at a time where input or output needs converting.
_BLOCK_CELLS = 1 << 20
POSITIVE = [Interval(Real, 0, None, closed="neither")]
NOT_NEGATIVE = [Interval(Real, 0, None, closed="left")]
COUNT = [Interval(Integral, 1, 2**63, closed="left")]


class LayeredNetwork(Network):
    _fields = {
        **Network._fields,
        **scaling.FIELDS,
        "coefs_": Several(each=Shaped(axes=("*", "*"), dtypes=REAL)),
        "intercepts_": Several(each=Shaped(axes=("*",), dtypes=REAL)),
        "out_activation_": Plain(types=(str,)),
        "_activation": Plain(types=(str,)),
        "_loss": Plain(types=(str,)),
        "_steepness": Plain(types=(float,)),
        "n_iter_": Count(),
        "t_": Count(),
        "_losses": Shaped(axes=("*",)),
        # The validation loss and score of each epoch of the latest fit that had validation rows.
        "_validation": Shaped(axes=("*", "*"), optional=True),
        # Where the optimizer stands, for partial_fit.
        "_solver": Plain(types=(str,), optional=True),
        "_moments": Shaped(axes=("*",), dtypes=REAL),
        "_updates": Count(),
        "_rate_factor": Plain(types=(float,)),
        "_stale_epochs": Count(),
    }
    _parameter_constraints = {
        **Network._parameter_constraints,
        "scale": scaling.CONSTRAINT,
        "steepness": POSITIVE,
        "max_iter": COUNT,
        "tol": NOT_NEGATIVE,
        "n_iter_no_change": [*COUNT, Options(Real, {np.inf})],
        "shuffle": ["boolean"],
        "random_state": ["random_state"],
    }

    scale: str | None
    coefs_: tuple[Array, ...]
    intercepts_: tuple[Array, ...]
    out_activation_: str
    _engine: _core.Mlp

    def _pack(self, state: State) -> _core.Mlp:
        if (curves := state["_validation"]) is not None and (
            curves.shape[1:] != (2,) or not len(curves)
        ):
            raise ValueError("_validation must have a loss and a score for each epoch")
        return Design.of(state).core(flat(state["coefs_"], state["intercepts_"]))

    @property
    def loss_curve_(self) -> list[float]:
        """The training loss of each epoch, L2 term included."""
        return self._state()["_losses"].tolist()

    @property
    def n_outputs_(self) -> int:
        """The number of output neurons."""
        return len(self._state()["intercepts_"][-1])

    def _untrained(self, coefs: Any, intercepts: Any, columns: scaling.Columns | None) -> State:
        """The state of a network with these weights, scaled by `columns` if there are any."""
        features = len(coefs[0])
        plain = {"feature_offset_": np.zeros(features), "feature_scale_": np.ones(features)}
        return {
            **(plain if columns is None else columns.state(self.scale)),
            "coefs_": coefs,
            "intercepts_": intercepts,
            "n_iter_": 0,
            "t_": 0,
            "_losses": np.empty(0),
            "_moments": np.empty(0),
            "_updates": 0,
            "_rate_factor": 1.0,
            "_stale_epochs": 0,
        }

    def _check_declared(self, classes: Any) -> None:
        """A classifier's `partial_fit` needs every class at first, and the same ones after."""
        known = self.__dict__.get("classes_")
        if known is None and classes is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        if known is not None and classes is not None and set(np.unique(classes)) != set(known):
            raise ValueError(f"classes={classes!r} is not the same as before: {known!r}.")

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
        design, start = Design.of(state), flat(state["coefs_"], state["intercepts_"])
        outcome = Outcome(start, start[:0], Progress(rows_seen=state["t_"]))
        moments = {"adam": 2, "sgd": int(settings.momentum > 0)}.get(settings.solver, 0)
        fits = (
            state.get("_solver") == settings.solver
            and state["_moments"].size == moments * start.size
        )
        if resuming and fits:
            outcome.moments = state["_moments"].astype(start.dtype)
            best, factor = state["_losses"].min(initial=np.inf), state["_rate_factor"]
            outcome.progress = Progress(
                state["_updates"], state["t_"], factor, best, state["_stale_epochs"]
            )
        examples = examples._replace(rows=validation.core_rows(examples.rows))
        held_out = held_out and held_out._replace(rows=validation.core_rows(held_out.rows))
        try:
            with self._progress(settings.epochs, "epoch") as call:
                problem = Problem(design, settings, examples, held_out, call)
                try:
                    problem.solve(outcome)
                except KeyboardInterrupt:
                    if len(outcome.history):
                        self._adopt(state | _trained(state, problem, outcome))
                    raise
            factor = _PASSING_BLOW_UP if resuming or settings.solver == "adam" else _BLOW_UP
            if _has_blown_up(problem, start, outcome, factor):
                raise _core.Diverged
            self._adopt(state | _trained(state, problem, outcome))
        except _core.Diverged:
            rate = "use a lower learning rate, or " if moments or settings.solver == "sgd" else ""
            raise ValueError(
                f"Training diverged: the loss or the weights grew without bound. To mend it, {rate}"
                'scale the data with scale="standard".'
            ) from None
        return outcome.converged

    def _ask(self, method: str, X: Any, *arguments: Any, labels: Array | None = None) -> Array:
        """The engine's answer for X or, with `labels`, the labels that it indexes."""
        # Whatever needs a copy is done by blocks, so that memory does not grow with the rows.
        is_table = isinstance(X, np.ndarray) or hasattr(X, "columns")
        if is_table and len(shape := X.shape) == 2 and shape[0] * shape[1] > 2 * _BLOCK_CELLS:
            is_ready = type(X) is np.ndarray and X.dtype.name in REAL and X.flags.c_contiguous
            if not (self.verbose or (is_ready and labels is None)):
                # A block's error would count rows from its own start, so the whole is tried again.
                with suppress(ValueError, TypeError):
                    return self._ask_by_blocks(method, X, arguments, labels)
        return self._ask_at_once(method, X, arguments, labels)

    def _ask_at_once(
        self, method: str, X: Any, arguments: tuple[Any, ...], labels: Array | None
    ) -> Array:
        rows = self._rows(X, sparse=True)
        answers = self._scored(getattr(self._engine, method), rows, *arguments)
        # Clipping serves a model of one class, whose one output may be positive.
        return answers if labels is None else labels.take(answers[:, 0], mode="clip")

    def _ask_by_blocks(
        self, method: str, X: Any, arguments: tuple[Any, ...], labels: Array | None
    ) -> Array:
        (count, width), rows = X.shape, getattr(X, "iloc", X)
        step = max(_BLOCK_CELLS // width, 1024)
        first = self._ask_at_once(method, rows[:step], arguments, labels)
        answers = np.empty((count, *first.shape[1:]), first.dtype)
        answers[:step] = first
        for start in range(step, count, step):
            block = slice(start, start + step)
            answers[block] = self._ask_at_once(method, rows[block], arguments, labels)
        return answers

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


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
    history, progress = np.asarray(outcome.history), outcome.progress
    return {
        **problem.design.layers(outcome.weights),
        **({"_validation": history[:, 1:]} if problem.validation else {}),
        "n_iter_": len(history),
        "t_": progress.rows_seen,
        "_losses": np.concatenate([state["_losses"], history[:, 0]]),
        "_solver": problem.settings.solver,
        "_moments": outcome.moments,
        "_updates": progress.updates,
        "_rate_factor": progress.rate_factor,
        "_stale_epochs": 0 if outcome.converged else progress.stale_epochs,
    }
