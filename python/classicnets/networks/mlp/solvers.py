"""Running a solver on a network's state.

The core's trainer owns the schedules, the stopping rule, the best weights and the test for
divergence. Python gives it examples and, for the full-batch solvers, their iterations.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from classicnets import _core
from classicnets.core import validation
from classicnets.core.calls import Call, quiet
from classicnets.core.state import Array, State
from classicnets.networks.mlp import full_batch
from classicnets.networks.mlp.design import Design, flat

STOCHASTIC = ("sgd", "adam")
# As in scikit-learn, `alpha` is set against weights as if they counted rows. Weights whose mean is
# outside this range are no counts, and would make the penalty everything or nothing.
_LIKELY_COUNTS = (1e-2, 1e6)


class Examples(NamedTuple):
    rows: Any
    # Class codes, or a matrix of values.
    targets: Array
    weights: Array

    def for_core(self) -> tuple[Any, Array, Array]:
        weights, counted = self.weights, np.count_nonzero(self.weights)
        if counted and not _LIKELY_COUNTS[0] <= weights.sum() / counted <= _LIKELY_COUNTS[1]:
            weights = weights / weights.max()
            weights *= counted / weights.sum()
        return validation.core_rows(self.rows), self.targets, weights


# All the examples, or a function that gives one epoch's a buffer at a time.
Supply: TypeAlias = Examples | Callable[[], Iterator[Examples]]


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
    # Whether the weights are more than a random draw.
    is_warm: bool = False
    # Whether the optimiser, too, goes on from where it stood.
    resuming: bool = False


def train(
    state: State,
    settings: Settings,
    supply: Supply,
    held_out: Examples | None,
    call: Call,
    keep: Callable[[State], None],
) -> bool:
    """Train from `state`, and return whether training converged.

    `keep` gets the new state at the end or, on Ctrl-C, that of the last whole epoch.
    """
    design, start = Design.of(state), flat(state["coefs"], state["intercepts"])
    is_resumed = settings.resuming and state.get("solver") == settings.solver
    resumed = _resumed(state, start.dtype) if is_resumed else None
    trainer = _core.MlpTrainer(design.core(start), settings, state.get("rows_seen", 0), resumed)
    examples, validation_set = _for_core(supply), held_out.for_core() if held_out else None

    def keep_learnt() -> None:
        weights, moments, (updates, rows_seen, rate_factor, stale), history = trainer.learnt()
        if not len(history):
            return
        curves = {"validation_curves": history[:, 1:]} if held_out else {}
        keep(
            {
                **state,
                **design.layers(weights),
                **curves,
                "n_iter": len(history),
                "rows_seen": rows_seen,
                "loss_curve": np.concatenate([state.get("loss_curve", []), history[:, 0]]),
                "solver": settings.solver,
                "moments": moments,
                "updates": updates,
                "rate_factor": rate_factor,
                "stale_epochs": stale,
            }
        )

    try:
        if settings.solver in STOCHASTIC:
            has_converged = trainer.run(examples, validation_set, call)
        else:
            report = partial(trainer.report, validation=validation_set, call=call)
            problem = full_batch.Problem(design, examples, settings.alpha, report, quiet(call))
            has_converged = _solve(problem, start, settings)
        trainer.check_result(examples, quiet(call))
    except KeyboardInterrupt:
        keep_learnt()
        raise
    keep_learnt()
    return has_converged


def _solve(problem: full_batch.Problem, start: Array, settings: Settings) -> bool:
    if settings.solver == "lm":
        return full_batch.levenberg_marquardt(problem, start, settings.epochs, settings.is_warm)
    limits = settings.epochs, settings.most_evaluations
    return full_batch.lbfgs(problem, start, *limits, settings.tolerance)


def _for_core(supply: Supply) -> Any:
    if isinstance(supply, Examples):
        return supply.for_core()
    return lambda: map(Examples.for_core, supply())


def _resumed(state: State, dtype: np.dtype[Any]) -> tuple[Array, int, float, float, int]:
    moments, best_loss = state["moments"], state["loss_curve"].min(initial=np.inf)
    counts = state["updates"], state["rate_factor"], best_loss, state["stale_epochs"]
    return moments.astype(dtype, copy=False), *counts
