"""The fitted PNN and GRNN: stored patterns, their scaling and the spread."""

from typing import Annotated, Any, ClassVar

import numpy as np

from classicnets import _core
from classicnets.core import scaling
from classicnets.core.calls import DEFAULT, Call, quiet
from classicnets.core.model import Classifier, Output, Outputs, Regressor, Request
from classicnets.core.state import REAL, Array, Flag, Number, Plain, Shaped, Whole

# Rows left out. Past this the choice barely moves, and the cost stays linear in the row count.
MOST_TRIALS = 4096
# Probabilities this near each other may be in another order than the sums behind them.
_CLOSE_CALL = 1e-3


class RadialModel(scaling.ScaledModel):
    # The field with each pattern's class code or targets.
    target_field: ClassVar[str]

    patterns: Annotated[Array, Shaped("patterns", "features", dtypes=REAL)]
    pattern_weights: Annotated[Array, Shaped("patterns")]
    spread: Number
    scale: Annotated[str | None, Plain(str, ("standard", "minmax"))] = None
    feature_widths: Annotated[Array, Shaped("features")]
    # The search: rows of spread, score, risk and squared error.
    spread_curve: Annotated[Array | None, Shaped("*", "figures")] = None
    # How many patterns there were at the last search.
    searched_rows: Whole = 0

    def check(self) -> None:
        if not 0 < self.spread < np.inf:
            raise ValueError(f"spread_ must be positive and finite, not {self.spread}")

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.patterns.dtype

    @property
    def gain(self) -> Array:
        return scaling.gain(self.feature_scale * self.feature_widths)

    def build(self, patterns: Array, gain: Array, call: Call) -> Any:
        """An engine for these patterns in another precision, or under another gain."""
        raise NotImplementedError

    def pack(self, call: Call) -> Any:
        return self.build(self.patterns, self.gain, quiet(call))

    def held_out(self, call: Call) -> _core.HeldOut:
        targets = np.asarray(getattr(self, self.target_field), np.float64)
        targets = targets.reshape(len(self.patterns), -1)
        return _core.HeldOut(self.patterns, targets, self.pattern_weights, MOST_TRIALS, quiet(call))

    def loo_scores(self, spreads: Array, call: Call = DEFAULT) -> Array:
        """The leave-one-out accuracy or R² at each of `spreads`, which must fall."""
        return self.held_out(call).evaluate(self.engine(call), spreads, call)[:, 0]

    def loo_score(self, call: Call = DEFAULT) -> float:
        if "_loo_score" not in vars(self):
            vars(self)["_loo_score"] = float(self.loo_scores(np.array([self.spread]), call)[0])
        return vars(self)["_loo_score"]

    def summary(self) -> dict[str, Any]:
        return {"spread": self.spread, "scale": self.scale}


class PNNModel(RadialModel, Classifier):
    target_field = "pattern_classes"
    row_methods = ("predict", "predict_proba", "predict_log_proba", "score_samples")

    pattern_classes: Annotated[Array, Shaped("patterns", dtypes=("uint32",))]
    priors: Annotated[Array | None, Shaped("classes")] = None
    costs: Annotated[Array | None, Shaped("classes", "classes")] = None

    def build(self, patterns: Array, gain: Array, call: Call) -> _core.Pnn:
        weights, codes, classes = self.pattern_weights, self.pattern_classes, len(self.classes)
        return _core.Pnn(patterns, gain, weights, codes, classes, self.priors, self.costs, call)

    def decide(self, X: Any, call: Call = DEFAULT) -> Array:
        return self.by_rows(X, self.engine(call).decisions, self.spread, call)

    def predict_proba(self, X: Any, call: Call = DEFAULT) -> Array:
        return self.by_rows(X, self.engine(call).probabilities, self.spread, call)

    def predict_log_proba(self, X: Any, call: Call = DEFAULT) -> Array:
        return self.by_rows(X, self.engine(call).log_probabilities, self.spread, call)

    def score_samples(self, X: Any, call: Call = DEFAULT) -> Array:
        return self.by_rows(X, self.engine(call).log_densities, self.spread, call)

    def output_columns(self, X: Any, request: Request, call: Call) -> Outputs:
        if not request.proba or self.costs is not None:
            return super().output_columns(X, request, call)
        codes, shares = self.by_rows(X, self._likeliest, call)
        return {"prediction": Output(codes, "label"), "proba": Output(shares, "per class")}

    def _likeliest(self, rows: Array, call: Call) -> tuple[Array, Array]:
        """Class codes and probabilities, with a second pass over the close calls alone."""
        shares = self.engine(call).probabilities(rows, self.spread, call)
        codes = shares.argmax(axis=1)
        is_close = (shares > shares.max(axis=1, keepdims=True) - _CLOSE_CALL).sum(axis=1) > 1
        codes[is_close] = self.engine(call).decisions(rows[is_close], self.spread, quiet(call))
        return codes, shares


class GRNNModel(RadialModel, Regressor):
    target_field = "pattern_targets"

    pattern_targets: Annotated[Array, Shaped("patterns", "outputs")]
    # Whether the targets were a vector, as the answers then are.
    flat_output: Flag

    def build(self, patterns: Array, gain: Array, call: Call) -> _core.Grnn:
        return _core.Grnn(patterns, gain, self.pattern_weights, self.pattern_targets, call)

    def predict(self, X: Any, call: Call = DEFAULT) -> Array:
        return self.shaped(self.by_rows(X, self.engine(call).means, self.spread, call))

    def predict_with_std(self, X: Any, call: Call = DEFAULT) -> tuple[Array, ...]:
        both = self.by_rows(X, self.engine(call).means_and_deviations, self.spread, call)
        return tuple(map(self.shaped, both))

    def shaped(self, outputs: Array) -> Array:
        return outputs[:, 0] if self.flat_output else outputs
