"""The model file: safetensors arrays plus JSON metadata. docs/model-format.md specifies it."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import Any, BinaryIO, NamedTuple, TypeAlias, cast

from safetensors import SafetensorError

from classicnets.core import registry
from classicnets.core.files import FilePath, replacing
from classicnets.core.model import Trained, Wrapper, unwrapped
from classicnets.core.sharing import sharing
from classicnets.core.state import State
from classicnets.model_file import container, format1
from classicnets.model_file.values import Decoder, Encoder

FORMAT_VERSION = 2

File: TypeAlias = FilePath | BinaryIO


class Contents(NamedTuple):
    trained: Trained
    # What a `TableModel` adds to it.
    table: State | None


def save(model: Any, path: File) -> None:
    """Write a fitted model to a path or a binary file object.

    An earlier file at a path is replaced only by a complete one.
    """
    estimator = unwrapped(model)
    if (kind := registry.of_class(type(estimator))) is None:
        name = type(estimator).__name__
        raise TypeError(f"{name} is not one of classicnets' own classes; pickle it instead.")
    encoder = Encoder()
    content = {
        "kind": kind.name,
        "parameters": encoder.fields(estimator.get_params(deep=False), "parameters."),
        "model": encoder.fields(estimator.model_.state(), ""),
    }
    if isinstance(model, Wrapper):
        content["table"] = encoder.fields(model.table_state(), "table.")
    data = container.packed(FORMAT_VERSION, content, encoder.finished())
    with _opened(path, replacing) as file:
        file.write(data)


def load(path: File, *, mmap: bool = False) -> Any:
    """Read a model that `save` wrote, from a path or a binary file object. No code in it runs.

    With `mmap`, a user's processes that load the same model hold its large arrays in memory once.
    Raises ValueError if the file is damaged, is not a classicnets model, or is of a newer format.
    """
    with sharing() if mmap else nullcontext():
        return _loaded(path)


def _loaded(path: File) -> Any:
    trained, table = read(path)
    with blamed(path):
        estimator = trained.estimator()
        if table is None:
            return estimator
        from classicnets.jobs.model import TableModel

        return TableModel.restored(estimator, table)


def read(path: File) -> Contents:
    """As `load`, without importing scikit-learn or packing the model."""
    with _opened(path, partial(open, mode="rb")) as file:
        data = container.read(file, _name(path))
    with blamed(path):
        header = container.header_of(data)
        is_newer = (version := header["format"]) > FORMAT_VERSION
    if is_newer:
        raise ValueError(
            f"{_name(path)} has model format {version}, which is newer than this classicnets "
            f"reads ({FORMAT_VERSION}). Upgrade classicnets."
        )
    with blamed(path):
        content, decoder = header["content"], Decoder(container.tensors_of(data, header))
        del data
        if version == 1:
            content = format1.migrated(content)
        elif version != FORMAT_VERSION:
            raise ValueError(f"there is no format {version}")
        model = registry.named(content["kind"]).model_class()(**decoder.fields(content["model"]))
        table = decoder.fields(content["table"]) if "table" in content else None
        if version == 1 and table is not None:
            model, table = format1.with_recipe(model, table)
        return Contents(Trained(decoder.fields(content["parameters"]), model), table)


@contextmanager
def blamed(path: File) -> Iterator[None]:
    """Whatever goes wrong with a file's contents means that the file is damaged."""
    try:
        yield
    except (
        SafetensorError,
        ArithmeticError,
        AttributeError,
        LookupError,
        RecursionError,
        TypeError,
        ValueError,
    ) as error:
        raise ValueError(f"{_name(path)} is damaged: {error}") from None


def _opened(path: File, opener: Callable[[Any], Any]) -> AbstractContextManager[BinaryIO]:
    return opener(path) if _is_path(path) else nullcontext(cast(BinaryIO, path))


def _is_path(path: File) -> bool:
    return isinstance(path, str | bytes | os.PathLike)


def _name(path: Any) -> str:
    return os.fsdecode(path) if _is_path(path) else str(getattr(path, "name", "The file"))
