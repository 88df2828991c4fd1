"""`explain` and `feature_importances_`, on every estimator that has them."""

import mixed
import numpy as np
import polars as pl
import pytest
from estimators import CASES
from numpy.testing import assert_allclose, assert_array_equal
from reference import radial as reference
from sklearn.base import is_classifier
from sklearn.datasets import load_breast_cancer

import classicnets as cn

explaining = pytest.mark.parametrize(
    "case", [c for c in CASES if hasattr(c.template, "explain")], ids=str
)
weighing = pytest.mark.parametrize(
    "case", [c for c in CASES if hasattr(type(c.template), "feature_importances_")], ids=str
)


def assert_shares_make_the_answer(model, y, queries, tolerance=1e-8):
    indices, shares = model.explain(queries, k=10**9)
    assert indices.shape == shares.shape == (len(queries), len(y))
    assert (np.diff(shares) <= 0).all() and (shares[indices < 0] == 0).all()
    if is_classifier(model):
        sums = np.einsum("qk,qkc->qc", shares, y[indices][..., None] == model.classes_)
        assert_allclose(sums, model.predict_proba(queries), atol=tolerance)
    else:
        assert_allclose((shares * y[indices]).sum(axis=1), model.predict(queries), atol=tolerance)
    few = model.explain(queries)
    assert_array_equal(few[0], indices[:, :5])
    assert_allclose(few[1], shares[:, :5], atol=tolerance)


@explaining
@pytest.mark.parametrize("settings", [{}, {"spread": 0.05}, {"metric": "cosine"}], ids=str)
def test_all_the_shares_make_the_answer(case, settings, dtype):
    X, y = case.data(dtype=dtype)
    X[:20], y[:20] = X[20:40], y[20:40]
    weights = np.random.default_rng(0).integers(0, 4, len(X))
    model, queries = case.new(**settings).fit(X, y, weights), case.data(40, seed=1)[0]
    queries[:4] *= np.array([[1e2], [1e6], [1e12], [1e100]])
    assert_shares_make_the_answer(model, y, queries, 3e-4 if dtype is np.float32 else 1e-8)
    found = model.explain(queries, len(X))[0]
    assert set(found[0]) == {-1, *np.flatnonzero(weights)}


@pytest.mark.parametrize("priors", ["uniform", [0.8, 0, 0.2]])
def test_shares_hold_the_priors_and_the_floor(priors):
    X, y = CASES[0].data()
    model = cn.PNNClassifier(priors=priors).fit(X, labels := np.array(["c", "a", "b"])[y])
    assert model.floor_ > 0
    assert_shares_make_the_answer(model, labels, X[:30] + 0.1)


@explaining
def test_indices_follow_added_and_removed_rows(case):
    X, y = case.data(rows=500)
    model = case.new(spread=0.7).fit(X[:400], y[:400])
    model.predict(X[:1])
    model.partial_fit(X[400:], y[400:]).remove([3, 450])
    X, y = np.delete(X, [3, 450], axis=0), np.delete(y, [3, 450])
    assert_array_equal(model.explain(X, 1)[0][:, 0], np.arange(498))
    shares = reference.shares(X, X[:9] + 0.3, 0.7)
    assert_array_equal(model.explain(X[:9] + 0.3, 7)[0], np.argsort(-shares)[:, :7])
    assert_shares_make_the_answer(model, y, X[:9] + 0.3)


@explaining
def test_equal_shares_go_by_distance_and_then_by_row(case):
    model = case.new(spread=1e-3).fit([[9], [1], [5], [1]], [0, 1, 0, 1])
    indices, shares = model.explain([[0]], 4)
    assert indices.tolist() == [[1, 3, 2, 0]] and shares.tolist() == [[0.5, 0.5, 0, 0]]


@explaining
def test_a_condensed_network_cites_its_centres(case):
    X, y = case.data()
    model = case.new(max_patterns=20).fit(X, y)
    assert_shares_make_the_answer(model, model.model_.pattern_answers.ravel(), X[:9])


@explaining
def test_precedents_of_a_frame_a_dict_and_no_rows(case):
    frame = mixed.table()
    model = case.new().fit(frame, mixed.target(frame, case.template))
    assert_array_equal(model.explain(frame, 1)[0][:, 0], np.arange(len(frame)))
    assert model.explain(frame.row(7, named=True), 2)[0][0, 0] == 7
    assert model.explain(frame[:0], 3)[1].shape == (0, 3)
    for k in (0, -1, 2.5, None, True):
        with pytest.raises(ValueError, match="k must be"):
            model.explain(frame, k)


@weighing
def test_noise_ranks_last_even_with_many_levels(case):
    random = np.random.default_rng(0)
    strong, weak, left, right, noise = random.normal(size=(5, 1200))
    colour = random.choice(["red", "green", "blue"], 1200)
    frame = pl.DataFrame(
        {
            "postcode": [f"p{code}" for code in random.integers(0, 60, 1200)],
            "strong": strong,
            "noise": noise,
            "weak": weak,
            "colour": colour,
            "pair": np.c_[left, right].tolist(),
        }
    )
    y = 3 * strong + 0.7 * weak + 2 * (colour == "red") + left - right + random.normal(size=1200)
    model = type(case.template)().fit(frame, y > 0 if is_classifier(case.template) else y)
    found = dict(zip(frame.columns, model.feature_importances_, strict=True))
    assert sum(found.values()) == pytest.approx(1) and min(found.values()) >= 0
    assert found["strong"] > found["pair"] > found["weak"] > 0.03
    assert found["colour"] > 0.05 and max(found["noise"], found["postcode"]) < 0.02


@weighing
def test_columns_that_only_tell_together_count(case):
    X = np.random.default_rng(0).uniform(-1, 1, (800, 4))
    y = X[:, 1] * X[:, 3]
    model = type(case.template)().fit(X, y > 0 if is_classifier(case.template) else y)
    assert_allclose(model.feature_importances_, [0, 0.5, 0, 0.5], atol=0.08)


@pytest.mark.parametrize("kind", [cn.PNNClassifier, cn.MLPEnsembleClassifier])
def test_noise_ranks_below_columns_that_others_repeat(kind):
    X, y = load_breast_cancer(return_X_y=True)
    # The columns of mean and worst values, all of which tell something.
    X = np.c_[X[:, :9], X[:, 20:], np.random.default_rng(0).normal(size=len(X))]
    assert kind().fit(X, y).feature_importances_.argmin() == 19


@weighing
def test_a_constant_target_favours_no_column(case):
    X = case.data(rows=60)[0]
    assert_allclose(case.new().fit(X, np.ones(60)).feature_importances_.sum(), 1)


@explaining
def test_a_fixed_metric_has_no_importances(case):
    X, y = case.data()
    model = case.new().fit(X, y).set_params(spread=1.0).partial_fit(X, y)
    assert not hasattr(case.new(), "feature_importances_")
    with pytest.raises(AttributeError, match='metric="learned"'):
        model.feature_importances_  # noqa: B018
