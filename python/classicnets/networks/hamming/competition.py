"""MaxNet on its own."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from classicnets import _core
from classicnets.core import parameters, validation
from classicnets.core.parameters import Interval, StrOptions, validate_params
from classicnets.networks.hamming.lists import MAX_ROUNDS, layer

INHIBITIONS = [*parameters.POSITIVE, StrOptions({"adaptive", "random"})]


def draw_seed(inhibition: Any, random_state: Any) -> int | None:
    """The seed of the weights, if they are random."""
    if inhibition != "random":
        return None
    return int(check_random_state(random_state).randint(2**53, dtype=np.int64))


@validate_params(
    {
        "inhibition": INHIBITIONS,
        "max_rounds": [Interval(Integral, 0, 2**62, closed="both")],
        "return_trace": ["boolean"],
        "random_state": ["random_state"],
        "n_jobs": parameters.JOBS,
    },
    prefer_skip_nested_validation=True,
)
def maxnet(
    activations: Any,
    inhibition: float | str = "adaptive",
    *,
    max_rounds: int = MAX_ROUNDS,
    return_trace: bool = False,
    random_state: Any = None,
    n_jobs: int | None = None,
) -> tuple[Any, ...]:
    """Let the neurons of each row inhibit each other: `yᵢ ← max(0, yᵢ − e·Σ_{j≠i} yⱼ)`.

    The rounds end when one neuron is left, when the survivors are equal (unless the weights are
    random), before a round that would silence every neuron, or after `max_rounds`. The strongest
    neuron then wins; of several, the first.

    Parameters
    ----------
    activations : array of shape (rows, neurons) or (neurons,)
        Starting values, zero or more.
    inhibition : "adaptive", float or "random"
        "adaptive" is `e = 1/(a − 1)` while `a` neurons are active. "random" gives each ordered
        pair of the `m` neurons a weight uniform in `(0, 1/(m − 1))`, so the largest value can lose.
    max_rounds : int
        The most rounds to run.
    return_trace : bool
        Also return the activations after every round.
    random_state : int, RandomState or None
        Seeds the random weights, which all rows share.
    n_jobs : int or None
        Threads.

    Returns
    -------
    winners, rounds : arrays of shape (rows,)
    traces : list of arrays of shape (rounds + 1, neurons), if `return_trace`
        Each starts with the row as given.

    For activations of shape (neurons,) these are one winner, one count and one trace.
    """
    try:
        is_flat = np.ndim(activations) == 1
    except ValueError:
        is_flat = False
    rows = np.asanyarray(activations)[None] if is_flat else activations
    rows = validation.matrix(rows, "activations", fewest_rows=0)
    settings = layer(inhibition, draw_seed(inhibition, random_state), max_rounds)
    winners, rounds, traces = _core.maxnet(rows, settings, bool(return_trace), (n_jobs, None))
    found = (winners, rounds, traces) if return_trace else (winners, rounds)
    return tuple(part[0] for part in found) if is_flat else found
