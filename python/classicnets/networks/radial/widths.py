"""A width for each feature of a Euclidean network, by the gradient of its leave-one-out loss."""

import numpy as np
from scipy.optimize import minimize

from classicnets import _core
from classicnets.core import lapack
from classicnets.core.calls import Call
from classicnets.core.state import Array
from classicnets.networks.radial.model import RadialModel

# The penalty on each squared log-width, against the loss summed over the trials.
SHRINKAGE = 2.0


def learnt_widths(
    model: RadialModel,
    copies: _core.Copies,
    trials: tuple[Array, Array],
    call: Call,
    *,
    free_spread: bool,
) -> Array:
    """Each feature's width as a multiple of the spread; their geometric mean is 1."""
    # The line search needs a loss that is smooth to more digits than float32 has.
    points, gain = model.all_points(call).astype(np.float64, copy=False), model.gain
    held_out = _core.HeldOut(copies, points, *trials)
    penalty = SHRINKAGE / len(held_out)

    def objective(logs: Array) -> tuple[float, Array]:
        relative = logs - logs.mean()
        trial = gain * np.exp(-(logs if free_spread else relative))
        network = model.build(points, trial, model.pattern_weights, model.pattern_answers, call)
        loss, gradient = held_out.loss_and_gradient(network, points, trial, model.spread, call)
        if model.labels is None:
            # A mean squared error's log-likelihood is half its logarithm.
            loss, gradient = 0.5 * np.log(loss + 1e-12), 0.5 * gradient / (loss + 1e-12)
        gradient = gradient if free_spread else gradient - gradient.mean()
        return loss + penalty * np.square(relative).sum(), gradient + 2 * penalty * relative

    lapack.start_scipy()
    logs = minimize(
        objective,
        np.zeros_like(gain),
        jac=True,
        method="L-BFGS-B",
        bounds=[(-7, 7)] * gain.size,
        options={"maxiter": 30, "maxfun": 40, "ftol": 1e-4},
    ).x
    return np.exp(logs - logs.mean())
