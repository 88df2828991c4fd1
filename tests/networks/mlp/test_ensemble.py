import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx_runs import assert_agrees
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss, root_mean_squared_error

from classicnets import MLPEnsembleClassifier, MLPEnsembleRegressor, plot

QUICK = {"n_members": 3, "hidden_layer_sizes": 16, "effort": 0.3}


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def drawn(chances, seed=1):
    return np.random.default_rng(seed).random(len(chances)) < chances


def test_it_finds_an_interaction_among_skewed_idle_and_text_columns():
    X, city = normal(3000, 12), np.random.default_rng(2).integers(12, size=3000)
    chances = expit(3 * X[:, 0] * X[:, 1] + 2 * (city % 3 - 1))
    frame = pl.DataFrame(np.exp(3 * X)).with_columns(city=pl.Series(city).cast(str))
    y = drawn(chances)
    model = MLPEnsembleClassifier().fit(frame[:2000], y[:2000])
    got = model.predict_proba(frame[2000:])
    assert log_loss(y[2000:], got) < 1.15 * log_loss(y[2000:], chances[2000:])
    assert_allclose(np.exp(model.predict_log_proba(frame[2000:])), got, 1e-12)


def test_on_a_small_linear_table_it_is_near_the_linear_model():
    X = normal(2300, 6)
    signal = X @ [1, -1, 0.5, 0.5, 0, 0]
    y, labels = signal + normal(2300, seed=1), drawn(expit(signal))
    ours, theirs = (m.fit(X[:300], y[:300]) for m in (MLPEnsembleRegressor(), Ridge()))
    errors = [root_mean_squared_error(y[300:], m.predict(X[300:])) for m in (ours, theirs)]
    assert errors[0] < 1.1 * errors[1]
    models = (m.fit(X[:300], labels[:300]) for m in (MLPEnsembleClassifier(), LogisticRegression()))
    losses = [log_loss(labels[300:], m.predict_proba(X[300:])) for m in models]
    assert losses[0] < 1.1 * losses[1]


@pytest.mark.parametrize("copies", [1, 5])
def test_noise_gets_the_base_rate_even_if_rows_repeat(copies):
    X, y = normal(600, 8), drawn(np.full(600, 0.2))
    model = MLPEnsembleClassifier().fit(np.tile(X, (copies, 1)), np.tile(y, copies))
    assert np.abs(model.predict_proba(normal(500, 8, seed=3))[:, 1] - y.mean()).mean() < 0.04
    assert model.step_curve_[-1] < 500


def test_a_few_categories_that_fill_their_table_get_their_frequencies():
    cells = np.random.default_rng(0).integers(3, size=(4000, 2))
    chances = np.array([[0.9, 0.1, 0.5], [0.2, 0.8, 0.5], [0.6, 0.3, 0.05]])[tuple(cells.T)]
    frame = pl.DataFrame(cells).cast(str)
    got = MLPEnsembleClassifier().fit(frame, drawn(chances)).predict_proba(frame)[:, 1]
    assert np.abs(got - chances).max() < 0.07


def test_weights_are_repeats_and_the_order_of_the_rows_has_no_say():
    X, counts = normal(200, 3), np.random.default_rng(1).integers(4, size=200)
    y, rows = X[:, 0] * X[:, 1], np.random.default_rng(2).permutation(np.arange(200).repeat(counts))
    repeated = MLPEnsembleRegressor(**QUICK).fit(X[rows], y[rows]).predict(X)
    for unit in (1, 2.0**-300, 2.0**300):
        weighted = MLPEnsembleRegressor(**QUICK).fit(X, y, unit * counts)
        assert_array_equal(weighted.predict(X), repeated)


def test_weights_move_the_probabilities():
    X, y = normal(600, 2), np.arange(600) % 3
    got = MLPEnsembleClassifier(**QUICK).fit(X, y, np.array([3, 1, 0])[y]).predict_proba(X)
    assert_allclose(got.mean(axis=0), [0.75, 0.25, 0], atol=0.02)
    assert got[:, 2].max() < 1e-9


def test_rare_classes_are_learnt():
    X = normal(1000, 3)
    y = 1 * (X[:, 0] > 0)
    y[:8], y[8] = 2, 3
    X[:8, 1] += 8
    model = MLPEnsembleClassifier().fit(X, y)
    assert model.predict([[0, 8, 0], [2, 0, 0], [-2, 0, 0]]).tolist() == [2, 1, 0]
    assert np.isfinite(model.predict_log_proba(X)).all()


@pytest.mark.parametrize("rows", [1, 2, 3, 4, 7, 13])
def test_tiny_tables_get_answers_within_reason(rows):
    X, y = normal(rows, 2), np.arange(rows)
    got = MLPEnsembleRegressor().fit(X, y).predict(X)
    assert np.abs(got - y.mean()).max() <= 0.7 * (rows - 1)
    for labels in (y, y % 2, 0 * y):
        assert_allclose(MLPEnsembleClassifier().fit(X, labels).predict_proba(X).sum(axis=1), 1)


def test_each_target_keeps_its_own_units_and_shape():
    X = normal(500, 3)
    y = np.c_[1e140 * X[:, 0], 1e9 + 1e-3 * X[:, 1], np.exp(X[:, 2]), np.full(500, 0.1)]
    got = MLPEnsembleRegressor().fit(X, y).predict(X)
    assert ((got - y)[:, :3].std(axis=0) < 0.1 * y[:, :3].std(axis=0)).all()
    assert (got[:, 3] == 0.1).all()
    assert MLPEnsembleRegressor(**QUICK).fit(X, y[:, :1]).predict(X).shape == (500, 1)


def test_units_and_wild_values_do_not_matter():
    X = normal(600, 3)
    y = np.sin(2 * X[:, 0]) + X[:, 1]
    wild = X * [1e-200, 1, 1e100] + [0, 1e9, 0]
    wild[::50, 2], wild[::70, 0] = -1e150, 1e30
    model = MLPEnsembleRegressor().fit(wild, y)
    assert np.median(np.abs(model.predict(wild) - y)) < 0.05
    assert np.abs(model.predict([[1e150, -1e150, 0]])) < 10


def test_a_few_of_hundreds_of_columns_are_found():
    X = normal(1500, 300)
    y = X[:, 7] - np.abs(X[:, 200])
    assert MLPEnsembleRegressor(2).fit(X[:1000], y[:1000]).score(X[1000:], y[1000:]) > 0.9


def test_the_parameters_shape_the_model():
    X = normal(200, 2)
    for hidden in [(), (5,), (16, 12, 8)]:
        model = MLPEnsembleRegressor(1, hidden_layer_sizes=hidden).fit(X, X[:, 0])
        assert (model.n_members_, model.hidden_layer_sizes_) == (1, hidden)
        assert model.score(X, X[:, 0]) > 0.9
    first, second = (MLPEnsembleRegressor(**QUICK, random_state=n).fit(X, X) for n in (1, 2))
    assert (first.predict(X) != second.predict(X)).all()
    assert MLPEnsembleRegressor(effort=1e-9).fit(X, X).step_curve_.tolist() == [1]
    with pytest.raises(ValueError, match="hidden_layer_sizes"):
        MLPEnsembleRegressor(hidden_layer_sizes=(3, 0)).fit(X, X)
    with pytest.raises(MemoryError, match="hidden_layer_sizes"):
        MLPEnsembleRegressor(hidden_layer_sizes=(10**6, 10**6)).fit(X, X)


def test_the_onnx_graph_agrees_on_gaps_and_beyond_the_knots():
    X = np.c_[normal(200, 2), np.ones(200), np.arange(200) % 2, np.full(200, np.nan)]
    X[::9, 0] = np.nan
    queries = np.r_[X, 5 * X, np.full((1, 5), 1e30)]
    assert_agrees(MLPEnsembleRegressor(**QUICK).fit(X, X[:, 1:4]), queries)
    assert_agrees(MLPEnsembleClassifier(**QUICK).fit(X, X[:, 1] > 0), queries)


def test_the_summary_shows_the_losses_by_step():
    from matplotlib.figure import Figure

    X = normal(200, 2)
    model = MLPEnsembleClassifier(**QUICK).fit(X, X[:, 0] > 0)
    curve, regions, *_, importances = plot.summary(model, X, X[:, 0] > 0, figure=Figure())
    assert_array_equal(curve.lines[1].get_data(), [model.step_curve_, model.validation_loss_curve_])
    assert (curve.get_xlabel(), len(regions.images), len(importances.patches)) == ("step", 1, 2)
