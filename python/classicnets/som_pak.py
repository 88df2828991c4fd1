"""The data and map files of SOM_PAK, the Helsinki self-organising map package.

A file starts with its dimension, to which a map adds `hexa|rect columns rows bubble|gaussian`.
Every other line has that many numbers, with `x` for a missing one, and then any labels.
"""

import math
import os
import re
from array import array
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from classicnets.core import validation
from classicnets.core.files import replacing
from classicnets.core.state import Array
from classicnets.networks.som import SOM, geometry
from classicnets.networks.som.trained import TrainedMap

__all__ = ["Contents", "read", "read_data", "read_map", "write_data", "write_map"]

FilePath: TypeAlias = str | os.PathLike[str]

_TOPOLOGIES = {"hexa": "hexagonal", "rect": "rectangular"}
_HEADER_WORDS = (*_TOPOLOGIES, "data", "lvq")
_MAP_HEADER = "dimension hexa|rect columns rows bubble|gaussian"
_LARGEST = 1e150
# Not str.split, which would also cut a number at a no-break space between its thousands.
_WORD = re.compile(r"[^ \t\n]+")
_COMMENT = re.compile(r"(?:^|[ \t])#")
_COUNT = re.compile(r"0*[1-9][0-9]{0,8}")
# float() alone would also take 1_000 and the digits of other scripts.
_NOT_NUMERIC = re.compile(r"[^0-9eE+\-. ]")
_TERMS = ("weight=", "fixed=")


class Contents(NamedTuple):
    """Everything in a data file or a map file."""

    values: Array
    # A string a row: its labels with a space between them, or nothing.
    labels: Array
    # From the `#n` line.
    names: list[str] | None
    # From `weight=` terms, and 1 for a row that has none.
    weights: Array
    header: list[str]
    # The line of the file that each row is on, counted from 1.
    lines: Array


def read(path: FilePath) -> Contents:
    """A data or map file's rows, with their labels, weights and component names."""
    try:
        with open(path, encoding="utf-8-sig") as file:
            return parse(file, os.fspath(path))
    except UnicodeDecodeError:
        raise ValueError(f"{os.fspath(path)} is not UTF-8 text: save it as UTF-8.") from None


def read_data(path: FilePath) -> tuple[Array, Array]:
    """The rows, with NaN for a missing value, and a string of labels for each."""
    return read(path)[:2]


def read_map(path: FilePath) -> SOM:
    """A fitted map. `read_data` on the same file gives its units' labels."""
    contents, source = read(path), os.fspath(path)
    words = [word.lower() for word in contents.header[1:]]
    if (
        len(words) != 4
        or words[0] not in _TOPOLOGIES
        or not all(map(_COUNT.fullmatch, words[1:3]))
        or words[3] not in ("bubble", "gaussian")
    ):
        raise ValueError(
            f"{source} is not a map: its header is {_quoted(' '.join(contents.header))}, "
            f"and a map's is '{_MAP_HEADER}'."
        )
    columns, rows = int(words[1]), int(words[2])
    if len(contents.values) != rows * columns:
        raise ValueError(
            f"{source} has {len(contents.values)} units, but its header says {columns} × {rows}."
        )
    if (gaps := np.isnan(contents.values).any(axis=1)).any():
        raise ValueError(
            f"{source}, line {contents.lines[gaps.argmax()]}: a unit cannot have a missing value."
        )
    som = SOM.from_weights(
        contents.values, (rows, columns), topology=_TOPOLOGIES[words[0]], neighborhood=words[3]
    )
    if contents.names is not None:
        som.feature_names_in_ = np.array(contents.names, dtype=object)
    return som


def write_data(
    X: Any, path: FilePath, labels: Any = None, names: Sequence[str] | None = None
) -> None:
    """Write rows, with NaN as `x`. `names` defaults to a frame's column names."""
    rows = validation.matrix(X, "X", fewest_rows=0)
    validation.require_finite(rows, "X", allow_nan=True)
    columns = validation.column_labels(X)
    if names is None and columns is not None and all(isinstance(c, str) for c in columns):
        names = columns
    _write(path, str(rows.shape[1]), rows, labels, names)


def write_map(som: Any, path: FilePath) -> None:
    """Write a map, with its units' classes if it has any.

    The format has no place for scaling, feature weights, another metric or a torus, so such a map
    is refused: SOM_PAK would read it as a different one.
    """
    names = getattr(som, "encoded_names_", getattr(som, "feature_names_in_", None))
    if hasattr(som, "recipe"):
        som = som.estimator_
    if not isinstance(som, TrainedMap):
        raise TypeError(f"som must be a self-organising map, not a {type(som).__name__}.")
    state = som._state()
    if som.metric_ != "euclidean" or som.toroidal_:
        what = "a torus" if som.toroidal_ else f"the {som.metric_} metric"
        raise ValueError(f"A SOM_PAK file cannot describe {what}. Use classicnets.save.")
    if (geometry.gain_of(state) != 1).any():
        raise ValueError(
            "A SOM_PAK file cannot hold scaling or feature weights, and without them rows would go "
            "to other units. Scale the data first and fit with scale=None, or use classicnets.save."
        )
    if hasattr(som, "unit_values_"):
        raise ValueError("A SOM_PAK file cannot hold a regressor's values. Use classicnets.save.")
    (rows, columns), topology = som.shape_, som.topology_[:4]
    # Like a bubble, the Epanechnikov kernel stops at its radius. Only further training reads it.
    kernel = "gaussian" if som.get_params()["neighborhood"] == "gaussian" else "bubble"
    header = f"{som.n_features_in_} {topology} {columns} {rows} {kernel}"
    _write(path, header, som.weights_, getattr(som, "unit_labels_", None), names)


def starts_like_a_file(lines: Sequence[str]) -> bool:
    """Whether these first lines have a header, or nothing but comments."""
    header = next(filter(None, map(_words, lines)), None)
    return any("#" in line for line in lines) if header is None else _is_header(header)


def parse(lines: Iterable[str], source: str) -> Contents:
    """As `read`, for text that is already open. `source` names it in errors."""
    values, weights, places = array("d"), array("d"), array("q")
    labels: list[str] = []
    header: list[str] = []
    namings: list[tuple[int, list[str]]] = []
    dimension = 0
    for place, line in enumerate(lines, start=1):
        if "#n" in line and (naming := line.split())[0] == "#n":
            namings.append((place, naming[1:]))
        if not (words := _words(line)):
            continue
        try:
            if not header:
                header, dimension = words, _dimension(words)
                continue
            values.extend(_numbers(words, dimension))
            label, weight = _annotations(words[dimension:])
        except ValueError as error:
            raise ValueError(f"{source}, line {place}: {error}") from None
        labels.append(label)
        weights.append(weight)
        places.append(place)
    if not header:
        raise ValueError(f"{source} is empty: a SOM_PAK file starts with its dimension.")
    return Contents(
        np.array(values).reshape(-1, dimension),
        np.array(labels, dtype=object),
        _names(namings, dimension, source),
        np.array(weights),
        header,
        np.array(places),
    )


def _words(line: str) -> list[str]:
    return _WORD.findall(_COMMENT.split(line, maxsplit=1)[0] if "#" in line else line)


def _is_header(words: list[str]) -> bool:
    is_described = len(words) == 1 or words[1].lower() in _HEADER_WORDS
    return is_described and bool(_COUNT.fullmatch(words[0]))


def _dimension(header: list[str]) -> int:
    if not _is_header(header):
        raise ValueError(
            f"a SOM_PAK file starts with its dimension, or with '{_MAP_HEADER}', "
            f"not with {_quoted(' '.join(header))}."
        )
    return int(header[0])


def _numbers(words: list[str], dimension: int) -> list[float]:
    cells = words[:dimension]
    if len(cells) == dimension and not _NOT_NUMERIC.search(" ".join(cells)):
        try:
            numbers = list(map(float, cells))
            if max(numbers) <= _LARGEST and min(numbers) >= -_LARGEST:
                return numbers
        except ValueError:
            pass  # The slower reading below names the cell.
    numbers = [_number(cell, f"value {at} of {dimension}") for at, cell in enumerate(cells, 1)]
    if len(numbers) < dimension:
        raise ValueError(
            f"the header promises {dimension} values, but the line has {len(numbers)}. "
            "Write x for a missing one."
        )
    return numbers


def _number(word: str, what: str) -> float:
    if word.lower() in ("x", "nan"):
        return math.nan
    try:
        number = math.nan if _NOT_NUMERIC.search(word) else float(word)
    except ValueError:
        number = math.nan
    if math.isnan(number):
        advice = "Write x for a missing value."
        if "," in word or ";" in word:
            advice = "Separate values with spaces, and write decimals with a point."
        raise ValueError(f"{what} is {_quoted(word)}, which is no number. {advice}")
    if abs(number) > _LARGEST:
        raise ValueError(f"{what} is {_quoted(word)}, which is too large.")
    return number


def _annotations(words: list[str]) -> tuple[str, float]:
    """The labels and the weight that follow a row's numbers."""
    weight = 1.0
    for word in words:
        if word.startswith("weight="):
            weight = _number(word.removeprefix("weight="), "the weight")
            if not weight >= 0:
                raise ValueError(f"{_quoted(word)} is not a weight of zero or more.")
    return " ".join(word for word in words if not word.startswith(_TERMS)), weight


def _names(namings: list[tuple[int, list[str]]], dimension: int, source: str) -> list[str] | None:
    for place, names in namings:
        if len(names) != dimension:
            raise ValueError(
                f"{source}, line {place}: #n gives {len(names)} names for {dimension} components."
            )
        if names != namings[0][1]:
            raise ValueError(f"{source}, line {place}: #n differs from line {namings[0][0]}.")
    return namings[0][1] if namings else None


def _quoted(text: str) -> str:
    return repr(text if len(text) <= 60 else text[:60] + "…")


def _write(path: FilePath, header: str, rows: Array, labels: Any, names: Any) -> None:
    top = [header]
    if names is not None:
        words = ["_".join(str(name).split()) for name in names]
        if isinstance(names, str) or len(words) != rows.shape[1] or not all(words):
            raise ValueError(f"names must be {rows.shape[1]} names, none of them blank.")
        top.append(" ".join(["#n", *words]))
    endings = [""] * len(rows) if labels is None else _endings(labels, len(rows))
    with replacing(path) as file:
        file.writelines(f"{line}\n".encode() for line in top)
        for row, ending in zip(rows, endings, strict=True):
            # repr gives the shortest digits that read back as the same float64.
            numbers = " ".join(map(repr, row.tolist())).replace("nan", "x")
            file.write(f"{numbers}{ending}\n".encode())


def _endings(labels: Any, rows: int) -> list[str]:
    """What follows each row's numbers. Refuses a label that would read back as something else."""
    cells = np.asarray(labels, dtype=object)
    if cells.shape != (rows,):
        raise ValueError(f"labels has shape {cells.shape}, but there are {rows} rows.")
    texts = ["" if validation._is_missing(label) else str(label) for label in cells]
    for row, text in enumerate(texts):
        words = re.findall(r"[^ \t\n\r]+", text)
        if " ".join(words) != text or any(word.startswith(("#", *_TERMS)) for word in words):
            raise ValueError(
                f"The label {_quoted(text)} of row {row} cannot be written: labels are words with "
                "single spaces between them, and none starts with #, weight= or fixed=."
            )
    return [text and f" {text}" for text in texts]
