"""Rows for the Dask tests, cut into uneven and empty blocks."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from numpy.testing import assert_allclose, assert_array_equal

RANDOM = np.random.default_rng(0)
# Sorted by class, so that most blocks lack some.
CODES = np.repeat([0, 1, 2], [300, 200, 100])
X = RANDOM.normal(size=(600, 4)) * [1, 2, 30, 1] + 3 * np.eye(4)[CODES] + [0, 0, 1000, 0]
LABELS = np.array(["ash", "birch", "cedar"])[CODES]
VALUES = np.column_stack([np.sin(X[:, 0]), X[:, 1] ** 2])
WEIGHTS = RANDOM.uniform(0.1, 3, 600) * (np.arange(600) // 50 != 5) * np.repeat([1, 9], 300)
QUERIES = np.vstack([X[::9] + RANDOM.normal(size=(67, 4)), X[:3] + 25])
BITS = RANDOM.integers(0, 2, (600, 12))
# More than one merging task takes. The block of 50 has no weight.
CUTS = (0, 1, 249, 0, 50, 7, 93, 40, 40, 40, 79, 1, 0)
QUERY_CUTS = (0, 1, 50, 0, 19)
NAMES = list("abcd")


def cut(values, cuts=CUTS):
    return da.from_array(values, (cuts, *values.shape[1:]))


def partitioned(frame, cuts):
    """Each partition's index starts again from 0, as when files are read."""
    bounds = np.cumsum([0, *cuts])
    parts = [frame[bounds[n] : bounds[n + 1]].reset_index(drop=True) for n in range(len(cuts))]
    return dd.from_delayed([dask.delayed(part) for part in parts], meta=frame[:0])


def assert_same(lazy, expected, tolerance=1e-9):
    if isinstance(expected, pd.DataFrame):
        assert list(lazy.columns) == list(expected.columns)
        expected = expected.to_numpy()
    if not isinstance(expected, np.ndarray):
        for part, wanted in zip(lazy, expected, strict=True):
            assert_same(part, wanted, tolerance)
        return
    found = np.asarray(lazy.compute())
    assert found.shape == expected.shape
    if isinstance(lazy, da.Array):
        assert lazy.dtype == found.dtype == expected.dtype
    if expected.dtype.kind == "f":
        assert_allclose(found, expected, rtol=tolerance, atol=tolerance)
    else:
        assert_array_equal(found, expected)


def assert_same_recipe(found, expected):
    for name, values in expected.state().items():
        assert_array_equal(getattr(found, name), values, err_msg=name, strict=True)
