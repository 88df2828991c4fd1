"""What a map's page holds, against the same figures from Polars."""

import re

import mixed
import numpy as np
import pandas as pd
import polars as pl
import pytest
from command_line import folder, ok, refused, small_blocks  # noqa: F401
from pages import customers, data_of, layer, means, text_of

import classicnets

TABLE = customers()
INPUTS = TABLE.select("age", "spend", "plan")
SOM = classicnets.SOM((12, 12), n_clusters=3).fit(INPUTS)
UNITS = SOM.predict(INPUTS)


def expected(value):
    """For each unit, each cluster, and all the rows."""
    masks = [unit == UNITS for unit in range(144)]
    masks += [SOM.clusters_[UNITS] == cluster for cluster in range(3)] + [UNITS >= 0]
    return np.array([TABLE.filter(mask).select(value).item() for mask in masks], float)


def written(arguments):
    classicnets.save(SOM, "map")
    return ok(f"report map {arguments} -o -")


def test_cells_and_clusters_have_their_rows_means_and_counts():
    page = classicnets.report(SOM, TABLE).html
    data = data_of(page)
    np.testing.assert_array_equal(data["hits"], expected(pl.len()))
    for name in ("age", "score", "joined"):
        column, right = layer(data, name), expected(pl.col(name).to_physical().mean())
        np.testing.assert_allclose(means(column), right, atol=0.501 * 10.0 ** column["power"])
        assert 10.0 ** column["power"] < np.nanstd(right) / 10
    np.testing.assert_array_equal(
        layer(data, "score")["gaps"], expected(pl.col("score").null_count())
    )
    for name in ("plan", "left"):
        for level in layer(data, name)["levels"]:
            right = expected((pl.col(name).cast(pl.String) == level["name"]).sum())
            np.testing.assert_array_equal(level["counts"], right)
    roles = {column["name"]: column["role"] for column in data["columns"]}
    assert roles == dict.fromkeys(INPUTS.columns, "input") | dict.fromkeys(
        ["joined", "left", "score"], "other"
    )
    assert "remark (it is an identifier or free text)" in text_of(page)
    assert "This page holds rows of the data" in page
    for cluster, _, _, column, trait, value, *_ in SOM.profile(INPUTS, top=1).rows():
        assert re.search(
            rf"Cluster {cluster} \d+ rows, [\d.]+% {column} (is )?{trait}: {value}", text_of(page)
        )


def test_an_outlier_costs_the_other_cells_no_digits():
    wild = TABLE.with_columns(wild=TABLE["age"].clone().scatter(0, 1e9))
    found = means(layer(data_of(classicnets.report(SOM, wild).html), "wild"))[:144]
    others = np.arange(144) != UNITS[0]
    np.testing.assert_allclose(
        found[others], expected(pl.col("age").mean())[:144][others], atol=0.5
    )


@pytest.mark.usefixtures("small_blocks")
def test_files_and_blocks_give_what_a_frame_does(folder):  # noqa: F811
    TABLE[:150].write_csv("a.csv")
    TABLE[150:].select(reversed(TABLE.columns)).write_parquet("b.parquet")
    found, right = (
        data_of(written(f"'{folder}/a.csv' '{folder}/b.parquet'")),
        data_of(classicnets.report(SOM, TABLE).html),
    )
    assert (found["columns"], found["hits"]) == (approximately(right["columns"]), right["hits"])
    assert [row[:1] + row[2:] for row in found["rows"]] == [
        row[:1] + row[2:] for row in right["rows"]
    ]
    for unit, place, *cells in found["rows"]:
        number = int(cells[-1].split()[-1])
        assert unit == UNITS[number]
        assert place == (f"a.csv: {number + 2}" if number < 150 else f"b.parquet: {number - 149}")


def approximately(columns):
    return [
        c | {"deviation": pytest.approx(c["deviation"])} if "steps" in c else c for c in columns
    ]


@pytest.mark.usefixtures("small_blocks")
def test_a_column_that_the_model_does_not_need_cannot_fail_the_page():
    late = pl.Series([None] * 300 + [5] * 100)
    TABLE.with_columns(late=late, flawed=pl.Series(["1"] * 399 + ["secret"])).write_csv("rows.csv")
    page = written("rows.csv --rows 0")
    assert means(layer(data_of(page), "late"))[-1] == 5
    assert "flawed (its cells are not all of one kind)" in text_of(page) and "secret" not in page


def test_without_rows_nothing_of_a_row_remains():
    hits = np.bincount(UNITS, minlength=144)
    lonely, crowded = np.flatnonzero(hits[UNITS] == 1)[0], hits[UNITS].argmax()
    marked = TABLE.with_columns(
        town=pl.Series(["Springfield"] * 400).scatter([lonely, crowded], "Smallville"),
        salary=pl.Series([1000.0] * 400).scatter(lonely, 987_654.0),
        bonus=np.where(UNITS[crowded] != UNITS, 1.0, np.nan),
        account_id=pl.Series(np.resize(["AC-77", "AC-78"], 400)),
    )
    marked[int(crowded), "bonus"] = 4321.0
    trained = marked.select("age", "town")
    for som in (
        SOM,
        classicnets.SOM((6, 6), n_clusters=8, feature_weights={"town": 99}).fit(trained),
    ):
        whole, page = (classicnets.report(som, marked, rows=rows).html for rows in (400, 0))
        for secret in ("private remark", "7340", "Smallville", "AC-77", "holds rows of"):
            assert secret in whole and secret not in page
    data = data_of(classicnets.report(SOM, marked, rows=0).html)
    assert data["rows"] == [] and "What remains" in page
    for column in data["columns"]:
        for counts in (level["counts"] for level in column.get("levels", ())):
            assert not np.array(counts)[:144][hits < 3].any()
        if "steps" in column:
            assert np.isnan(means(column)[:144][hits < 3]).all()
    assert np.isnan(means(layer(data, "bonus"))[UNITS[crowded]])
    assert not np.isnan(means(layer(data, "age"))[:144][hits >= 3]).any()
    with pytest.raises(ValueError, match="at least 5"):
        classicnets.report(SOM, TABLE[:2], rows=0)


def test_a_wide_table_on_a_large_map_stays_small_and_says_what_it_leaves_out():
    random = np.random.default_rng(0)
    X = pl.DataFrame(random.random((8000, 400)))
    grid = np.indices((50, 50)).reshape(2, -1).T / 49
    som = classicnets.SOM.from_weights(grid, (50, 50))
    model = classicnets.TableModel.assemble(
        som, [{"name": name, "kind": "number"} for name in X.columns[-2:]]
    )
    report = classicnets.report(model, X.with_columns(note=pl.lit("<" * 99)))
    data = data_of(report.html)
    assert len(bytes(report)) < 5_000_000
    assert 200 < len(data["columns"]) < 400 and layer(data, X.columns[-1])["role"] == "input"
    assert len({row[0] for row in data["rows"]}) > 1000
    for said in ("(there is no room)", "To keep the page small", "show 40 of the 401 columns"):
        assert said in text_of(report.html)


@pytest.mark.parametrize("form", mixed.FRAMES | mixed.RECORDS)
def test_every_form_of_table_gives_the_same_map(form):
    table = mixed.table(60)
    som = classicnets.SOM((3, 3)).fit(table.select("size", "colour"))
    found, right = (
        {column["name"]: column for column in data_of(classicnets.report(som, X).html)["columns"]}
        for X in ((mixed.FRAMES | mixed.RECORDS)[form](table), table)
    )
    assert [found[name] for name in right] == approximately(right.values())
    assert list(right) == ["size", "count", "colour", "on", "when", "took"]


def test_an_array_its_labels_and_its_empty_rows():
    X = INPUTS.select("age", "spend").to_numpy().copy()
    som, X[0] = classicnets.SOM((4, 4)).fit(X), np.nan
    with pytest.warns(classicnets.UnseenValueWarning):
        page = classicnets.report(som, X, (X[:, 0] > 40).astype(int)).html
    assert {level["name"] for level in layer(data_of(page), "y")["levels"]} == {"0", "1"}
    assert sum(data_of(page)["hits"][:16]) == 399
    assert "any value that it uses: 1 row" in text_of(page) and "chosen for this page" in page


def test_bad_requests_are_refused_and_nothing_is_lost(folder):  # noqa: F811
    classicnets.save(SOM, "map")
    TABLE.write_csv("rows.csv")
    TABLE[:0].write_csv("none.csv")
    assert "must end in .html" in refused("report map rows.csv -o other.csv")
    assert "would overwrite map" in refused("report map rows.csv -o map")
    assert "no rows" in refused("report map none.csv -o page.html")
    assert "no column 'age'" in refused("report map plants.csv -o page.html")
    assert not (folder / "page.html").exists()
    with pytest.raises(ValueError, match="rows must be"):
        classicnets.report(SOM, TABLE, rows=-1)
    with pytest.raises(ValueError, match="y has 3 rows, but X has 400"):
        classicnets.report(SOM, TABLE, [1, 2, 3])
    with pytest.raises(TypeError, match="classicnets network"):
        classicnets.report(TABLE, TABLE)


def test_bands_cut_by_pandas_are_categories():
    frame = INPUTS.to_pandas()
    frame["band"] = pd.cut(frame["age"], [0, 40, 100])
    som = classicnets.SOM((3, 3)).fit(frame[["spend", "band"]])
    for model in (SOM, som):
        data = data_of(classicnets.report(model, frame).html)
        counts = {level["name"]: level["counts"][-1] for level in layer(data, "band")["levels"]}
        assert counts == frame["band"].astype(str).value_counts().to_dict()
    assert data["hits"][:9] == som.hits(frame[["spend", "band"]]).ravel().tolist()


def test_one_cluster_is_said_and_not_drawn():
    page = classicnets.report(classicnets.SOM((3, 3), n_clusters=1).fit(INPUTS), TABLE).html
    assert data_of(page)["clusters"] is None and "form a single cluster" in page
