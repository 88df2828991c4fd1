"""Pictures of a self-organising map."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.gridspec import SubplotSpec
from sklearn.base import is_classifier, is_regressor

from classicnets.networks.som.plots import components, curve, maps, plane
from classicnets.toolkits.drawing import inputs, style
from classicnets.toolkits.drawing.panels import Summary

_MOST_PLANES = 30


def summary(model: Any, X: Any, y: Any) -> Summary:
    network = inputs.network(model)
    panels = [partial(maps.u_matrix, model), partial(maps.hits, model, X)]
    parts = Summary([*panels], strip=partial(_planes, model)).with_losses(model)
    if network.model_.cluster_curve is not None:
        parts.panels.append(partial(curve.cluster_curve, model))
    if is_classifier(network):
        parts.panels.append(partial(maps.label_map, model))
        parts.key_inches = style.legend_width(network.classes_)
    elif inputs.is_planar(network) and not is_regressor(network):
        parts.panels.append(partial(plane.lattice, model, X))
    return parts


def _planes(model: Any, width: float) -> tuple[float, Callable[[Figure, SubplotSpec], list[Axes]]]:
    network = inputs.network(model)
    features, (plane_width, plane_height) = network.n_features_in_, components.panel_inches(network)
    shown = min(features, _MOST_PLANES)
    across = min(shown, int(width / plane_width))
    rows = math.ceil(shown / across)

    def draw(figure: Figure, band: SubplotSpec) -> list[Axes]:
        grid = band.subgridspec(1 + rows, across, height_ratios=[1e-3] + [1] * rows)
        title = "Component planes" + f": the first {shown} of {features}" * (shown < features)
        figure.add_subplot(grid[0, :], title=title).set_axis_off()
        axes = [figure.add_subplot(grid[across + at]) for at in range(shown)]
        return list(components.component_planes(model, range(shown), ax=axes))

    return rows * plane_height + 0.3, draw
