"""Defaults that differ on the command line."""

from typing import Any


def defaults(settings: dict[str, Any]) -> dict[str, Any]:
    # Trained to the end on a noisy table, a perceptron can do worse than the base rate.
    return {"early_stopping": "auto"}
