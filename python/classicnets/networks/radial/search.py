"""Choosing the spread and the features' widths by leave-one-out."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import minimize

from classicnets import _core
from classicnets.core.estimator import Call
from classicnets.core.state import Array

# Rows left out. Past this the choice barely moves, and the cost stays linear in the row count.
MOST_TRIALS = 4096
# The penalty on each squared log-width, against the loss summed over the trials.
SHRINKAGE = 2.0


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


@dataclass(frozen=True)
class Search:
    """`build(patterns, gain)` makes the network to judge."""

    patterns: Array
    held_out: _core.HeldOut
    build: Callable[[Array, Array], Any]
    call: Call

    def curve(self, gain: Array, deviation: Array) -> Curve:
        """A coarse grid over every useful spread, then a fine one around its best."""
        network = self.build(self.patterns, gain)
        # Wider than the data's own radius, every query gets much the same answer.
        widest = float(np.hypot.reduce(deviation * gain)) or 1.0
        gaps = self.held_out.nearest(network, self.call)
        gaps = gaps[np.isfinite(gaps) & (gaps > 0)]
        # Well under the gap between neighbours, only the nearest pattern counts.
        narrowest = min(float(np.quantile(gaps, 0.25)), widest) / 8 if gaps.size else widest / 64
        steps = int(np.clip(np.log2(widest / narrowest) * 2 + 1.5, 2, 32))
        grid = np.geomspace(widest, narrowest, steps)
        coarse = self._judge(network, grid)
        around = Curve(coarse).best[0] * (grid[1] / grid[0]) ** (np.r_[-3:0, 1:4] / 4)
        table = np.vstack([coarse, self._judge(network, around)])
        return Curve(table[np.argsort(table[:, 0])])

    def _judge(self, network: Any, spreads: Array) -> Array:
        return np.column_stack([spreads, self.held_out.verdicts(network, spreads, self.call)])

    def widths(self, gain: Array, spread: float, *, free_spread: bool, squared: bool) -> Array:
        """Each feature's width as a multiple of the spread; their geometric mean is 1.

        `squared` says that the loss is a mean squared error, whose log-likelihood is half its log.
        """
        # The line search needs a loss that is smooth to more digits than float32 has.
        patterns = self.patterns.astype(np.float64, copy=False)
        penalty = SHRINKAGE / len(self.held_out)

        def objective(logs: Array) -> tuple[float, Array]:
            relative = logs - logs.mean()
            trial = gain * np.exp(-(logs if free_spread else relative))
            network = self.build(patterns, trial)
            loss, slope = self.held_out.slope(network, patterns, trial, spread, self.call)
            if squared:
                loss, slope = 0.5 * np.log(loss + 1e-12), 0.5 * slope / (loss + 1e-12)
            slope = slope if free_spread else slope - slope.mean()
            return loss + penalty * np.square(relative).sum(), slope + 2 * penalty * relative

        logs = minimize(
            objective,
            np.zeros_like(gain),
            jac=True,
            method="L-BFGS-B",
            bounds=[(-7, 7)] * gain.size,
            options={"maxiter": 30, "maxfun": 40, "ftol": 1e-4},
        ).x
        return np.exp(logs - logs.mean())
