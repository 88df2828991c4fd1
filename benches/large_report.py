"""`python benches/large_report.py` prints the time, peak memory and size of a large report."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from bench_cli import PEAK

import classicnets

ROWS, PART = 1_000_000, 50_000


def clouds(columns: int, seed: int) -> pl.DataFrame:
    """Six groups in eight dimensions, mixed into columns of very different sizes."""
    fixed, random = np.random.default_rng(0), np.random.default_rng(seed + 1)
    groups = random.integers(6, size=PART)
    points = 2 * fixed.normal(size=(6, 8))[groups] + random.normal(size=(PART, 8))
    rows = points @ fixed.normal(size=(8, columns)) + random.normal(size=(PART, columns))
    rows *= 10 ** fixed.uniform(-2, 4, columns)
    return pl.DataFrame(rows.astype(np.float32))


def measure(folder: Path, columns: int) -> str:
    model, source, page = folder / "map.safetensors", folder / str(columns), folder / "page.html"
    som = classicnets.SOM((50, 50), scale="standard", n_epochs=5, n_clusters=6, random_state=0)
    classicnets.save(som.fit(clouds(columns, 0)), model)
    source.mkdir()
    for part in range(ROWS // PART):
        names = pl.format("customer {}", pl.int_range(part * PART, (part + 1) * PART))
        clouds(columns, part).with_columns(name=names).write_parquet(source / f"{part}.parquet")
    command = [sys.executable, "-m", "classicnets", "report", model, source, "-o", page]
    start = time.perf_counter()
    peak = int(subprocess.check_output([sys.executable, "-c", PEAK, *map(str, command)]))
    seconds, unit = time.perf_counter() - start, 1 if sys.platform == "darwin" else 1024
    return (
        f"{ROWS:,} rows of {columns} columns on a 50 × 50 map: {seconds:.1f} s, "
        f"{peak * unit / 1e6:.0f} MB of memory, a page of {page.stat().st_size / 1e6:.1f} MB"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        for count in (16, 200):
            print(measure(Path(name), count), flush=True)
