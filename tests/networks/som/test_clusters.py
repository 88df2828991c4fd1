"""A map's clusters, and their profiles."""

import datetime

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris, load_wine
from sklearn.metrics import adjusted_rand_score

from classicnets import SOM
from classicnets.networks.som import profiles


def groups(sizes, features, apart, seed=0):
    """Normal groups at random places, of which the nearest two are `apart` deviations apart."""
    random, pairs = np.random.default_rng(seed), np.triu_indices(len(sizes), 1)
    while True:
        centres = random.normal(size=(len(sizes), features))
        distances = np.linalg.norm(centres[:, None] - centres, axis=2)[pairs]
        if distances.max() < 10 * distances.min():
            y = np.repeat(np.arange(len(sizes)), sizes)
            return centres[y] * apart / distances.min() + random.normal(size=(len(y), features)), y


def finds(y, clusters):
    """Whether each group has a cluster that holds nine tenths of it, and little else."""
    table = np.zeros((y.max() + 1, clusters.max() + 1))
    np.add.at(table, (y, clusters), 1)
    is_match = (table > 0.9 * table.sum(axis=0)) & (table > 0.9 * table.sum(axis=1, keepdims=True))
    return is_match.any(axis=1).all()


@pytest.mark.parametrize("layout", [2, 5, 20, "axes"])
def test_small_groups_keep_their_clusters(layout):
    found = 0
    for seed in range(5):
        X, y = groups([5000, 3000, 50, 30], 10 if layout == "axes" else layout, 9, seed)
        if layout == "axes":
            X = np.random.default_rng(seed).normal(size=X.shape) + 8 * np.eye(10)[y]
        found += finds(y, SOM((10, 10), n_clusters=4).fit(X).predict_cluster(X))
    assert found >= 4


@pytest.mark.parametrize("features", [2, 20])
@pytest.mark.parametrize("count", range(2, 9))
def test_auto_finds_groups_of_unequal_size(count, features):
    X, y = groups(np.geomspace(600, 30, count).astype(int), features, 10, seed=count)
    som = SOM(n_clusters="auto").fit(X)
    assert som.n_clusters_ == count and finds(y, som.predict_cluster(X))
    assert som.cluster_curve_[:, 0].tolist() == list(range(2, 13))
    assert som.cluster_curve_[count - 2, 2] > 3 and som.cluster_curve_[count - 1, 2] < 2


@pytest.mark.parametrize("features", [2, 5, 30])
def test_auto_leaves_one_cloud_whole(features):
    X = np.random.default_rng(0).normal(size=(2000, features)) * np.linspace(3, 1, features)
    assert SOM(n_clusters="auto").fit(X).n_clusters_ == 1
    X[100:] = np.nan
    assert SOM((7, 7), n_clusters="auto").fit(X).n_clusters_ == 1


def test_real_tables():
    X, y = load_wine(return_X_y=True)
    som = SOM(scale="standard", n_clusters=3).fit(X)
    assert adjusted_rand_score(y, som.predict_cluster(X)) > 0.8
    assert SOM(scale="standard", n_clusters="auto").fit(load_iris().data).n_clusters_ == 2


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
def test_units_remember_their_rows_across_batches(metric):
    random = np.random.default_rng(0)
    X, weights = random.normal(3, 1, (400, 3)), random.uniform(0, 2, 400)
    som, units = SOM((3, 3), metric=metric, scale="standard"), []
    for part in np.split(np.arange(400), 2):
        units.append(som.partial_fit(X[part], sample_weight=weights[part]).labels_)
    rows, points = som.model_.unit_rows, (X - som.feature_offset_) / som.feature_scale_
    points /= np.linalg.norm(points, axis=1, keepdims=True) if metric == "cosine" else 1
    for unit in range(9):
        own = weights * (np.concatenate(units) == unit)
        assert rows.hits[unit] == pytest.approx(own.sum())
        assert_allclose(rows.means[unit], np.average(points, 0, own), atol=1e-12)
        assert_allclose(rows.spreads[unit] ** 2, np.diag(np.cov(points.T, aweights=own, ddof=0)))


@pytest.mark.filterwarnings("ignore::classicnets.UnseenValueWarning")
@pytest.mark.parametrize("count", [1, 2, 4, 9, 40])
def test_clusters_go_by_size_and_none_is_empty(count):
    X = groups([300, 60, 20], 3, 40)[0]
    som = SOM((12, 12), n_clusters=count).fit(X)
    assert not som.hits(X).all()
    for clusters in (som.predict_cluster(X), SOM((12, 12)).fit(X).cluster(count)[som.labels_]):
        sizes = np.bincount(clusters)
        assert len(sizes) == count and sizes.all() and (np.diff(sizes) <= 0).all()
    assert_array_equal(som.cluster(count), som.clusters_)
    assert som.predict_cluster(X[:1] * np.nan).tolist() == [-1]


def test_weights_decide_the_order_and_gaps_do_no_harm():
    X, y = groups([300, 100, 50], 6, 14)
    X[np.random.default_rng(0).random(X.shape) < 0.1] = np.nan
    som = SOM(n_clusters=3).fit(X, sample_weight=np.array([1, 10, 100])[y] / 1e4)
    assert (som.predict_cluster(X) == 2 - y).mean() > 0.99


@pytest.mark.parametrize("size", [1e-140, 1e140])
def test_the_size_of_the_numbers_has_no_say(size):
    X, y = groups([200, 100, 30], 3, 12)
    assert_array_equal(SOM(n_clusters="auto").fit(X * size).predict_cluster(X * size), y)


def test_a_small_group_outlasts_later_batches():
    X, y = groups([5000, 3000, 50, 30], 10, 12)
    som = SOM((10, 10), n_clusters=4)
    for part in np.split(np.random.default_rng(0).permutation(len(X)), [4000, 5000, 6000, 8079]):
        som.partial_fit(X[part])
    assert finds(y, som.predict_cluster(X))


def test_too_many_clusters():
    X = np.repeat([[0.0], [5.0], [9.0]], [4, 3, 2], axis=0)
    with pytest.warns(UserWarning, match="3 clusters and not 5"):
        som = SOM((1, 8), n_clusters=5).fit(X)
    assert som.predict_cluster(X).tolist() == [0] * 4 + [1] * 3 + [2] * 2
    assert len(set(som.cluster(8))) == 8
    with pytest.raises(ValueError, match="more than the map's 8 units"):
        SOM((1, 8), n_clusters=9).fit(X)
    assert SOM(n_clusters="auto").fit(np.ones((5, 2))).n_clusters_ == 1


def test_given_weights_are_clustered_as_they_are():
    weights = np.array([[0.0], [1], [2], [10], [11]])
    som = SOM.from_weights(weights, (1, 5), n_clusters=2)
    assert som.clusters_.tolist() == [0, 0, 0, 1, 1]
    som.weights_ = weights[::-1]
    assert som.clusters_.tolist() == [1, 1, 0, 0, 0]
    bare = SOM.from_weights(weights, (1, 5))
    with pytest.raises(ValueError, match="n_clusters"):
        bare.predict_cluster(weights)
    with pytest.raises(ValueError, match="count from 0"):
        bare.clusters_ = [0, 0, 2, 2, 2]
    bare.clusters_ = bare.cluster(2)
    assert bare.predict_cluster([[9]]).tolist() == [1]


def test_a_profile_speaks_in_the_tables_own_terms():
    day, hour = datetime.date(2024, 1, 1), datetime.timedelta(hours=1)
    sides = {
        "income": (1000.0, 9000.0),
        "town": ("Ely", "$Rye$"),
        "is_new": (True, False),
        "joined": (day, day + 2400 * hour),
        "waited": (8 * hour, 0 * hour),
        "debt": (3.0, None),
        "same": (0.1, 0.1),
    }
    table = pl.DataFrame({name: [a] * 30 + [b] * 10 for name, (a, b) in sides.items()})
    som = SOM((2, 3), n_clusters=2).fit(table)
    profile = som.profile(table, top=None)
    assert profile.select("cluster", "rows", "share").unique().sort("cluster").rows() == [
        (0, 30, 0.75),
        (1, 10, 0.25),
    ]
    small = profile.filter(cluster=1)
    assert set(small.select("column", "trait", "value", "overall").rows()) == {
        ("income", "higher", "9,000", "3,000"),
        ("town", "is $Rye$", "100%", "25%"),
        ("is_new", "is false", "100%", "25%"),
        ("joined", "later", "2024-04-10", "2024-01-26"),
        ("waited", "shorter", "0.0 hours", "6.0 hours"),
        ("debt", "is missing", "100%", "25%"),
    }
    assert_allclose(small["effect"].abs(), 3**0.5)
    assert som.profile(table[:30]).rows() == [(0, 30, 1, *[None] * 5), (1, 0, 0, *[None] * 5)]
    assert som.profile(table[:0])["rows"].to_list() == [0, 0]
    with pytest.raises(ValueError, match="top"):
        som.profile(table, top=0)


def test_a_profile_of_many_blocks_has_the_most_telling_first():
    X, y = groups([8000, 4000], 200, 30)
    X[::7, 5] = np.nan
    profile = SOM((3, 3), n_clusters=2).fit(X[::10]).profile(X).filter(cluster=1)
    effects = (np.nanmean(X[y == 1], axis=0) - np.nanmean(X, axis=0)) / np.nanstd(X, axis=0)
    order = np.argsort(-np.abs(effects))[:5]
    assert profile["column"].to_list() == [f"feature {at}" for at in order]
    assert_allclose(profile["effect"], effects[order])


@pytest.mark.parametrize(
    ("value", "kind", "spread", "words"),
    [
        (2008.26, "number", 0.8, "2,008.26"),
        (-1e-9, "number", 5, "0.0"),
        (1.234e-12, "number", 1e-12, "1.23e-12"),
        (3e30, "number", 1e30, "3e+30"),
        (0.5, "date", 1, "1970-01-01 12:00 UTC"),
    ],
)
def test_a_value_has_the_digits_that_matter(value, kind, spread, words):
    assert profiles.worded(value, kind, spread) == words
