"""Kohonen's self-organising map."""

from classicnets.networks.som.supervised import SOMClassifier, SOMRegressor
from classicnets.networks.som.unsupervised import SOM

__all__ = ["SOM", "SOMClassifier", "SOMRegressor"]
