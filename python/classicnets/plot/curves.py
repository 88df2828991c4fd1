"""Curves of training, of the spread search, and of MaxNet's rounds."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from sklearn.base import is_regressor

from classicnets.core import validation
from classicnets.networks.hamming import maxnet
from classicnets.networks.radial.network import RadialNetwork
from classicnets.networks.som.trained import TrainedMap
from classicnets.plot import inputs, style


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
    ax, epochs = style.axes(ax), np.arange(1, len(losses) + 1)
    dots = "." if len(losses) <= 40 else ""
    ax.plot(epochs, losses, color=style.BLUE, marker=dots, label="training")
    if held_out := getattr(network, "validation_loss_curve_", None):
        # The validation curve is that of the latest fit, which a warm start appends to others.
        latest = epochs[-len(held_out) :]
        ax.plot(latest, held_out, "--", color=style.VERMILION, marker=dots, label="validation")
        ax.legend(frameon=False)
    if losses.min() > 0 and losses.max() > 50 * losses.min():
        ax.set_yscale("log")
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    ax.set(xlabel="epoch", title="Training")
    ax.set_ylabel("quantization error" if isinstance(network, TrainedMap) else "loss")
    return ax


def spread_curve(model: Any, *, ax: Axes | None = None) -> Axes:
    """A PNN's or GRNN's leave-one-out score by spread, with the spread in use marked.

    For a model that was given its spread, the curve is computed around it.
    """
    network = inputs.fitted(model, RadialNetwork, "spread_curve needs a PNN or a GRNN")
    if (curve := network.spread_curve_) is not None:
        spreads, scores = curve["spread"], curve["score"]
    else:
        spreads, held_out = (
            network.spread_ * np.geomspace(16, 1 / 16, 17),
            network._held_out(network._state()),
        )
        scores = held_out.verdicts(network._engine.core, spreads, network._quietly)[:, 0]
    ax, chosen = style.axes(ax), network.spread_
    ax.semilogx(spreads, scores, ".-", color=style.BLUE)
    ax.axvline(chosen, color=style.VERMILION, ls="--", lw=1)
    score = scores[np.abs(np.log(spreads / chosen)).argmin()]
    measure = "R²" if is_regressor(network) else "accuracy"
    ax.set(
        xlabel="spread" + (f" ({network.scale_} scaling)" if network.scale_ else ""),
        ylabel=f"leave-one-out {measure}",
        title=f"Spread {chosen:.3g}: {measure} {score:.3f}",
    )
    return ax


def maxnet_trace(trace: Any, names: Any = None, *, ax: Axes | None = None) -> Axes:
    """Each neuron's activation by round. The eight that last longest are named, the winner first.

    `trace` comes from `maxnet(..., return_trace=True)`. Given one row of starting activations
    instead, this runs the adaptive MaxNet on it.
    """
    if np.ndim(trace) == 1:
        trace = maxnet(trace, return_trace=True)[2]
    if np.ndim(trace) == 3 and len(trace) == 1:
        trace = trace[0]
    trace = validation.matrix(trace, "trace")
    validation.require_finite(trace, "trace")
    names = list(range(trace.shape[1]) if names is None else names)
    if len(names) != trace.shape[1]:
        raise ValueError(f"names has {len(names)} names for {trace.shape[1]} neurons.")
    order = np.lexsort((-trace[0], -np.count_nonzero(trace, axis=0), -trace[-1]))
    named, others = order[: len(style.PALETTE)], order[len(style.PALETTE) :]
    labels = [f"{style.shortened(names[named[0]], 22)} (winner)", *(names[at] for at in named[1:])]
    ax, rounds = style.axes(ax, (5.4 + style.legend_width(labels), 4.2)), np.arange(len(trace))
    lines = np.stack(np.broadcast_arrays(rounds, trace[:, others].T), axis=2)
    ax.add_collection(LineCollection(list(lines), colors="#BBBBBB", linewidths=0.7, zorder=1))
    handles = []
    for rank, (neuron, colour) in enumerate(zip(named, style.PALETTE, strict=False)):
        # Tied neurons run on top of each other, so the later ones are broken lines.
        look: dict[str, Any] = (
            {"lw": 2.6} if rank == 0 else {"lw": 1.5, "ls": (rank, (4, 1 + rank % 3))}
        )
        handles += ax.plot(
            rounds, trace[:, neuron], color=colour, marker="." * (len(trace) < 30), **look
        )
    if len(others):
        handles.append(Line2D([], [], color="#BBBBBB", lw=0.7))
        labels.append(f"{len(others):,} more")
    style.legend(ax, handles, labels)
    ax.xaxis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    ax.set(xlabel="round", ylabel="activation", title="MaxNet")
    return ax
