import numpy as np
from scipy.special import expit

FUNCTIONS = {"relu": lambda x: np.maximum(x, 0), "tanh": np.tanh, "logistic": expit}


def last_sums(X, coefs, intercepts, activation, roundoff):
    """A perceptron's last sums in float64, and their worst-case error at this `roundoff`.

    A dot product of n terms is off by n roundings of its terms' sizes (Higham, section 3.1), and
    no activation enlarges an error.
    """
    values = np.float64(X)
    error = 4 * roundoff * np.abs(values)
    for layer, (weights, bias) in enumerate(zip(coefs, intercepts, strict=True)):
        if layer:
            values = FUNCTIONS[activation](values)
            error = error + 32 * roundoff * np.maximum(np.abs(values), activation == "logistic")
        weights = np.float64(weights)
        sizes = (np.abs(values) + error) @ np.abs(weights) + np.abs(bias)
        error = error @ np.abs(weights) + 2 * (len(weights) + 2) * roundoff * sizes
        values = values @ weights + bias
    return values, error
