"""The files that names, folders and patterns stand for, in order, with what their paths say."""

import datetime
import errno
import glob
import os
import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import nullcontext, suppress
from fnmatch import fnmatch
from functools import cache
from itertools import filterfalse
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from xopen import xopen

from classicnets.core.words import counted
from classicnets.tables import names
from classicnets.tables.formats import STANDARD_STREAM, TEXT_KINDS, format_of

_PARTITION = re.compile(r"([^=]+)=(.*)", re.S)
_NO_VALUE = ("", "__HIVE_DEFAULT_PARTITION__")
# What Spark, Hadoop and Dask leave beside their parts, and a shell's * takes along.
_MARKER = re.compile(r"_SUCCESS|_(common_)?metadata|_(started|committed)_\d+|.*_\$folder\$")
_WILDCARD = re.compile(r"[*?[]")
# A log decides which of such a table's files are alive.
_LOGS = {
    "_delta_log": "a Delta table",
    ".hoodie": "a Hudi table",
    "_spark_metadata": "the output of a Spark stream",
}
_JSON_ENDINGS = (".jsonl", ".ndjson", ".json")
# Compression adds no more than this to an empty file, with its name.
_EMPTY_AT_MOST = 300


class Source(NamedTuple):
    """One file of the input."""

    path: str
    # The columns that its folders' names hold, each with its value.
    partition: tuple[tuple[str, Any], ...] = ()
    # Those of them that merely say where all the input lies. They are columns if asked for.
    incidental: frozenset[str] = frozenset()
    # The input's JSON Lines files, since one may lack a key that another has.
    peers: tuple[str, ...] = ()

    def absolute(self) -> "Source":
        """For a process with another working folder."""
        return self._replace(path=str(Path(self.path).absolute()))


def find_sources(arguments: Sequence[str], outputs: Sequence[str] = ()) -> list[Source]:
    """Each argument's files in turn. None of `outputs` may lie where the input is looked for."""
    for output in outputs:
        refuse_inside(output, arguments)
    paths: list[str] = []
    discovered: set[str] = set()
    for argument in arguments:
        if _is_one_file(argument):
            is_marker = len(arguments) > 1 and _MARKER.fullmatch(os.path.basename(argument))
            paths += [] if is_marker else [argument]
            continue
        base, pattern = _split(argument)
        found = _search(argument, base, pattern)
        discovered.update(
            key for path in found for key in partition_of(os.path.relpath(path, base))
        )
        paths += found
    if not paths:
        raise ValueError(f"None of {names.listed(arguments)} is a table.")
    _refuse_repeats(paths)
    partitions = _typed([partition_of(os.path.abspath(path)) for path in paths])
    incidental = frozenset(
        key
        for key in {key for partition in partitions for key in partition} - discovered
        if any(key not in partition for partition in partitions)
        or len({partition[key] for partition in partitions}) == 1
    )
    peers = tuple(os.path.abspath(path) for path in paths if _ending(path) in _JSON_ENDINGS)
    return [
        Source(path, tuple(partition.items()), incidental, peers)
        for path, partition in zip(paths, partitions, strict=True)
    ]


def _split(argument: str) -> tuple[Path, tuple[str, ...]]:
    """The longest start that is a folder as it is spelled, and the pattern that follows."""
    path = Path(argument)
    base = next((folder for folder in (path, *path.parents) if folder.is_dir()), Path())
    return base, path.parts[len(base.parts) :]


def _search(argument: str, base: Path, pattern: tuple[str, ...]) -> list[str]:
    if not argument or (pattern and not any(map(_WILDCARD.search, pattern))):
        raise FileNotFoundError(errno.ENOENT, "there is no such file or folder.", argument)
    matches = glob.glob(os.path.join(*pattern), root_dir=base, recursive=True) if pattern else [""]
    # `**` matches a folder and also what is in it.
    found = {file for match in matches for file in _files(base / match, frozenset())}
    passed = {file for file in found if _is_hidden(file.relative_to(base).parts, pattern)}
    paths = sorted(map(str, found - passed), key=_natural)
    _refuse_logged(paths)
    _refuse_strays(argument, paths)
    empty = set(filter(_is_empty, paths))
    _note_skipped(empty, "empty file")
    _note_skipped({str(file) for file in passed if _is_table(file.name)}, "hidden file")
    if not (paths := [path for path in paths if path not in empty]):
        problem = "No table matches" if pattern else "There is no table in"
        raise ValueError(f"{problem} {argument}.")
    layouts = {path: list(partition_of(os.path.relpath(path, base))) for path in paths}
    fullest = max(paths, key=lambda path: len(layouts[path]))
    for path in paths:
        if lacking := [key for key in layouts[fullest] if key not in layouts[path]]:
            raise ValueError(
                f"{path} lies outside the partitions by {names.listed(lacking)}, such as that of "
                f"{fullest}. Move it, or give a pattern that leaves it out."
            )
    return paths


def _files(path: Path, above: frozenset[Path]) -> Iterator[Path]:
    """Unlike `os.walk`, this passes over no link and no folder that cannot be read."""
    if not path.is_dir():
        yield path
        return
    if (real := path.resolve()) in above:
        raise ValueError(f"{path} is a link to a folder that holds it.")
    for entry in path.iterdir():
        with suppress(OSError) if _is_hidden([entry.name]) else nullcontext():
            yield from _files(entry, above | {real})


def _is_hidden(parts: Sequence[str], pattern: Sequence[str] = ()) -> bool:
    """By Hadoop's convention, or as Office's lock files are, unless the pattern spells it out."""
    spelled = [word for word in pattern if word.startswith((".", "_"))]
    return any(
        (part.startswith((".", "~$")) or _MARKER.fullmatch(part) or re.fullmatch("_[^=]*", part))
        and not any(fnmatch(part, word) for word in spelled)
        for part in parts
    )


def _natural(path: str) -> list[Any]:
    """A key by which part-2 comes before part-10."""
    pieces = (re.split(r"([0-9]+)", part) for part in Path(path).parts)
    return [[[int(p) if at % 2 else p for at, p in enumerate(part)] for part in pieces], path]


def _ending(path: str) -> str:
    """But for any compression."""
    return Path(path.lower().removesuffix(f".{format_of(path).compression}")).suffix


def _is_table(name: str) -> bool:
    with suppress(ValueError):
        return bool(Path(name).suffix and format_of(name).kind)
    return False


def _is_empty(path: str) -> bool:
    """A typed file of no bytes is a damaged one, and so is left to its reader."""
    is_text = format_of(path).kind in TEXT_KINDS
    if not is_text or os.path.getsize(path) > _EMPTY_AT_MOST:
        return False
    with suppress(Exception), xopen(path, "rb", threads=0) as file:
        return len(start := file.read(_EMPTY_AT_MOST)) < _EMPTY_AT_MOST and not start.strip()
    return False


def _note_skipped(paths: Collection[str], what: str) -> None:
    if count := len(paths):
        shown = names.listed(sorted(paths), 3)
        warnings.warn(f"Skipped {counted(count, what)}: {shown}.", stacklevel=1)


def _refuse_strays(argument: str, paths: list[str]) -> None:
    endings = Counter(map(_ending, paths))
    if len(endings) > 1:
        usual = max(endings, key=lambda end: (endings[end], end != ".txt" and _is_table(f"a{end}")))
        strays = [path for path in paths if _ending(path) != usual]
        like = next(path for path in paths if _ending(path) == usual)
        raise ValueError(
            f"{argument} holds {names.listed(strays, 3)} among files such as {like!r}. "
            "Move what is not data, or give a quoted pattern for the files to read."
        )


def _refuse_logged(paths: list[str]) -> None:
    @cache
    def check(folder: Path) -> None:
        logs = [what for name, what in _LOGS.items() if os.path.isdir(folder / name)]
        if folder.name == "data" and any(folder.parent.glob("metadata/*.metadata.json")):
            folder, logs = folder.parent, ["an Iceberg table"]
        if logs:
            raise ValueError(
                f"{folder} is {logs[0]}, whose folder may hold rows that were replaced or deleted. "
                "Export it to plain Parquet, or name the live files one by one."
            )

    for path in paths:
        for folder in Path(os.path.abspath(path)).parents:
            check(folder)


def _refuse_repeats(paths: list[str]) -> None:
    seen: dict[Any, str] = {}
    for path in paths:
        status = None if path == STANDARD_STREAM else os.stat(path)
        # Some network file systems number no files.
        key = (status.st_dev, status.st_ino) if status and status.st_ino else os.path.realpath(path)
        if key in seen:
            alias = "" if seen[key] == path else f", the first time as {seen[key]}"
            raise ValueError(f"{path} is in the input twice{alias}.")
        seen[key] = path


def refuse_inside(output: str, arguments: Sequence[str]) -> None:
    """Even if it is not there yet: the next run would take it for input."""
    place = Path(os.path.realpath(output))
    for argument in filterfalse(_is_one_file, arguments if output != STANDARD_STREAM else ()):
        base, pattern = _split(argument)
        if not (argument and place.is_relative_to(folder := base.resolve())):
            continue
        parts = place.relative_to(folder).parts
        if _matches(parts, pattern) and not _is_hidden(parts, pattern):
            raise ValueError(
                f"{output} lies within the input {argument}, where it would be read as data. "
                "Write it elsewhere, or under a name that starts with _."
            )


def _is_one_file(argument: str) -> bool:
    return argument == STANDARD_STREAM or (os.path.exists(argument) and not os.path.isdir(argument))


def _matches(parts: Sequence[str], pattern: Sequence[str]) -> bool:
    """Whether the pattern matches this path, or a folder on it."""
    if not pattern:
        return True
    if pattern[0] == "**":
        return any(_matches(parts[at:], pattern[1:]) for at in range(len(parts) + 1))
    return bool(parts) and fnmatch(parts[0], pattern[0]) and _matches(parts[1:], pattern[1:])


def partition_of(path: str) -> dict[str, Any]:
    pairs = filter(None, map(_PARTITION.fullmatch, Path(path).parent.parts))
    return {unquote(pair[1]): None if pair[2] in _NO_VALUE else unquote(pair[2]) for pair in pairs}


def _typed(partitions: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Whole numbers or dates, for a column whose values all print as they were written."""
    written: dict[str, set[str]] = defaultdict(set)
    for partition in partitions:
        for key, value in partition.items():
            written[key] |= set() if value is None else {value}
    values: dict[tuple[str, str], Any] = {}
    for key, texts in written.items():
        for parse in (int, datetime.date.fromisoformat):
            with suppress(ValueError):
                if all(str(parse(text)) == text and len(text) < 19 for text in texts):
                    values |= {(key, text): parse(text) for text in texts}
    return [{key: values.get((key, text), text) for key, text in p.items()} for p in partitions]
