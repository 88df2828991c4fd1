"""`classicnets predict --scheduler`: a task for each file, and a folder of parts."""

import os
import pickle
import pkgutil
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from classicnets.cli.progress import row_progress
from classicnets.core import extras, files

if TYPE_CHECKING:
    import polars as pl

    from classicnets.jobs.answers import Answerer
    from classicnets.jobs.scorer import Scorer
    from classicnets.jobs.tally import Tally
    from classicnets.tables.reading import Table
    from classicnets.tables.sources import Source
    from classicnets.toolkits.dask.tasks import Parcel

_SECONDS_TO_CONNECT = 15


class Request(NamedTuple):
    """Plain values, so that a worker loads Polars only after its threads have been limited."""

    # The fields of `ReadOptions`.
    reading: dict[str, Any]
    columns: Sequence[str]
    keep: Sequence[str]
    asked: dict[str, Any]


def predict_on_cluster(
    address: str, scorer: "Scorer", paths: Sequence["Source"], folder: str, request: Request
) -> None:
    """Score each file into a part of `folder`. The workers must see the same paths."""
    if "-" in (folder, *(source.path for source in paths)):
        raise click.UsageError(
            "With --scheduler, name the input files and a folder for --output: "
            "workers cannot reach standard input or output."
        )
    distributed = extras.require("distributed", "dask", "--scheduler")

    from classicnets.jobs.tally import Tally
    from classicnets.toolkits.dask.tasks import parcel, task

    ending, digits = _ending(folder, paths), max(len(str(len(paths))), 5)
    names = [f"part-{number:0{digits}}{ending}" for number in range(len(paths))]
    paths, tally = [source.absolute() for source in paths], Tally()
    with (
        _new_folder(folder, names) as draft,
        distributed.Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False) as client,
        row_progress() as progress,
    ):
        _require_package(client, address)
        if not client.nthreads():
            click.echo(f"Waiting for a worker to join {address}.", err=True)
        sent = parcel(_with_answerer, request.asked, pickle.dumps(scorer))
        schema = task(_first_schema, request, paths[0])(sent)
        parts = client.compute(
            [
                task(_score_file, request, path, str(draft / name))(sent, schema)
                for path, name in zip(paths, names, strict=True)
            ]
        )
        try:
            for done, part in enumerate(distributed.as_completed(parts, loop=client.loop), 1):
                rows, met = part.result()
                tally.add(met)
                progress(rows, done / len(parts))
        except FileNotFoundError as error:
            raise click.ClickException(
                f"A worker cannot find {error.filename}. Every worker must see the input files "
                "and the output folder under the same paths as this machine."
            ) from None
        except (distributed.KilledWorker, CancelledError) as error:
            raise click.ClickException(f"The cluster could not finish: {error}") from None
    tally.warn(scorer.schema.names)


def _ending(folder: str, paths: Sequence["Source"]) -> str:
    """The parts' format is that of the folder's name, or else Parquet for Parquet, or else CSV."""
    from classicnets.tables.formats import format_of

    kind, compression = format_of(folder)
    if kind in (None, "excel") or not Path(folder).suffix:
        kind = "parquet" if format_of(paths[0].path).kind == "parquet" else "csv"
    return f".{kind}.{compression}" if compression else f".{kind}"


@contextmanager
def _new_folder(path: str, names: Sequence[str]) -> Iterator[Path]:
    """A hidden folder that becomes `path` if the block succeeds and all of `names` are in it."""
    with files.new_folder(path) as draft:
        yield draft
        found = set(os.listdir(draft))
        if absent := set(names) - found:
            raise click.ClickException(f"A worker wrote {min(absent)} where it cannot be seen.")
        # A worker that died leaves its half-written file.
        for name in found - set(names):
            (draft / name).unlink(missing_ok=True)


def _require_package(client: Any, address: str) -> None:
    """Asked with a function of the standard library, which any machine can unpickle."""
    for machine, run in (("The scheduler", client.run_on_scheduler), ("A worker", client.run)):
        try:
            run(pkgutil.resolve_name, "classicnets:__version__")
        except ImportError as error:
            raise click.ClickException(
                f"{machine} of {address} cannot import classicnets ({error}). "
                "Install it on the scheduler and on every worker."
            ) from None


def _with_answerer(asked: dict[str, Any], pickled: bytes) -> tuple["Scorer", "Answerer"]:
    """Made once on a worker, for all its files."""
    from classicnets.toolkits.dask.tasks import unpickled

    scorer = unpickled(pickled)

    from classicnets.jobs.answers import Answerer

    return scorer, Answerer(scorer, asked)


def _answers(
    request: Request, path: "Source", tally: "Tally", scorer: "Scorer", answerer: "Answerer"
) -> Generator[tuple["pl.DataFrame", "Table"], None, None]:
    """Each block's output and its table. Reading has no thread of its own: the cores are Dask's."""
    from classicnets.jobs.batch import Job, joined
    from classicnets.tables.reading import ReadOptions

    job = Job(scorer, [path], ReadOptions(**request.reading), request.columns, tally=tally)
    keep = request.keep
    with closing(job.batches(keep, lambda t: t.find_listed(keep), answerer.width)) as batches:
        for block, inputs, kept, _ in batches:
            yield joined(block, kept, answerer(job.encoded(block, inputs), block)), block.table


def _first_schema(request: Request, path: "Source", parcel: "Parcel") -> "pl.Schema":
    opened = parcel.open()

    from classicnets.jobs.tally import Tally

    with closing(_answers(request, path, Tally(), *opened)) as answers:
        return next(answers)[0].schema


def _score_file(
    request: Request, path: "Source", part: str, parcel: "Parcel", schema: "pl.Schema"
) -> tuple[int, "Tally"]:
    """Write one part, with the first file's column types. Gives its row count and tally."""
    opened, heights = parcel.open(), []

    from classicnets.jobs.batch import conformed
    from classicnets.jobs.tally import Tally
    from classicnets.tables.writing import output, writer_for

    tally = Tally()

    def frames() -> Iterator["pl.DataFrame"]:
        for frame, table in _answers(request, path, tally, *opened):
            heights.append(frame.height)
            yield conformed(frame, schema, table)

    with output(part) as file:
        writer_for(part)(frames(), file)
    return sum(heights), tally
