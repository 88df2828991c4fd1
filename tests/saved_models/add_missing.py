"""Save each kind of model that the current format has no file for yet, with its answers.

Files that exist are never rewritten: they stand for models that users have saved.
"""

import json
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "support"))

from estimators import CASES, answers

import classicnets
from classicnets.model_file import FORMAT_VERSION

folder = Path(__file__).parent / f"format{FORMAT_VERSION}"
folder.mkdir(exist_ok=True)
for case in CASES:
    if not (path := folder / f"{case.name}.safetensors").exists():
        classicnets.save(case.fitted(rows=60)[0], path)
        X = case.data(rows=4, seed=1)[0]
        found = {"X": X, **answers(classicnets.load(path), X)}
        path.with_suffix(".json").write_text(json.dumps({k: v.tolist() for k, v in found.items()}))
