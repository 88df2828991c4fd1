"""Pictures of fitted networks. Each function takes an optional `ax` and returns its axes."""

from classicnets.core import extras

extras.require("matplotlib", "plot", "Plotting")

from classicnets.plot.curves import loss_curve, maxnet_trace, spread_curve  # noqa: E402
from classicnets.plot.glyphs import answers  # noqa: E402
from classicnets.plot.maps import component_planes, hits, label_map, u_matrix  # noqa: E402
from classicnets.plot.overview import summary  # noqa: E402
from classicnets.plot.plane import decision_regions, lattice  # noqa: E402

__all__ = [
    "answers",
    "component_planes",
    "decision_regions",
    "hits",
    "label_map",
    "lattice",
    "loss_curve",
    "maxnet_trace",
    "spread_curve",
    "summary",
    "u_matrix",
]
