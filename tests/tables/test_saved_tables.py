"""Table models as each format saved them, with rows and the answers that they gave."""

import io
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from command_line import folder, ok, refused, run  # noqa: F401
from polars.testing import assert_frame_equal

import classicnets

# Never rewritten: these stand for models that users have saved.
SAVED = Path(__file__).parents[1] / "saved_tables"
RULES = {
    "grnn-categories": "error",
    "map-gaps": "pass",
    "mlp-median": "median",
    "no-header": "pass",
    "hamming-categories": "median",
    "hamming-hex": "error",
    "hamming-0x-symbols": "error",
    "hamming-packed": "error",
}


def path(name, ending="safetensors"):
    return SAVED / f"format1-{name}.{ending}"


@pytest.mark.parametrize(("name", "rule"), RULES.items())
def test_it_keeps_its_answers_and_its_setting_through_another_save(name, rule):
    model, expected = classicnets.load(path(name)), pl.read_csv(path(name, "answers.csv"))
    classicnets.save(model, "again")
    options = "--no-header" * (name == "no-header") + "--proba" * ("proba_low" in expected)
    for saved in (path(name), "again"):
        result = run(f"predict '{saved}' '{path(name, 'rows.csv')}' {options}")
        assert not result.stderr or result.stderr.startswith("Warning: The input has empty cells")
        assert_frame_equal(
            pl.read_csv(io.StringIO(result.stdout)), expected, rel_tol=1e-9, abs_tol=1e-12
        )
        assert classicnets.load(saved).missing_rule == rule
        assert classicnets.load(saved).columns_ == model.columns_
    rows = pl.read_csv(path(name, "rows.csv"), has_header=name != "no-header", infer_schema=False)
    rows = (
        rows.rename({rows.columns[at]: f"column_{at + 1}" for at in range(3)})
        if name == "no-header"
        else rows
    )
    answers = pl.DataFrame({"prediction": model.estimator_.predict(model.encode(rows)).tolist()})
    assert_frame_equal(answers, expected.select("prediction"), rel_tol=1e-9, abs_tol=1e-12)


def test_a_condensed_learnt_metric_of_format_2_keeps_its_answers():
    scored = ok(f"predict '{SAVED / 'format2.safetensors'}' '{SAVED / 'format2.rows.csv'}'")
    expected = pl.read_csv(SAVED / "format2.answers.csv")
    assert_frame_equal(pl.read_csv(io.StringIO(scored)), expected, abs_tol=1e-3)


@pytest.mark.parametrize(
    ("name", "options"),
    [("grnn", "--interval 0.9 --explain 1"), ("ensemble", "--interval 0.9"), ("map", "")],
)
def test_format_2_keeps_its_intervals_precedents_clusters_and_profile(name, options):
    model, rows = SAVED / f"format2-{name}.safetensors", SAVED / f"format2-{name}.rows.csv"
    scored = pl.read_csv(io.StringIO(ok(f"predict '{model}' '{rows}' {options}")))
    assert_frame_equal(scored, pl.read_csv(model.with_suffix(".answers.csv")), abs_tol=1e-3)
    grams = pl.concat([pl.read_csv(rows)[:5].with_columns(pl.col("mass") * 1000)] * 40)
    found = classicnets.drift(classicnets.load(model), grams)
    assert found.row(by_predicate=pl.col("column") == "mass", named=True)["drifted"]


def test_its_columns_are_as_they_were():
    model, rows = (
        classicnets.load(SAVED / "format1.safetensors"),
        pl.read_csv(SAVED / "format1.csv"),
    )
    assert model.predict(rows).tolist() == rows["prediction"].to_list()
    np.testing.assert_allclose(model.predict_proba(rows), rows[:, -3:], atol=1e-9)
    assert model.columns_[1:] == (
        {"name": "mass", "kind": "number", "fill": 3525.15},
        {"name": "colour", "kind": "category", "fill": 0, "categories": ("blue", "grün", "red")},
        {"name": "sown", "kind": "date", "fill": 19884, "day_first": True},
        {"name": "potted", "kind": "flag", "fill": 1},
    )
    assert model.encoded_names_[2:] == [
        "colour=blue",
        "colour=grün",
        "colour=red",
        "sown",
        "potted",
    ]


def test_it_refuses_what_it_refused_unless_told_otherwise():
    command, top = f"predict '{path('grnn-categories')}' -", "x,mass,grade,on,day,zone\n"
    assert "line 2, column 'x': the value is missing" in refused(
        command, f"{top},1,a,true,2024-01-01,1\n"
    )
    unseen = f"{top}1,1,z,true,2024-01-01,1\n"
    assert "line 2, column 'grade': 'z' was not seen" in refused(command, unseen)
    assert ok(f"{command} --missing pass", unseen) == ok(f"{command} --missing median", unseen)
