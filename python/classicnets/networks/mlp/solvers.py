"""The solvers. Each leaves its last whole iteration in `Outcome`, even when it is interrupted."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve
from scipy.optimize import OptimizeResult, minimize

from classicnets import _core
from classicnets.core.calls import Call
from classicnets.core.state import Array
from classicnets.networks.mlp.design import Design

# Each iteration holds a matrix of weights × weights, and factorises it in cubic time.
MOST_LM_WEIGHTS = 3000


class Examples(NamedTuple):
    rows: Any
    # Class codes, or a matrix of values.
    targets: Array
    weights: Array


class Progress(NamedTuple):
    updates: int = 0
    rows_seen: int = 0
    rate_factor: float = 1.0
    best_loss: float = np.inf
    stale_epochs: int = 0


class Settings(NamedTuple):
    solver: str
    rate: float
    epochs: int
    tolerance: float
    patience: float
    shuffle: bool
    seed: int
    batch: int = 1
    alpha: float = 0.0
    schedule: str = "constant"
    power_t: float = 0.0
    momentum: float = 0.0
    nesterov: bool = False
    adam: tuple[float, float, float] = (0.0, 0.0, 0.0)
    dropout: float = 0.0
    early_stopping: bool = False
    stop_when_perfect: bool = False
    most_evaluations: int = 0


@dataclass
class Outcome:
    weights: Array
    moments: Array
    progress: Progress
    # For each iteration: the loss, the validation loss and the validation score.
    history: Any = field(default_factory=list)
    converged: bool = False


@dataclass(frozen=True)
class Problem:
    design: Design
    settings: Settings
    examples: Examples
    validation: Examples | None
    call: Call

    def solve(self, outcome: Outcome) -> None:
        solvers = {"lbfgs": self._lbfgs, "lm": self._levenberg_marquardt}
        solvers.get(self.settings.solver, self._stochastic)(outcome)

    @property
    def _quietly(self) -> Call:
        return (self.call[0], None)

    def loss(self, weights: Array) -> float:
        """The training loss as it is reported, without the L2 term."""
        return self.design.core(weights).evaluate(self.examples, self._quietly)[0]

    def _stochastic(self, outcome: Outcome) -> None:
        network = self.design.core(outcome.weights)
        trainer = _core.MlpTrainer(network, self.settings, outcome.progress, outcome.moments)
        try:
            outcome.converged = trainer.run(self.examples, self.validation, self.call)
        finally:
            outcome.weights, outcome.moments, progress, outcome.history = trainer.learnt()
            outcome.progress = Progress(*progress)

    def _record(self, outcome: Outcome, weights: Array, objective: float, decay: Array) -> bool:
        """Note a full-batch iteration, and return whether the watched loss has stalled."""
        penalty = 0.5 * float((decay * weights * weights).sum())
        loss = (objective - penalty) * self.design.reported_share + penalty
        weights, validation = weights.astype(outcome.weights.dtype), (np.nan, np.nan)
        if self.validation is not None:
            validation = self.design.core(weights).evaluate(self.validation, self._quietly)
        settings, progress = self.settings, outcome.progress
        watched = validation[0] if settings.early_stopping else loss
        if watched < progress.best_loss or not settings.early_stopping:
            outcome.weights = weights
        outcome.history.append((loss, *validation))
        is_stale = watched > progress.best_loss - settings.tolerance
        outcome.progress = progress._replace(
            best_loss=min(progress.best_loss, watched),
            stale_epochs=progress.stale_epochs + 1 if is_stale else 0,
        )
        if report := self.call[1]:
            report(1)
        return outcome.progress.stale_epochs > settings.patience

    def _decay(self) -> Array:
        return self.design.decaying() * (self.settings.alpha / self.examples.weights.sum())

    def _lbfgs(self, outcome: Outcome) -> None:
        settings, decay, dtype = self.settings, self._decay(), outcome.weights.dtype

        finite: list[float] = []
        overflowed_at = [-np.inf]

        def objective(weights: Array) -> tuple[float, Array]:
            with suppress(_core.Diverged):
                network = self.design.core(weights.astype(dtype))
                loss, gradient = network.gradient(self.examples, self._quietly)
                if np.isfinite(loss) and np.isfinite(gradient).all():
                    finite.append(loss + 0.5 * (decay * weights * weights).sum())
                    return finite[-1], gradient + decay * weights
            if not finite:
                raise _core.Diverged
            overflowed_at.append(len(outcome.history))
            # A trial step went too far. A higher, finite loss sends the line search back.
            return 10 * max(finite) + 1, np.zeros_like(weights)

        def after_iteration(intermediate_result: OptimizeResult) -> None:
            stalled = self._record(outcome, intermediate_result.x, intermediate_result.fun, decay)
            if stalled and settings.early_stopping:
                raise StopIteration

        result = minimize(
            objective,
            outcome.weights.astype(np.float64),
            jac=True,
            method="L-BFGS-B",
            callback=after_iteration,
            options={
                "maxiter": settings.epochs,
                "maxfun": settings.most_evaluations,
                "gtol": settings.tolerance,
            },
        )
        if overflowed_at[-1] >= len(outcome.history) - 1:
            # It stopped because it could not step, not because it had arrived.
            raise _core.Diverged
        if not outcome.history:
            self._record(outcome, result.x, result.fun, decay)
        # The other failure, a line search that finds nothing lower, is the limit of the precision.
        outcome.converged = result.status != 1

    def _levenberg_marquardt(self, outcome: Outcome) -> None:
        weights, decay = outcome.weights.astype(np.float64), self._decay()
        total, damping = self.examples.weights.sum(), 1e-3

        def objective(weights: Array) -> float:
            loss = self.loss(weights) / self.design.reported_share
            return loss + 0.5 * float((decay * weights * weights).sum())

        def trial(gram: Array) -> tuple[Array, float]:
            curvature = gram[:-1, :-1] + np.diag(total * decay + damping)
            try:
                factor = cho_factor(curvature, overwrite_a=True, check_finite=False)
                moved = weights - cho_solve(factor, gram[-1, :-1] + total * decay * weights)
                return moved, objective(moved)
            except (LinAlgError, _core.Diverged):
                return weights, np.inf

        current = objective(weights)
        while len(outcome.history) < self.settings.epochs and not outcome.converged:
            gram = self.design.core(weights).normal_equations(self.examples, self._quietly)
            if not np.isfinite(gram).all():
                raise _core.Diverged
            while damping <= 1e10:
                moved, lower = trial(gram)
                if lower < current:
                    weights, current, damping = moved, lower, max(damping * 0.1, 1e-20)
                    break
                damping *= 10
            outcome.converged = self._record(outcome, weights, current, decay) or damping > 1e10
