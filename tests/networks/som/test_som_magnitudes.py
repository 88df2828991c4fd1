"""Maps on data with structure: no huge value may cost another its digits."""

import numpy as np
import pytest
from reference import som as reference

from classicnets import SOM, SOMRegressor

NAN = np.nan
SHAPE = (4, 5)
SQUARES = reference.squared_grid_distances(SHAPE, "hexagonal", False)


def filled(share, value=1e20):
    def make(random):
        X = random.normal([15, 0, 0.5], [3, 1, 0.2], (300, 3))
        X[random.permutation(300)[: round(300 * share)], 0] = value
        return X

    return make


def with_gaps(random):
    X = filled(0.6)(random)
    X[::7, 1] = X[::11, 0] = NAN
    return X


STRUCTURES = {
    "1% filled": filled(0.01),
    "30% filled": filled(0.3),
    "60% filled": filled(0.6),
    "netCDF fill": filled(0.05, 9.97e36),
    "negative fill": filled(0.2, -1e20),
    "fill and gaps": with_gaps,
    "far clusters": lambda random: (
        random.normal(size=(300, 3)) + 1e6 * random.randint(-1, 2, (300, 1))
    ),
    "offset and a zero": lambda random: np.r_[[[0, 0]], random.normal([37, -122], 0.01, (299, 2))],
    "tiny beside huge": lambda random: random.uniform(size=(300, 3)) * [1e30, 1, 1e-25],
    "one-hot": lambda random: np.c_[np.eye(5)[random.randint(5, size=300)], random.rand(300)],
    "integer grid": lambda random: 1.0 * random.randint(-6, 7, (300, 3)),
}
structures = pytest.mark.parametrize("structure", STRUCTURES)
neighborhoods = pytest.mark.parametrize("neighborhood", ["gaussian", "bubble"])


def problem(structure, dtype):
    random = np.random.RandomState(0)
    X = dtype(STRUCTURES[structure](random))
    start = np.nan_to_num(X[random.permutation(300)[:20]]) * random.uniform(0.9999, 1, (20, 1))
    return X, start, random


def assert_close(weights, expected, X, tolerance):
    """To within `tolerance` of each weight, or of its column's small values."""
    small = [np.quantile(np.abs(column[np.abs(column) > 0]), 0.2) for column in np.float64(X).T]
    assert (np.abs(weights - expected) <= tolerance * (np.abs(expected) + small)).all()


@structures
@neighborhoods
@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_batch_epochs_match_the_reference(dtype, structure, neighborhood, metric):
    X, weights, random = problem(structure, dtype)
    counts = random.randint(3, size=300)
    for sigma in (1.5, 0.6, 0.2, 0.2):
        # Units that differ only in their last bits would leave the winners to rounding.
        weights = weights * random.uniform(1 - 1e-6, 1, weights.shape)
        model = SOM(SHAPE, init=weights, neighborhood=neighborhood, metric=metric, sigma=sigma)
        got = model.set_params(n_epochs=1).fit(X, sample_weight=counts).weights_
        weights = reference.batch(
            np.float64(X), weights, SQUARES, neighborhood, metric, [sigma], counts
        )
        assert_close(got, weights, X, 1e-13 if dtype is np.float64 else 1e-7)


@structures
@neighborhoods
@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_online_steps_match_the_reference(dtype, structure, neighborhood, metric):
    X, start, random = problem(structure, dtype)
    kept = random.rand(300) < 0.8
    model = SOM(SHAPE, algorithm="online", init=start, neighborhood=neighborhood, metric=metric)
    model.set_params(sigma=0.3, learning_rate=0.02, n_epochs=1, shuffle=False)
    steps = np.ones(kept.sum())
    expected = reference.online(
        np.float64(X[kept]), start, SQUARES, neighborhood, metric, 0.3 * steps, 0.02 * steps
    )
    got = model.fit(X, sample_weight=kept).weights_
    assert_close(got, expected, X, 1e-11 if dtype is np.float64 else 5e-6)


@pytest.mark.parametrize("fill", [1e20, 9.97e36])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_one_huge_cell_leaves_the_other_columns_in_their_range(dtype, fill, metric):
    X = dtype(np.random.RandomState(0).uniform(size=(500, 3)))
    X[7, 0] = fill
    weights = SOM((6, 6), algorithm="online", metric=metric, random_state=0).fit(X).weights_
    assert ((weights[:, 1:] >= 0) & (weights[:, 1:] <= 1)).all()


@pytest.mark.parametrize("algorithm", ["batch", "online"])
@pytest.mark.parametrize("scale", [None, "standard"])
def test_a_huge_row_of_weight_zero_changes_nothing(dtype, algorithm, scale):
    X = dtype(np.random.RandomState(0).uniform(size=(500, 3)))
    X[0], weights = 1e20, np.arange(500) > 0
    model = SOM(algorithm=algorithm, scale=scale, n_epochs=4, random_state=0)
    expected = model.fit(X[1:]).partial_fit(X[1:]).weights_
    model.fit(X, sample_weight=weights).partial_fit(X, sample_weight=weights)
    np.testing.assert_allclose(model.weights_, expected, rtol=1e-6)


def test_partial_fit_keeps_the_digits_of_units_beside_filled_ones():
    X = np.array([[1e20], [1e20], [1e20], [15.0]])
    model = SOM((1, 4), init=X, neighborhood="bubble", sigma=0.5, n_epochs=1).fit(X)
    assert model.partial_fit([[16.0], [1e20]]).weights_[:, 0].tolist() == [1e20, 1e20, 1e20, 15.5]


@pytest.mark.parametrize("algorithm", ["batch", "online"])
def test_a_common_offset_costs_no_digits_and_a_constant_column_none(algorithm):
    X = np.random.RandomState(0).randint(2**20, size=(2000, 2)) / 2**12
    model = SOM(SHAPE, algorithm=algorithm, init=X[:20], n_epochs=1, random_state=0)
    expected = model.fit(X).weights_ + 2**40
    moved = np.c_[X + 2**40, np.full(2000, 1.1e30)]
    weights = model.set_params(init=moved[:20]).fit(moved).weights_
    np.testing.assert_allclose(weights[:, :2], expected, rtol=0, atol=np.spacing(2.0**40))
    assert (weights[:, 2] == 1.1e30).all()


def start_of(X):
    return SOM(SHAPE, algorithm="online", learning_rate=0, n_epochs=1).fit(X).weights_


@pytest.mark.parametrize("features", [3, 70])
def test_the_start_keeps_its_second_direction_beside_a_huge_column(features):
    X = np.random.RandomState(0).normal(size=(400, features))
    X[:, 1] *= 30
    large, huge = (start_of(X * np.r_[size, np.ones(features - 1)]) for size in (1e4, 1e20))
    np.testing.assert_allclose(huge[:, 1:], large[:, 1:], atol=0.01)
    assert np.ptp(huge[:, 1]) > 60


def test_the_start_of_wide_rows_lies_on_their_principal_plane():
    X = np.random.RandomState(0).normal(size=(500, 100)) * 0.8 ** np.arange(100)
    plane = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)[2][:2]
    offsets = start_of(X) - X.mean(axis=0)
    np.testing.assert_allclose(offsets @ plane.T @ plane, offsets, atol=1e-5)
    assert np.linalg.matrix_rank(offsets, 0.1) == 2
    assert not start_of(np.zeros((9, 100))).any()


def test_a_huge_value_outside_the_sample_does_not_move_the_start():
    X = np.random.RandomState(0).normal(size=(50_000, 2))
    expected = start_of(X)
    X[1, 0] = 1e20
    np.testing.assert_allclose(start_of(X), expected, atol=1e-12)


@pytest.mark.parametrize("target", [1e20, 1e150])
def test_a_huge_target_stays_in_its_own_neighbourhood(target):
    units = np.arange(200.0)[:, None]
    model = SOMRegressor((1, 200), algorithm="online", learning_rate=0, n_epochs=1, init=units)
    model.fit([[0], [30], [31]], [target, 1e-9, 1e-9])
    np.testing.assert_allclose(model.predict([[0], [30], [33]]), [target, 1e-9, 1e-9], rtol=1e-12)


@pytest.mark.parametrize(
    ("metric", "expected"),
    [("euclidean", [-4, -4, -4]), ("manhattan", [-8, -8, -8]), ("cosine", [0, 0, 0])],
)
def test_gaps_do_not_make_a_row_look_normal(metric, expected):
    model = SOM.from_weights([[1, 1, 1]], (1, 1), metric=metric, feature_weights=[1, 3, 0])
    scores = model.score_samples([[3, 3, 9], [3, NAN, 9], [NAN, 3, NAN], [NAN, NAN, 9], [NAN] * 3])
    np.testing.assert_allclose(scores, [*expected, NAN, NAN], atol=1e-15)
