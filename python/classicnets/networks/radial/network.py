"""What the PNN and the GRNN share: stored patterns, scaling and the choice of spread."""

from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from sklearn.base import is_regressor
from sklearn.utils._param_validation import Interval, StrOptions

from classicnets import _core
from classicnets.core import scaling, validation
from classicnets.core.estimator import Network
from classicnets.core.state import REAL, Array, Count, Plain, Shaped, State
from classicnets.networks.radial.search import MOST_TRIALS, Curve, Search, rank

# partial_fit searches again once the patterns have grown by this factor, so that a long stream
# of small batches costs a bounded number of searches for each doubling.
SEARCH_GROWTH = 1.1


@dataclass
class _Engine:
    core: Any
    loo_score: float | None = None


class RadialNetwork(Network):
    _fields = {
        **Network._fields,
        **scaling.FIELDS,
        "patterns_": Shaped(axes=("patterns", "features"), dtypes=REAL),
        "pattern_weights_": Shaped(axes=("patterns",)),
        "spread_": Plain(types=(float,)),
        "scale_": Plain(types=(str,), choices=("standard", "minmax"), optional=True),
        "feature_widths_": Shaped(axes=("features",)),
        "_curve": Shaped(axes=("*", "figures"), optional=True),
        "_searched_rows": Count(),
    }
    _parameter_constraints = {
        **Network._parameter_constraints,
        "spread": [Interval(Real, 0, None, closed="neither"), StrOptions({"auto"})],
        "scale": [*scaling.CONSTRAINT, StrOptions({"auto"})],
        "per_feature": ["boolean"],
    }
    _targets_field: ClassVar[str]

    spread: float | str
    scale: str | None
    per_feature: bool
    spread_: float
    _curve: Array | None

    def _build(self, state: State, patterns: Array, gain: Array) -> Any:
        raise NotImplementedError

    def _pack(self, state: State) -> _Engine:
        if not 0 < state["spread_"] < np.inf:
            raise ValueError(f"spread_ must be positive and finite, not {state['spread_']}")
        gain = scaling.gain(state["feature_scale_"] * state["feature_widths_"])
        return _Engine(self._build(state, state["patterns_"], gain))

    @property
    def loo_score_(self) -> float:
        """The leave-one-out score at `spread_`: accuracy, or R². Computed when first asked for."""
        state, engine = self._state(), self._engine
        if engine.loo_score is None:
            spreads = np.array([self.spread_])
            verdicts = self._held_out(state).verdicts(engine.core, spreads, self._quietly)
            engine.loo_score = float(verdicts[0, 0])
        return engine.loo_score

    @property
    def spread_curve_(self) -> dict[str, Array] | None:
        """The search: `spread`, `score`, `risk` and `squared_error`. None for a given spread."""
        self._require_fitted()
        names = ("spread", "score", "risk", "squared_error")
        return None if self._curve is None else dict(zip(names, self._curve.T, strict=True))

    def _held_out(self, state: State) -> _core.HeldOut:
        patterns, weights = state["patterns_"], state["pattern_weights_"]
        targets = np.asarray(state[self._targets_field], np.float64).reshape(len(patterns), -1)
        return _core.HeldOut(patterns, targets, weights, MOST_TRIALS, self._quietly)

    def _with_patterns(
        self, state: State, rows: Array, targets: Array, sample_weight: Any
    ) -> State:
        """`state` with more patterns. Float64 rows make a float32 model float64."""
        weights = validation.sample_weights(sample_weight, len(rows))
        more = {"patterns_": rows, "pattern_weights_": weights, self._targets_field: targets}
        if "patterns_" in state:
            more = {name: np.concatenate([state[name], new]) for name, new in more.items()}
        return state | more

    def _learn(self, state: State) -> None:
        count = len(state["patterns_"])
        searches = self.spread == "auto" or self.per_feature
        if count < SEARCH_GROWTH * state.get("_searched_rows", 0) and self._still_asks_for(state):
            self._adopt(state)
            return
        columns = scaling.Columns.of(state["patterns_"], state["pattern_weights_"], self._quietly)
        scale = None if self.scale == "auto" else self.scale
        state |= {
            "spread_": self.spread if self.spread == "auto" else float(self.spread),
            "scale_": scale,
            "feature_widths_": np.ones(state["n_features_in_"]),
            "_curve": None,
            "_searched_rows": count if searches else 0,
        }
        if searches:
            state |= self._searched(state, columns)
        self._adopt(state | columns.state(state["scale_"]))

    def _still_asks_for(self, state: State) -> bool:
        """Whether the last search could have come from today's parameters."""
        is_auto = self.spread == "auto"
        scales = {"auto": [None, "standard"] if is_auto else [None]}.get(
            str(self.scale), [self.scale]
        )
        return (
            (state["_curve"] is not None if is_auto else self.spread == state["spread_"])
            and state["scale_"] in scales
            and self.per_feature == (state["feature_widths_"] != 1).any()
        )

    def _searched(self, state: State, columns: scaling.Columns) -> State:
        is_auto = self.spread == "auto"
        scales = [None, "standard"] if is_auto and self.scale == "auto" else [state["scale_"]]
        gains = {scale: scaling.gain(columns.scaling(scale)[1]) for scale in scales}
        found: State = {"scale_": scales[0], "spread_": state["spread_"]}
        curve: Curve | None = None
        with self._progress(None, "row") as call:
            search = Search(
                state["patterns_"],
                self._held_out(state),
                lambda patterns, gain: self._build(state, patterns, gain),
                call,
            )
            if is_auto:
                curves = {scale: search.curve(gains[scale], columns.deviation) for scale in scales}
                found["scale_"] = min(curves, key=lambda scale: rank(curves[scale].best)[:2])
                curve = curves[found["scale_"]]
            if self.per_feature:
                gain = gains[found["scale_"]]
                spread = curve.best[0] if curve else found["spread_"]
                widths = search.widths(
                    gain, spread, free_spread=is_auto, squared=is_regressor(self)
                )
                found["feature_widths_"] = widths
                curve = curve and search.curve(gain / widths, columns.deviation)
        return found | ({"spread_": curve.best[0], "_curve": curve.table} if curve else {})

    def _ask(self, method: str, X: Any) -> Any:
        rows = self._rows(X)
        return self._scored(getattr(self._engine.core, method), rows, self.spread_)
