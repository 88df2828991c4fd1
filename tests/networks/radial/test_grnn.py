import numpy as np
import pytest
from reference import radial as reference
from sklearn.metrics import r2_score
from sklearn.model_selection import LeaveOneOut, cross_val_predict

from classicnets import GRNNRegressor


def test_textbook_means(dtype):
    model = GRNNRegressor(1).fit(dtype([[1], [2], [3]]), [2, 4.1, 5.9])
    np.testing.assert_allclose(model.predict(dtype([[1.5], [1000]])), [3.366667, 5.9], atol=1e-6)


@pytest.mark.parametrize("spread", [0.01, 0.2, 3])
def test_several_outputs(dtype, spread):
    random = np.random.RandomState(0)
    X, queries = dtype(random.normal(size=(500, 3))), random.normal(size=(100, 3))
    noise = random.normal(size=(500, 3))
    targets = noise * [1, 1e-6, 1] + [0, 0, 1e6]
    mean = GRNNRegressor(spread).fit(X, targets).predict(queries)
    expected = reference.mean(X, targets, queries, spread)
    slack = (1e-4 if dtype is np.float32 else 2e-9) * np.array([1, 1e-6, 1])
    assert (np.abs(mean - expected) < slack).all()


def test_a_distant_huge_target_spoils_nothing(dtype):
    X = dtype(np.arange(300)[:, None])
    targets = np.r_[np.sin(np.arange(299)), 1e30][:, None]
    got = GRNNRegressor(1).fit(X, targets).predict(X[:295], return_std=True)
    expected = reference.mean(X, targets, X[:295], 1)
    np.testing.assert_allclose(got[0], expected, 1e-4, 1e-4)
    assert got[1][:250].max() < 10


def test_leave_one_out_equals_refitting():
    random = np.random.RandomState(1)
    X, targets = random.normal(size=(40, 2)), random.normal(size=(40, 2)) * [1, 50]
    X[:10] = X[10:20]
    expected = r2_score(
        targets, cross_val_predict(GRNNRegressor(0.7), X, targets, cv=LeaveOneOut())
    )
    assert GRNNRegressor(0.7).fit(X, targets).loo_score_ == pytest.approx(expected)


def test_the_search_smooths_noise_and_widths_find_the_signal(dtype):
    random = np.random.RandomState(2)
    X = dtype(random.uniform(-3, 3, size=(900, 4)))
    truth = np.sin(2 * X[:, 0])
    noisy = truth + 0.2 * random.normal(size=900)
    assert GRNNRegressor().fit(X[:600, :1], noisy[:600]).score(X[600:, :1], truth[600:]) > 0.98
    model = GRNNRegressor(per_feature=True).fit(X[:600], noisy[:600])
    assert model.feature_widths_.argmin() == 0
    assert model.score(X[600:], truth[600:]) > 0.97


def test_partial_fit_equals_fit():
    X = np.random.RandomState(3).normal(size=(60, 2))
    model = GRNNRegressor().partial_fit(X[:25], X[:25, 0]).partial_fit(X[25:], X[25:, 0])
    np.testing.assert_array_equal(model.predict(X), GRNNRegressor().fit(X, X[:, 0]).predict(X))
    with pytest.raises(ValueError, match="2 outputs"):
        model.partial_fit(X, X)


def test_a_bad_target_is_located():
    with pytest.raises(ValueError, match="y contains NaN at row 1, column 0"):
        GRNNRegressor().fit([[0], [1]], [0, np.nan])
