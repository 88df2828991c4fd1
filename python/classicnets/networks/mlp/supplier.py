"""Where a multilayer perceptron's rows come from when they do not fit in memory."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np

from classicnets.core.scaling import Columns
from classicnets.core.state import Array
from classicnets.networks.mlp.solvers import STOCHASTIC

# X, y, and the sample weights or None.
Buffer: TypeAlias = tuple[Any, Any, Any]


class Supplier(ABC):
    """Checked rows, a buffer at a time, and what one pass has found of them all.

    With a stochastic solver, `fit` takes one as X.
    """

    # Of the rows of positive weight.
    count: int
    columns: Columns
    # For labels, the classes and the total weight of each.
    classes: Array | None
    class_weights: Array | None
    # For any other targets.
    target_columns: Columns | None

    @abstractmethod
    def sample(self) -> Buffer:
        """A row or more of positive weight, in the precision that suits all the rows."""

    @abstractmethod
    def set_aside(self, fraction: float, random: np.random.RandomState) -> Buffer:
        """Rows for validation, which epochs then leave out."""

    @abstractmethod
    def epoch(self, random: np.random.RandomState | None) -> Iterator[Buffer]:
        """Every training row of positive weight, once: in order, or mixed by `random`."""


def takes_buffers(estimator: Any) -> bool:
    return getattr(estimator, "solver", None) in STOCHASTIC


def validation_size(fraction: float, count: int, most: float = np.inf) -> int:
    size = int(min(np.ceil(fraction * count), most))
    if not 2 <= size < count:
        raise ValueError(
            f"The validation set is too small or too large: {size} of {count} samples. "
            "Change validation_fraction."
        )
    return size
