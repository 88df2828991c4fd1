"""Choosing the spread and the features' widths by leave-one-out."""

from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy.optimize import minimize

from classicnets.core import lapack, scaling
from classicnets.core.calls import Call, quiet
from classicnets.core.model import Regressor
from classicnets.core.state import Array, State
from classicnets.networks.radial.model import RadialModel

M = TypeVar("M", bound=RadialModel)

# partial_fit searches again once the patterns have grown by this factor, so that a long stream
# of small batches costs a bounded number of searches for each doubling.
SEARCH_GROWTH = 1.1
# The penalty on each squared log-width, against the loss summed over the trials.
SHRINKAGE = 2.0


class Wanted(NamedTuple):
    """The parameters that say what is given, and what is to be searched for."""

    spread: float | str
    scale: str | None
    per_feature: bool

    @property
    def searches(self) -> bool:
        return self.spread == "auto" or self.per_feature

    @property
    def scales(self) -> list[str | None]:
        if self.scale != "auto":
            return [self.scale]
        return [None, "standard"] if self.spread == "auto" else [None]

    def is_met_by(self, model: RadialModel) -> bool:
        """Whether the model's last search is recent, and could have come from these parameters."""
        return (
            model.n_patterns < SEARCH_GROWTH * model.searched_rows
            and self.spread == ("auto" if model.spread_curve is not None else model.spread)
            and model.scale in self.scales
            and self.per_feature == (model.feature_widths != 1).any()
        )

    def given(self, features: int) -> State:
        """The fields that need no search, and a start for those that do."""
        return {
            "spread": 1.0 if self.spread == "auto" else float(self.spread),
            "scale": self.scales[0],
            "feature_widths": np.ones(features),
            "spread_curve": None,
            "searched_rows": 0,
        }

    def settled(self, model: M, call: Call) -> M:
        """The model's patterns, with the spread, scaling and widths that are wanted."""
        columns = scaling.Columns.of(model.patterns, model.pattern_weights, quiet(call))
        found = self.given(model.n_encoded)
        if self.searches:
            found["searched_rows"] = model.n_patterns
            found |= self._searched(Search(model, call), columns, found["spread"])
        return model.replace(**found, **columns.state(found["scale"], model.recipe))

    def _searched(self, search: "Search", columns: scaling.Columns, spread: float) -> State:
        states = {scale: columns.state(scale, search.model.recipe) for scale in self.scales}
        gains = {scale: scaling.gain(state["feature_scale"]) for scale, state in states.items()}
        found: State = {"scale": self.scales[0]}
        curve: Curve | None = None
        if self.spread == "auto":
            curves = {scale: search.curve(gains[scale], columns.deviation) for scale in gains}
            found["scale"] = min(curves, key=lambda scale: rank(curves[scale].best)[:2])
            curve = curves[found["scale"]]
        if self.per_feature:
            gain = gains[found["scale"]]
            widths = search.widths(
                gain, curve.best[0] if curve else spread, free_spread=bool(curve)
            )
            found["feature_widths"] = widths
            curve = curve and search.curve(gain / widths, columns.deviation)
        return found | ({"spread": curve.best[0], "spread_curve": curve.table} if curve else {})


@dataclass(frozen=True)
class Curve:
    """Rows of spread, score, risk and squared error, by rising spread."""

    table: Array

    @property
    def best(self) -> Array:
        return min(self.table, key=rank)


def rank(row: Array) -> tuple[float, float, float]:
    """Least risk, then least squared error, then the smoothest. Rounding makes ties of noise."""
    spread, _, risk, squared_error = row
    return float(f"{risk:.8e}"), round(squared_error, 9), -spread


class Search:
    def __init__(self, model: RadialModel, call: Call) -> None:
        self.model, self.call, self.held_out = model, call, model.held_out(call)

    def curve(self, gain: Array, deviation: Array) -> Curve:
        """A coarse grid over every useful spread, then a fine one around its best."""
        network = self.model.build(self.model.patterns, gain, quiet(self.call))
        # Wider than the data's own radius, every query gets much the same answer.
        widest = float(np.hypot.reduce(deviation * gain)) or 1.0
        gaps = self.held_out.nearest(network, self.call)
        gaps = gaps[np.isfinite(gaps) & (gaps > 0)]
        # Well under the gap between neighbours, only the nearest pattern counts.
        narrowest = min(float(np.quantile(gaps, 0.25)), widest) / 8 if gaps.size else widest / 64
        steps = int(np.clip(np.log2(widest / narrowest) * 2 + 1.5, 2, 32))
        grid = np.geomspace(widest, narrowest, steps)
        coarse = self._scores(network, grid)
        around = Curve(coarse).best[0] * (grid[1] / grid[0]) ** (np.r_[-3:0, 1:4] / 4)
        table = np.vstack([coarse, self._scores(network, around)])
        return Curve(table[np.argsort(table[:, 0])])

    def _scores(self, network: Any, spreads: Array) -> Array:
        return np.column_stack([spreads, self.held_out.evaluate(network, spreads, self.call)])

    def widths(self, gain: Array, spread: float, *, free_spread: bool) -> Array:
        """Each feature's width as a multiple of the spread; their geometric mean is 1."""
        # The line search needs a loss that is smooth to more digits than float32 has.
        patterns = self.model.patterns.astype(np.float64, copy=False)
        penalty = SHRINKAGE / len(self.held_out)

        def objective(logs: Array) -> tuple[float, Array]:
            relative = logs - logs.mean()
            trial = gain * np.exp(-(logs if free_spread else relative))
            network = self.model.build(patterns, trial, quiet(self.call))
            loss, gradient = self.held_out.loss_and_gradient(
                network, patterns, trial, spread, self.call
            )
            if isinstance(self.model, Regressor):
                # A mean squared error's log-likelihood is half its logarithm.
                loss, gradient = 0.5 * np.log(loss + 1e-12), 0.5 * gradient / (loss + 1e-12)
            gradient = gradient if free_spread else gradient - gradient.mean()
            return loss + penalty * np.square(relative).sum(), gradient + 2 * penalty * relative

        lapack.start_scipy()
        logs = minimize(
            objective,
            np.zeros_like(gain),
            jac=True,
            method="L-BFGS-B",
            bounds=[(-7, 7)] * gain.size,
            options={"maxiter": 30, "maxfun": 40, "ftol": 1e-4},
        ).x
        return np.exp(logs - logs.mean())
