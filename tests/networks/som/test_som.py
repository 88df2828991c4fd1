import numpy as np
import pytest
from reference import som as reference
from scipy.sparse.csgraph import connected_components
from sklearn.datasets import load_digits, load_iris, make_blobs
from sklearn.metrics import adjusted_rand_score

from classicnets import SOM, SOMClassifier, SOMRegressor, UnseenValueWarning

NAN = np.nan
metrics = pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])


def holey(rows, features, seed=0):
    random = np.random.RandomState(seed)
    X = random.normal(size=(rows, features))
    X[::7, 1] = X[::11, 0] = NAN
    return X


def column(values, dtype=np.float64):
    return dtype(values)[:, None]


@pytest.mark.parametrize(
    ("weights", "query", "winner"),
    [([4096, 4097], 4097, 1), ([-10001, -10000, 10000, 10001], 10001, 3), ([3, 1, 1, 3], 2, 0)],
)
def test_winners_are_exact_and_ties_go_to_the_lowest(dtype, weights, query, winner):
    model = SOM.from_weights(column(weights, dtype), (1, len(weights)))
    assert model.predict(dtype([[query]])).tolist() == [winner]


@pytest.mark.parametrize("shape", [(5, 4), (4, 5), (11, 7)])
def test_a_map_of_its_own_positions_is_flat_and_ordered(dtype, shape):
    rows, columns = np.divmod(np.arange(shape[0] * shape[1]), shape[1])
    positions = np.c_[columns + rows % 2 / 2, rows * 3**0.5 / 2]
    model = SOM.from_weights(dtype(positions), shape)
    np.testing.assert_allclose(model.positions_, positions)
    np.testing.assert_allclose(model.u_matrix(), np.ones(shape), atol=1e-6)
    assert model.topographic_error(positions) == 0


def test_diagonals_are_neighbours_only_on_request():
    model = SOM.from_weights(column([0, 10, 20, 1]), (2, 2), topology="rectangular")
    assert (model.topographic_error([[0.4]]), model.topographic_error([[0.4]], True)) == (1, 0)


@pytest.mark.parametrize("topology", ["hexagonal", "rectangular"])
def test_u_matrix_of_a_chain_and_a_ring(topology):
    chain = SOM.from_weights(column([0, 1, 2]), (1, 3), topology=topology)
    ring = SOM.from_weights(column([0, 1, 2, 3]), (1, 4), topology=topology, toroidal=True)
    assert (chain.u_matrix().tolist(), ring.u_matrix().tolist()) == ([[1, 1, 1]], [[2, 1, 1, 2]])


def test_quantization_error_is_unsquared():
    model = SOM.from_weights([[0, 0]], (1, 1))
    assert (model.quantization_error([[3, 4]]), model.score_samples([[3, 4]]).tolist()) == (5, [-5])
    assert (model.topographic_error([[3, 4]]), model.u_matrix().tolist()) == (0, [[0]])


def test_missing_values_are_left_out_and_imputed(dtype):
    model, X = SOM.from_weights(dtype([[0, 0], [10, 10]]), (1, 2)), [[NAN, 9], [NAN, NAN]]
    assert model.predict(X).tolist() == [1, -1]
    assert model.impute(X).tolist() == [[10, 9], [5, 5]]
    assert (model.hits(X).tolist(), model.quantization_error(X)) == ([[0, 1]], 1)


@pytest.mark.parametrize("algorithm", ["batch", "online"])
@pytest.mark.parametrize("epochs", [1, 4])
def test_labels_and_the_curve_describe_the_final_map(dtype, algorithm, epochs):
    X = dtype(holey(400, 3))
    X[5] = NAN
    model = SOM(algorithm=algorithm, n_epochs=epochs).fit(X)
    np.testing.assert_array_equal(model.labels_, model.predict(X))
    assert len(model.loss_curve_) == epochs
    assert model.loss_curve_[-1] == pytest.approx(model.quantization_error(X))
    np.testing.assert_allclose(model.impute(X)[5], np.nanmean(X, axis=0), atol=1e-6)


@metrics
@pytest.mark.parametrize("neighborhood", ["gaussian", "bubble", "epanechnikov"])
@pytest.mark.parametrize("topology", ["hexagonal", "rectangular"])
@pytest.mark.parametrize("toroidal", [False, True])
def test_both_algorithms_match_the_reference(metric, neighborhood, topology, toroidal):
    random = np.random.RandomState(1)
    X, start, weights = holey(150, 5), random.normal(size=(20, 5)), random.uniform(size=150)
    squares = reference.squared_grid_distances((4, 5), topology, toroidal)
    model = SOM(
        (4, 5),
        topology=topology,
        toroidal=toroidal,
        neighborhood=neighborhood,
        metric=metric,
        init=start,
    )
    model.set_params(sigma=(1.9, 1.1), learning_rate=(0.4, 0.1), n_epochs=3, shuffle=False)
    common = (X, start, squares, neighborhood, metric)
    expected = reference.batch(*common, np.geomspace(1.9, 1.1, 3), weights)
    np.testing.assert_allclose(model.fit(X, sample_weight=weights).weights_, expected, atol=1e-10)
    expected = reference.online(*common, np.geomspace(1.9, 1.1, 450), np.linspace(0.4, 0.1, 450))
    np.testing.assert_allclose(
        model.set_params(algorithm="online").fit(X).weights_, expected, atol=1e-10
    )


@metrics
def test_every_method_honours_metric_scale_and_feature_weights(dtype, metric):
    X, factors = dtype(holey(900, 4) * [1, 10, 100, 1] + 50), np.array([1, 4, 0.5, 0])
    model = SOM((16, 15), metric=metric, scale="standard", feature_weights=factors, n_epochs=3).fit(
        X
    )
    gain = (factors if metric == "manhattan" else factors**0.5) / np.nanstd(np.float64(X), axis=0)
    rows, units = (
        (table - np.nanmean(np.float64(X), axis=0)) * gain for table in (X, model.weights_)
    )
    several = np.isfinite(X[:, :3]).sum(axis=1) > 1
    X, expected = X[several], reference.distances(rows[several], units, metric)
    np.testing.assert_allclose(model.transform(X), expected, atol=1e-6)
    np.testing.assert_array_equal(model.predict(X), expected.argmin(axis=1))
    adjacent = reference.squared_grid_distances((16, 15), "hexagonal", False) == 1
    assert model.topographic_error(X) == pytest.approx(
        1 - adjacent[*expected.argsort(axis=1).T[:2]].mean()
    )
    between = reference.distances(units, units, metric)
    np.testing.assert_allclose(
        model.u_matrix().ravel(), between.mean(axis=1, where=adjacent), atol=1e-9
    )


@pytest.mark.parametrize("algorithm", ["batch", "online"])
def test_a_feature_of_weight_zero_is_mapped_without_a_say(algorithm):
    x = np.linspace(0, 1, 300)
    model = SOM((1, 12), algorithm=algorithm, feature_weights=[1, 0], random_state=0)
    weights = model.fit(np.c_[x, 1e6 * x]).weights_
    np.testing.assert_allclose(weights[:, 1], 1e6 * weights[:, 0], rtol=1e-6)


@pytest.mark.parametrize("algorithm", ["batch", "online"])
@pytest.mark.parametrize("init", ["pca", "random", "sample"])
def test_defaults_give_an_ordered_map_of_offset_data(dtype, algorithm, init):
    X = dtype(np.random.RandomState(0).uniform(size=(2000, 2)) * [0.2, 0.1] + [-122, 37])
    model = SOM(algorithm=algorithm, init=init, random_state=0).fit(X)
    assert model.topographic_error(X) < 0.05
    assert model.quantization_error(X) < 0.005


@pytest.mark.parametrize("outlier", [-1e20, 1e20])
def test_an_outlier_costs_the_other_units_no_digits(outlier):
    X = column([outlier, 1, 5])
    model = SOM((1, 3), init=X, neighborhood="bubble", sigma=0.5, n_epochs=1).fit(X)
    np.testing.assert_array_equal(model.weights_, X)


def test_the_automatic_shape_follows_the_data():
    X = np.random.RandomState(0).normal(size=(1600, 3)) * [4, 1, 0.1]
    rows, columns = SOM(topology="rectangular", n_epochs=1).fit(X).shape_
    assert (rows * columns, columns / rows) == pytest.approx((200, 4), rel=0.1)
    assert SOM(n_epochs=1).fit(X[:, :1]).shape_ == (1, 200)
    assert all(SOM(toroidal=True, n_epochs=1).fit(X[:n]).shape_[0] % 2 == 0 for n in (9, 99, 999))
    assert 2400 < len(SOM(n_epochs=1).fit(X, sample_weight=1e4).weights_) <= 2500


@pytest.mark.parametrize(
    "parameters",
    [
        {"shape": (3, 4), "toroidal": True},
        {"shape": (0, 4)},
        {"shape": (2, 3, 4)},
        {"sigma": (1, 0)},
        {"learning_rate": 2},
        {"init": np.ones((5, 2)), "shape": (2, 2)},
        {"feature_weights": [1]},
    ],
)
def test_bad_parameters_are_named(parameters):
    with pytest.raises(ValueError, match=next(iter(parameters))):
        SOM(**parameters).fit(holey(20, 2))


def test_an_empty_column_and_an_absurd_map_are_refused():
    with pytest.raises(ValueError, match="column 1"):
        SOM().fit([[1, NAN], [2, NAN]])
    with pytest.raises(MemoryError, match="shape"):
        SOM((10**6, 10**6)).fit([[1, 2]])


@pytest.mark.parametrize("toroidal", [False, True])
def test_clusters_are_regions_and_find_blobs(toroidal):
    X, y = make_blobs(600, centers=[[0, 0], [9, 0], [0, 9]], random_state=0)
    model = SOM((8, 8), toroidal=toroidal).fit(X)
    assert adjusted_rand_score(y, model.cluster(3)[model.labels_]) > 0.9
    adjacent, clusters = (
        reference.squared_grid_distances((8, 8), "hexagonal", toroidal) == 1,
        model.cluster(9),
    )
    assert connected_components(adjacent & (clusters[:, None] == clusters))[0] == 9


@pytest.mark.parametrize("algorithm", ["batch", "online"])
def test_partial_fit_refines_without_forgetting(algorithm):
    X = np.random.RandomState(0).uniform(size=(3000, 2))
    model = SOM((8, 8), algorithm=algorithm, random_state=0).partial_fit(X[:60])
    before = model.quantization_error(X)
    for rows in np.split(X[60:], 49):
        model.partial_fit(rows)
    assert model.quantization_error(X) < 0.95 * before
    assert model.partial_fit(X[:5] * 0.1).quantization_error(X) < 0.95 * before


def test_a_classifier_learns_digits_with_holes():
    X, y = load_digits(return_X_y=True)
    X[np.random.RandomState(0).rand(*X.shape) < 0.1] = NAN
    model = SOMClassifier((15, 15)).fit(X[::2], y[::2])
    assert model.score(X[1::2], y[1::2]) > 0.9
    np.testing.assert_allclose(
        model.predict_proba(np.full((1, 64), NAN))[0], np.bincount(y[::2]) / len(y[::2])
    )


def test_empty_and_tied_units_answer_as_their_neighbours_do():
    frozen = {"algorithm": "online", "learning_rate": 0, "n_epochs": 1, "init": column(range(200))}
    X = column([0, 0, 1, 199])
    assert SOMClassifier((1, 200), **frozen).fit(X, list("abbc")).predict(
        column([0, 60, 140])
    ).tolist() == list("bbc")
    model = SOMRegressor((1, 200), **frozen).fit(X, [2, 2, 2, 6])
    with pytest.warns(UnseenValueWarning):
        answers = model.predict(column([0, 30, 170, NAN]))
    np.testing.assert_allclose(answers, [2, 2, 6, 3], atol=1e-6)


def test_supervised_partial_fit_takes_new_classes_and_outputs_stay():
    X, y = load_iris(return_X_y=True)
    model = SOMClassifier((5, 5)).partial_fit(X[50:], y[50:]).partial_fit(X[:50], y[:50])
    assert model.classes_.tolist() == [0, 1, 2]
    assert model.score(X, y) > 0.85
    assert (
        SOMRegressor().partial_fit(X[::2], X[::2]).partial_fit(X[1::2], X[1::2]).score(X, X) > 0.85
    )
