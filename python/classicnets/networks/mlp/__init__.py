"""The multilayer perceptron and Rosenblatt's perceptron."""

from classicnets.networks.mlp.classifier import MLPClassifier
from classicnets.networks.mlp.perceptron import Perceptron
from classicnets.networks.mlp.regressor import MLPRegressor

__all__ = ["MLPClassifier", "MLPRegressor", "Perceptron"]
