import numpy as np
import pytest
from sklearn.datasets import make_blobs
from sklearn.exceptions import ConvergenceWarning

from classicnets import Perceptron

INPUTS = [[0, 0], [0, 1], [1, 0], [1, 1]]
activations = pytest.mark.parametrize("activation", ["sign", "logistic", "tanh"])


@activations
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("gate", [[0, 0, 0, 1], [0, 1, 1, 1]], ids=["and", "or"])
def test_it_learns_and_and_or(activation, gate, dtype):
    assert Perceptron(activation).fit(dtype(INPUTS), gate).predict(INPUTS).tolist() == gate


@activations
def test_xor_warns(activation):
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        Perceptron(activation).fit(INPUTS, [0, 1, 1, 0])


@activations
def test_each_step_is_the_textbook_rule(activation):
    X, y = make_blobs(30, centers=3, random_state=0)
    function, slope = {
        "sign": (np.sign, lambda out: 1),
        "logistic": (lambda z: 1 / (1 + np.exp(-2 * z)), lambda out: 2 * out * (1 - out)),
        "tanh": (lambda z: np.tanh(2 * z), lambda out: 2 * (1 - out**2)),
    }[activation]
    weights, padded = np.zeros((3, 3)), np.c_[X, np.ones(30)]
    for row, label in zip(padded, y, strict=True):
        out = function(weights @ row)
        target = np.where(np.arange(3) == label, 1, 0 if activation == "logistic" else -1)
        weights += 0.1 * np.outer((target - out) * slope(out), row)
    model = Perceptron(activation, steepness=2, shuffle=False).partial_fit(X, y, [0, 1, 2])
    np.testing.assert_allclose(np.c_[model.coef_, model.intercept_], weights, atol=1e-10)
    np.testing.assert_allclose(model.outputs(X), function(padded @ weights.T), atol=1e-10)


def test_the_sign_of_zero_is_zero_and_learning_stops_without_mistakes():
    model = Perceptron(learning_rate=1, shuffle=False).fit([[-1], [1]], ["no", "yes"])
    assert (model.n_iter_, model.outputs([[-3], [0], [3]]).tolist()) == (2, [-1, 0, 1])
