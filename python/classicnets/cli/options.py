"""The arguments and options that several commands share."""

import codecs
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from classicnets.jobs.scorer import Scorer
    from classicnets.tables.sources import Source

Command = TypeVar("Command", bound=Callable[..., Any])

MODEL = click.Path(exists=True, dir_okay=False)
# A file, a folder or a pattern.
DATA = click.Path(allow_dash=True)


def _encoding(_: click.Context, __: click.Parameter, name: str) -> str:
    try:
        "".encode(name)
        return codecs.lookup(name).name
    except LookupError:
        raise click.BadParameter(f"there is no encoding called {name!r}.") from None


def _separator(_: click.Context, __: click.Parameter, text: str | None) -> str | None:
    text = "\t" if text in ("tab", r"\t") else text
    if text is not None and (len(text.encode()) != 1 or text in '"\r\n' or text.isalnum()):
        raise click.BadParameter("give one punctuation mark, a space, or the word tab.")
    return text


def _decimal(_: click.Context, __: click.Parameter, word: str | None) -> str | None:
    return word and {"point": ".", "comma": ","}[word]


def _gap_words(
    _: click.Context, __: click.Parameter, given: tuple[str, ...]
) -> tuple[tuple[str | None, str], ...]:
    """`=WORD` is for a word that holds an equals sign itself."""
    parts = (
        text.partition("=") if text.startswith("=") else text.rpartition("=") for text in given
    )
    return tuple((column or None, word) for column, _, word in parts)


def _jobs(_: click.Context, __: click.Parameter, count: int | None) -> int | None:
    # Polars sizes its pool once, from this variable.
    if count is not None and "polars" not in sys.modules:
        os.environ["POLARS_MAX_THREADS"] = str(min(count, os.cpu_count() or 1))
    return count


_READING = [
    click.option(
        "--header/--no-header",
        default=None,
        help="Whether the table has a row of names. Without one, its columns are column_1, "
        "column_2 and so on.",
    ),
    click.option(
        "--encoding",
        default="utf-8",
        metavar="NAME",
        callback=_encoding,
        help="The text's encoding, if it is not UTF-8: cp1252, utf-16 and so on.",
    ),
    click.option(
        "--separator",
        metavar="CHARACTER",
        callback=_separator,
        help="What stands between cells, if it is not a comma, semicolon, tab or bar.",
    ),
    click.option(
        "--decimal",
        type=click.Choice(["point", "comma"]),
        callback=_decimal,
        help="The decimal mark, where the file does not show it.",
    ),
    click.option(
        "--day-first/--month-first",
        default=None,
        help="How to read 01/02/2024, where the file does not show it.",
    ),
    click.option(
        "--na",
        multiple=True,
        metavar="[COLUMN=]WORD",
        callback=_gap_words,
        help="A word or a number that means an empty cell, in one column or in all.",
    ),
    click.option("--sheet", metavar="NAME", help="The sheet to read from a workbook."),
]


def reading(command: Command) -> Command:
    """Add the options whose names are the fields of `ReadOptions`."""
    for option in reversed(_READING):
        command = option(command)
    return command


def asking(name: str, **settings: Any) -> Callable[[Command], Command]:
    """An option that the model follows in its output. Those given come together as `asked`."""

    def gather(context: click.Context, option: click.Parameter, value: Any) -> None:
        asked = context.params.setdefault("asked", {})
        if value is not None and value is not False:
            asked[option.name] = value

    return click.option(name, expose_value=False, callback=gather, **settings)


def column_list(name: str, help: str) -> Callable[[Command], Command]:
    return click.option(name, multiple=True, metavar="COLUMNS", help=help)


jobs = click.option(
    "--jobs",
    "-j",
    type=click.IntRange(1, 4096),
    metavar="N",
    callback=_jobs,
    help="Threads to use. The default is every core.",
)
missing = click.option(
    "--missing",
    type=click.Choice(["pass", "error", "median"]),
    help="An empty cell or an unseen category is passed on as a missing value (the default), is "
    "an error, or takes the training median or the commonest category. The model remembers.",
)
output_table = click.option(
    "--output",
    "-o",
    default="-",
    type=click.Path(allow_dash=True),
    metavar="OUT",
    help="The file to write: .csv, .tsv or .jsonl, with or without .gz or .zst; .parquet, .arrow, "
    ".xlsx or .npy. The default is CSV on standard output.",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
model_columns = column_list(
    "--columns", "The columns to give the model, in its order, where names cannot be matched."
)


def matching(command: Command) -> Command:
    near = asking(
        "--max-distance",
        type=click.IntRange(0),
        metavar="N",
        help="Hamming: leave the answer empty if the pattern differs in more positions than this.",
    )
    clear = asking(
        "--min-margin",
        type=click.IntRange(0),
        metavar="N",
        help="Hamming: leave it empty unless the runner-up is at least this much further away.",
    )
    return near(clear(command))


def keeping(command: Command) -> Command:
    """Add the options that copy the input's columns to the output."""
    command = click.option(
        "--verbatim",
        is_flag=True,
        help="In CSV and TSV, put no apostrophe before text that a spreadsheet would run as a "
        "formula.",
    )(command)
    command = click.option("--keep-all", is_flag=True, help="Copy every column to the output.")(
        command
    )
    return column_list("--keep", "Copy these columns, such as identifiers, to the output.")(command)


def sources(data: Sequence[str], *outputs: str | None) -> list["Source"]:
    """The files that the DATA arguments stand for. No output may be, or become, one of them."""
    from classicnets.tables.sources import find_sources

    written = [output for output in outputs if output is not None]
    found = find_sources(data, written)
    for output in written:
        refuse_overwriting(output, [source.path for source in found])
    return found


def refuse_overwriting(output: str, inputs: Iterable[str]) -> None:
    """Compare files, not names: a link or a redirection may lead to the same one."""
    written = _regular_file(output, sys.stdout)
    for path in inputs:
        read = _regular_file(path, sys.stdin)
        if written and read and os.path.samestat(written, read):
            name = "standard input" if path == "-" else path
            raise click.ClickException(f"The output would overwrite {name}. Choose another name.")


def _regular_file(path: str, standard: Any) -> os.stat_result | None:
    try:
        place = standard.fileno() if path == "-" else path
        return os.stat(place) if os.path.isfile(place) else None
    except OSError:
        return None


def import_scikit_learn() -> None:
    """Without pandas, which it would load if installed, for a fifth of the start-up time."""
    if "pandas" not in sys.modules:
        # None in this table makes an import fail, as if the package were absent.
        sys.modules["pandas"] = None  # type: ignore[assignment]
        try:
            import_module("sklearn.base")
        finally:
            del sys.modules["pandas"]


def return_freed_memory() -> None:
    """Polars' allocator would hold on to the text of a file all through the training."""
    if "polars" not in sys.modules:
        os.environ.setdefault("_RJEM_MALLOC_CONF", "dirty_decay_ms:0,muzzy_decay_ms:0")


def load_scorer(path: str, jobs: int | None = None, missing: str | None = None) -> "Scorer":
    """Any saved model, set up for this run."""
    from classicnets import model_file
    from classicnets.jobs.scorer import Scorer

    contents = model_file.read(path)
    with model_file.blamed(path):
        scorer = Scorer.of(*contents)
        scorer.model.engine((jobs, None))
    if missing == "median" and not scorer.has_medians:
        raise click.ClickException(f"{path} holds no training medians for --missing median.")
    return replace(scorer, missing=missing or scorer.missing, call=(jobs, None))
