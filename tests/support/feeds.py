"""A year of flights in a folder for each month, with a dozen faults of each kind."""

from pathlib import Path

import numpy as np
import polars as pl

FIT = "fit mlp-classifier train.csv --target late --ignore id --set max_iter=3 -o model"
JOB = "--rejects bad.csv --summary job.json"
UNREADABLE = ("word", "infinite", "date", "short", "long", "bytes")

_CELLS = {
    "word": ("distance", "far"),
    "infinite": ("delay", np.inf),
    "date": ("booked", "2024-02-30"),
    "missing": ("delay", None),
    "unseen": ("carrier", "ZZ"),
}
_LINES = {
    "short": lambda line: line.rsplit(b",", 2)[0],
    "long": lambda line: line + b",1",
    "bytes": lambda line: line + b"\xff",
}


def flights(rows, seed=0):
    random = np.random.default_rng(seed)
    delay = random.exponential(20, rows).round(1)
    return pl.DataFrame(
        {
            "id": np.arange(rows),
            "month": 1 + 12 * np.arange(rows) // rows,
            "delay": delay,
            "distance": random.integers(100, 3000, rows),
            "booked": np.datetime64("2024-01-01") + random.integers(0, 300, rows),
            "carrier": random.choice(["UA", "AA", "DL"], rows),
            "late": delay + random.normal(0, 5, rows) > 15,
        }
    )


def write_feed(form):
    """Gives the ids of the rows that have each kind of fault."""
    kinds = [*_CELLS, *(_LINES if form == "csv" else ())]
    chosen = np.random.default_rng(0).choice(12_000, (len(kinds), 12), replace=False)
    planted = dict(zip(kinds, chosen.tolist(), strict=True))
    table = flights(12_000).cast({"distance": str, "booked": str})
    for kind, (column, cell) in _CELLS.items():
        table[planted[kind], column] = cell
    for month, part in enumerate(table.drop("month").iter_slices(1000)):
        path = Path(f"feed/month={month + 1}/a.{form}")
        path.parent.mkdir(parents=True)
        if form == "parquet":
            part.write_parquet(path)
            continue
        lines = part.write_csv().encode().split(b"\n")
        for kind, spoil in _LINES.items():
            for at in (row % 1000 + 1 for row in planted[kind] if row // 1000 == month):
                lines[at] = spoil(lines[at])
        path.write_bytes(b"\n".join(lines))
    return planted
