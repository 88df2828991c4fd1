"""What `classicnets fit` says of a map."""

from collections.abc import Callable
from typing import Any

from classicnets.core.calls import Call
from classicnets.networks.som import profiles
from classicnets.networks.som.clustering import APART
from classicnets.networks.som.model import MapModel


def findings(model: MapModel, rows: Callable[[], Any], call: Call) -> list[str]:
    """`rows` gives the training rows, which takes memory."""
    if model.clusters is None and model.calibration is None:
        return []
    lines, X = [], rows()
    if (curve := model.cluster_curve) is not None:
        lines += ["", "Clusters  Silhouette  Separation"]
        lines += [
            f"{count:8.0f}  {silhouette:10.2f}  {apart:10.1f}"
            + "  chosen" * (count == model.n_clusters)
            for count, silhouette, apart in curve.tolist()
        ]
        lines += [
            f"A higher silhouette is better, and a separation under {APART:g} means an overlap.",
            "The choice keeps distinct groups apart, even at some cost in silhouette.",
        ]
        if model.n_clusters == 1:
            lines[-1] = "The rows form one cloud. To cut it anyway, give a number of clusters."
    if (model.n_clusters or 0) > 1:
        for heading, traits in profiles.sentences(model.profile(X, call=call)).values():
            lines += ["", heading, *(f"  {trait}" for trait in traits)]
    if known := model.calibration:
        flags = model.is_anomaly(X, call)
        lines += [
            "",
            f"Anomalies: {flags.sum():,} of these rows ({flags.mean():.1%}). Of new rows like "
            f"them, expect {100 * known.contamination:g}%.",
        ]
    return lines
