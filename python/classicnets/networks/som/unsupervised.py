"""The self-organising map as a transformer."""

from typing import Any, Self

from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from classicnets.core import scaling
from classicnets.core.state import Array, Shaped, State
from classicnets.networks.som import geometry
from classicnets.networks.som.training import KohonenMap, unit_weights


class SOM(ClassNamePrefixFeaturesOutMixin, TransformerMixin, KohonenMap):
    """Kohonen's self-organising map. NaN is a missing value, in training and in scoring.

    Parameters
    ----------
    shape : (rows, columns) or "auto"
        "auto" is about 5√n units, at most 2,500, with sides that follow the two principal
        components. A single row is a chain.
    topology : "hexagonal" or "rectangular"
    toroidal : bool
        Join opposite edges. A hexagonal torus needs an even number of rows, or just one.
    algorithm : "batch" or "online"
        Move every unit to its neighbourhood's mean once an epoch, or by Kohonen's rule each row.
    neighborhood : "gaussian", "bubble" or "epanechnikov"
    sigma : (start, end), a constant, or None
        The neighbourhood's width in grid steps, falling exponentially. None is from a quarter
        of the longer side to 0.7.
    learning_rate : (start, end) or a constant
        The online rule's α, falling linearly.
    n_epochs : int
    init : "pca", "random", "sample" or an array of units by features
    metric : "euclidean", "cosine" or "manhattan"
    scale : None, "standard" or "minmax"
        Distances and errors are in the scaled space; `weights_` stays in the data's units.
    feature_weights : array or None
        Each feature's factor in the distance. One of weight zero is mapped but has no say.
    shuffle : bool
        Whether online epochs reorder the rows.
    random_state : int, RandomState or None
    n_jobs : int or None
        Threads. None means `RAYON_NUM_THREADS`, else `OMP_NUM_THREADS`, else every core.
    verbose : bool
        Show a progress bar.

    Attributes
    ----------
    weights_ : units by features. Unit `row * columns + column`.
    shape_ : (rows, columns).
    labels_ : the winners of the rows last trained on.
    loss_curve_ : the quantization error after each epoch.
    feature_means_ : the training means.
    """

    _fields = {**KohonenMap._fields, "labels_": Shaped(axes=("*",), dtypes=("int64",), absent=True)}

    labels_: Array

    @classmethod
    def from_weights(cls, weights: Any, shape: Any, **parameters: Any) -> Self:
        """A fitted map with these weights, units by features.

        Any `scale`, and the means that `impute` falls back on, are taken from the weights.
        """
        model = cls(shape, **parameters)
        model._validate_params()
        shape = geometry.checked_shape(shape)
        weights = unit_weights(weights, shape, "weights")
        state = model._described(
            scaling.Columns.of(weights, None, model._quietly), weights.shape[1]
        )
        model._adopt(
            state
            | {
                "n_features_in_": weights.shape[1],
                "shape_": shape,
                "weights_": weights,
                "loss_curve_": [],
            }
        )
        return model

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Train the map. `y` is ignored."""
        self._learn(*self._local_rows(X, sample_weight, continuing=False), _labels)
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """The first call is `fit`. Each later one refines the map with one pass over its rows."""
        continuing = self.__sklearn_is_fitted__()
        self._learn(*self._local_rows(X, sample_weight, continuing=continuing), _labels)
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        """Train the map, and return the rows' units."""
        return self.fit(X, y, sample_weight).labels_.copy()

    def predict(self, X: Any) -> Array:
        """Each row's unit; −1 for a row with nothing observed."""
        return self._units(X)

    def transform(self, X: Any) -> Array:
        """The distance to every unit, rows by units."""
        return self._distances(X)

    def score_samples(self, X: Any) -> Array:
        """Minus the distance to the winner: low values are anomalies.

        A row with gaps is scaled up to all the features, and one with nothing observed is NaN.
        """
        rows = self._rows(X)
        return self._scored(self._engine.normality, rows, self.feature_weights_)

    def score(self, X: Any, y: Any = None) -> float:
        """Minus the quantization error."""
        return -self.quantization_error(X)

    @property
    def _n_features_out(self) -> int:
        return len(self.weights_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _labels(state: State, units: Array, rows: slice) -> State:
    return {"labels_": units if rows.step in (None, 1) else None}
