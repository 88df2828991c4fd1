"""The picture that `fit --plot` saves."""

import os
from typing import TYPE_CHECKING

import click

from classicnets.core import extras, files

if TYPE_CHECKING:
    from classicnets.jobs.training import Training

FORMATS = ("png", "svg", "pdf")


def check(path: str, model: str) -> None:
    """Whatever would stop the picture being saved is better known before the training."""
    if _format(path) not in FORMATS:
        raise click.UsageError(f"{path}: the name for --plot must end in .png, .svg or .pdf.")
    if os.path.realpath(path) == os.path.realpath(model):
        raise click.UsageError("--plot and --output name the same file.")
    files.require_writable(path)
    extras.require("matplotlib", "plot", "--plot")


def save(training: "Training", path: str) -> None:
    # A bare Figure needs no display.
    from matplotlib.figure import Figure

    from classicnets.plot import summary
    from classicnets.tables import writing

    figure = Figure()
    rows = training.examples.input_of(training.scorer)
    summary(training.model, rows, training.examples.y, figure=figure)
    with writing.output(path) as file:
        figure.savefig(file, format=_format(path), dpi=120)


def _format(path: str) -> str:
    return os.path.splitext(path)[1].lower().removeprefix(".")
