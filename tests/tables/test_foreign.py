"""Files as other programs write them."""

import bz2
import datetime
import gzip
import lzma
import zipfile
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter
from command_line import folder, model, ok, plants, refused, scored, small_blocks, write  # noqa: F401

import classicnets
from classicnets.tables import names
from classicnets.tables.reading import ReadOptions, open_table

pytestmark = pytest.mark.usefixtures("model")

CLEAN = plants().write_csv().encode()


def zstandard(data):
    return pa.compress(data, "zstd", asbytes=True)


def whole(path):
    with open_table(path, ReadOptions()) as table:
        return table.whole(range(len(table.names))).frame


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, lzma.compress, zstandard, bytes])
def test_compression_is_told_by_content(compress):
    expected = ok("predict model plants.csv")
    for name in ("new.csv", "new.csv.zst", "new.csv.gz"):
        write(name, compress(CLEAN))
        assert ok(f"predict model {name}") == expected
    assert ok("predict model -", compress(CLEAN)) == expected
    if compress is not bytes:
        write("new.csv", compress(CLEAN)[:-20])
        assert "new.csv is damaged or cut short" in refused("predict model new.csv")


@pytest.mark.parametrize(
    ("content", "name"),
    [
        ("% plants\n\n@RELATION plants\n@ATTRIBUTE x NUMERIC\n@DATA\n1\n", "ARFF"),
        ("+1 1:0.5 7:-1\n-1 2:1e-3\n", "libsvm"),
        ("@read1\nACGT\n+\nIIII\n", "FASTQ"),
        ('[\n {\n  "width": 1\n }\n]\n', "JSON"),
        (b"PK\x03\x04\x14\x00\x08\xff", "zip archive"),
        (b"PAR1\x15\x04\xff", "Parquet"),
    ],
)
def test_another_format_is_refused_by_name(content, name):
    write("new.csv", content)
    assert name in refused("predict model new.csv")


def test_som_pak_data_is_told_by_content():
    write("signals.data", "2\n#n heat load\n0 0.5 idle\n9 8 busy\n")
    ok("fit pnn signals.data --target label -o model")
    assert classicnets.load("model").feature_names_in_.tolist() == ["heat", "load"]


def test_names_match_however_their_words_are_joined():
    wanted = ["bill_length_mm", "Sepal.Width", "x-1"]
    assert names.find(wanted, ["x1", "x-1", "sepal width", "Bill Length Mm"], "") == [3, 2, 1]
    assert names.find(["A B", "a_b"], ["a_b", "a b"], "") == [1, 0]


@pytest.mark.parametrize("frequency", ["Y", "Q", "M", "W", "D", "h", "min"])
def test_a_period_is_its_first_moment(frequency):
    periods = pd.PeriodIndex(["1965-03-04 05:06", "2024-05-15 10:20", None], freq=frequency)
    pd.DataFrame({"when": periods}).to_parquet("new.parquet")
    assert whole("new.parquet").to_series().to_list() == [*periods.start_time[:2], None]


def test_intervals_zones_and_durations_are_read():
    frame = pd.DataFrame(
        {
            "band": pd.cut([1, 7, 8, 2], [0, 5, 10]),
            "seen": pd.date_range("2024-01-01 05:30", periods=4, tz="+05:30"),
            "wait": pd.to_timedelta([12, 24, 36, 48], unit="h"),
            "y": [1.0, 2.0, 3.0, 4.0],
        }
    )
    frame.to_feather("new.feather")
    frame.astype({"band": frame.band.dtype.categories.dtype}).to_parquet("new.parquet")
    for path in ("new.feather", "new.parquet"):
        ok(f"fit grnn {path} --target y --set spread=1 -o model")
        start = (datetime.date(2024, 1, 1) - datetime.date(1970, 1, 1)).days
        assert classicnets.load("model").columns_[1]["fill"] == start + 1.5
        assert classicnets.load("model").estimator_.patterns_[0].tolist() == [1, 0, -1.5, 0.5]
        kept = scored(f"model {path} --keep band,seen")
        assert kept["band"].to_list() == frame.band.astype(str).tolist()


def test_an_arrow_stream_is_read():
    plants().write_ipc_stream("new.arrow")
    assert ok("predict model new.arrow") == ok("predict model plants.csv")


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize(("batch", "decodings"), [(2000, 1), (500, 4)])
def test_an_arrow_batch_is_not_decoded_again_for_each_block(batch, decodings, monkeypatch):
    table, slices, cut = pl.DataFrame({"x": range(2000)}), [], pl.LazyFrame.slice
    with pa.ipc.new_file("new.arrow", table.to_arrow().schema) as file:
        file.write_table(table.to_arrow(), batch)
    monkeypatch.setattr(pl.LazyFrame, "slice", lambda *given: slices.append(1) or cut(*given))
    assert whole("new.arrow").to_series().to_list() == list(range(2000))
    assert len(slices) == decodings


def workbook(hide=None):
    with xlsxwriter.Workbook("new.xlsx", {"default_date_format": "yyyy-mm-dd"}) as book:
        sheets = [book.add_worksheet() for _ in range(1 + bool(hide))]
        for sheet in sheets:
            for number, row in enumerate([plants().columns, *plants().rows()]):
                sheet.write_row(number, 0, row)
            sheet.write_formula("H3", "=1/0", None, "#DIV/0!")
        if hide:
            getattr(sheets[1], hide)()


@pytest.mark.parametrize("hide", ["hide", "very_hidden"])
def test_a_hidden_sheet_is_passed_over(hide):
    workbook(hide)
    assert ok("predict model new.xlsx") == ok("predict model plants.csv")


def test_an_error_that_the_parser_does_not_know_is_named():
    workbook()
    Path("new.xlsx").rename("old.xlsx")
    with zipfile.ZipFile("old.xlsx") as old, zipfile.ZipFile("new.xlsx", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"#DIV/0!", b"#SPILL!"))
    assert "cell H3 of sheet 1 holds the error #SPILL!" in refused("predict model new.xlsx")
