"""Backpropagation with momentum or Adam, in plain float64."""

import numpy as np
from scipy.special import softmax

# Each function, and its derivative in terms of its value.
FUNCTIONS = {
    "relu": (lambda sums: np.maximum(sums, 0), lambda values: values > 0),
    "tanh": (np.tanh, lambda values: 1 - values**2),
}


def gradients(layers, X, targets, weights, activation, alpha, classifies):
    """A layer is a matrix whose last row is the biases."""
    function, derivative = FUNCTIONS[activation]
    inputs, values = [], X
    for layer in layers:
        inputs.append(np.c_[values, np.ones(len(X))])
        sums = inputs[-1] @ layer
        values = function(sums)
    deltas = ((softmax(sums, axis=1) if classifies else sums) - targets) * weights[:, None]
    found = []
    for layer, rows in zip(layers[::-1], inputs[::-1], strict=True):
        found.append(rows.T @ deltas + alpha * np.r_[layer[:-1], 0 * layer[-1:]])
        deltas = (deltas @ layer[:-1].T) * derivative(rows[:, :-1])
    return found[::-1]


def trained(layers, X, targets, weights, model, classifies):
    """The layers after unshuffled epochs with `model`'s parameters."""
    X, targets, weights = X[weights > 0], targets[weights > 0], weights[weights > 0]
    layers, rate, size = (
        [layer.copy() for layer in layers],
        model.learning_rate_init,
        model.batch_size,
    )
    first, second = ([0 * layer for layer in layers] for _ in range(2))
    for step, start in enumerate([*range(0, len(X), size)] * model.max_iter, 1):
        batch = [table[start : start + size] for table in (X, targets, weights)]
        total = weights.mean() if size == 1 else batch[2].sum()
        found = gradients(layers, *batch, model.activation, model.alpha, classifies)
        for n, gradient in enumerate(each / total for each in found):
            if model.solver == "sgd":
                first[n] = model.momentum * first[n] - rate * gradient
                layers[n] += model.momentum * first[n] - rate * gradient
                continue
            first[n] = model.beta_1 * first[n] + (1 - model.beta_1) * gradient
            second[n] = model.beta_2 * second[n] + (1 - model.beta_2) * gradient**2
            unbiased = np.sqrt(1 - model.beta_2**step) / (1 - model.beta_1**step)
            layers[n] -= rate * unbiased * first[n] / (np.sqrt(second[n]) + model.epsilon)
    return layers
