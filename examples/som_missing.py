"""A map of 178 wines with a fifth of their measurements missing, which it then fills in.

Given a folder as its argument, it saves its picture there instead of showing it.
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_wine

from classicnets import SOM, plot

wine = load_wine()
is_hidden = np.random.default_rng(0).random(wine.data.shape) < 0.2
X = np.where(is_hidden, np.nan, wine.data)

som = SOM((7, 9), scale="standard", n_clusters=3, random_state=0).fit(X)
for method, guesses in {"the map": som.impute(X), "column means": np.nanmean(X, axis=0)}.items():
    errors = np.abs(guesses - wine.data) / wine.data.std(axis=0)
    print(f"filled in from {method}: off by {errors[is_hidden].mean():.2f} standard deviations")

_, (left, right) = plt.subplots(1, 2, figsize=(9.5, 3.4), layout="constrained")
plot.u_matrix(som, ax=left)
plot.label_map(som, X, np.array(["A", "B", "C"])[wine.target], ax=right).set_title("Cultivars")

if len(sys.argv) > 1:
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    plt.savefig(Path(sys.argv[1]) / "som_missing.png", dpi=76)
else:
    plt.show()
