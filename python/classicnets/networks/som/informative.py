"""Which columns' gaps say something about the target.

A map is trained without its targets, so a feature that marks random gaps would only pull it out of
shape. A supervised map therefore marks a column only if its gaps go with the target.
"""

from typing import Any

import numpy as np
from scipy import stats

from classicnets.core import targets
from classicnets.core.state import Array

# The chance of marking gaps that are random.
_SIGNIFICANCE = 1e-4


def for_labels(y: Any, gaps: Array, counted: Array) -> Array:
    """Pearson's χ² test, on the rows that are `counted`."""
    codes = targets.labels(y, len(gaps))[1][counted]
    return _are_related(np.unique(codes, return_inverse=True)[1], gaps[counted])


def for_values(y: Any, gaps: Array, counted: Array) -> Array:
    """The same, with each output's quartiles as its classes."""
    outputs = targets.values(y, len(gaps))[0][counted].T
    quartiles = (np.digitize(each, np.quantile(each, [0.25, 0.5, 0.75])) for each in outputs)
    return np.any(
        [_are_related(np.unique(q, return_inverse=True)[1], gaps[counted]) for q in quartiles],
        axis=0,
    )


def _are_related(codes: Array, gaps: Array) -> Array:
    sizes, shares = np.bincount(codes), gaps.mean(axis=0)
    found = np.array([np.bincount(codes, column) for column in gaps.T])
    squares = (np.square(found - shares[:, None] * sizes) / sizes).sum(axis=1)
    return squares > stats.chi2.isf(_SIGNIFICANCE, len(sizes) - 1) * shares * (1 - shares)
