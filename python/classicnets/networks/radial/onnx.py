"""Graphs of the PNN and the GRNN, in float64."""

from typing import Any, NamedTuple

import numpy as np

from classicnets import _core
from classicnets.core.state import Array
from classicnets.networks.radial.model import GRNNModel, PNNModel, RadialModel
from classicnets.toolkits.onnx import Graph, Output, Source, differences, labels, limits_for


class _Layer(NamedTuple):
    """The patterns that count, and their weights as shares of the heaviest."""

    kept: Array
    patterns: Array
    shares: Array
    gain: Array
    spread: float

    @classmethod
    def of(cls, model: RadialModel, weights: Array) -> "_Layer":
        shares = weights / weights.max()
        # As in the core. A weightless pattern must not be the nearest, or every term could vanish.
        kept = shares > 1e-250
        return cls(kept, model.patterns[kept], shares[kept], model.gain, model.spread)

    def terms(self, graph: Graph, rows: str) -> str:
        """Each pattern's weighted activation, over the nearest one's: they cannot all underflow."""
        gaps = differences(graph, rows, self.patterns, self.gain)
        squares = graph.reduce("ReduceSum", graph("Mul", gaps, gaps), 1)
        beyond = graph("Sub", squares, graph.reduce("ReduceMin", squares, 1, keep=True))
        gamma = min(max(1 / self.spread / self.spread, 1e-305), 1e305)
        activations = graph("Exp", graph("Mul", beyond, -np.log(2) * gamma))
        return activations if (self.shares == 1).all() else graph("Mul", activations, self.shares)


def export(model: RadialModel, graph: Graph, source: Source) -> dict[str, Output]:
    graphs: dict[type, Any] = {PNNModel: _pnn, GRNNModel: _grnn}
    return graphs[type(model)](model, graph, source.features)


def _pnn(model: PNNModel, graph: Graph, rows: str) -> dict[str, Output]:
    codes, weights = model.pattern_classes.astype(np.int64), model.pattern_weights
    classes = len(model.classes)
    if model.priors is not None:
        weights = _core.weights_under_priors(weights, model.pattern_classes, model.priors)
    layer = _Layer.of(model, weights)

    def step(body: Graph, block: str) -> list[Output]:
        terms = layer.terms(body, block)
        shape = body("Concat", body("Shape", block, end=1), [classes], axis=0)
        indices = body("Expand", codes[layer.kept], body("Shape", terms))
        zeros = body("Expand", 0.0, shape)
        sums = body("ScatterElements", zeros, indices, terms, axis=1, reduction="add")
        if model.costs is None:
            decisions = body("ArgMax", sums, axis=1, keepdims=0)
        else:
            decisions = body("ArgMin", body("Gemm", sums, model.costs), axis=1, keepdims=0)
        shares = body("Div", sums, body.reduce("ReduceSum", sums, 1, keep=True))
        return [Output(decisions, np.int64), Output(shares, np.float64, classes)]

    rows = graph.checked(rows, limits_for(layer.gain))
    decisions, shares = graph.by_blocks(rows, layer.patterns, step)
    return {
        "label": labels(graph, model.classes, decisions),
        "probabilities": Output(shares, np.float64, classes),
    }


def _grnn(model: GRNNModel, graph: Graph, rows: str) -> dict[str, Output]:
    layer = _Layer.of(model, model.pattern_weights)
    targets = model.pattern_targets[layer.kept]
    # As in the core: this centre removes a common offset, and makes no target larger.
    centre, outputs = np.clip(0, targets.min(axis=0), targets.max(axis=0)), targets.shape[1]

    def step(body: Graph, block: str) -> list[Output]:
        terms = layer.terms(body, block)
        shares = body("Div", terms, body.reduce("ReduceSum", terms, 1, keep=True))
        means = body("Add", body("Gemm", shares, targets - centre), centre)
        bounded = body("Min", body("Max", means, targets.min(axis=0)), targets.max(axis=0))
        return [Output(bounded, np.float64, outputs)]

    (means,) = graph.by_blocks(graph.checked(rows, limits_for(layer.gain)), layer.patterns, step)
    if model.flat_output:
        return {"prediction": Output(graph("Reshape", means, [-1]), np.float64)}
    return {"prediction": Output(means, np.float64, outputs)}
