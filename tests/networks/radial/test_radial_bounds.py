"""Cases where rounding errors do not cancel, or where one magnitude could erase another."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import radial as reference
from sklearn.model_selection import LeaveOneOut, cross_val_score

from classicnets import GRNNRegressor, PNNClassifier

LABELS = np.array([2, 2, 2, 0, 1])


def leaning(width=192):
    X = np.zeros((5, width), np.float32)
    X[3], X[4], X[3:, -1] = 0.7, 1, 4100
    return X


@pytest.mark.parametrize("copies", [1, 8, 40])
def test_a_stored_pattern_gets_its_own_class(copies):
    X = leaning()
    assert PNNClassifier(12).fit(X, LABELS).predict(X[[3] * copies]).tolist() == [0] * copies


@pytest.mark.parametrize("width", [40, 192, 800])
@pytest.mark.parametrize("order", [1, -1])
def test_roundings_that_lean_one_way_stay_within_tolerance(width, order):
    X, targets = leaning(width)[:, ::order], 1.0 * (LABELS == 1)
    queries = X[[3] * 8]
    for spread in [520, *np.geomspace(5, 3000, 25)]:
        expected = np.exp(reference.log_probabilities(X, LABELS, queries, spread))
        pnn = PNNClassifier(spread).fit(X, LABELS)
        assert_allclose(pnn.predict_proba(queries), expected, 0, 1e-4)
        assert_allclose(np.exp(pnn.predict_log_proba(queries)), expected, 0, 1e-4)
        grnn = GRNNRegressor(spread).fit(X, targets)
        assert_allclose(grnn.predict(queries), expected[:, 1], 0, 1e-4)


def test_leave_one_out_decides_as_a_refit_does():
    # With one of class 0 left out, its other two lead the two of class 1 by a hair.
    counts = [2, 2, 2, 3, 2]
    X, y = np.repeat(leaning(), counts, axis=0), np.repeat(LABELS, counts)
    X[:, 0] += 0.01 * np.arange(len(X))
    for spread in np.geomspace(200, 1000, 6):
        model = PNNClassifier(spread)
        expected = cross_val_score(model, X, y, cv=LeaveOneOut()).mean()
        assert model.fit(X, y).loo_score_ == pytest.approx(expected)


@pytest.mark.parametrize("costs", [None, 1 - np.eye(2)])
def test_exact_ties_go_to_the_first_class_in_any_batch(dtype, costs):
    grid = dtype(np.mgrid[-20:20, -20:21].reshape(2, -1).T + np.array([0.5, 0]))
    on_the_border = dtype(np.c_[np.zeros(80), np.arange(-20, 20, 0.5)])
    for spread in (0.2, 1, 7):
        model = PNNClassifier(spread, costs=costs).fit(grid, grid[:, 0] > 0)
        assert not model.predict(on_the_border).any()
        assert not model.predict(np.r_[grid, on_the_border])[len(grid) :].any()


def test_a_lead_of_about_the_width_of_a_tie_is_decided_alike_in_any_batch(dtype):
    grid = dtype(np.mgrid[-20:20, -20:21].reshape(2, -1).T + np.array([0.5, 0]))
    model = PNNClassifier(3).fit(grid, grid[:, 0] > 0)
    ahead = np.exp(np.diff(reference.log_probabilities(grid, grid[:, 0] > 0, [[1e-6, 0]], 3))) - 1
    leads = 1e-12 * np.r_[0.9, np.linspace(0.998, 1.002, 100), 1.1]
    queries = np.c_[leads * 1e-6 / ahead.item(), np.zeros(102)]
    alone = np.concatenate([model.predict(row[None]) for row in queries])
    assert alone[[0, -1]].tolist() == [False, True]
    for others in (grid[::7], grid[:5]):
        assert_array_equal(model.predict(np.r_[queries, others])[:102], alone)


def test_a_default_curve_keeps_its_digits_beside_a_fill():
    x = np.arange(1000.0)
    model = GRNNRegressor().fit(x[:, None], np.where(x < 600, 1e20, 15 + 10 * np.sin(x / 9)))
    assert_allclose(model.predict([[800], [850]]), [22.98, 16.95], atol=0.01)


@pytest.mark.parametrize("fill", [1e20, -9.97e36, 1e100])
@pytest.mark.parametrize("clean", ["wave", "offset wave", "tiny wave", "zero"])
def test_targets_with_no_weight_for_a_query_cost_it_nothing(dtype, fill, clean):
    x = np.arange(1000.0)
    wave = 15 + 10 * np.sin(x / 9)
    values, size = {
        "wave": (wave, 1),
        "offset wave": (wave + 1e9, 1),
        "tiny wave": (wave * 1e-30, 1e-30),
        "zero": (0 * wave, 1),
    }[clean]
    X, targets = dtype(x[:, None]), np.c_[np.where(x < 600, fill, values), wave]
    # The fill fades out of the answer over these.
    queries = np.r_[590:660:0.5, 800, 850][:, None]
    mean = GRNNRegressor(1).fit(X, targets).predict(queries)
    expected = reference.mean(X, targets, queries, 1)
    assert_allclose(mean[:, 0], expected[:, 0], 1e-4, 1e-4 * size)
    assert_allclose(mean[-2:], expected[-2:], 0, 1e-3 * max(size, 1e-3))
    assert_allclose(mean[-2:, 0], expected[-2:, 0], 0, 1e-4 * size)


@pytest.mark.parametrize("kind", [GRNNRegressor, PNNClassifier])
def test_rows_of_weight_zero_change_nothing(dtype, kind):
    random = np.random.RandomState(0)
    X, weights = dtype(random.normal(size=(600, 3))), 1.0 * (random.rand(600) < 0.4)
    y = (
        np.where(weights > 0, np.sin(X[:, 0], dtype=float), 1e150)
        if kind is GRNNRegressor
        else X[:, 0] > 0
    )
    X[weights == 0, 1] = 1e30
    spoilt, clean = kind().fit(X, y, weights), kind().fit(X[weights > 0], y[weights > 0])
    assert (spoilt.spread_, spoilt.loo_score_) == pytest.approx((clean.spread_, clean.loo_score_))
    assert_allclose(spoilt.predict(X[weights > 0]), clean.predict(X[weights > 0]), 0, 1e-6)


def test_leave_one_out_scores_a_small_output_beside_a_huge_one(dtype):
    x = np.arange(200.0)[:, None]
    targets = np.c_[np.where(x < 120, 1e150, 15), 1e-150 * np.sin(x / 9)]
    shares = np.exp(reference.log_kernel(x, x, 2)) * (1 - np.eye(200))
    scaled = targets / targets.std(axis=0)
    errors = shares @ scaled / shares.sum(axis=1, keepdims=True) - scaled
    model = GRNNRegressor(2).fit(dtype(x), targets)
    assert model.loo_score_ == pytest.approx(1 - np.square(errors).mean(), abs=1e-5)
