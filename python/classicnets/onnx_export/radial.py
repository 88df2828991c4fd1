"""Graphs of the PNN and the GRNN, in float64."""

from typing import NamedTuple

import numpy as np

from classicnets.core import scaling
from classicnets.core.state import Array, State
from classicnets.onnx_export.graph import Graph, Output, differences, labels, limits_for


class _Layer(NamedTuple):
    """The patterns that count, and their weights as shares of the heaviest."""

    kept: Array
    patterns: Array
    shares: Array
    gain: Array
    spread: float

    @classmethod
    def of(cls, state: State, weights: Array) -> "_Layer":
        shares = weights / weights.max()
        # As in the core. A weightless pattern must not be the nearest, or every term could vanish.
        kept = shares > 1e-250
        gain = scaling.gain(state["feature_scale_"] * state["feature_widths_"])
        return cls(kept, state["patterns_"][kept], shares[kept], gain, state["spread_"])

    def terms(self, graph: Graph, rows: str) -> str:
        """Each pattern's weighted activation, over the nearest one's: they cannot all underflow."""
        gaps = differences(graph, rows, self.patterns, self.gain)
        squares = graph.reduce("ReduceSum", graph("Mul", gaps, gaps), 1)
        beyond = graph("Sub", squares, graph.reduce("ReduceMin", squares, 1, keep=True))
        sharpness = min(max(1 / self.spread / self.spread, 1e-305), 1e305)
        activations = graph("Exp", graph("Mul", beyond, -np.log(2) * sharpness))
        return activations if (self.shares == 1).all() else graph("Mul", activations, self.shares)


def pnn(graph: Graph, rows: str, state: State) -> dict[str, Output]:
    codes, weights = state["pattern_classes_"].astype(np.int64), state["pattern_weights_"]
    classes = len(state["classes_"])
    if state["priors_"] is not None:
        totals = np.bincount(codes, weights, classes)
        weights = weights * (state["priors_"] / np.where(totals > 0, totals, np.inf))[codes]
    layer = _Layer.of(state, weights)

    def step(body: Graph, block: str) -> list[Output]:
        terms = layer.terms(body, block)
        shape = body("Concat", body("Shape", block, end=1), [classes], axis=0)
        places = body("Expand", codes[layer.kept], body("Shape", terms))
        zeros = body("Expand", 0.0, shape)
        sums = body("ScatterElements", zeros, places, terms, axis=1, reduction="add")
        if state["costs_"] is None:
            decisions = body("ArgMax", sums, axis=1, keepdims=0)
        else:
            decisions = body("ArgMin", body("Gemm", sums, state["costs_"]), axis=1, keepdims=0)
        shares = body("Div", sums, body.reduce("ReduceSum", sums, 1, keep=True))
        return [Output(decisions, np.int64), Output(shares, np.float64, classes)]

    rows = graph.checked(rows, limits_for(layer.gain))
    decisions, shares = graph.by_blocks(rows, layer.patterns, step)
    return {
        "label": labels(graph, state["classes_"], decisions),
        "probabilities": Output(shares, np.float64, classes),
    }


def grnn(graph: Graph, rows: str, state: State) -> dict[str, Output]:
    layer = _Layer.of(state, state["pattern_weights_"])
    targets = state["pattern_targets_"][layer.kept]
    # Summed around their median, offset targets lose no digits.
    centre, outputs = np.median(targets, axis=0), targets.shape[1]

    def step(body: Graph, block: str) -> list[Output]:
        terms = layer.terms(body, block)
        shares = body("Div", terms, body.reduce("ReduceSum", terms, 1, keep=True))
        means = body("Add", body("Gemm", shares, targets - centre), centre)
        bounded = body("Min", body("Max", means, targets.min(axis=0)), targets.max(axis=0))
        return [Output(bounded, np.float64, outputs)]

    (means,) = graph.by_blocks(graph.checked(rows, limits_for(layer.gain)), layer.patterns, step)
    if state["_flat_output"]:
        return {"prediction": Output(graph("Reshape", means, [-1]), np.float64)}
    return {"prediction": Output(means, np.float64, outputs)}
