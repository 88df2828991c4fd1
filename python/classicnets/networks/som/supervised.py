"""Maps whose units carry labels. The map itself is trained without them."""

from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags

from classicnets import _core
from classicnets.core import memory, validation
from classicnets.core.state import Array, Plain, Shaped, State
from classicnets.networks.som.geometry import Geometry
from classicnets.networks.som.training import KohonenMap

# A neighbour's rows count for a twentieth of a unit's own: enough to settle ties and fill gaps.
_LABEL_SIGMA = 0.4
# The least share of all the weight that gives a unit its answer. Less would underflow in products.
_FAINTEST = 1e-100


class _LabelledMap(KohonenMap):
    # Both tables have a last row for rows with nothing observed, which unit −1 indexes.
    _fields = {
        **KohonenMap._fields,
        "_totals": Shaped(axes=("places", "*")),
        "_answers": Shaped(axes=("places", "outputs")),
    }

    _answers: Array

    def _pack(self, state: State) -> _core.Som:
        if len(state["_answers"]) != len(state["weights_"]) + 1:
            raise ValueError("_answers must have a row for each unit, and one more")
        return super()._pack(state)

    def _spread(self, state: State, totals: Array) -> Array:
        """Each unit's totals with its neighbours', and in the last row those of all the rows.

        A unit with no row nearby takes a wider neighbourhood, and failing that all the rows. They
        replace each other and never add, so a huge target far away has no effect.
        """
        shape = Geometry.of(state, np.float64)
        own, everywhere = np.ascontiguousarray(totals[:-1]), totals.sum(axis=0)
        spread, unreached = np.tile(everywhere, (len(totals), 1)), np.arange(len(own))
        for sigma in (_LABEL_SIGMA, max(shape.shape) / 20 + 1):
            if len(unreached):
                near = shape.grid().smooth(own, "gaussian", sigma, self._quietly)[unreached]
                reached = self._weight_of(near) > _FAINTEST
                spread[unreached[reached]], unreached = near[reached], unreached[~reached]
        return spread

    @staticmethod
    def _weight_of(totals: Array) -> Array:
        return totals.sum(axis=1)


class SOMClassifier(ClassifierMixin, _LabelledMap):
    """A self-organising map that answers with the classes of the rows that each unit won.

    It takes the parameters of `SOM`. Counts are smoothed over grid neighbours, so empty and tied
    units answer too. A row with nothing observed gets the class frequencies.
    """

    _fields = {**_LabelledMap._fields, "classes_": Shaped(axes=("outputs",), dtypes=())}

    classes_: Array

    @property
    def unit_probabilities_(self) -> Array:
        """Units by classes."""
        return self._state()["_answers"][:-1]

    @property
    def unit_labels_(self) -> Array:
        """Each unit's class."""
        likeliest = self.unit_probabilities_.argmax(axis=1)
        return self.classes_[likeliest]

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train the map, then label its units."""
        return self._fit(X, y, None, sample_weight, continuing=False)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """The first call is `fit`. Each later one refines the map and adds to its counts."""
        return self._fit(X, y, classes, sample_weight, continuing=self.__sklearn_is_fitted__())

    def predict(self, X: Any) -> Array:
        """The winner's class."""
        units = self._units(X)
        return self.classes_[self._answers.argmax(axis=1)][units]

    def predict_proba(self, X: Any) -> Array:
        """The winner's class shares, rows by classes."""
        units = self._units(X)
        return self._answers[units]

    def _fit(self, X: Any, y: Any, declared: Any, sample_weight: Any, *, continuing: bool) -> Self:
        validation.require_target(y, self)
        data, state = self._local_rows(X, sample_weight, continuing=continuing)
        classes, codes, moved = validation.growing_labels(
            y, len(data.rows), declared, state.get("classes_")
        )

        def describe(learnt: State, units: Array, rows: slice) -> State:
            totals = self._count(
                len(learnt["weights_"]), len(classes), units, codes[rows], data.weights[rows]
            )
            if continuing:
                totals[:, moved] += state["_totals"]
            return self._labelled(learnt, totals) | {"classes_": classes}

        self._learn(data, state, describe)
        return self

    @staticmethod
    def _count(units: int, classes: int, winners: Array, codes: Array, weights: Array) -> Array:
        memory.require_memory(units * classes * 8 * 8, f"{units} units by {classes} classes")
        cells = winners % (units + 1) * classes + codes
        return np.bincount(cells, weights, (units + 1) * classes).reshape(units + 1, classes)

    def _labelled(self, state: State, totals: Array) -> State:
        shares = self._spread(state, totals / totals.sum())
        return {"_totals": totals, "_answers": shares / shares.sum(axis=1, keepdims=True)}


class SOMRegressor(RegressorMixin, _LabelledMap):
    """A self-organising map that answers with the mean target of the rows that each unit won.

    It takes the parameters of `SOM`. Means are smoothed over grid neighbours, so empty units
    answer too. A row with nothing observed gets the overall mean.
    """

    _fields = {**_LabelledMap._fields, "_flat_output": Plain(types=(bool,))}

    _flat_output: bool

    @property
    def unit_values_(self) -> Array:
        """Each unit's answer, units by outputs."""
        return self._state()["_answers"][:-1]

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train the map, then give its units their values."""
        return self._fit(X, y, sample_weight, continuing=False)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """The first call is `fit`. Each later one refines the map and adds to its means."""
        return self._fit(X, y, sample_weight, continuing=self.__sklearn_is_fitted__())

    def predict(self, X: Any) -> Array:
        """The winner's value."""
        units = self._units(X)
        return self._answers[units, 0] if self._flat_output else self._answers[units]

    def _fit(self, X: Any, y: Any, sample_weight: Any, *, continuing: bool) -> Self:
        validation.require_target(y, self)
        data, state = self._local_rows(X, sample_weight, continuing=continuing)
        targets, is_flat = validation.targets(
            y, len(data.rows), outputs=self._answers.shape[1] if continuing else None
        )
        state.setdefault("_flat_output", is_flat)

        def describe(learnt: State, units: Array, rows: slice) -> State:
            totals = self._sum(len(learnt["weights_"]), units, targets[rows], data.weights[rows])
            return self._labelled(learnt, totals + state.get("_totals", 0))

        self._learn(data, state, describe)
        return self

    def _sum(self, units: int, winners: Array, targets: Array, weights: Array) -> Array:
        """For each unit: its rows' weighted sum of each target, then their weight."""
        membership = csr_array(
            (weights, winners % (units + 1), np.arange(len(weights) + 1)),
            shape=(len(weights), units + 1),
        )
        return np.column_stack([membership.T @ targets, membership.sum(axis=0)])

    @staticmethod
    def _weight_of(totals: Array) -> Array:
        return totals[:, -1]

    def _labelled(self, state: State, totals: Array) -> State:
        sums = self._spread(state, totals / totals[:, -1].sum())
        return {"_totals": totals, "_answers": sums[:, :-1] / sums[:, -1:]}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        # A plane of units cannot follow one informative feature among ten.
        tags.regressor_tags.poor_score = True
        return tags
