import re
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_diabetes, load_wine
from sklearn.model_selection import cross_val_score

PAGE = (Path(__file__).parents[2] / "docs/coming-from.md").read_text("utf-8")


@pytest.mark.filterwarnings("error")
def test_the_printed_recipes_learn_unscaled_tables():
    [code] = [
        code for code in re.findall(r"```python\n(.*?)```", PAGE, re.S) if "patternnet" in code
    ]
    exec(code, names := {})
    patternnet, feedforwardnet = names["patternnet"], names["feedforwardnet"]
    X, y = load_wine(return_X_y=True)
    assert cross_val_score(patternnet, X, y).mean() > 0.95
    outputs = feedforwardnet.fit(X[::2], np.eye(3)[y[::2]]).predict(X[1::2])
    assert np.mean(outputs.argmax(axis=1) == y[1::2]) > 0.95
    # A line explains 0.48, and a network that is not stopped overfits to below zero.
    X, y = load_diabetes(return_X_y=True, scaled=False)
    assert cross_val_score(feedforwardnet, X, y).mean() > 0.44
