"""What is too large is refused at once, and what is merely wide is readable."""

import gzip

import numpy as np
import polars as pl
import pytest
from command_line import folder, model, ok, plants, refused, write  # noqa: F401

import classicnets
from classicnets.tables import limits

pytestmark = pytest.mark.usefixtures("model")


@pytest.mark.parametrize("top", ["", plants(300).write_csv()])
def test_an_endless_line_is_refused(top):
    write("new.csv.gz", gzip.compress(top.encode()) + gzip.compress(b"1" * 1_000_000) * 200)
    assert "longer than the limit of 16 MB" in refused("predict model new.csv.gz -o out.csv")


def test_an_endless_line_of_som_pak_data_is_refused():
    write("new.dat", "1\n1 " + "a" * limits.LONGEST_LINE + "\n")
    assert "longer than the limit of 16 MB" in refused("fit som new.dat -o map")


@pytest.mark.parametrize("ending", ["csv", "npy", "dat"])
def test_a_million_columns_are_refused(ending):
    write("new.csv", "x," * 999_999 + "x\n" + "1," * 999_999 + "1\n")
    write("new.dat", "1000000\n" + "1 " * 1_000_000)
    np.save("new.npy", np.ones((1, 1_000_000), np.int8))
    assert "1,000,000 columns, and the limit is 100,000" in refused(f"fit som new.{ending} -o map")


@pytest.mark.parametrize("ending", ["parquet", "ipc"])
def test_typed_files_have_the_same_limit(ending, monkeypatch):
    getattr(plants(), f"write_{ending}")(f"new.{ending}")
    monkeypatch.setattr(limits, "MOST_COLUMNS", 6)
    ok(f"predict model new.{ending}")
    monkeypatch.setattr(limits, "MOST_COLUMNS", 5)
    assert "6 columns, and the limit is 5" in refused(f"predict model new.{ending}")


def test_npy_holds_the_probabilities_of_600_classes():
    table = pl.DataFrame({"x": np.sin(np.arange(600)), "y": [f"class {n}" for n in range(600)]})
    table.write_csv("new.csv")
    ok("fit pnn new.csv --target y --set spread=0.1 -o model")
    ok("predict model new.csv --proba --keep y -o out.npy")
    found, fitted = np.load("out.npy"), classicnets.load("model")
    assert found.dtype.names == ("y", "prediction", "proba")
    np.testing.assert_array_equal(found["proba"], fitted.predict_proba(table))


def test_npy_refuses_more_names_than_numpy_would_read():
    names = [f"note{n}" for n in range(600)]
    plants().with_columns(pl.lit("a").alias(name) for name in names).write_csv("new.csv")
    assert "Write Parquet" in refused(f"predict model new.csv --keep {','.join(names)} -o out.npy")


@pytest.mark.parametrize(
    ("dtype", "value", "expected"),
    [
        (pl.UInt64, 2**63 + 1, [2**63 + 1, 2**64 - 1]),
        (pl.UInt32, 2**32 - 1, [2**32 - 1, -1]),
        (pl.Int128, 2**100, [str(2**100), ""]),
        (pl.Boolean, True, [1, -1]),
    ],
)
def test_npy_holds_a_kept_column_with_a_gap_exactly(dtype, value, expected):
    table = plants(2).with_columns(code=pl.Series([value, None], dtype=dtype))
    table[:1].write_parquet("full.parquet")
    table[1:].write_parquet("gap.parquet")
    ok("predict model full.parquet gap.parquet --keep code -o out.npy")
    assert np.load("out.npy")["code"].tolist() == expected
