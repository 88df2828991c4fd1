"""The core's measures of clusters, against plain versions on the rows themselves."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.cluster import KMeans
from sklearn.metrics import calinski_harabasz_score

from classicnets import _core
from classicnets.core.calls import DEFAULT


def single(X):
    return _core.Clouds(np.ones(len(X)), X, np.zeros_like(X))


@pytest.mark.parametrize("features", [1, 7, 8, 9, 33])
def test_measures_agree_with_plain_ones(features):
    y = np.arange(300) % 3
    X = np.random.default_rng(0).normal(size=(300, features)) * (1 + y[:, None]) + 3 * y[:, None]
    rows, parts = single(X), [X[y == label] for label in range(3)]
    units = rows.pooled(np.arange(300) % 21)
    pools = units.pooled(np.arange(21) % 3)
    assert_allclose(pools.means, [part.mean(axis=0) for part in parts])
    assert_allclose(pools.variances, [part.var(axis=0) for part in parts])
    contrast = calinski_harabasz_score(X, y) * 2 / 297
    assert units.contrast(np.arange(21) % 3) == pytest.approx(contrast)

    way = parts[0].mean(axis=0) - parts[2].mean(axis=0)
    along = sum((part @ way).var() for part in parts[::2]) / (way @ way)
    square = way @ way - sum(part.var(axis=0).sum() for part in parts[::2]) / 100
    assert rows.separations(y, DEFAULT)[[0, 2], [2, 0]] == pytest.approx(
        (square / 2 / along) ** 0.5
    )

    is_own = y[:, None] == np.arange(3)
    sums = np.array([np.square(X[:, None] - part).sum(axis=(1, 2)) for part in parts]).T
    distances = np.sqrt(sums / (100 - is_own))
    own, other = distances[is_own], np.where(is_own, np.inf, distances).min(axis=1)
    assert rows.silhouette(y) == pytest.approx(np.mean((other - own) / np.maximum(own, other)))

    lloyd = KMeans(3, init=pools.means, max_iter=19, tol=0).fit(X)
    assert_array_equal(rows.refined(y, y * 0, DEFAULT), lloyd.labels_)
    assert_array_equal(rows.refined(y, y, DEFAULT), y)


def test_halves_and_outliers_join_and_groups_stay_apart():
    X = np.random.default_rng(0).normal(size=(460, 2))
    X[400:430] += 12
    X[430:445] = 5 * X[430:445] - 90
    X[445:] -= 12
    labels = np.r_[X[:400, 0] > 0, np.repeat([2, 3, 4], [30, 15, 15])]
    found = single(X).parted(labels, 2, 8, DEFAULT)
    assert not found[:400].any() and len({found[0], found[400]}) == 2
    assert (found == found[430]).sum() > 15


@pytest.mark.parametrize("features", [2, 9, 30])
def test_a_group_that_shares_a_unit_is_found_and_a_tail_is_not(features):
    X, units = np.random.default_rng(0).normal(size=(1000, features)), np.zeros((1, features))
    assert _core.hidden_groups(X, units, np.zeros(1000, int), DEFAULT) == []
    X[:20, 0] += 12
    X[20:32, 1] -= 12
    found = _core.hidden_groups(X, units, np.zeros(1000, int), DEFAULT)
    assert found == [list(range(20)), list(range(20, 32))]
