"""Every kind of network gives a page."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from command_line import folder, ok  # noqa: F401
from pages import text_of

import classicnets
from classicnets.core import registry


def test_from_python_and_from_files(case):
    model, _ = case.fitted()
    X, y = case.data(rows=100, seed=1)
    kind = registry.of(model)
    y = (y > 0).astype(int) if kind.target == "labels" and y.dtype == float else y
    report = classicnets.report(model, X, y)
    assert ('id="quality"' in report.html) == (kind.target is not None)
    assert ('id="map-data"' in report.html) == hasattr(model, "u_matrix")
    assert "default-src 'none'" in report.html and f"100 rows · {case.name}" in text_of(report.html)
    report.save("page.html")
    assert Path("page.html").read_bytes().decode() == report.html
    assert 'id="quality"' not in classicnets.report(model, X, rows=0).html

    classicnets.save(model, "model")
    np.save("rows.npy", np.column_stack([X, y]))
    page = ok("report model rows.npy --target column_6 -o -")
    assert ('id="quality"' in page) == (kind.target is not None)


@pytest.mark.parametrize(
    "path",
    sorted((Path(__file__).parents[1] / "saved_tables").glob("*.rows.csv")),
    ids=lambda p: p.stem,
)
def test_a_saved_model_of_any_version(path):
    model = str(path).replace(".rows.csv", ".safetensors")
    header = "--no-header" * ("no-header" in path.name)
    assert "<section" in ok(f"report '{model}' '{path}' {header} -o -")


def test_only_a_report_imports_its_templates():
    code = "import sys, classicnets.cli, classicnets as c; c.report; print('jinja2' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
