"""`classicnets evaluate`."""

from typing import Any

import click

from classicnets.cli import options, reports
from classicnets.cli.progress import row_progress


@click.command(short_help="Measure a model's quality on a table.")
@click.argument("model", type=options.MODEL)
@click.argument("data", type=options.DATA, nargs=-1, required=True)
@click.option(
    "--target",
    multiple=True,
    metavar="COLUMN",
    help="The column with the right answers, if it is not named as in training.",
)
@options.as_json
@options.missing
@options.model_columns
@options.reading
@options.jobs
def evaluate(
    model: str,
    data: tuple[str, ...],
    target: tuple[str, ...],
    as_json: bool,
    missing: str | None,
    columns: tuple[str, ...],
    jobs: int | None,
    **reading: Any,
) -> None:
    """Measure MODEL on DATA.

    A classifier gets its accuracy, log loss, AUC and each class's precision and recall, and a
    regression its RMSE, MAE, R² and interval coverage, beside those of the constant answer. A map
    gets its quantization and topographic error.

    \b
    Examples:
      classicnets evaluate model.safetensors test.csv
      classicnets evaluate model.safetensors test.parquet --target truth --json
    """
    from classicnets.jobs.batch import Job
    from classicnets.tables.reading import ReadOptions

    sources = options.sources(data)
    loaded = options.load_scorer(model, jobs, missing)
    with row_progress() as progress:
        report = Job(loaded, sources, ReadOptions(**reading), columns, progress).evaluate(target)
    reports.show([reports.as_json(report)] if as_json else reports.quality_lines(report))
