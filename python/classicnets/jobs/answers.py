"""The columns that a model gives for each row, as a frame."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property

import numpy as np
import polars as pl

from classicnets.core.errors import BadRowError, RemediableError
from classicnets.core.model import Output, Request
from classicnets.core.state import Array
from classicnets.jobs.labels import label_series
from classicnets.jobs.scorer import Scorer
from classicnets.tables.reading import Block


@contextmanager
def located(block: Block, features: Sequence[str]) -> Iterator[None]:
    """A network counts the rows and columns of its own input. The user needs those of the file."""
    try:
        yield
    except BadRowError as error:
        if error.argument != "X":
            raise
        column = error.column
        if not isinstance(column, str) and (column is not None or len(features) == 1):
            column = features[column or 0]
        raise block.error(error.row, column, error.reason.removesuffix(".")) from None


class Answerer:
    """Turns a block's encoded rows into output columns."""

    def __init__(self, scorer: Scorer, *, proba: bool = False) -> None:
        self._scorer, self._model = scorer, scorer.model
        self._request = Request(scorer.trained.parameters, proba)
        if proba and "predict_proba" not in self._model.row_methods:
            kind = scorer.trained.kind.class_name
            raise RemediableError(f"This {kind} has no probabilities to write.", "proba")

    @property
    def width(self) -> int:
        """About how many numbers a row's answer takes."""
        return len(self._labels) if self._request.proba else 1

    def __call__(self, rows: Array, block: Block) -> pl.DataFrame:
        with located(block, self._scorer.schema.recipe.feature_names):
            outputs = self._model.output_columns(rows, self._request, self._scorer.call)
        return pl.DataFrame([c for name, output in outputs.items() for c in self._of(name, output)])

    @cached_property
    def _labels(self) -> pl.Series:
        assert self._model.labels is not None
        return label_series(self._model.labels)

    def _of(self, name: str, output: Output) -> list[pl.Series]:
        values = output.values
        match output.meaning:
            case "label":
                return [self._labels.gather(_present(values)).alias(name)]
            case "index":
                return [_present(values).alias(name)]
            case "per class":
                endings = [f"_{label}" for label in self._labels.cast(pl.String)]
            case "per target" if values.shape[1] > 1:
                targets = self._scorer.schema.targets or range(1, values.shape[1] + 1)
                endings = [f"_{target}" for target in targets]
            case _:
                return [pl.Series(name, values.reshape(-1), nan_to_null=True)]
        return [pl.Series(name + end, each) for end, each in zip(endings, values.T, strict=True)]


def _present(values: Array) -> pl.Series:
    """Whole numbers, with null for the −1 that stands for none."""
    series = pl.Series(values.astype(np.int64, copy=False))
    return series.set(series < 0, None) if values.min(initial=0) < 0 else series
