"""A map's clusters and anomalies on the command line."""

import numpy as np
import polars as pl
from command_line import folder, ok, refused, scored, write  # noqa: F401

import classicnets


def shoppers():
    random, is_rich = np.random.default_rng(0), np.arange(300) % 3 == 0
    columns = {"spend": random.normal(20 + 200 * is_rich, 5), "age": random.normal(40, 5, 300)}
    table = pl.DataFrame(columns | {"card": np.where(is_rich, "gold", "plain")})
    table.write_csv("shoppers.csv")
    return table


def test_fit_describes_the_clusters_and_predict_writes_them():
    table = shoppers()
    said = ok("fit som shoppers.csv --clusters auto -o m.safetensors")
    assert [line.split()[0] for line in said.splitlines() if line.endswith("chosen")] == ["2"]
    assert "Cluster 1: 100 rows (33%)\n  card is gold: 100%, against 33% overall\n  spend" in said
    clusters = scored("m.safetensors shoppers.csv")["cluster"].cast(int).to_list()
    assert clusters == [1, 0, 0] * 100
    assert classicnets.load("m.safetensors").predict_cluster(table).tolist() == clusters
    assert "Cluster 2:" in ok("fit som shoppers.csv --clusters 3 -o m.safetensors")


def test_predict_flags_anomalies_and_blames_a_column():
    shoppers()
    ok("fit som shoppers.csv --clusters 2 --set contamination=0.05 -o m.safetensors")
    write("new.csv", "id,card,age,spend\n1,plain,40,20\n2,plain,400,20\n3,tin,40,20\n4,,,\n")
    assert scored("m.safetensors new.csv")["cluster", "anomaly", "anomaly_column"].rows() == [
        ("0", "false", None),
        ("0", "true", "age"),
        ("0", "true", "card"),
        (None, "false", None),
    ]


def test_clusters_that_cannot_be_are_refused():
    shoppers()
    for words, message in {
        "som --clusters 0": "positive whole number",
        "som --clusters many": "the word auto",
        "som --clusters 5000": "units",
        "som --clusters 2 --set n_clusters=3": "disagree",
        "pnn --target card --clusters 2": "pnn has no clusters",
    }.items():
        assert message in refused(f"fit {words} shoppers.csv -o m.safetensors")
