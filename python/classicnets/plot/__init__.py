"""Pictures of fitted networks. Each function takes an optional `ax` and returns its axes."""

from classicnets.core import extras

extras.require("matplotlib", "plot", "Plotting")

from classicnets.networks.hamming.plots.glyphs import answers
from classicnets.networks.hamming.plots.trace import maxnet_trace
from classicnets.networks.radial.plots import spread_curve
from classicnets.networks.som.plots.components import component_planes
from classicnets.networks.som.plots.curve import cluster_curve
from classicnets.networks.som.plots.maps import hits, label_map, property_map, u_matrix
from classicnets.networks.som.plots.plane import lattice
from classicnets.plot.overview import summary
from classicnets.toolkits.drawing.curves import loss_curve
from classicnets.toolkits.drawing.regions import decision_regions

__all__ = [
    "answers",
    "cluster_curve",
    "component_planes",
    "decision_regions",
    "hits",
    "label_map",
    "lattice",
    "loss_curve",
    "maxnet_trace",
    "property_map",
    "spread_curve",
    "summary",
    "u_matrix",
]
