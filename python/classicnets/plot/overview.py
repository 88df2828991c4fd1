"""One figure that sums up a fit."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from classicnets.core import registry
from classicnets.core.estimator import Estimator
from classicnets.core.state import Array
from classicnets.toolkits.drawing import inputs
from classicnets.toolkits.drawing.panels import Summary

_PANEL_INCHES = (5.2, 4.2)


def summary(model: Any, X: Any, y: Any = None, *, figure: Figure | None = None) -> Array:
    """The pictures that suit a network and its training rows. Returns an array of axes.

    It draws into `figure`, which it resizes, or into a new one.
    """
    network = inputs.fitted(model, Estimator, "summary needs a classicnets network")
    own = registry.of(network).hook("plots", "summary")
    parts: Summary = own(model, X, y) if own else Summary().with_answers(model, X, y)
    if not (panels := parts.panels):
        raise ValueError("The model was given its weights, so there is no fit to sum up.")
    if figure is None:
        from matplotlib import pyplot

        figure = pyplot.figure()
    figure.set_layout_engine("constrained", w_pad=0.12, h_pad=0.08)
    columns = 2 if len(panels) == 4 else len(panels)
    rows = len(panels) // columns
    width, heights = columns * _PANEL_INCHES[0] + parts.key_inches, [rows * _PANEL_INCHES[1]]
    strip = parts.strip(width) if parts.strip else None
    heights += [strip[0]] if strip else []
    figure.set_size_inches(width, sum(heights))
    bands = figure.subfigures(len(heights), squeeze=False, height_ratios=heights)[:, 0]
    axes = bands[0].subplots(rows, columns, squeeze=False).ravel()
    drawn = [draw(ax=ax) for draw, ax in zip(panels, axes, strict=True)]
    return np.array(drawn + (strip[1](bands[1]) if strip else []), dtype=object)
