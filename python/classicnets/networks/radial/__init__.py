"""Specht's radial-basis networks."""

from classicnets.networks.radial.grnn import GRNNRegressor
from classicnets.networks.radial.pnn import PNNClassifier

__all__ = ["GRNNRegressor", "PNNClassifier"]
