"""A map in the plane of its two features."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from classicnets.networks.som.estimator import KohonenMap
from classicnets.networks.som.plots.cells import inner_edges
from classicnets.toolkits.drawing import inputs, style
from classicnets.toolkits.drawing.quantities import scattered


def lattice(som: Any, X: Any = None, *, ax: Axes | None = None) -> Axes:
    """A two-feature map's units, joined to their grid neighbours, over the rows of `X`."""
    network = inputs.fitted(som, KohonenMap, "lattice needs a self-organising map")
    quantities = inputs.quantities(network, X)
    if len(quantities) != 2:
        raise ValueError(
            f"lattice needs a map of two features, not {len(quantities)}. Try component_planes."
        )
    weights = network.model_.inputs.recipe.decoded(network.weights_)
    rows = np.empty((0, 2)) if X is None else scattered(inputs.coded(som, X), quantities)
    ax = style.axes(ax, (5.6, 5))
    size = float(np.clip(12000 / max(len(rows), 1), 2, 14))
    ax.scatter(rows[:, 0], rows[:, 1], s=size, c=style.ORANGE, alpha=0.55, linewidths=0)
    # The links that close a torus are drawn lighter: they cross the whole picture.
    inner = inner_edges(network)
    closing = np.array(list({*map(tuple, np.sort(network.neighbors_))} - {*map(tuple, inner)}), int)
    width = float(np.clip(16 / np.sqrt(len(weights)), 0.35, 1.3))
    for edges, alpha in ((closing.reshape(-1, 2), 0.3), (inner, 1)):
        links = LineCollection(list(weights[edges]), colors=style.BLUE, lw=width, alpha=alpha)
        ax.add_collection(links)
    ax.scatter(weights[:, 0], weights[:, 1], s=12 * width**2, c=style.BLUE, linewidths=0, zorder=3)
    ax.autoscale_view()
    inputs.mark_axes(ax, quantities)
    return ax
