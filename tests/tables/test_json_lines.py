"""JSON Lines in and out."""

import json
import math
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from command_line import FIT, folder, model, ok, plants, refused, run, scored, small_blocks, write  # noqa: F401
from xopen import xopen

import classicnets
from classicnets.tables.reading import ReadOptions, json_lines, open_table

pytestmark = pytest.mark.usefixtures("model", "small_blocks")


def as_lines(records):
    return "".join(json.dumps(record, default=str) + "\n" for record in records)


def sparse(table):
    """As Spark writes it, without its nulls, and with the keys in any order."""
    random = np.random.default_rng(0)
    return [
        {key: row[key] for key in random.permutation(list(row)) if row[key] is not None}
        for row in table.to_dicts()
    ]


def late_mass(rows=150):
    return plants(rows).with_columns(mass=pl.when(pl.int_range(rows) >= 70).then("mass"))


def loaded(path):
    with xopen(path) as file:
        return [json.loads(line) for line in file]


@pytest.mark.parametrize(
    "name", ["a.jsonl", "a.NDJSON", "a.jsonl.gz", "a.jsonl.zst", "a.json", "-"]
)
def test_json_lines_train_and_score_as_csv(name):
    late_mass().write_csv("plants.csv")
    text = as_lines(sparse(late_mass()))
    if name != "-":
        with xopen(name, "w") as file:
            file.write(text)
    ok(FIT)
    expected = scored("model plants.csv --proba --keep code")
    assert scored(f"model {name} --proba --keep code", text).equals(expected)
    ok(FIT.replace("plants.csv", name), text)
    assert "mass" in classicnets.load("model").feature_names_in_
    found = scored("model plants.csv --proba --keep code")
    np.testing.assert_allclose(found[:, 2:].cast(float), expected[:, 2:].cast(float), atol=2e-6)


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: "\n" + text.replace("\n", "\n \n", 3).rstrip(),
        lambda text: text.replace("null", "NaN"),
        lambda text: as_lines(late_mass().cast(pl.String).to_dicts()),
        lambda text: text.replace(".0,", ","),
        lambda text: text.replace("{", '{"x": [1, {"y": true}], ', 9).replace('{"c', '{"x": 1, "c'),
    ],
)
def test_other_ways_to_write_them_change_no_answer(change):
    late_mass().write_csv("plants.csv")
    write("new.jsonl", change(as_lines(late_mass().to_dicts())))
    assert ok("predict model new.jsonl --proba") == ok("predict model plants.csv --proba")


def test_a_key_must_be_somewhere_in_the_input():
    Path("in").mkdir()
    records = sparse(late_mass())
    write("in/part-0.json", as_lines(records[:50]))
    assert "in/part-0.json has no column 'mass'" in refused("predict model in")
    write("in/part-1.json", as_lines(records[50:]))
    late_mass().write_csv("plants.csv")
    assert ok("predict model in --proba") == ok("predict model plants.csv --proba")
    assert scored("model in --keep-all")["mass"].cast(float).equals(late_mass()["mass"])
    assert "150 rows" in ok(FIT.replace("plants.csv", "in"))


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ('{"width": 1', "not valid JSON"),
        ("[1, 2]", "not a JSON object"),
        ('{"width": 1}{"width": 2}', "extra data at character 13"),
        ('{"width": "wide"}', "column 'width': 'wide' is not a number"),
        ('{"width": true}', "column 'width': 'true' is not a number"),
        ('{"width": [1]}', "column 'width': '[1]' is not a number"),
        ('{"width": 1e999}', "infinite"),
    ],
)
@pytest.mark.parametrize("row", [0, 40])
def test_a_bad_line_is_named_or_set_aside(line, words, row):
    lines = as_lines(plants().to_dicts()).splitlines()
    write("new.jsonl", "\n".join(["", *lines[:row], line, *lines[row + 1 :]]))
    message = refused("predict model new.jsonl")
    assert f"new.jsonl, line {row + 2}" in message and words in message
    found = scored("model new.jsonl --keep width --rejects bad.csv --max-rejected 0.1")
    expected = scored("model plants.csv")["prediction"].scatter(row, None)
    assert found["prediction"].equals(expected)
    assert pl.read_csv("bad.csv")["line"].to_list() == [row + 2]


@pytest.mark.parametrize("text", ['[{"a": 1}, {"a": 2}]', '{\n "a": 1\n}', '{"a":{"0":1,"1":2}}'])
def test_one_json_document_is_refused(text):
    write("new.json", text)
    assert "JSON Lines" in refused("predict model new.json")


VALUES = {
    "whole": [1, None, -(2**63)],
    "hash": [2**64 - 1, 1, None],
    "real": [1, 0.1 + 0.2, 1e300],
    "flag": [True, None, False],
    "text": ["007", 'a\u2028"b"\n', "=1"],
    "none": [None, None, None],
    "list": [[1, 2], [], [0.5, None]],
    "record": [{"a": 1, "b": None}, None, {"a": None, "b": ["x"]}],
}
AS_TEXT = {"huge": [10**30, 1, 10**50], "mixed": [2**53 + 1, 0.5, 1], "any": [1, "x", True]}


@pytest.mark.parametrize("size", [1, 10_000])
@pytest.mark.parametrize("key", [*VALUES, *AS_TEXT])
@pytest.mark.parametrize("width", [0.5, math.nan])
def test_values_come_back_as_they_went_in(key, size, width, monkeypatch):
    """Polars refuses NaN, which leaves those blocks to the other parser."""
    monkeypatch.setattr(json_lines, "BLOCK_CHARACTERS", size)
    values, row = (VALUES | AS_TEXT)[key], plants().row(0, named=True) | {"width": width}
    write("new.jsonl", as_lines(row | {key: value} for value in values))
    ok(f"predict model new.jsonl --keep {key} -o out.jsonl.zst")
    expected = values if key in VALUES else [json.dumps(v).strip('"') for v in values]
    assert [record[key] for record in loaded("out.jsonl.zst")] == expected


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([{"a": 1}, {"b": "x"}], [{"a": 1, "b": None}, {"a": None, "b": "x"}]),
        ([{"a": 1, "b": 2}, {"b": 0.5, "a": 3}], [{"a": 1, "b": 2}, {"a": 3, "b": 0.5}]),
        ([{"a": 1}, {"a": [1]}], ['{"a":1}', '{"a":[1]}']),
        ([{}, {"a": 1}], ["{}", '{"a":1}']),
        ([[1], "x"], ["[1]", "x"]),
        ([[1], [[1]]], ["[1]", "[[1]]"]),
    ],
)
def test_nested_values_that_change_their_shape_stop_no_job(values, expected):
    for number, value in enumerate(values):
        write(f"{number}.jsonl", as_lines([{"": 0, "x": value} | plants().row(0, named=True)]))
    ok("predict model '?.jsonl' --keep-all -o out.parquet")
    found = pl.read_parquet("out.parquet")
    assert (found.columns[0], found["x"].to_list()) == ("column_1", expected)


def test_a_stream_is_not_read_ahead_for_keys_that_it_has_shown():
    write("new.jsonl", as_lines(plants().to_dicts()) + '{"late": 1}\n')
    with open_table("new.jsonl", ReadOptions()) as table:
        table.find(["mass"])
        assert "late" not in table.names
        assert table.whole(table.find(["LATE"])).frame.to_series().to_list() == [None] * 60 + [1]
