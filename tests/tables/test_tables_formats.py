"""Every format in and out."""

import gzip
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from command_line import FIT, folder, model, ok, plants, refused, scored, small_blocks, write  # noqa: F401

import classicnets

pytestmark = pytest.mark.usefixtures("model", "small_blocks")


def records(frame):
    columns = [s.to_numpy().astype(str) if s.dtype == pl.String else s.to_numpy() for s in frame]
    return np.rec.fromarrays(columns, names=frame.columns)


def workbook(path, **sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 1, row)
                if "#DIV/0!" in row:
                    sheet.write_formula(number, 1 + row.index("#DIV/0!"), "=1/0", None, "#DIV/0!")


WRITERS = {
    "tsv": lambda frame, path: frame.write_csv(path, separator="\t"),
    "CSV.GZ": lambda frame, path: write(path, gzip.compress(frame.write_csv().encode())),
    "parquet": lambda frame, path: frame.write_parquet(path, row_group_size=100),
    "arrow": lambda frame, path: frame.write_ipc(path),
    "npy": lambda frame, path: np.save(path, records(frame)),
    "xlsx": lambda frame, path: workbook(
        path, a=[[], ["Title"], frame.columns, *frame.rows()], b=[]
    ),
}
READERS = {
    "csv": lambda path: pl.read_csv(path, infer_schema=False),
    "tsv.gz": lambda path: pl.read_csv(
        gzip.decompress(Path(path).read_bytes()), separator="\t", infer_schema=False
    ),
    "parquet": pl.read_parquet,
    "arrow": pl.read_ipc,
    "npy": lambda path: pl.DataFrame(np.load(path)),
}


@pytest.mark.parametrize("ending", WRITERS)
def test_a_format_trains_and_scores_as_csv(ending):
    table = plants(300).with_columns(pl.col("width") / 7)
    table.write_csv("plants.csv")
    WRITERS[ending](table, f"[other].{ending}")
    ok(FIT)
    expected = scored("model plants.csv --proba --keep code")
    found = [scored(f"model [other].{ending} --proba --keep code")]
    ok(FIT.replace("plants.csv", f"[other].{ending}"))
    for frame in [*found, scored("model plants.csv --proba --keep code")]:
        assert frame[:, :2].equals(expected[:, :2])
        # A mixed table runs in float32.
        np.testing.assert_allclose(frame[:, 2:].cast(float), expected[:, 2:].cast(float), atol=2e-6)


@pytest.mark.parametrize("ending", READERS)
@pytest.mark.parametrize("rows", [0, 500])
def test_an_output_format_holds_every_row_in_order(ending, rows):
    table = plants(500, seed=1).with_columns(code=pl.format("n{}", pl.int_range(500))).head(rows)
    table.write_csv("new.csv")
    assert ok(f"predict model new.csv --proba --keep code -o out.{ending}") == ""
    found, fitted = READERS[ending](f"out.{ending}"), classicnets.load("model")
    assert found.columns == ["code", "prediction", "proba_007", "proba_NA", "proba_ёлка"]
    assert found["code"].to_list() == table["code"].to_list()
    assert found["prediction"].to_list() == fitted.predict(table).tolist()
    np.testing.assert_allclose(
        found[:, 2:].cast(float).to_numpy(), fitted.predict_proba(table), atol=1e-12
    )


@pytest.mark.parametrize("dtype", ["<f4", ">f8", "i2"])
def test_npy_matrices_go_by_position(dtype):
    X = np.asfortranarray(np.random.default_rng(0).normal(0, 9, (200, 3)).astype(dtype))
    np.save("train.npy", X)
    np.save("rows.npy", X[:, :2])
    ok("fit grnn train.npy --target column_3 --set spread=0.5 -o model")
    ok("predict model rows.npy -o out.npy")
    direct = classicnets.GRNNRegressor(0.5, "standard").fit(X[:, :2], X[:, 2])
    np.testing.assert_allclose(np.load("out.npy"), direct.predict(X[:, :2]), atol=1e-4)


def test_several_inputs_are_joined_in_order():
    table = plants(200)
    table[:50].write_csv("a.csv")
    table[50:120].select(reversed(table.columns)).rename({"code": "CODE"}).write_parquet(
        "b.parquet"
    )
    ok("predict model a.csv b.parquet - --keep code -o out.parquet", table[120:].write_csv())
    assert pl.read_parquet("out.parquet")["code"].equals(table["code"])


def test_a_kept_column_is_not_rewritten_to_fit_an_earlier_file():
    plants().cast({"code": int}).write_parquet("a.parquet")
    ok("predict model a.parquet plants.csv --keep code -o out.parquet")
    expected = [*map(str, range(60)), *plants()["code"]]
    assert pl.read_parquet("out.parquet")["code"].to_list() == expected


def test_kept_columns_are_verbatim():
    write("new.csv", "prediction,width,mass,colour,sown\n 007 ,+0.50,1e3,red,2024/1/5\n")
    kept = scored("model new.csv --keep PREDICTION,width --keep sown")
    assert kept.columns == ["input_prediction", "width", "sown", "prediction"]
    assert kept.row(0)[:3] == (" 007 ", "+0.50", "2024/1/5")


FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", "\r=1", " =1", "-inf", "--"]
HARMLESS = ["-1", "+1", "-1.5e-3", "-1,5", "+", "-", "=", "a=b", "'x"]


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
def test_text_that_a_spreadsheet_would_run_stays_text(dtype):
    cells = pl.Series(FORMULAS + HARMLESS, dtype=dtype)
    plants(len(cells)).with_columns(cells.alias("=note")).write_parquet("new.parquet")
    found = scored("model new.parquet --keep =note")["'=note"].to_list()
    assert found == [f"'{cell}" for cell in FORMULAS] + HARMLESS
    ok("predict model new.parquet --keep =note -o out.parquet")
    assert pl.read_parquet("out.parquet")["=note"].to_list() == FORMULAS + HARMLESS


@pytest.mark.parametrize(
    "labels",
    [
        ["007", "7", "7.0"],
        ["NA", "null", "Да"],
        ["-1", "+1", "1"],
        ["10", "2", "-3"],
        ["TRUE", "x y", 'a,"b'],
    ],
)
def test_labels_come_back_as_written(labels):
    pl.DataFrame({"x": [0, 5, 9], "y": labels}).write_csv("new.csv")
    ok("fit pnn new.csv --target y --set spread=0.1 -o model")
    assert scored("model new.csv")["prediction"].to_list() == labels
    assert "Accuracy: 1 " in ok("evaluate model new.csv")


def test_a_label_that_is_a_formula_stays_text():
    write("new.csv", "x,y\n0,=cmd()\n1,b\n")
    ok("fit pnn new.csv --target y --set spread=0.1 -o model")
    assert ok("predict model new.csv") == "prediction\n'=cmd()\nb\n"


def test_a_stray_space_makes_no_new_class():
    write("new.csv", "x,y\n0,cat\n1,cat \n2,cat\n9,dog\n")
    ok("fit pnn new.csv --target y --set spread=0.1 -o model")
    assert classicnets.load("model").classes_.tolist() == ["cat", "dog"]


def test_a_gap_in_a_typed_file_is_an_error_with_its_row():
    table = plants(300)
    table[249, "mass"] = float("nan")
    table.write_parquet("new.parquet")
    assert "new.parquet, row 250, column 'mass'" in refused(
        "predict model new.parquet --missing error"
    )


@pytest.mark.parametrize(
    "command",
    [
        "fit pnn new.parquet --target kind --columns odd -o model",
        "fit pnn new.parquet --target odd --columns width -o model",
    ],
)
def test_a_column_of_lists_is_named(command):
    plants().with_columns(odd=pl.concat_list("colour")).write_parquet("new.parquet")
    assert "'odd' holds List" in refused(command)


def test_an_error_in_a_workbook_is_no_empty_cell():
    rows = [list(row) for row in plants().rows()]
    rows[5][2] = "#DIV/0!"
    workbook("new.xlsx", data=[["Title"], [], plants().columns, *rows])
    message = refused("predict model new.xlsx --missing median")
    assert "new.xlsx, row 9, column 'mass': '#DIV/0!' is not a number" in message


def test_the_sheet_is_the_only_one_with_known_columns_or_must_be_chosen():
    rows, expected = [plants().columns, *plants().rows()], ok("predict model plants.csv")
    workbook("new.xlsx", notes=[["Read me"]], data=rows)
    assert ok("predict model new.xlsx") == expected
    workbook("new.xlsx", earlier=rows[:9], data=rows)
    assert "--sheet" in refused("predict model new.xlsx")
    assert ok("predict model new.xlsx --sheet Data") == expected


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    write("new.xlsx", "")
    monkeypatch.setitem(sys.modules, "fastexcel", None)
    assert 'pip install ".[excel]"' in refused("predict model new.xlsx")


@pytest.mark.parametrize("ending", ["parquet", "arrow", "npy", "xlsx"])
def test_a_file_that_is_not_what_its_name_says_is_an_error(ending):
    write(f"new.{ending}", plants().write_csv())
    assert f"new.{ending}" in refused(f"predict model new.{ending}")


@pytest.mark.parametrize("name", ["out.xls", "out.json", "out.parquet.gz"])
def test_an_unknown_output_format_is_refused(name):
    assert name in refused(f"predict model plants.csv -o {name}")
    assert not Path(name).exists()
