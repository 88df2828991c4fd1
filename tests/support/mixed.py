"""A table of every kind of column, and the forms that users hold it in."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from sklearn.base import is_classifier

START = datetime.datetime(2024, 1, 1, tzinfo=datetime.UTC)


def table(rows=240, seed=0):
    random = np.random.RandomState(seed)
    size, colour = random.normal(size=rows), random.choice(["blue", "grün", "red", None], rows)
    return pl.DataFrame(
        {
            "size": np.where(random.rand(rows) < 0.1, np.nan, size),
            "count": random.poisson(3, rows),
            "colour": colour.tolist(),
            "on": random.rand(rows) < 0.3,
            "when": [START + datetime.timedelta(seconds=int(s)) for s in random.rand(rows) * 3e6],
            "took": [datetime.timedelta(milliseconds=int(s)) for s in random.rand(rows) * 1e5],
            "place": random.normal(size=(rows, 3)).tolist(),
        }
    ).fill_nan(None)


def target(frame, estimator):
    signal = (
        frame["size"].fill_null(0).to_numpy() + 3 * frame["colour"].eq_missing("red").to_numpy()
    )
    return np.digitize(signal, [0.0, 2.0]) if is_classifier(estimator) else signal


def _other_units(frame):
    return frame.with_columns(
        pl.col("when").dt.cast_time_unit("ns").dt.convert_time_zone("Asia/Kolkata"),
        pl.col("took").dt.cast_time_unit("ms"),
        pl.col("count").cast(pl.UInt8),
        pl.col("colour").cast(pl.Enum(["red", "unused", "grün", "blue"])),
        pl.col("place").cast(pl.Array(pl.Float64, 3)),
    )


def _stream(frame):
    arrow = frame.to_arrow()
    return pa.RecordBatchReader.from_batches(arrow.schema, arrow.to_batches(max_chunksize=7))


FRAMES = {
    "polars": lambda frame: frame,
    "lazy": lambda frame: frame.lazy(),
    "sliced": lambda frame: pl.concat([frame[:3], frame, frame], rechunk=False)[3 : 3 + len(frame)],
    "other units": _other_units,
    "pandas": lambda frame: frame.to_pandas(),
    "pandas in other units": lambda frame: _other_units(frame).to_pandas(),
    "pandas nullable": lambda frame: frame.to_pandas().convert_dtypes(),
    "pandas on Arrow": lambda frame: frame.to_pandas(use_pyarrow_extension_array=True),
    "pandas objects": lambda frame: pd.DataFrame(frame.to_dict(as_series=False), dtype=object),
    "table": lambda frame: frame.to_arrow(),
    "batch": lambda frame: frame.rechunk().to_arrow().to_batches()[0],
    "stream": _stream,
}
RECORDS = {
    "dicts": lambda frame: [dict(reversed(row.items()), extra=1) for row in frame.to_dicts()],
    "pandas dicts": lambda frame: frame.to_pandas().to_dict("records"),
    "dict of columns": lambda frame: frame.to_dict(as_series=False),
}
