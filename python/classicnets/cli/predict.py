"""`classicnets predict`."""

import os
import sys
from typing import Any

import click

from classicnets.cli import options
from classicnets.cli.progress import row_progress


@click.command(short_help="Score tables of any size.")
@click.argument("model", type=options.MODEL)
@click.argument("data", type=options.DATA, nargs=-1, required=True)
@click.option(
    "--output",
    "-o",
    default="-",
    type=click.Path(allow_dash=True),
    metavar="OUT",
    help="The file to write: .csv, .tsv, either with .gz, .parquet, .arrow or .npy. "
    "The default is CSV on standard output.",
)
@options.asking("--proba", is_flag=True, help="Add a proba_<label> column for each class.")
@options.column_list("--keep", "Copy these columns, such as identifiers, to the output.")
@options.missing
@options.model_columns
@options.reading
@options.jobs
@click.option(
    "--scheduler",
    metavar="ADDRESS",
    help="Score on this Dask cluster. OUT is then a new folder, with a part for each DATA file.",
)
def predict(
    model: str,
    data: tuple[str, ...],
    output: str,
    asked: dict[str, Any],
    keep: tuple[str, ...],
    missing: str | None,
    columns: tuple[str, ...],
    jobs: int | None,
    scheduler: str | None,
    **reading: Any,
) -> None:
    """Score the rows of each DATA file with MODEL, and write the answers in the same order.

    The output appears only when it is complete. COLUMNS is a comma-separated list. - is standard
    input or output.

    \b
    Examples:
      classicnets predict model.safetensors new.csv --keep id --proba -o scored.csv
      classicnets predict model.safetensors parts/*.parquet -o scored.parquet
      zcat rows.csv.gz | classicnets predict model.safetensors - | head
    """
    sources = options.sources(data, output)
    if scheduler is not None:
        from classicnets.cli.cluster import Request, predict_on_cluster

        request = Request(reading, columns, keep, asked)
        predict_on_cluster(
            scheduler, options.load_scorer(model, 1, missing), sources, output, request
        )
        return
    if output != "-" and os.path.isdir(output):
        raise click.BadParameter(f"{output!r} is a directory.", param_hint="--output")
    options.refuse_overwriting(output, [model])

    from classicnets.jobs.batch import Job
    from classicnets.tables.reading import ReadOptions

    loaded = options.load_scorer(model, jobs, missing)
    # A bar would be drawn across rows that go to the same terminal.
    with row_progress(wanted=output != "-" or not sys.stdout.isatty()) as progress:
        job = Job(loaded, sources, ReadOptions(**reading), columns, progress)
        job.predict(output, keep=keep, asked=asked)
