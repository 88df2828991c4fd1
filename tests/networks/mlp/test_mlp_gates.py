"""The activations that scikit-learn lacks."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, ndtr

from classicnets import MLPRegressor

GATES = {
    "leaky_relu": lambda x: np.where(x > 0, 1, 0.2),
    "gelu": ndtr,
    "gelu_tanh": lambda x: expit(np.sqrt(8 / np.pi) * (x + 0.044715 * x**3)),
    "silu": expit,
}


@pytest.mark.parametrize("activation", GATES)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_values_match_their_definitions(activation, dtype):
    x, one = np.r_[np.linspace(-40, 40, 4001), -1e20, 1e20].astype(dtype), np.ones((1, 1), dtype)
    model = MLPRegressor.from_weights(
        [one, one], [[0], [0]], activation=activation, negative_slope=0.2
    )
    expected = x * GATES[activation](np.float64(x))
    rounding = 4 * np.finfo(dtype).eps
    assert_allclose(model.predict(x[:, None]), expected, rtol=rounding, atol=rounding)


@pytest.mark.filterwarnings("ignore:Maximum iterations")
@pytest.mark.parametrize("activation", GATES)
@pytest.mark.parametrize(
    "settings",
    [{"solver": "lm"}, {"solver": "lbfgs"}, {"solver": "sgd", "batch_size": 1}, {"batch_size": 16}],
    ids=str,
)
def test_every_solver_learns_a_curve(activation, settings):
    X = np.linspace(-2, 2, 100)[:, None]
    model = MLPRegressor(hidden_layer_sizes=12, activation=activation, learning_rate_init=0.005)
    model.set_params(max_iter=150, random_state=0, **settings)
    assert model.fit(X, X[:, 0] ** 2).score(X, X[:, 0] ** 2) > 0.98


@pytest.mark.parametrize("given", [{"negative_slope": 1.5}, {"output_activation": "gelu"}])
def test_impossible_settings_are_named(given):
    with pytest.raises(ValueError, match=next(iter(given))):
        MLPRegressor(**given).fit([[0], [1]], [0, 1])
