"""A safetensors file with one JSON header of ours, and the checksum over both."""

import hashlib
import json
from typing import Any, BinaryIO

import numpy as np
import safetensors.numpy

from classicnets._core import __version__
from classicnets.core.state import Array

_KEY = "classicnets"
# safetensors starts with the length of its own JSON, in this many bytes.
_LENGTH = 8


def packed(version: int, content: Any, tensors: dict[str, Array]) -> bytes:
    header = {
        "format": version,
        "written_by": __version__,
        "checksum": checksum(content, tensors),
        "content": content,
    }
    return safetensors.numpy.save(tensors, {_KEY: json.dumps(header, allow_nan=False)})


def read(file: BinaryIO, name: str) -> bytes:
    """All the bytes, unless the first show that this is some other file."""
    start = file.read(64)
    if not isinstance(start, bytes):
        raise TypeError(f"{name} must be opened in binary mode.")
    if f'{{"__metadata__":{{"{_KEY}"'.encode() not in start.replace(b" ", b""):
        raise ValueError(f"{name} is not a classicnets model file.")
    return start + file.read()


def header_of(data: bytes) -> Any:
    end = _LENGTH + int.from_bytes(data[:_LENGTH], "little")
    return json.loads(json.loads(data[_LENGTH:end])["__metadata__"][_KEY])


def tensors_of(data: bytes, header: Any) -> dict[str, Array]:
    tensors = safetensors.numpy.load(data)
    if header["checksum"] != checksum(header["content"], tensors):
        raise ValueError("its checksum does not match its contents")
    return tensors


def checksum(content: Any, tensors: dict[str, Array]) -> str:
    layout = {name: [array.dtype.name, array.shape] for name, array in tensors.items()}
    digest = hashlib.sha256(json.dumps([content, layout], sort_keys=True).encode())
    for name in sorted(tensors):
        digest.update(tensors[name].reshape(-1).view(np.uint8).data)
    return digest.hexdigest()
