"""A map trains on a large mixed table without holding all its features."""

import mixed
import numpy as np
import pytest

from classicnets import SOM, SOMRegressor
from classicnets.core.recipe import Recipe
from classicnets.networks.som import estimator, rows


@pytest.mark.parametrize("kind", [SOM, SOMRegressor])
def test_pieces_give_the_map_that_the_whole_does(kind, monkeypatch):
    frame, som = mixed.table(), kind((3, 4), init="sample", random_state=0)
    y, weights = mixed.target(frame, som), np.arange(len(frame)) % 3
    whole = som.fit(frame, y, weights).model_
    heights, features = [], Recipe.features

    def counted(recipe, coded, call):
        heights.append(len(coded))
        return features(recipe, coded, call)

    monkeypatch.setattr(Recipe, "features", counted)
    for module in (estimator, rows):
        monkeypatch.setattr(module, "PIECE_CELLS", 50 * whole.n_encoded)
    pieced = som.fit(frame, y, weights).model_
    assert max(heights) == 50
    np.testing.assert_allclose(pieced.weights, whole.weights, rtol=1e-5, atol=1e-6)
    np.testing.assert_allclose(pieced.loss_curve, whole.loss_curve, rtol=1e-5)
    name = "training_units" if kind is SOM else "answers"
    np.testing.assert_allclose(getattr(pieced, name), getattr(whole, name))
