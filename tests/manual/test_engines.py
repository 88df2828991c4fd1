"""The manual's code for other engines, on many batches of a mixed and gappy table."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from command_line import folder, ok, plants  # noqa: F401

import classicnets

PAGE = (Path(__file__).parents[2] / "docs/engines.md").read_text("utf-8")


@pytest.mark.filterwarnings("ignore::classicnets.UnseenValueWarning")
@pytest.mark.parametrize("threads", ["1", "4"])
def test_an_engine_gives_the_model_s_answers(threads):
    table = plants(20_000).select(
        "width",
        # As text, a column is read by Polars queries of the model's own, inside the engine's.
        pl.col("sown").dt.to_string("%Y/%m/%d"),
        id=pl.int_range(20_000),
        mass=pl.when(pl.col("mass") > 1200).then("mass"),
        colour=pl.when(pl.col("width") < 2).then("colour"),
        species=pl.col("kind").rank("dense"),
    )
    table[:300].write_csv("train.csv")
    table.drop("species")[:, ::-1].write_csv("new.csv")
    ok(re.findall(r"^classicnets (fit .*)", PAGE, re.M)[0] + " --set spread=0.5")
    code = "".join(re.findall(r"```python\n(.*?)```", PAGE, re.S))
    # In a process of its own, so that a deadlock is a failure.
    environment = os.environ | {"POLARS_MAX_THREADS": threads}
    subprocess.run([sys.executable, "-c", code], check=True, timeout=120, env=environment)
    expected = classicnets.load("model.safetensors").predict(table)
    assert len(set(expected)) == 3
    for engine in ("polars", "duckdb"):
        found = pl.read_parquet(f"{engine}.parquet").sort("id")["prediction"]
        assert found.to_list() == expected.tolist()


@pytest.mark.parametrize("columns", [["width", "mass"], ["width", "colour", "sown"]])
def test_a_column_of_structs_is_a_table(columns):
    table, y = plants().select(columns), plants()["mass"]
    network = classicnets.GRNNRegressor(0.5).fit(table, y)
    for model in (network, classicnets.TableModel.around(network)):
        for rows in (table.to_struct(), pa.chunked_array([table.to_struct().to_arrow()])):
            np.testing.assert_allclose(model.predict(rows), network.predict(table), rtol=1e-6)
    with pytest.raises(ValueError, match="order"):
        network.predict(table[:, ::-1].to_struct())
