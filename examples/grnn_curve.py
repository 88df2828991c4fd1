"""A GRNN through noisy samples of a curve, with its spread chosen by leave-one-out.

Given a folder as its argument, it saves its picture there instead of showing it.
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from classicnets import GRNNRegressor, plot

random = np.random.default_rng(0)
X = random.uniform(0, 10, (150, 1))
y = np.sin(X[:, 0]) + random.normal(0, 0.25, len(X))

model = GRNNRegressor(scale=None).fit(X, y)
grid = np.linspace(0, 10, 300)
mean = model.predict(grid[:, None])
low, high = model.predict_interval(grid[:, None], coverage=0.9)
print(f"spread {model.spread_:.2f}, leave-one-out R² {model.loo_score_:.2f}")
print(f"mean error against the true curve: {np.abs(mean - np.sin(grid)).mean():.2f}")

_, (left, right) = plt.subplots(1, 2, figsize=(9.5, 3.8), layout="constrained")
left.scatter(X, y, 10, "grey", label="samples")
left.plot(grid, mean, label="prediction")
left.fill_between(grid, low, high, alpha=0.25, label="90% interval")
left.set(xlabel="x", ylabel="y", title="GRNN")
left.legend(loc="lower left", frameon=False)
plot.spread_curve(model, ax=right)

if len(sys.argv) > 1:
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    plt.savefig(Path(sys.argv[1]) / "grnn_curve.png", dpi=85)
else:
    plt.show()
