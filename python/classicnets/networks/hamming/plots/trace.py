"""MaxNet's rounds."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from classicnets.core import validation
from classicnets.networks.hamming.competition import maxnet
from classicnets.toolkits.drawing import style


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
