"""The columns that a network writes for each row."""

import copy
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np
import polars as pl
from sklearn.base import is_regressor

from classicnets.core.state import Array
from classicnets.jobs.labels import label_series
from classicnets.jobs.model import TableModel, is_hamming, is_map, predicts_labels
from classicnets.tables.table import Block

Columns: TypeAlias = dict[str, Any]

# Probabilities this near each other may be in another order than the sums behind them.
_CLOSE_CALL = 1e-3
_PLACE = re.compile(r"X (?:has|contains) (.*?) at row (\d+)(?:, column (\d+))?(.*)", re.DOTALL)


@contextmanager
def placed_errors(block: Block, features: Sequence[str]) -> Iterator[None]:
    """A network counts the rows and columns of its own input. The user needs those of the file."""
    try:
        yield
    except ValueError as error:
        if (found := _PLACE.fullmatch(str(error))) is None:
            raise
        what, row, column, rest = found.groups()
        place = block.place(int(row))
        if column or len(features) == 1:
            place += f", column {features[int(column or 0)]!r}"
        rest = rest.replace("row 0 has", "the first pattern has")
        raise ValueError(f"{place}: found {what}{rest}") from None


class Answerer:
    """Turns a block's encoded rows into output columns."""

    def __init__(self, model: TableModel, *, proba: bool = False) -> None:
        self._network, self._targets, self._proba = model.estimator_, model.targets_, proba
        self._features = model.encoded_names_
        if proba and not hasattr(self._network, "predict_proba"):
            kind = type(self._network).__name__
            raise ValueError(f"This {kind} has no probabilities to write for --proba.")
        self._labels = None
        if predicts_labels(self._network):
            self._labels = label_series(self._network.classes_)
        if self._labels is not None and not is_hamming(self._network):
            # Text is slow to pass from NumPy to Polars, so a copy answers with the labels' places.
            self._network = copy.copy(self._network)
            self._network.classes_ = np.arange(len(self._labels))

    @property
    def width(self) -> int:
        """About how many numbers a row's answer takes."""
        return len(self._labels) if self._proba and self._labels is not None else 1

    def __call__(self, rows: Array, block: Block) -> pl.DataFrame:
        with placed_errors(block, self._features):
            if is_hamming(self._network):
                return pl.DataFrame(self._matches(rows))
            columns: Columns = {}
            if self._labels is not None:
                columns = self._classes(rows, self._labels)
            elif is_regressor(self._network):
                columns = self._outputs(rows)
            if is_map(self._network):
                units, place = self._winners(rows)
                columns = (columns or {"prediction": units}) | place
        return pl.DataFrame(columns)

    def _outputs(self, rows: Array) -> Columns:
        outputs = self._network.predict(rows)
        outputs = outputs if outputs.ndim == 2 else outputs[:, None]
        if outputs.shape[1] == 1:
            return {"prediction": outputs[:, 0]}
        names = self._targets or range(1, outputs.shape[1] + 1)
        return {f"prediction_{name}": output for name, output in zip(names, outputs.T, strict=True)}

    def _classes(self, rows: Array, labels: pl.Series) -> Columns:
        names = labels.cast(pl.String).to_list()
        shares = self._network.predict_proba(rows) if self._proba else None
        places = self._decisions(rows, shares)
        columns: Columns
        if places.ndim == 2:
            columns = {f"prediction_{name}": on for name, on in zip(names, places.T, strict=True)}
        else:
            columns = {"prediction": labels.gather(places)}
        if shares is not None:
            columns |= {f"proba_{name}": share for name, share in zip(names, shares.T, strict=True)}
        return columns

    def _decisions(self, rows: Array, shares: Array | None) -> Array:
        """A PNN without costs answers with its likeliest class, which spares it a second pass."""
        if shares is None or getattr(self._network, "costs_", False) is not None:
            return self._network.predict(rows)
        places = shares.argmax(axis=1)
        is_close = (shares > shares.max(axis=1, keepdims=True) - _CLOSE_CALL).sum(axis=1) > 1
        places[is_close] = self._network.predict(rows[is_close])
        return places

    def _winners(self, rows: Array) -> tuple[Array, Columns]:
        units, distances = self._network.winners(rows)
        found, width = _present(units), self._network.shape_[1]
        distance = pl.Series(distances, dtype=pl.Float64).fill_nan(None)
        return units, {"row": found // width, "column": found % width, "distance": distance}

    def _matches(self, rows: Array) -> Columns:
        indices, similarities = self._network.answers(rows, return_similarity=True)
        distances = np.where(indices < 0, -1, np.rint((1 - similarities) * self._network.width_))
        columns: Columns = {}
        for rank, (index, distance) in enumerate(zip(indices.T, distances.T, strict=True), 1):
            answer = _present(index)
            if self._labels is not None:
                answer = self._labels.gather(
                    pl.Series(self._network.pattern_classes_).gather(answer)
                )
            columns[f"answer_{rank}" if rank > 1 else "prediction"] = answer
            columns[f"distance_{rank}" if rank > 1 else "distance"] = _present(distance)
        return columns


def _present(values: Array) -> pl.Series:
    """Whole numbers, with null for the −1 that stands for none."""
    series = pl.Series(values.astype(np.int64))
    return series.set(series < 0, None)
