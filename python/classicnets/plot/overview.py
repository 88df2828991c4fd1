"""One figure that sums up a fit."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from sklearn.base import is_classifier, is_regressor

from classicnets.core import validation
from classicnets.core.estimator import Network
from classicnets.core.state import Array
from classicnets.networks.hamming import HammingNetwork
from classicnets.networks.radial.network import RadialNetwork
from classicnets.networks.som.trained import TrainedMap
from classicnets.plot import curves, inputs, maps, plane, style

_MOST_DOTS = 3000
_MOST_PLANES = 30
_PANEL_INCHES = (5.2, 4.2)


def summary(model: Any, X: Any, y: Any = None, *, figure: Figure | None = None) -> Array:
    """The pictures that suit a network and its training rows. Returns an array of axes.

    It draws into `figure`, which it resizes, or into a new one.
    """
    network = inputs.fitted(model, Network, "summary needs a classicnets network")
    panels, key_inches = _panels(model, network, X, y)
    if not panels:
        raise ValueError("The model was given its weights, so there is no fit to sum up.")
    if figure is None:
        from matplotlib import pyplot

        figure = pyplot.figure()
    figure.set_layout_engine("constrained", w_pad=0.12, h_pad=0.08)
    columns = 2 if len(panels) == 4 else len(panels)
    rows = len(panels) // columns
    width, heights = columns * _PANEL_INCHES[0] + key_inches, [rows * _PANEL_INCHES[1]]
    shown = min(network.n_features_in_, _MOST_PLANES) if isinstance(network, TrainedMap) else 0
    if shown:
        plane_width, plane_height = maps.panel_inches(network)
        across = min(shown, int(width / plane_width))
        heights.append(math.ceil(shown / across) * plane_height + 0.3)
    figure.set_size_inches(width, sum(heights))
    parts = figure.subfigures(len(heights), squeeze=False, height_ratios=heights)[:, 0]
    places = parts[0].subplots(rows, columns, squeeze=False).ravel()
    drawn = [draw(ax=ax) for draw, ax in zip(panels, places, strict=True)]
    if shown:
        grid = parts[1].add_gridspec(math.ceil(shown / across), across)
        places = [parts[1].add_subplot(grid[at]) for at in range(shown)]
        drawn += list(maps.component_planes(model, range(shown), ax=places))
        rest = f": the first {shown} of {network.n_features_in_}"
        parts[1].suptitle("Component planes" + rest * (shown < network.n_features_in_))
    return np.array(drawn, dtype=object)


def _panels(model: Any, network: Any, X: Any, y: Any) -> tuple[list[Callable[..., Axes]], float]:
    """The pictures, and the inches that their legends take."""
    if isinstance(network, HammingNetwork):
        return [partial(_separations, network)], 0
    panels: list[Callable[..., Axes]] = []
    is_map, key_inches = isinstance(network, TrainedMap), 0.0
    if is_map:
        panels += [partial(maps.u_matrix, model), partial(maps.hits, model, X)]
    if isinstance(network, RadialNetwork):
        panels.append(partial(curves.spread_curve, model))
    elif len(network.loss_curve_):
        panels.append(partial(curves.loss_curve, model))
    if is_regressor(network):
        panels += [] if y is None else [partial(_fitted_values, model, X, y)]
    elif is_classifier(network) and is_map:
        panels.append(partial(maps.label_map, model))
        key_inches = style.legend_width(network.classes_)
    elif network.n_features_in_ == 2 and is_map:
        panels.append(partial(plane.lattice, model, X))
    elif network.n_features_in_ == 2 and y is not None and np.ndim(y) == 1:
        panels.append(partial(plane.decision_regions, model, X, y))
        key_inches = style.legend_width(network.classes_)
    return panels, key_inches


def _sample(count: int) -> Array:
    return np.sort(np.random.default_rng(0).choice(count, min(count, _MOST_DOTS), replace=False))


def _fitted_values(model: Any, X: Any, y: Any, *, ax: Axes) -> Axes:
    network = inputs.network(model)
    rows = network._rows(inputs.encoded(model, X))
    targets, chosen = validation.targets(y, len(rows))[0], _sample(len(rows))
    fitted = plane.predicted(network, rows[chosen], None).reshape(len(chosen), -1)
    outputs = fitted.shape[1]
    if targets.shape[1] != outputs:
        raise ValueError(f"y has {targets.shape[1]} outputs, but the model has {outputs}.")
    dots = [
        ax.scatter(targets[chosen, at], fitted[:, at], 10, [colour], alpha=0.6, linewidths=0)
        for at, colour in enumerate(style.colours(outputs))
    ]
    ax.axline((targets[0, 0],) * 2, slope=1, color=style.INK, lw=0.8, ls="--")
    given: tuple[str, ...] = getattr(model, "targets_", ())
    names = list(given) or [f"output {at}" for at in range(outputs)]
    if 1 < outputs <= len(style.PALETTE):
        style.legend(ax, dots, names)
    name = given[0] if len(given) == 1 else "target"
    style.name_axes(ax, [name, "prediction"])
    ax.set_title("Training rows")
    return ax


def _separations(network: Any, *, ax: Axes) -> Axes:
    """How far patterns are from their nearest other one, which bounds the errors they survive."""
    ax.set(
        title="Stored patterns", xlabel="distance to the nearest other pattern", ylabel="patterns"
    )
    if network.n_patterns_ == 1:
        ax.text(0.5, 0.5, "There is only one.", ha="center", transform=ax.transAxes)
        return ax
    chosen = _sample(network.n_patterns_)
    if len(chosen) < network.n_patterns_:
        ax.set_ylabel(f"patterns, in a sample of {len(chosen):,}")
    distances, counts = np.unique_counts(network._nearest(network._codes[chosen], 2)[0][:, 1])
    ax.bar(distances, counts, color=style.BLUE)
    ax.set_xlim(left=-0.6)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    return ax
