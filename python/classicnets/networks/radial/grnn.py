"""The general regression neural network."""

from typing import Any, Self

from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from classicnets import _core
from classicnets.core import validation
from classicnets.core.state import Array, Plain, Shaped, State
from classicnets.networks.radial.network import RadialNetwork


class GRNNRegressor(RegressorMixin, RadialNetwork):
    """Specht's general regression network, as MATLAB's `newgrnn` defines it.

    A prediction is the mean of the training targets, weighted by `2^(-(distance/spread)²)`.

    Parameters
    ----------
    spread : float or "auto"
        The distance at which a row's weight is ½. "auto" chooses it by leave-one-out.
    scale : "auto", "standard", "minmax" or None
        Feature scaling. "auto" is None when `spread` is a number; otherwise leave-one-out picks
        between None and "standard".
    per_feature : bool
        Learn a width for each feature, shrunk toward the common one.
    n_jobs : int or None
        Threads. None means `RAYON_NUM_THREADS`, else `OMP_NUM_THREADS`, else every core.
    verbose : bool
        Show a progress bar.

    Attributes
    ----------
    spread_ : the spread in use, in the scaled space.
    scale_ : the scaling in use, with its `feature_offset_` and `feature_scale_`.
    feature_widths_ : each feature's width as a multiple of `spread_`.
    patterns_, pattern_targets_, pattern_weights_ : the stored rows, in the data's units.
    """

    _fields = {
        **RadialNetwork._fields,
        "pattern_targets_": Shaped(axes=("patterns", "outputs")),
        "_flat_output": Plain(types=(bool,)),
    }
    _targets_field = "pattern_targets_"

    pattern_targets_: Array
    _flat_output: bool

    def __init__(
        self,
        spread: float | str = "auto",
        scale: str | None = "auto",
        per_feature: bool = False,
        *,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.spread = spread
        self.scale = scale
        self.per_feature = per_feature
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Store the rows and, if asked to, choose the spread and the scaling."""
        return self._add(X, y, sample_weight, continuing=False)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows."""
        return self._add(X, y, sample_weight, continuing=self.__sklearn_is_fitted__())

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The weighted mean of the targets and, with `return_std`, their weighted deviation."""
        if return_std:
            return tuple(map(self._shaped, self._ask("means_and_deviations", X)))
        return self._shaped(self._ask("means", X))

    def _shaped(self, outputs: Array) -> Array:
        return outputs[:, 0] if self._flat_output else outputs

    def _add(self, X: Any, y: Any, sample_weight: Any, *, continuing: bool) -> Self:
        self._validate_params()
        validation.require_target(y, self)
        rows, state = self._training_rows(X, continuing=continuing)
        outputs = self.pattern_targets_.shape[1] if continuing else None
        targets, is_flat = validation.targets(y, len(rows), outputs=outputs)
        state.setdefault("_flat_output", is_flat)
        self._learn(self._with_patterns(state, rows, targets, sample_weight))
        return self

    def _build(self, state: State, patterns: Array, gain: Array) -> _core.Grnn:
        weights, targets = state["pattern_weights_"], state["pattern_targets_"]
        return _core.Grnn(patterns, gain, weights, targets, self._quietly)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
