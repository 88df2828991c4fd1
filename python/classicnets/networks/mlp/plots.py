"""Pictures of a perceptron."""

from typing import Any

from classicnets.toolkits.drawing.panels import Summary


def summary(model: Any, X: Any, y: Any) -> Summary:
    return Summary().with_losses(model).with_regions(model, X, y)
