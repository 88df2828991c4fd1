"""Pictures of a self-organising map's grid."""

import math
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from scipy.sparse import coo_array

from classicnets.core.state import Array
from classicnets.networks.som.estimator import KohonenMap
from classicnets.networks.som.plots import cells
from classicnets.toolkits.drawing import inputs, style

_EMPTY = "#F2F2F2"


def u_matrix(som: Any, clusters: Any = None, *, ax: Axes | None = None) -> Axes:
    """Each unit's mean distance to its neighbours: bright ridges separate groups.

    `clusters` draws borders. It is a number of clusters, or a label for each unit.
    """
    network = _map(som, "u_matrix")
    heights = network.u_matrix().ravel()
    if clusters is not None:
        clusters = network.cluster(clusters) if np.ndim(clusters) == 0 else np.ravel(clusters)
        if len(clusters) != len(heights):
            raise ValueError(f"clusters has {len(clusters)} labels for {len(heights)} units.")
    ax = cells.new_axes(network, ax)
    drawn = cells.draw(network, ax, array=heights, cmap="cividis", norm=cells.colour_scale(heights))
    if clusters is not None:
        cells.draw_borders(network, ax, clusters, on_dark=True)
    cells.colour_bar(network, ax, drawn, label="distance")
    ax.set_title("U-matrix")
    return ax


def hits(som: Any, X: Any, *, ax: Axes | None = None) -> Axes:
    """How many rows of `X` each unit wins, written in the cells where there is room."""
    network = _map(som, "hits")
    counts = network.hits(inputs.encoded(som, X)).ravel()
    most = max(int(counts.max()), 1)
    ax = cells.new_axes(network, ax)
    drawn = cells.draw(network, ax, array=np.ma.masked_equal(counts, 0), norm=Normalize(0, most))
    drawn.set_cmap(colormaps["viridis_r"].with_extremes(bad=_EMPTY))
    cells.colour_bar(
        network, ax, drawn, label="rows", ticks=MaxNLocator(5, integer=True, steps=[1, 2, 5, 10])
    )
    ax.set_title("Hits")
    texts = [str(count or "") for count in counts]
    inks = ["white" if count > 0.45 * most else "black" for count in counts]
    cells.write(network, ax, texts, inks)
    return ax


def label_map(som: Any, X: Any = None, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """Each unit's commonest label among the rows of `X` that it wins; grey where it wins none.

    Without `X` and `y`, the answers of a `SOMClassifier`.
    """
    network = _map(som, "label_map")
    classes, codes = _unit_classes(network, None if X is None else inputs.encoded(som, X), y)
    is_new, ax = ax is None, cells.new_axes(network, ax, beside=0)
    cells.draw(network, ax, facecolors=np.vstack([style.tints(len(classes)), [0.95] * 3])[codes])
    cells.draw_borders(network, ax, codes, on_dark=False)
    ax.set_title("Labels")
    texts = np.array([*map(str, classes), ""])[codes].tolist()
    if not cells.write(network, ax, texts, [style.INK] * len(texts)):
        _mark(network, ax, classes, codes, may_grow=is_new)
    return ax


def _mark(som: KohonenMap[Any], ax: Axes, classes: Array, codes: Array, *, may_grow: bool) -> None:
    """Where names do not fit, each cell gets its class's mark, and a legend explains them."""
    marks: list[dict[str, Any]] = [
        {"ls": "", "marker": style.marker(code), "color": colour, "mew": 0}
        for code, colour in enumerate(style.colours(len(classes)))
    ]
    if len(classes) <= style.MOST_STYLES:
        figure = ax.figure.figure
        across = int(ax.bbox.width / figure.dpi / style.entry_width(classes))
        under = max(across, 1) if cells.is_flat(som) else 0
        if may_grow:
            width, height = figure.get_size_inches()
            if under:
                figure.set_size_inches(width, height + 0.19 * math.ceil(len(classes) / under) + 0.2)
            else:
                figure.set_size_inches(width + style.legend_width(classes), max(height, 4))
        style.legend(ax, [Line2D([], [], ms=7, **mark) for mark in marks], classes, under=under)
    size = min(0.6 * cells.cell_points(som, ax), 12)
    for code, mark in enumerate(marks):
        ax.plot(*som.positions_[codes == code].T, ms=size, **mark)


def _map(som: Any, picture: str) -> Any:
    return inputs.fitted(som, KohonenMap, f"{picture} needs a self-organising map")


def _unit_classes(som: Any, X: Any, y: Any) -> tuple[Array, Array]:
    """The classes, and each unit's index among them or −1."""
    if X is None and y is None and hasattr(som, "unit_probabilities_"):
        return som.classes_, som.unit_probabilities_.argmax(axis=1)
    if X is None or y is None:
        raise ValueError("label_map needs both X and y, or a SOMClassifier and neither.")
    units = som.winners(X)[0]
    classes, codes = inputs.labels(y, len(units))
    placed = units >= 0
    votes = coo_array(
        (np.ones(placed.sum()), (units[placed], codes[placed])), (len(som.weights_), len(classes))
    ).tocsr()
    return classes, np.where(votes.sum(axis=1) > 0, votes.argmax(axis=1), -1)
