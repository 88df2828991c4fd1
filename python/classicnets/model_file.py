"""The model file: safetensors arrays plus JSON metadata. docs/model-format.md specifies it."""

import datetime
import hashlib
import json
import math
import os
from decimal import Decimal
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

import classicnets
from classicnets.core.estimator import Network
from classicnets.core.files import replacing
from classicnets.core.state import Array

FORMAT_VERSION = 1
_KEY = "classicnets"
_TEXT_VALUES: dict[str, tuple[type, Any]] = {
    "datetime": (datetime.datetime, datetime.datetime.fromisoformat),
    "date": (datetime.date, datetime.date.fromisoformat),
    "decimal": (Decimal, Decimal),
}


def save(model: Network, path: str | os.PathLike[str]) -> None:
    """Write a fitted model to `path`. An earlier file there is replaced only by a complete one."""
    if not isinstance(model, Network):
        raise TypeError(f"model must be a classicnets estimator, not {type(model).__name__}.")
    tensors: dict[str, Array] = {}
    content = _encode(model, "", tensors)
    header = {
        "format": FORMAT_VERSION,
        "written_by": classicnets.__version__,
        "checksum": _checksum(content, tensors),
        "content": content,
    }
    with replacing(path) as file:
        file.write(safetensors.numpy.save(tensors, {_KEY: json.dumps(header, allow_nan=False)}))


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` wrote. No code in the file runs.

    Raises ValueError if the file is damaged, is not a classicnets model, or is of a newer format.
    """
    name = os.fspath(path)
    with open(name, "rb") as file:
        if f'{{"__metadata__":{{"{_KEY}"'.encode() not in file.read(64).replace(b" ", b""):
            raise ValueError(f"{name} is not a classicnets model file.")
    try:
        with safe_open(name, framework="numpy") as stored:
            header = json.loads(stored.metadata()[_KEY])
            if header["format"] <= FORMAT_VERSION:
                return _restore(header, {key: stored.get_tensor(key) for key in stored.keys()})  # noqa: SIM118
    except (
        SafetensorError,
        ArithmeticError,
        AttributeError,
        LookupError,
        RecursionError,
        TypeError,
        ValueError,
    ) as error:
        raise ValueError(f"{name} is damaged: {error}") from None
    raise ValueError(
        f"{name} has model format {header['format']}, which is newer than this classicnets "
        f"reads ({FORMAT_VERSION}). Upgrade classicnets."
    )


def _restore(header: dict[str, Any], tensors: dict[str, Array]) -> Network:
    if header["format"] != FORMAT_VERSION:
        raise ValueError(f"there is no format {header['format']}")
    if header["checksum"] != _checksum(header["content"], tensors):
        raise ValueError("its checksum does not match its contents")
    model = _decode(header["content"], tensors)
    if not isinstance(model, Network):
        raise ValueError("it holds no model")
    return model


def _checksum(content: Any, tensors: dict[str, Array]) -> str:
    layout = {name: [array.dtype.name, array.shape] for name, array in tensors.items()}
    digest = hashlib.sha256(json.dumps([content, layout], sort_keys=True).encode())
    for name in sorted(tensors):
        digest.update(tensors[name].reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def _known_class(name: str) -> type[Network] | None:
    found = getattr(classicnets, name) if name in classicnets.__all__ else None
    return found if isinstance(found, type) and issubclass(found, Network) else None


def _encode(value: Any, place: str, tensors: dict[str, Array]) -> Any:
    """JSON for `value`. Its numeric arrays go to `tensors`, named from `place` on."""

    def each(items: Any) -> list[Any]:
        return [_encode(item, f"{place}.{index}", tensors) for index, item in enumerate(items)]

    def named(values: dict[str, Any], prefix: str) -> dict[str, Any]:
        return {name: _encode(item, prefix + name, tensors) for name, item in values.items()}

    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, Network):
        kind = type(value).__name__
        if _known_class(kind) is not type(value):
            raise TypeError(f"{kind} is not one of classicnets' own classes; pickle it instead.")
        prefix = f"{place}." if place else ""
        parameters = named(value.get_params(deep=False), f"{prefix}parameters.")
        state = named(value._state(), prefix)
        return {"model": {"class": kind, "parameters": parameters, "state": state}}
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list | range):
        return each(value)
    if isinstance(value, tuple):
        return {"tuple": each(value)}
    if isinstance(value, dict):
        return {"dict": each(list(pair) for pair in value.items())}
    if isinstance(value, bytes):
        return {"bytes": value.hex()}
    if isinstance(value, np.random.RandomState):
        return {"random_state": each(value.get_state())}
    for tag, (text_type, _) in _TEXT_VALUES.items():
        if isinstance(value, text_type):
            return {tag: str(value)}
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        if array.dtype.kind in "biuf":
            tensors[place] = np.require(array, array.dtype.newbyteorder("<"), "C")
            return {"tensor": place}
        if array.dtype.kind in "Mm":
            return {"times": [array.dtype.name, _encode(array.astype(np.int64), place, tensors)]}
        if array.dtype.kind in "OSU":
            return {"array": [array.dtype.kind, list(array.shape), each(array.flat)]}
    raise TypeError(f"A model file cannot hold {place}, which is of type {type(value).__name__}.")


def _decode(encoded: Any, tensors: dict[str, Array]) -> Any:
    if isinstance(encoded, list):
        return [_decode(item, tensors) for item in encoded]
    if not isinstance(encoded, dict):
        return encoded
    ((tag, body),) = encoded.items()
    if tag == "model":
        if (kind := _known_class(body["class"])) is None:
            raise ValueError(f"{body['class']!r} is not a model class that this version knows")
        model = kind(**{name: _decode(item, tensors) for name, item in body["parameters"].items()})
        model._adopt({name: _decode(item, tensors) for name, item in body["state"].items()})
        return model
    match tag, _decode(body, tensors):
        case "tensor", str(name):
            return tensors[name]
        case "float", str(text):
            return float(text)
        case "tuple", list(items):
            return tuple(items)
        case "dict", list(pairs):
            return dict(pairs)
        case "bytes", str(digits):
            return bytes.fromhex(digits)
        case "random_state", ["MT19937", np.ndarray() as key, int(at), int(has), float(spare)] if (
            0 <= at <= 624
        ):
            generator = np.random.RandomState()
            generator.set_state(("MT19937", key, at, has, spare))
            return generator
        case "times", [str(dtype), np.ndarray() as ticks] if np.dtype(dtype).kind in "Mm":
            return ticks.astype(dtype)
        case "array", ["O" | "S" | "U" as letter, list(shape), list(items)]:
            return np.fromiter(items, object).astype(letter).reshape(shape)
        case _, str(text) if tag in _TEXT_VALUES:
            return _TEXT_VALUES[tag][1](text)
    raise ValueError(f"it holds a malformed {tag!r} value")
