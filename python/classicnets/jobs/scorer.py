"""A trained network with its table's schema: all that a job needs, without scikit-learn."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from classicnets import _core
from classicnets.core import frames, validation
from classicnets.core.calls import DEFAULT, Call
from classicnets.core.errors import BadRowError
from classicnets.core.inputs import Coded
from classicnets.core.model import Model, Trained
from classicnets.core.recipe import Recipe, blamed
from classicnets.core.state import Array, State
from classicnets.core.surprises import Surprises
from classicnets.jobs import columns, descriptions
from classicnets.jobs.schema import Schema
from classicnets.tables import names
from classicnets.tables.reading import Block, FrameTable, RecordTable, Table, cells
from classicnets.tables.reading.table import counted

# What becomes of an empty cell. "pass" hands it to the network as a missing value.
MISSING_RULES = ("pass", "error", "median")


@contextmanager
def located(block: Block, inputs: Sequence[str]) -> Iterator[None]:
    """A network counts the rows and columns of its own input. The user needs those of the file."""
    try:
        yield
    except BadRowError as error:
        if error.argument != "X":
            raise
        column = error.column
        if not isinstance(column, str) and (column is not None or len(inputs) == 1):
            column = inputs[column or 0]
        is_large = not error.objection and error.found != "NaN"
        reason = columns.TOO_LARGE if is_large else error.reason.removesuffix(".")
        raise block.error(error.row, column, reason) from None


@dataclass(frozen=True)
class Scorer:
    trained: Trained
    schema: Schema
    missing: str = "pass"
    call: Call = DEFAULT

    def __post_init__(self) -> None:
        if self.missing not in MISSING_RULES:
            raise ValueError(f'missing must be "pass", "error" or "median", not {self.missing!r}.')

    @classmethod
    def of(cls, trained: Trained, table: State | None) -> Self:
        """From what a model file holds."""
        if table is None:
            schema, model = Schema.around(trained.model)
            return cls(trained._replace(model=model), schema)
        fields = dict(table)
        missing, schema = fields.pop("missing"), Schema(**fields)
        schema.require_fit(trained.model)
        return cls(trained, schema, missing)

    @property
    def model(self) -> Model:
        return self.trained.model

    @property
    def recipe(self) -> Recipe:
        return self.schema.recipe or self.model.inputs.recipe

    @property
    def has_medians(self) -> bool:
        return bool(self.schema.recipe or self.model.recipe)

    @property
    def kinds(self) -> list[str]:
        kind = self.schema.pattern_kind
        return [kind] * len(self.schema.names) if kind else self.recipe.kinds.tolist()

    @property
    def feature_names(self) -> list[str]:
        given = self.schema.names
        return list(given) if self.schema.pattern_kind else self.recipe.feature_names(given)

    @property
    def input_names(self) -> Sequence[str]:
        """Those of the columns that the network counts in its errors."""
        return self.feature_names if self.schema.recipe else self.schema.names

    @property
    def descriptions(self) -> tuple[dict[str, Any], ...]:
        given = zip(self.schema.names, self.kinds, strict=True)
        listed: list[dict[str, Any]] = [{"name": name, "kind": kind} for name, kind in given]
        for column, found in zip(listed, descriptions.found_in(self.recipe), strict=False):
            column |= found if self.has_medians else {}
            if column["kind"] == "date" and self.schema.reading.day_first is not None:
                column["day_first"] = self.schema.reading.day_first
        return tuple(listed)

    @property
    def missing_rule(self) -> str:
        """The setting, as far as this network can follow it."""
        if self.missing == "median" and self.has_medians:
            return "median"
        return "pass" if self.missing != "error" and self._takes_gaps else "error"

    @property
    def _takes_gaps(self) -> bool:
        return self.model.takes_gaps or self.model.recipe is not None

    def encode(self, X: Any, surprises: Surprises) -> Any:
        """A frame, dicts or an array as the model takes them."""
        if isinstance(X, Coded):
            return X
        if isinstance(X, list) and not X and not self.schema.pattern_kind:
            X = pl.DataFrame(schema=self.schema.names)
        if frames.is_records(X):
            table: Table = RecordTable([X] if self._is_one_row(X) else X)
        elif not frames.is_numeric(X) or validation.column_labels(X) is not None:
            table = FrameTable(X)
        elif self.schema.pattern_kind:
            return X
        else:
            rows, given = self._matrix(X), list(self.schema.names)
            if not self.schema.reading.na:
                self.recipe.note_gaps(rows, surprises, self.call)
                block = Block(Table("X", given), pl.DataFrame(), counted(0, len(rows)))
                return self._settled(rows, [], block, range(len(given)), surprises)
            table = FrameTable(pl.DataFrame(rows, given, orient="row"))
        positions = self.schema.locate(table)
        self.schema.prepare(table, positions)
        return self.rows(next(table.blocks(positions)), positions, surprises)

    def rows(self, block: Block, positions: Sequence[int], surprises: Surprises) -> Any:
        """The model's input from its columns, which are at `positions` in the block's table."""
        typed = columns.typed(block, positions, self.kinds)
        return self.rows_of(typed, block, positions, surprises)

    def rows_of(
        self, typed: list[pl.Series], block: Block, positions: Sequence[int], surprises: Surprises
    ) -> Any:
        if self.schema.pattern_kind:
            return columns.patterns(self.schema.pattern_kind, typed, block, positions)
        recipe, whole = self.recipe, frames.opened(columns.framed(typed)).blocks(frames.EVERY_ROW)
        with self._locating(block, positions):
            coded = recipe.coded(next(whole), surprises, self.call)
        if not recipe.is_mixed and columns.are_single(column.dtype for column in typed):
            coded = coded.astype(np.float32)
        return self._settled(coded, typed, block, positions, surprises)

    def _settled(
        self,
        coded: Array,
        typed: list[pl.Series],
        block: Block,
        positions: Sequence[int],
        surprises: Surprises,
    ) -> Any:
        """A coded matrix after the rule for its gaps."""
        recipe, rule = self.recipe, self.missing_rule
        # One pass clears nearly every block.
        if is_flawed := _core.first_bad_value(coded, False) is not None:
            with self._locating(block, positions):
                validation.require_finite(coded, "X", allow_nan=True)
        if is_flawed and rule == "median":
            coded = np.where(np.isnan(coded), descriptions.fills(recipe).astype(coded.dtype), coded)
            surprises.missing.clear()
        elif is_flawed and rule == "error" and (gap := columns.first_gap(coded, recipe.sources)):
            row, at = gap
            remedy = "missing" if self._takes_gaps else "median" if self.has_medians else None
            problem, known = columns.MISSING, recipe.categories(recipe.firsts[at])
            if len(known) and (cell := typed[at][row]) is not None and str(cell).strip():
                problem = (
                    f"{cells.quoted(cell)} was not seen in training, where the column held "
                    f"{names.listed(known)}"
                )
                raise block.error(row, positions[at], problem, value=cell, remedy=remedy)
            raise block.error(row, positions[at], problem, remedy=remedy)
        if self.trained.kind.reads == "patterns":
            return recipe.features(coded, self.call)
        return Coded(coded, {name: getattr(self.model, name) for name in Model.declared})

    @contextmanager
    def _locating(self, block: Block, positions: Sequence[int]) -> Iterator[None]:
        """For errors that count the columns of the coded matrix."""
        with located(block, [block.table.names[at] for at in positions]):
            try:
                yield
            except BadRowError as error:
                raise blamed(error, self.recipe.lengths, None) from None

    def _matrix(self, X: Any) -> Array:
        if not self.recipe.takes_arrays:
            paired = zip(self.schema.names, self.kinds, strict=True)
            other = [name for name, kind in paired if kind not in ("number", "flag")]
            raise ValueError(
                f"X must be a data frame or dicts, because {names.listed(other)} hold "
                "categories, dates or lists."
            )
        rows = validation.matrix(X, "X", fewest_rows=0)
        validation.require_width(rows.shape[1], len(self.schema.names), "TableModel")
        return rows

    def _is_one_row(self, records: Any) -> bool:
        """A dict could also hold whole columns."""
        if not isinstance(records, Mapping):
            return False
        depths = list(map(frames.depth, records.values()))
        return 0 in depths or (max(depths, default=0) < 2 and "vector" in self.kinds)
