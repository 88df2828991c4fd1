"""The parts of a summary figure, and those that suit any classifier or regressor."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import SubFigure
from sklearn.base import is_regressor

from classicnets.core.inputs import Coded
from classicnets.core.state import Array
from classicnets.core.targets import values as target_values
from classicnets.toolkits.drawing import curves, inputs, regions, style

# Draws into its keyword `ax`.
Panel: TypeAlias = Callable[..., Axes]
# For the figure's width in inches: the height that it needs, and how to draw it.
Strip: TypeAlias = Callable[[float], tuple[float, Callable[[SubFigure], list[Axes]]]]

MOST_DOTS = 3000


@dataclass
class Summary:
    panels: list[Panel] = field(default_factory=list)
    # What the panels' legends take.
    key_inches: float = 0.0
    # Across the figure, under the panels.
    strip: Strip | None = None

    def with_losses(self, model: Any) -> "Summary":
        if len(inputs.network(model).loss_curve_):
            self.panels.append(partial(curves.loss_curve, model))
        return self

    def with_answers(self, model: Any, X: Any, y: Any) -> "Summary":
        """A regressor's predictions, or the regions of a classifier of two features."""
        network = inputs.network(model)
        if y is not None and is_regressor(network):
            self.panels.append(partial(_fitted_values, model, X, y))
        elif y is not None and inputs.is_planar(model) and np.ndim(y) == 1:
            self.panels.append(partial(regions.decision_regions, model, X, y))
            self.key_inches = style.legend_width(network.classes_)
        return self


def sample(count: int) -> Array:
    return np.sort(np.random.default_rng(0).choice(count, min(count, MOST_DOTS), replace=False))


def _fitted_values(model: Any, X: Any, y: Any, *, ax: Axes) -> Axes:
    network = inputs.network(model)
    rows = inputs.coded(model, X)
    targets, chosen = target_values(y, len(rows))[0], sample(len(rows))
    fitted = network.predict(Coded(rows[chosen])).reshape(len(chosen), -1)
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
