"""The fitted PNN and GRNN: stored patterns, their scaling and the spread."""

from collections.abc import Hashable
from functools import partial
from typing import Annotated, Any, ClassVar

import numpy as np

from classicnets import _core
from classicnets.core import scaling
from classicnets.core.calls import DEFAULT, ONE_THREAD, Call, quiet
from classicnets.core.labels import is_among
from classicnets.core.model import Classifier, Output, Outputs, Regressor, Request
from classicnets.core.state import REAL, Array, Flag, Number, Plain, Shaped, State, Whole
from classicnets.core.store import Segment, classes_of
from classicnets.core.stored_model import StoredModel

# Rows left out. Past this the choice barely moves, and the cost stays linear in the row count.
MOST_TRIALS = 4096
# Probabilities this near each other may be in another order than the sums behind them.
_CLOSE_CALL = 1e-3
SCALING = ("feature_offset", "feature_scale")


class RadialModel(scaling.ScaledModel, StoredModel):
    # The field with each pattern's class code or targets.
    target_field: ClassVar[str]
    derivable = (*SCALING, "priors")

    patterns: Annotated[Array, Shaped("patterns", "features", dtypes=REAL)]
    pattern_weights: Annotated[Array, Shaped("patterns")]
    spread: Number
    scale: Annotated[str | None, Plain(str, ("standard", "minmax", "robust"))] = None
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
        return self.take("patterns", np.arange(0)).dtype

    @property
    def gain(self) -> Array:
        return scaling.gain(self.feature_scale * self.feature_widths)

    def build(self, patterns: Array, gain: Array, call: Call) -> Any:
        """An engine for these patterns in another precision, or under another gain."""
        raise NotImplementedError

    @property
    def packing(self) -> Hashable:
        return self.gain.tobytes()

    def pack_whole(self, call: Call) -> Any:
        return self.build(self.patterns, self.gain, quiet(call))

    def derived(self, name: str) -> State:
        if name not in SCALING:
            return super().derived(name)
        return scaling.Columns.of(self.patterns, self.pattern_weights, ONE_THREAD).state(
            self.scale, self.recipe
        )

    def have_weight(self, indices: Array) -> Array:
        """Which of these patterns count in the sums."""
        return self.take("pattern_weights", indices) > 0

    def held_out(self, call: Call) -> _core.HeldOut:
        targets = np.asarray(getattr(self, self.target_field), np.float64)
        targets = targets.reshape(len(self.patterns), -1)
        return _core.HeldOut(self.patterns, targets, self.pattern_weights, MOST_TRIALS, quiet(call))

    def loo_scores(self, spreads: Array, call: Call = DEFAULT) -> Array:
        """The leave-one-out accuracy or R² at each of `spreads`, which must fall."""
        network = self.engine(call)
        if not isinstance(network, _core.Pnn | _core.Grnn):
            network = self.pack_whole(call)
        return self.held_out(call).evaluate(network, spreads, call)[:, 0]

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

    @property
    def packing(self) -> Hashable:
        # Other changes to the priors only scale the class sums, but these patterns are left out.
        return super().packing, None if self._silenced is None else tuple(self._silenced.tolist())

    @property
    def _silenced(self) -> Array | None:
        """The labels whose prior is zero, if there are any."""
        priors = vars(self).get("priors")
        return None if priors is None or priors.all() else self.classes[priors == 0]

    def pack_segments(self, segments: tuple[Segment, ...], call: Call) -> _core.SegmentedPnn:
        gain, key, parts = self.gain, self.packing, []
        for segment, table in zip(
            segments, classes_of(segments, self.store.declared)[1], strict=True
        ):
            if engine := segment.engine(key, partial(self._packed, gain=gain, call=quiet(call))):
                parts.append((engine, table))
        return _core.SegmentedPnn(parts, len(self.classes), gain, self.priors, self.costs)

    def _packed(self, segment: Segment, gain: Array, call: Call) -> _core.Pnn | None:
        own, labels = segment.columns, segment.labels
        weights, codes = own["pattern_weights"], own["pattern_classes"]
        assert labels is not None
        if self._silenced is not None:
            weights = np.where(is_among(labels, self._silenced)[codes], 0.0, weights)
        if not weights.any():
            return None
        return _core.Pnn(own["patterns"], gain, weights, codes, len(labels), None, None, call)

    def derived(self, name: str) -> State:
        if name != "priors":
            return super().derived(name)
        # Only uniform priors are left to be derived.
        return {name: np.full(len(self.classes), 1 / len(self.classes))}

    def have_weight(self, indices: Array) -> Array:
        if self._silenced is None:
            return super().have_weight(indices)
        is_silenced = is_among(self.store.labels_at(indices), self._silenced)
        return super().have_weight(indices) & ~is_silenced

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

    def pack_segments(self, segments: tuple[Segment, ...], call: Call) -> _core.SegmentedGrnn:
        gain, key = self.gain, self.packing

        def pack(segment: Segment) -> _core.Grnn | None:
            patterns, weights, targets = (segment.columns[name] for name in self.columns)
            return (
                _core.Grnn(patterns, gain, weights, targets, quiet(call)) if weights.any() else None
            )

        return _core.SegmentedGrnn([part for own in segments if (part := own.engine(key, pack))])

    def predict(self, X: Any, call: Call = DEFAULT) -> Array:
        return self.shaped(self.by_rows(X, self.engine(call).means, self.spread, call))

    def predict_with_std(self, X: Any, call: Call = DEFAULT) -> tuple[Array, ...]:
        both = self.by_rows(X, self.engine(call).means_and_deviations, self.spread, call)
        return tuple(map(self.shaped, both))

    def shaped(self, outputs: Array) -> Array:
        return outputs[:, 0] if self.flat_output else outputs
