"""The curve of a training by epochs."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from classicnets.toolkits.drawing import inputs, style


def loss_curve(model: Any, *, ax: Axes | None = None) -> Axes:
    """A perceptron's loss by epoch, with any validation loss, or a map's quantization error."""
    network = inputs.network(model)
    if not hasattr(network, "loss_curve_"):
        raise ValueError(
            "loss_curve needs a fitted perceptron or map, and this "
            f"{type(network).__name__} has no loss_curve_."
        )
    losses = np.asarray(network.loss_curve_)
    if not len(losses):
        raise ValueError("The model was given its weights, so it has no loss curve.")
    ax, steps = style.axes(ax), getattr(network, "step_curve_", None)
    epochs = np.arange(1, len(losses) + 1) if steps is None else steps
    dots = "." if len(losses) <= 40 else ""
    ax.plot(epochs, losses, color=style.BLUE, marker=dots, label="training")
    if (held_out := getattr(network, "validation_loss_curve_", None)) is not None:
        # The validation curve is that of the latest fit, which a warm start appends to others.
        latest = epochs[-len(held_out) :]
        ax.plot(latest, held_out, "--", color=style.VERMILION, marker=dots, label="validation")
        ax.legend(frameon=False)
    if losses.min() > 0 and losses.max() > 50 * losses.min():
        ax.set_yscale("log")
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    ax.set(xlabel="epoch" if steps is None else "step", title="Training")
    ax.set_ylabel(getattr(getattr(network, "model_", None), "loss_name", "loss"))
    return ax
