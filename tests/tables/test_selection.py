"""The columns and rows that `fit` learns from, and what it says of the others."""

import json

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from command_line import folder, ok, plants, refused, run, small_blocks, write  # noqa: F401

import classicnets

FIT = "fit pnn {} --target y --set spread=1 -o model"
RANDOM = np.random.default_rng(0)
NOISE = pd.DataFrame({"x": RANDOM.random(80), "y": ["a"] * 40 + ["b"] * 40})


def used():
    return classicnets.load("model").feature_names_in_.tolist()


@pytest.mark.parametrize("ending", ["parquet", "feather"])
@pytest.mark.parametrize("name", [None, "customer"])
def test_a_saved_index_is_left_out(ending, name):
    import pyarrow.feather

    frame = NOISE.set_axis(pd.Index(RANDOM.integers(0, 9, 80), name=name))
    save = pd.DataFrame.to_parquet if ending == "parquet" else pyarrow.feather.write_feather
    save(frame, f"new.{ending}")
    assert f"Left out {name or '__index_level_0__'}" in ok(FIT.format(f"new.{ending}"))
    assert used() == ["x"]


def test_a_dask_index_is_left_out():
    dd.from_pandas(NOISE[NOISE.x > 0.7], npartitions=1).to_parquet("parts")
    pl.read_parquet("parts/part.0.parquet").write_parquet("new.parquet")
    assert "Left out __null_dask_index__" in ok(FIT.format("new.parquet"))


def test_an_index_that_repeats_is_left_out():
    pd.concat([NOISE, NOISE]).to_csv("new.csv")
    pd.read_csv("new.csv").to_csv("new.csv")
    report = ok(FIT.format("new.csv"))
    assert "Left out the unnamed column" in report and "Left out Unnamed: 0" in report
    assert used() == ["x"]


@pytest.mark.parametrize(
    ("values", "is_counter"),
    [
        (np.arange(80), True),
        (np.arange(80) + 5001.0, True),
        (RANDOM.permutation(80) + 1, True),
        (np.sort(RANDOM.choice(120, 80, replace=False)), True),
        (np.arange(80) + 1940, False),
        (np.arange(80) % 24, False),
        (np.arange(80) ** 2, False),
        (np.arange(80) / 2, False),
    ],
)
def test_a_column_that_counts_the_rows_is_left_out(values, is_counter):
    NOISE.assign(sample=values).to_csv("new.csv", index=False)
    assert ("Left out sample: it counts the rows" in ok(FIT.format("new.csv"))) == is_counter
    assert ("sample" not in used()) == is_counter
    ok(FIT.format("new.csv --columns sample,x"))
    assert used() == ["sample", "x"]


def test_a_counter_with_nothing_beside_it_is_the_x_of_a_curve():
    NOISE.assign(x=range(80)).to_csv("new.csv", index=False)
    assert "Left out" not in ok(FIT.format("new.csv"))


def test_many_airports_are_categories_and_names_are_not():
    rows = np.arange(3000)
    airports = [f"A{number}X" for number in np.minimum(rows % 200, 103)]
    table = pl.DataFrame({"to": airports, "who": [f"Ann {n // 2 * 3 % 2999}" for n in rows]})
    table.with_columns(y=rows % 2, who=pl.col("who") + pl.Series(rows % 2).cast(str)).write_csv(
        "new.csv"
    )
    assert "Left out who: it is an identifier or free text" in ok(FIT.format("new.csv"))
    assert len(classicnets.load("model").columns_[0]["categories"]) == 104


def test_all_unusable_columns_are_named_at_once():
    table = plants().rename({"kind": "y"}).with_columns(pl.col("width", "sown").cast(pl.String))
    table[5, "width"], table[9, "sown"] = "wide", "soon"
    table = table.with_columns(
        mass="$" + pl.col("mass").cast(pl.String), odd=pl.concat_list("colour")
    )
    table.write_parquet("new.parquet")
    lines = refused(FIT.format("new.parquet")).splitlines()
    assert lines[0] == "Error: 4 columns cannot be used."
    named = [line.split("column '")[1].split("'")[0] for line in lines[1:]]
    assert sorted(named) == ["mass", "odd", "sown", "width"]


def test_na_is_a_label_and_fit_says_so():
    text = "x,y\n1,EU\n2,NA\n5,\n7,NA\n8,AS\n"
    report = ok(FIT.format("-"), text)
    assert "Trained on 4 rows" in report and "Left out 1 row without a target" in report
    assert "'NA' is a class, of 2 rows" in report and "--na y=NA" in report
    figures = json.loads(ok("evaluate model - --json", text))
    assert (figures["rows"], figures["rows_without_a_target"]) == (4, 1)
    assert "Left out 3 rows without a target" in ok(FIT.format("- --na y=NA"), text)
    assert json.loads(ok("evaluate model - --json", text))["rows"] == 2


@pytest.mark.parametrize("kind", ["pnn", "grnn"])
def test_a_gap_among_numeric_targets_leaves_its_row_out(kind):
    text = "x,y\n1,0\n2,NA\n5,\n7,1\n"
    assert "Left out 2 rows without" in ok(FIT.format("-").replace("pnn", kind), text)
    assert classicnets.load("model").estimator_.patterns_.tolist() == [[1], [7]]
    assert json.loads(ok("evaluate model - --json", text))["rows"] == 2
    assert "no row with a target" in refused(FIT.format("-").replace("pnn", kind), "x,y\n1,\n")


def test_a_word_for_every_columns_gaps_costs_no_class():
    ok(FIT.format("- --na 0 --missing median"), "x,y\n0,0\n2,0\n5,1\n")
    assert classicnets.load("model").classes_.tolist() == [0, 1]


def test_a_quoted_gap_is_a_row_and_empty_rows_are_counted():
    report = ok(FIT.format("- --missing median"), "x,y\n0,a\n\n,\n1,a\n9,b\n\n")
    assert "Skipped 2 empty rows among the data" in report
    result = run("predict model -", 'x\n9\n""\n\n9\n\n')
    assert result.stdout.split() == ["prediction", "b", "a", "b"]
    assert result.stderr.startswith("Warning: Skipped 1 empty row among the data of standard input")


@pytest.mark.parametrize(
    ("values", "total"),
    [
        ([1000.5, 2000, 3001], '"6,001.5"'),
        ([100, -98, 5], "7"),
        ([100, -98, 5, 4] * 400, "4400"),
    ],
)
@pytest.mark.usefixtures("small_blocks")
def test_a_last_row_of_totals_is_refused(values, total):
    ok(FIT.format("-"), "x,y\n0,a\n9,b\n")
    text = "name,x\n" + "".join(f"n,{value}\n" for value in values)
    message = refused("predict model -", f"{text}Total,{total}\n" + "\n" * 900)
    assert f"line {len(values) + 2}: this looks like a row of totals" in message
    ok("predict model -", f"{text}Total,50\n")
