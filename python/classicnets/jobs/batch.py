"""Running a model over files of any size, a block at a time."""

from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import polars as pl

from classicnets.core.calls import DEFAULT
from classicnets.core.errors import RemediableError
from classicnets.core.model import Request
from classicnets.core.surprises import Surprises
from classicnets.jobs.answers import Answerer
from classicnets.jobs.quality import Report, quality_of
from classicnets.jobs.scorer import Scorer
from classicnets.jobs.tally import Tally
from classicnets.tables.reading import Block, ReadOptions, Table, block_rows, open_table
from classicnets.tables.reading.header import no_header
from classicnets.tables.sources import Source
from classicnets.tables.streaming import read_ahead, write_behind
from classicnets.tables.writing import output, writer_for

# Told the rows just done and, if it is known, the share of all the input that is done.
Progress: TypeAlias = Callable[[int, float | None], None]


class Batch(NamedTuple):
    block: Block
    # The positions of the model's columns.
    inputs: list[int]
    # The positions of the columns that ride along: the kept ones, or the targets.
    others: list[int]
    progress: float | None


@dataclass(frozen=True)
class Job:
    """A model and its input. `columns` stands in for the model's own names, in its order."""

    scorer: Scorer
    paths: Sequence[Source]
    options: ReadOptions = field(default_factory=ReadOptions)
    columns: Sequence[str] = ()
    progress: Progress = lambda rows, share: None
    tally: Tally = field(default_factory=Tally)

    def predict(
        self, path: str, *, keep: Sequence[str] = (), asked: Mapping[str, Any] = {}
    ) -> None:
        """Write the answers to `path`, in input order, after the columns in `keep`."""
        answerer, write = Answerer(self.scorer, asked), writer_for(path)
        batches = self.batches(keep, lambda table: table.find_listed(keep), answerer.width)
        schema = None
        with (
            output(path) as file,
            read_ahead(batches) as ready,
            write_behind(partial(write, file=file)) as put,
        ):
            for block, inputs, kept, progress in ready:
                frame = joined(block, kept, answerer(self.encoded(block, inputs), block))
                schema = schema or frame.schema
                put(conformed(frame, schema, block.table))
                self.progress(len(block), progress)
        self.tally.warn(self.scorer.schema.names)

    def evaluate(self, targets: Sequence[str] = ()) -> Report:
        quality = quality_of(self.scorer)

        def locate(table: Table) -> list[int]:
            if targets or not quality.needs_targets:
                return table.find_listed(targets)
            return self.scorer.schema.locate_targets(table)

        with read_ahead(self.batches(targets, locate, 1, are_targets=True)) as ready:
            for block, inputs, positions, progress in ready:
                quality.add(self.encoded(block, inputs), block, positions)
                self.progress(len(block), progress)
        self.tally.warn(self.scorer.schema.names)
        return quality.report()

    def batches(
        self,
        names: Sequence[str],
        locate: Callable[[Table], list[int]],
        answer_width: int,
        *,
        are_targets: bool = False,
    ) -> Generator[Batch, None, None]:
        known = [*(self.columns or self.scorer.schema.known_names()), *names]
        # A few short cells can stand for many features or many probabilities.
        size = 4 * block_rows(self.scorer.recipe.width + answer_width)
        for done, path in enumerate(self.paths):
            with open_table(path, self.options, known) as table:
                others = locate(table)
                positions = self._positions(table, others)
                self.scorer.schema.prepare(table, positions, others if are_targets else ())
                paired = zip(self.scorer.kinds, positions, strict=True)
                table.expect_numbers({at for kind, at in paired if kind == "number"} - set(others))
                for whole in table.blocks([*positions, *others]):
                    share = whole.progress and (done + whole.progress) / len(self.paths)
                    for start in range(0, max(len(whole), 1), size):
                        block = whole.take(slice(start, start + size))
                        yield Batch(block, positions, others, share)
                self.tally.empty_rows[table.source] += table.empty_rows

    def encoded(self, block: Block, inputs: list[int]) -> Any:
        return self.scorer.rows(block, inputs, self.tally.surprises)

    def _positions(self, table: Table, aside: list[int]) -> list[int]:
        if not self.columns:
            positions = self.scorer.schema.locate(table, aside)
            if table.has_unproven_header and not self.scorer.schema.known_names():
                self._refuse_data_as_header(table, positions)
            return positions
        positions = table.find_listed(self.columns)
        if len(positions) != (count := len(self.scorer.schema.names)):
            problem = f"{len(positions)} columns are named, but the model has {count}."
            raise RemediableError(problem, "columns_in_order")
        return positions

    def _refuse_data_as_header(self, table: Table, positions: list[int]) -> None:
        """With no names to go by, a first row that the model can score may well be data."""
        first = pl.DataFrame([[table.names[at] for at in positions]], orient="row")
        try:
            rows = self.scorer.encode(first, surprises := Surprises())
            self.scorer.model.output_columns(rows, Request(self.scorer.trained.parameters), DEFAULT)
        except ValueError:
            return
        if not surprises.unseen:
            raise no_header(table.source, table.names)


def joined(block: Block, kept: list[int], answers: pl.DataFrame) -> pl.DataFrame:
    columns, taken = [], set(answers.columns)
    for position in kept:
        name = block.table.names[position]
        while name in taken:
            name = f"input_{name}"
        taken.add(name)
        columns.append(block[position].alias(name))
    return pl.DataFrame([*columns, *answers])


def conformed(frame: pl.DataFrame, schema: pl.Schema, table: Table) -> pl.DataFrame:
    """A later file's kept columns, with the names and types that the first file gave them."""
    if frame.schema == schema:
        return frame
    columns = []
    for column, (name, dtype) in zip(frame, schema.items(), strict=True):
        try:
            cast = column.cast(dtype)
            is_faithful = cast.cast(column.dtype).equals(column)
        except pl.exceptions.PolarsError:
            is_faithful = False
        if not is_faithful:
            raise ValueError(
                f"{table.source} has {column.dtype} in column {column.name!r}, where the first "
                f"file has {dtype}. Score the files separately."
            )
        columns.append(cast.alias(name))
    return pl.DataFrame(columns)
